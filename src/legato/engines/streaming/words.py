"""A sentence's phoneme ids, which of them make each word, and when that word is heard."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from legato.engines import espeak
from legato.engines.base import WordTime
from legato.events import Span


@dataclass(frozen=True, slots=True)
class PhonemeWord:
    span: Span
    #: Each phoneme, with the index of its first id. Spaces and marks are among them.
    phonemes: tuple[tuple[str, int], ...]
    #: The index of its first id, and the one after its last.
    start: int
    end: int

    @property
    def has_sound(self) -> bool:
        return any(phoneme not in espeak.PUNCTUATION for phoneme, _ in self.phonemes)

    @property
    def sound_end(self) -> int:
        """Where the marks and the space after it begin."""
        marks = list(itertools.takewhile(lambda item: item[0] in espeak.PUNCTUATION, reversed(self.phonemes)))
        return marks[-1][1] if marks else self.end


@dataclass(frozen=True, slots=True, eq=False)
class PhonemeIds:
    ids: NDArray[np.int64]
    words: tuple[PhonemeWord, ...]
    #: The ids after the last word stand in for the rest of the sentence, and must not be spoken.
    goes_on: bool


def word_time(word: PhonemeWord, starts: Sequence[float]) -> WordTime:
    """`starts` holds the time of each id, and then that of the end."""
    sounds: list[tuple[str, float, float]] = []
    stressed_from = None
    places = [*(place for _, place in word.phonemes), word.end]
    for (phoneme, place), end in zip(word.phonemes, places[1:], strict=True):
        if phoneme in espeak.STRESS:
            stressed_from = place
        elif espeak.is_modifier(phoneme) and sounds:
            sounds[-1] = (sounds[-1][0] + phoneme, sounds[-1][1], starts[end])
        elif phoneme not in espeak.PUNCTUATION:
            sounds.append((phoneme, starts[place if stressed_from is None else stressed_from], starts[end]))
            stressed_from = None
    if not sounds:
        return WordTime(word.span, starts[places[0]], starts[places[0]])
    return WordTime(word.span, sounds[0][1], sounds[-1][2], tuple(sounds))
