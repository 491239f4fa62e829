"""How far into the text a position in the sound is."""

import bisect
from array import array

from legato.events import Timing


class HeardWords:
    """Each word's time and end offset, in three numbers a word, since a book has many."""

    def __init__(self) -> None:
        self._starts = array("d")
        self._middles = array("d")
        self._offsets = array("q")

    def add(self, timing: Timing) -> None:
        kept = bisect.bisect_left(self._starts, timing.words[0].start)
        del self._starts[kept:], self._middles[kept:], self._offsets[kept:]
        for word in timing.words:
            self._starts.append(word.start)
            self._middles.append((word.start + word.end) / 2)
            self._offsets.append(word.span[1])

    def offset_at(self, seconds: float) -> int:
        """A word counts as heard from its middle on."""
        count = bisect.bisect_right(self._middles, seconds)
        return self._offsets[count - 1] if count else 0
