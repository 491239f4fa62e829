"""Word times from Kokoro's durations, for a phrase whose sound is all there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from legato.engines.base import WordTime
from legato.engines.kokoro.layout import FRAME_SECONDS, LEAD_FRAMES, SAMPLE_RATE
from legato.engines.kokoro.phonemes import MARKS, PhonemeToken
from legato.events import Samples

_LEAD_SECONDS = LEAD_FRAMES * FRAME_SECONDS
#: 40 dB under the peak.
_QUIET = 0.01
#: Of silence before and after each piece, where the model makes about 350 and 450 ms.
_MARGIN_SECONDS = 0.1


class PhraseSound(NamedTuple):
    samples: Samples
    #: When each token starts, and the last one ends.
    boundaries: NDArray[np.float64]


class WordTimer:
    """Lays the pieces of a phrase end to end."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._last: WordTime | None = None

    def add(self, tokens: Sequence[PhonemeToken], speech: PhraseSound) -> tuple[list[WordTime], Samples]:
        """The piece's words, and its sound without most of the silence at its ends."""
        level = np.abs(speech.samples)
        loud = np.flatnonzero(level >= _QUIET * level.max())
        margin = round(_MARGIN_SECONDS * SAMPLE_RATE)
        first, end = max(0, int(loud[0]) - margin), min(len(level), int(loud[-1]) + margin)
        edges = np.clip(np.rint((speech.boundaries - _LEAD_SECONDS) * SAMPLE_RATE), first, end).astype(int)
        _fit_to_sound(edges, tokens, loud)
        times = (self._seconds + (edges - first) / SAMPLE_RATE).tolist()
        self._seconds += (end - first) / SAMPLE_RATE
        return self._words(tokens, times), speech.samples[first:end]

    def _words(self, tokens: Sequence[PhonemeToken], times: list[float]) -> list[WordTime]:
        # A word too long for one piece is given again, whole.
        words = [self._last] if self._last and self._last.span == tokens[0].word else []
        for token, start, end in zip(tokens, times, times[1:], strict=False):
            if token.word:
                so_far = words.pop().phonemes if words and words[-1].span == token.word else ()
                phonemes = (*so_far, (token.ipa, start, end))
                words.append(WordTime(token.word, phonemes[0][1], end, phonemes))
        self._last = words[-1]
        return words


def _fit_to_sound(edges: NDArray[np.int_], tokens: Sequence[PhonemeToken], loud: NDArray[np.intp]) -> None:
    """Moves the edges of words to where they are heard. `loud` lists the samples that are not silence."""
    for place, token in enumerate(tokens):
        if not token.word:
            continue
        if place and tokens[place - 1].symbol == " ":
            # The time of a space is the start of the next sound.
            edges[place] = edges[place - 1]
        if place + 1 == len(tokens) or tokens[place + 1].symbol in MARKS:
            # The model counts most of a pause as part of the sound before it.
            last_loud = loud[max(0, np.searchsorted(loud, edges[place + 1]) - 1)]
            edges[place + 1] = np.clip(last_loud, edges[place], edges[place + 1])
