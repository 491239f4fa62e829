"""Aligns a provider's word timestamps with the words of the phrase.

Providers count offsets in their own ways, in text that they may have normalised, so words are matched by
their letters instead. One that the provider respelled is left out, and estimated like any untimed word.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher

from legato.engines.base import WordTime

#: A word, and its start and end in milliseconds.
TimedWord = tuple[str, float, float]


@dataclass(slots=True)
class _TimedSegment:
    words: list[TimedWord]
    #: Seconds to add to its times.
    shift: float


class WordAligner:
    """Collects one phrase's times. They come in segments, and a segment may be sent again as it grows."""

    def __init__(self, text: str) -> None:
        self._offsets = [at for at, character in enumerate(text) if character.isalnum()]
        self._letters = _letters_of(text)
        self._segments: dict[Hashable, _TimedSegment] = {}

    def update(self, segment: Hashable, words: Iterable[TimedWord], starts_at: float) -> list[WordTime]:
        """All times so far, or none if nothing changed.

        `starts_at` is where the segment's audio starts. It counts only if the provider's clock restarts.
        """
        spoken = [(_letters_of(word), float(start), float(end)) for word, start, end in words]
        spoken = [word for word in spoken if word[0]]
        known = self._segments.get(segment)
        if not spoken or (known and known.words == spoken):
            return []
        shift = known.shift if known else self._shift(spoken[0][1] / 1000, starts_at)
        self._segments[segment] = _TimedSegment(spoken, shift)
        return self._located()

    def _shift(self, first_start: float, starts_at: float) -> float:
        if not self._segments:
            return 0.0
        last = next(reversed(self._segments.values()))
        _, start, end = last.words[-1]
        restarted = first_start < last.shift + (start + end) / 2000
        return max(starts_at, last.shift + end / 1000) if restarted else 0.0

    def _located(self) -> list[WordTime]:
        words = [(word, segment.shift) for segment in self._segments.values() for word in segment.words]
        places = self._places("".join(word[0] for word, _ in words))
        times: list[WordTime] = []
        at = 0
        for (letters, start, end), shift in words:
            first, last = places.get(at), places.get(at + len(letters) - 1)
            at += len(letters)
            if first is None or last is None or self._letters[first : last + 1] != letters:
                continue
            begins = max(shift + start / 1000, times[-1].end if times else 0.0)
            span = (self._offsets[first], self._offsets[last] + 1)
            times.append(WordTime(span, begins, max(shift + end / 1000, begins)))
        return times

    def _places(self, spoken: str) -> dict[int, int]:
        """Maps the index of each of the provider's letters to that of the matching letter in the text."""
        if self._letters.startswith(spoken):
            return {at: at for at in range(len(spoken))}
        blocks = SequenceMatcher(None, spoken, self._letters, autojunk=False).get_matching_blocks()
        return {ours + at: theirs + at for ours, theirs, size in blocks for at in range(size)}


def _letters_of(text: str) -> str:
    return "".join(character.lower()[0] for character in text if character.isalnum())
