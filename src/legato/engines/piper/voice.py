"""A converted voice: its speakers and their loudness, and the loops that drive a sentence."""

import asyncio
import functools
from collections.abc import AsyncGenerator, Iterator
from pathlib import Path

import numpy as np
from piper import PiperConfig

from legato.engines.base import EngineOutput, Phrase, Sound
from legato.engines.live import Feed, Rest
from legato.engines.piper.decoder import LatentDecoder
from legato.engines.piper.encoder import TextEncoder, speaker_vectors
from legato.engines.piper.graph import Tensors, idle_cores
from legato.engines.piper.library import language_of
from legato.engines.piper.pacing import FeedState, Pacer, Wait
from legato.engines.piper.phonemes import Phonemizer
from legato.engines.piper.sentence import SentenceSynthesis, VoiceGraphs
from legato.scheduling.cpus import usable_cpus

#: The level of speech, without its pauses: -19 dBFS. Only the loudest peaks then reach the limiter.
_LOUDNESS = 0.11
_MOST_GAIN = 10.0
#: Well under the limiter, which would hide the voice's own level.
_MEASURING_GAIN = 0.5
#: The second step begins in eSpeak, which holds the GIL, so the first sound is given this long to leave.
_DELIVERY_SECONDS = 0.001
_SAMPLE_TEXTS = {"en": "We should be ready to start, if you are.", "zh": "我们现在可以开始了，你说呢？"}
#: Every phonemizer reads numbers in its own language.
_SAMPLE_NUMBERS = "12, 345, 67."


class StreamingVoice:
    def __init__(self, folder: Path, config: PiperConfig, phonemizer: Phonemizer, device: str) -> None:
        self.config = config
        self._folder = folder
        threads = 2 if usable_cpus() >= 2 else 1
        self._graphs = VoiceGraphs(
            config, phonemizer, TextEncoder(folder, device, threads), LatentDecoder(folder, device, threads)
        )
        self._speakers: dict[int, tuple[Tensors, float]] = {}
        #: How many are under way, over all listeners.
        self._sentences = 0
        # That of a slow machine, until this one has been measured.
        self._first_step_seconds = 0.05

    def warm(self, speaker: int) -> None:
        """Say a sample, and set the speaker's gain by it. A stream cannot be scaled by its own peak."""
        if speaker in self._speakers:
            return
        vectors = speaker_vectors(self._folder, speaker)
        sample = Phrase(_SAMPLE_TEXTS.get(language_of(self.config), _SAMPLE_NUMBERS), "", seed=0)
        outputs = self._read(sample, vectors, _MEASURING_GAIN)
        sound = np.concatenate([output.samples for output in outputs if isinstance(output, Sound)])
        powers = np.square(np.resize(sound, (len(sound) // 512 + 1, 512))).mean(axis=1)
        level = float(np.sqrt(powers[powers >= powers.mean() / 30].mean())) / _MEASURING_GAIN
        self._speakers[speaker] = vectors, _LOUDNESS / max(level, _LOUDNESS / _MOST_GAIN)
        # The sample had a seed, so it did not use the sessions that first steps do.
        next(self.synthesize(Phrase(sample.text, ""), speaker))

    def synthesize(self, phrase: Phrase, speaker: int) -> Iterator[EngineOutput]:
        return self._read(phrase, *self._speakers[speaker])

    async def speak(self, feed: Feed, speaker: int) -> AsyncGenerator[EngineOutput | Rest, None]:
        synthesis, pacer = self._begin(feed.phrase, *self._speakers[speaker])
        self._sentences += 1
        try:
            while not synthesis.finished:
                state = self._feed_state(feed)
                step = pacer.decide(synthesis, state)
                if isinstance(step, Wait):
                    await feed.changed(step.timeout)
                    continue
                outputs = await feed.run(functools.partial(synthesis.advance, step))
                opened_alone = state.reserve is None and not state.busy and synthesis.seconds
                if opened_alone and step.plan.urgent:
                    took = asyncio.get_running_loop().time() - state.now
                    self._first_step_seconds = (took + self._first_step_seconds) / 2
                for output in outputs:
                    yield output
                if opened_alone:
                    await asyncio.sleep(_DELIVERY_SECONDS)
        finally:
            self._sentences -= 1

    def _feed_state(self, feed: Feed) -> FeedState:
        reserve, now = feed.reserve(), asyncio.get_running_loop().time()
        return FeedState(
            feed.phrase.text,
            closed=feed.closed,
            hurried=feed.hurried,
            awaited=feed.awaited,
            reserve=reserve,
            token_gap=feed.token_gap(),
            busy=reserve is None and (self._sentences > 1 or idle_cores() < 0),
            now=now,
            crowded=self._sentences > 2,
            first_step_seconds=self._first_step_seconds,
        )

    def _read(self, phrase: Phrase, vectors: Tensors, gain: float) -> Iterator[EngineOutput]:
        synthesis, pacer = self._begin(phrase, vectors, gain)
        while not synthesis.finished:
            step = pacer.decide(synthesis, FeedState(phrase.text, reserve=synthesis.seconds or None))
            assert not isinstance(step, Wait)
            yield from (output for output in synthesis.advance(step) if not isinstance(output, Rest))

    def _begin(self, phrase: Phrase, vectors: Tensors, gain: float) -> tuple[SentenceSynthesis, Pacer]:
        decoder = self._graphs.decoder
        frames_per_second = self.config.sample_rate / decoder.samples_per_frame
        # A voice whose noise is turned off is meant to repeat itself, as a seed is.
        seeded = phrase.seed is not None or not (self.config.noise_scale or self.config.noise_w_scale)
        pacer = Pacer(frames_per_second, decoder.flops_per_frame, phrase.speed, seeded=seeded)
        return SentenceSynthesis(self._graphs, vectors, gain, phrase.speed, phrase.seed), pacer
