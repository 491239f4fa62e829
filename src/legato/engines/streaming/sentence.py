"""One sentence on its way from text to sound. Words are committed only as the decoder needs them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from legato.audio.pcm import soft_limit
from legato.engines.base import EngineOutput, Phrase, Sound, WordTime
from legato.engines.live import Rest
from legato.engines.streaming.encoded_text import EncodedText, letters, window
from legato.engines.streaming.latents import LatentStream, StepPlan
from legato.engines.streaming.model import Decoded, Decoder, EncodingSteps, SentenceEncoder
from legato.engines.streaming.words import PhonemeIds, word_time
from legato.events import Samples

#: New text that makes it worth leaving a fork that still has sound: about the decoder's look-ahead.
_FRESH_LETTERS = 12
#: A first step goes on until it has this much sound (-40 dBFS), or has tried this often.
_AUDIBLE = 0.01
_OPENING_TRIES = 6


@dataclass(frozen=True, slots=True, eq=False)
class VoiceDecoder:
    """A decoder, as one voice uses it."""

    decoder: Decoder[Any]
    #: Its state before any sound.
    start: Decoded
    sample_rate: int
    gain: float
    #: A sentence of so few frames is decoded at once, and then scaled by `correction` of its own sound.
    short_frames: int = 0
    correction: Callable[[Samples], float] = lambda sound: 1.0


@dataclass(frozen=True, slots=True)
class Step:
    phrase: Phrase
    closed: bool
    plan: StepPlan
    #: How many letters the encoder may be shown before the end of the committed words, and past it.
    context: int
    horizon: int
    #: Encoding is slow, so an encoding is used for as long as it will do.
    thrifty: bool = False
    #: No more text will come in time. Say the last word; or if that is said, come to rest.
    last_resort: bool = False

    @property
    def text(self) -> str:
        return self.phrase.text


class SentenceSynthesis:
    """Not for two threads at once. All that it does happens inside `advance`."""

    def __init__(self, encoder: SentenceEncoder, voice: VoiceDecoder) -> None:
        self._encoder = encoder
        self._voice = voice
        self._gain = np.float32(voice.gain)
        self._stream: LatentStream[Any] | None = None
        self._encoded: EncodedText | None = None
        self._encoding: tuple[str, PhonemeIds, EncodingSteps] | None = None
        self._earlier_samples = 0
        self._short = False
        #: Where in the text the committed words end.
        self.committed = 0
        self.finished = False

    @property
    def resting(self) -> bool:
        """No sound is under way, so the next word starts from silence."""
        return self._stream is None and self._encoding is None

    @property
    def seconds(self) -> float:
        given = self._stream.samples_given if self._stream else 0
        return (self._earlier_samples + given) / self._voice.sample_rate

    def starved(self, text: str) -> bool:
        """Only more text, or the last resort, can give more sound."""
        stream, encoded = self._stream, self._encoded
        if not stream or not encoded or stream.ended or not stream.dry:
            return False
        return encoded.end == len(text) and not encoded.settled

    def advance(self, step: Step) -> list[EngineOutput | Rest]:
        """Do a bounded amount of work. It may not be enough for any output yet."""
        opening = self._stream is None
        outputs: list[EngineOutput | Rest] = []
        if self._needs_words(step):
            if (encoded := self._encode(step)) is None:
                return []
            if times := self._commit(encoded, step):
                outputs.append(times)
        stream = self._stream
        if stream is None:
            return outputs + self._without_sound(step)
        if opening and step.plan.leisurely:
            return outputs
        if self._short:
            sound = stream.next(
                replace(step.plan, frames=stream.frames, limit=stream.frames, leisurely=False)
            )
            self._gain *= np.float32(self._voice.correction(sound * self._gain))
        else:
            sound = self._open(stream, step.plan) if opening else stream.next(step.plan)
        if len(sound):
            outputs.append(Sound(soft_limit(sound * self._gain), self._voice.sample_rate))
        if stream.finished:
            self._earlier_samples += stream.samples_given
            self._stream = None
            self.finished = step.closed and self.committed == len(step.text)
            outputs += [] if self.finished else [Rest()]
        return outputs

    def _without_sound(self, step: Step) -> list[EngineOutput | Rest]:
        self.finished = step.closed and self.committed == len(step.text)
        if self.finished and not self._earlier_samples:
            # A text with nothing to pronounce is not a failure.
            return [Sound(np.zeros(1, np.float32), self._voice.sample_rate)]
        return []

    def _needs_words(self, step: Step) -> bool:
        stream, encoded = self._stream, self._encoded
        if stream is None or encoded is None or self._encoding:
            return True
        if stream.ended:
            return False
        if stream.guessing and not stream.dry:
            return step.closed or letters(step.text[encoded.end :]) >= _FRESH_LETTERS
        return stream.shortfall(step.plan.frames) > 0 or (step.closed and encoded.end == len(step.text))

    def _encode(self, step: Step) -> EncodedText | None:
        """Encode the text again if more of it can be seen. None if that needs another step."""
        if self._encoding is None:
            encoded = self._encoded
            # With no settled word left, the window must grow past the last word, however long that is.
            beyond = encoded.end if encoded and not encoded.settled else 0
            span = window(step.text, self.committed, step.context, step.horizon, beyond)
            goes_on = span[1] < len(step.text) or not (step.closed or step.last_resort)
            if encoded and self._stream and span[1] <= encoded.end and (goes_on or not encoded.goes_on):
                return encoded
            if encoded and step.thrifty and self._will_do(encoded, step, span[1]):
                return encoded
            phonemes = self._encoder.ids_for(step.phrase, span, self.committed, goes_on=goes_on)
            self._encoding = step.text[: span[1]], phonemes, self._encoder.start(phonemes)
        text, phonemes, advance = self._encoding
        if (encoding := advance(step.plan.urgent)) is None:
            return None
        self._encoding, self._encoded = None, EncodedText(text, self.committed, phonemes, encoding)
        return self._encoded

    def _will_do(self, encoded: EncodedText, step: Step, visible: int) -> bool:
        """Whether to go on without encoding the text again, as far as `visible`."""
        if (stream := self._stream) is None:
            return False
        if not step.plan.ahead and (encoded.settled_frames or not stream.dry):
            # The listener would run dry meanwhile. A fork can say the last settled words first.
            return True
        if encoded.settled_frames < max(stream.shortfall(step.plan.frames), 1):
            return False
        return not step.plan.leisurely or visible - self.committed < 3 * (encoded.end - self.committed)

    def _commit(self, encoded: EncodedText, step: Step) -> list[WordTime]:
        """Commit words to the latent stream: as few as the step needs, unless no more text can come."""
        stream = self._stream
        may_end = encoded.end == len(step.text) and not encoded.goes_on
        final = may_end and step.closed
        stuck = may_end and step.last_resort and not encoded.settled and (not stream or stream.dry)
        words = encoded.words if final or stuck else encoded.settled
        if stream is None:
            if not any(word.has_sound for word in words):
                encoded.take(len(words), to_end=False)
                self.committed = encoded.committed
                return []
            stream = self._stream = LatentStream(self._voice.decoder, self._voice.start)
            stream.extend(encoded.encoding.latents(encoded.take_lead_in(), stream.settled), encoded.guess())
            self._short = final and encoded.encoding.frames.sum() <= self._voice.short_frames
        if not (final and (step.plan.ahead or self._short)):
            words = words[: encoded.words_for(stream.shortfall(step.plan.frames))]
        ending = len(words) == len(encoded.words) and (final or (stuck and not words))
        if not words and not ending:
            return []
        hop, rate = self._voice.decoder.samples_per_frame, self._voice.sample_rate
        starts = ((self._earlier_samples + encoded.id_starts(stream.frames) * hop) / rate).tolist()
        ids = encoded.take(len(words), to_end=ending)
        stream.extend(encoded.encoding.latents(ids, stream.settled), None if ending else encoded.guess())
        self.committed = encoded.committed
        return [word_time(word, starts) for word in words]

    def _open(self, stream: LatentStream[Any], plan: StepPlan) -> Samples:
        """Silence does not count as first sound, so go on to the part that can be heard."""
        sound = stream.next(plan)
        wanted = plan.frames * self._voice.decoder.samples_per_frame // 2
        for _ in range(_OPENING_TRIES):
            audible = np.flatnonzero(np.abs(sound) * self._gain > _AUDIBLE)
            if stream.dry or (audible.size and len(sound) - audible[0] >= wanted):
                break
            sound = np.concatenate([sound, stream.next(plan)])
        return sound
