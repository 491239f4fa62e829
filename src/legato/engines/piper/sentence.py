"""One sentence on its way from text to sound. Words are committed only as the decoder needs them."""

from dataclasses import dataclass

import numpy as np
from piper import PiperConfig

from legato.audio.pcm import soft_limit
from legato.engines.base import EngineOutput, Sound, WordTime
from legato.engines.live import Rest
from legato.engines.piper.decoder import LatentDecoder
from legato.engines.piper.encoded_text import EncodedText, window
from legato.engines.piper.encoder import EncodingJob, Floats, TextEncoder, latents
from legato.engines.piper.graph import Tensors
from legato.engines.piper.latents import LatentStream, StepPlan
from legato.engines.piper.phonemes import PhonemeIds, Phonemizer, word_time
from legato.events import Samples

#: New text that makes it worth leaving a fork that still has sound: about the decoder's look-ahead.
_FRESH_CHARACTERS = 12
#: A first step goes on until it has this much sound (-40 dBFS), or has tried this often.
_AUDIBLE = 0.01
_OPENING_TRIES = 6
#: What noise is drawn for.
_DURATIONS, _LATENTS = range(2)
#: Shared, since making a generator takes a hundredth of the time to first sound. It locks itself.
_UNSEEDED = np.random.default_rng()


@dataclass(frozen=True, slots=True, eq=False)
class VoiceGraphs:
    """A converted voice, ready to run."""

    config: PiperConfig
    scribe: Phonemizer
    encoder: TextEncoder
    decoder: LatentDecoder


@dataclass(frozen=True, slots=True)
class Step:
    text: str
    closed: bool
    effort: StepPlan
    #: How many characters past the committed words the encoder may be shown.
    horizon: int
    #: No more text will come in time. Say the last word; or if that is said, come to rest.
    last_resort: bool = False


