"""A Piper voice's text side for one sentence: its phonemes, its encoder and its noise."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from piper import PiperConfig

from legato.engines.base import Phrase
from legato.engines.piper.encoder import EncoderOutput, Tensors, TextEncoder, latents
from legato.engines.piper.phonemes import Phonemizer
from legato.engines.streaming.model import EncodingSteps, Floats, Ints
from legato.engines.streaming.words import PhonemeIds
from legato.events import Span

#: What noise is drawn for.
_DURATIONS, _LATENTS = range(2)
#: Shared, since making a generator takes a hundredth of the time to first sound. It locks itself.
_UNSEEDED = np.random.default_rng()


@dataclass(frozen=True, slots=True, eq=False)
class _PiperEncoding:
    rows: EncoderOutput
    frames: Ints
    noise: Callable[[int, int], Floats]

    def latents(self, ids: slice, before: Floats) -> Floats:
        rows, frames = self.rows, self.frames[ids]
        noise = self.noise(frames.sum(), rows.means.shape[1])
        return latents(rows.means[ids], rows.log_spreads[ids], frames, noise)

    def likeliest(self, ids: slice) -> Floats:
        return np.repeat(self.rows.means[ids], self.frames[ids], axis=0)


class PiperSentenceEncoder:
    def __init__(
        self,
        config: PiperConfig,
        phonemizer: Phonemizer,
        encoder: TextEncoder,
        speaker: Tensors,
        phrase: Phrase,
    ) -> None:
        self._phonemizer = phonemizer
        self._config = config
        self._encoder = encoder
        self._speaker = speaker
        self._phrase = phrase
        self._randoms: list[np.random.Generator] = []

    def ids_for(self, phrase: Phrase, window: Span, boundary: int, *, goes_on: bool) -> PhonemeIds:
        return self._phonemizer.ids_for(phrase.text, window, boundary, goes_on=goes_on, ipa=phrase.ipa)

    def start(self, phonemes: PhonemeIds) -> EncodingSteps:
        noise = self._noise(_DURATIONS, len(phonemes.ids), 2, self._config.noise_w_scale)
        job = self._encoder.start(phonemes.ids, noise, self._speaker)

        def advance(urgent: bool) -> _PiperEncoding | None:
            if (rows := job.advance(urgent=urgent)) is None:
                return None
            frames = rows.frames(self._config.length_scale, self._phrase.speed)
            return _PiperEncoding(rows, frames, self._latent_noise)

        return advance

    def _latent_noise(self, rows: int, columns: int) -> Floats:
        return self._noise(_LATENTS, rows, columns, self._config.noise_scale)

    def _noise(self, purpose: int, rows: int, columns: int, scale: float) -> Floats:
        """Each purpose has one sequence of rows, however many are drawn at a time."""
        if not self._randoms:
            seed = self._phrase.seed
            self._randoms = [_UNSEEDED] * 2 if seed is None else np.random.default_rng(seed % 2**64).spawn(2)
        return self._randoms[purpose].standard_normal((rows, columns), np.float32) * np.float32(scale)