class SentenceSynthesis:
    """Not for two threads at once. All that it does happens inside `advance`."""

    def __init__(
        self, parts: VoiceGraphs, speaker: Tensors, gain: float, speed: float, seed: int | None
    ) -> None:
        self._parts = parts
        self._speaker = speaker
        self._gain = np.float32(gain)
        self._speed = speed
        self._seed = seed
        self._track: LatentStream | None = None
        self._draft: EncodedText | None = None
        self._encoding: tuple[str, PhonemeIds, EncodingJob] | None = None
        self._samples_before_track = 0
        self._randoms: list[np.random.Generator] = []
        #: Where in the text the committed words end.
        self.committed = 0
        self.finished = False

    @property
    def resting(self) -> bool:
        """No sound is under way, so the next word starts from silence."""
        return self._track is None and self._encoding is None

    @property
    def seconds(self) -> float:
        given = self._track.samples_given if self._track else 0
        return (self._samples_before_track + given) / self._parts.config.sample_rate

    def starved(self, text: str) -> bool:
        """Only more text, or the last resort, can give more sound."""
        track, draft = self._track, self._draft
        if not track or not draft or track.ended or not track.dry:
            return False
        return draft.end == len(text) and not draft.settled

    def advance(self, step: Step) -> list[EngineOutput | Rest]:
        """Do a bounded amount of work. It may not be enough for any output yet."""
        opening = self._track is None
        outputs: list[EngineOutput | Rest] = []
        if self._needs_words(step):
            if (draft := self._current_draft(step)) is None:
                return []
            if times := self._commit(draft, step):
                outputs.append(times)
        track = self._track
        if track is None:
            return outputs + self._without_sound(step)
        if opening and step.effort.leisurely:
            return outputs
        sound = self._open(track, step.effort) if opening else track.next(step.effort)
        if len(sound):
            outputs.append(Sound(soft_limit(sound * self._gain), self._parts.config.sample_rate))
        if track.finished:
            self._samples_before_track += track.samples_given
            self._track = None
            self.finished = step.closed and self.committed == len(step.text)
            outputs += [] if self.finished else [Rest()]
        return outputs

    def _without_sound(self, step: Step) -> list[EngineOutput | Rest]:
        self.finished = step.closed and self.committed == len(step.text)
        if self.finished and not self._samples_before_track:
            # A text with nothing to pronounce is not a failure.
            return [Sound(np.zeros(1, np.float32), self._parts.config.sample_rate)]
        return []

    def _needs_words(self, step: Step) -> bool:
        track, draft = self._track, self._draft
        if track is None or draft is None or self._encoding:
            return True
        if track.ended:
            return False
        if track.guessing and not track.dry:
            return step.closed or len(step.text) - draft.end >= _FRESH_CHARACTERS
        return track.shortfall(step.effort.frames) > 0 or (step.closed and draft.end == len(step.text))

    def _current_draft(self, step: Step) -> EncodedText | None:
        """Encode the text again if more of it can be seen. None if that needs another step."""
        if self._encoding is None:
            draft = self._draft
            # With no settled word left, the window must grow past the last word, however long that is.
            beyond = draft.end if draft and not draft.settled else 0
            span = window(step.text, self.committed, step.horizon, beyond)
            goes_on = span[1] < len(step.text) or not (step.closed or step.last_resort)
            if draft and self._track and span[1] <= draft.end and (goes_on or not draft.goes_on):
                return draft
            script = self._parts.scribe.write(step.text, span, self.committed, goes_on=goes_on)
            noise = self._noise(_DURATIONS, len(script.ids), 2, self._parts.config.noise_w_scale)
            job = self._parts.encoder.start(script.ids, noise, self._speaker)
            self._encoding = step.text[: span[1]], script, job
        text, script, job = self._encoding
        if (encoded := job.advance(urgent=step.effort.urgent)) is None:
            return None
        frames = encoded.frames(self._parts.config.length_scale, self._speed)
        self._encoding, self._draft = None, EncodedText(text, self.committed, script, encoded, frames)
        return self._draft

    def _commit(self, draft: EncodedText, step: Step) -> list[WordTime]:
        """Commit words to the latent stream: as few as the step needs, unless no more text can come."""
        may_end = draft.end == len(step.text) and not draft.goes_on
        final = may_end and step.closed
        stuck = may_end and step.last_resort and not draft.settled and (not self._track or self._track.dry)
        words = draft.words if final or stuck else draft.settled
        if self._track is None:
            if not any(word.has_sound for word in words):
                draft.take(len(words), to_end=False)
                self.committed = draft.committed
                return []
            self._track = LatentStream(self._parts.decoder, self._speaker)
            self._track.extend(self._latents(draft, draft.take_lead_in()), draft.guess())
        track = self._track
        if not (final and step.effort.ahead):
            words = words[: draft.words_for(track.shortfall(step.effort.frames))]
        ending = len(words) == len(draft.words) and (final or (stuck and not words))
        if not words and not ending:
            return []
        hop, rate = self._parts.decoder.samples_per_frame, self._parts.config.sample_rate
        starts = ((self._samples_before_track + draft.id_starts(track.frames) * hop) / rate).tolist()
        ids = draft.take(len(words), to_end=ending)
        track.extend(self._latents(draft, ids), None if ending else draft.guess())
        self.committed = draft.committed
        return [word_time(word, starts) for word in words]

    def _open(self, track: LatentStream, effort: StepPlan) -> Samples:
        """Silence does not count as first sound, so go on to the part that can be heard."""
        sound = track.next(effort)
        wanted = effort.frames * self._parts.decoder.samples_per_frame // 2
        for _ in range(_OPENING_TRIES):
            audible = np.flatnonzero(np.abs(sound) * self._gain > _AUDIBLE)
            if track.dry or (audible.size and len(sound) - audible[0] >= wanted):
                break
            sound = np.concatenate([sound, track.next(effort)])
        return sound

    def _latents(self, draft: EncodedText, ids: slice) -> Floats:
        encoded, frames = draft.encoded, draft.frames[ids]
        noise = self._noise(_LATENTS, frames.sum(), encoded.means.shape[1], self._parts.config.noise_scale)
        return latents(encoded.means[ids], encoded.log_spreads[ids], frames, noise)

    def _noise(self, purpose: int, rows: int, columns: int, scale: float) -> Floats:
        """Each purpose has one sequence of rows, however many are drawn at a time."""
        if not self._randoms:
            seed = self._seed
            self._randoms = [_UNSEEDED] * 2 if seed is None else np.random.default_rng(seed % 2**64).spawn(2)
        return self._randoms[purpose].standard_normal((rows, columns), np.float32) * np.float32(scale)
