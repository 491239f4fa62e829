"""Words whose reading a tag has fixed, on their way through the second pass."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

from legato.text.readings.base import Reading
from legato.text.tape import Tape, is_han
from legato.text.units import SpokenWord
from legato.text.words.cursor import Cursor
from legato.text.words.pronunciations import Pronunciations


class Wordings:
    """Stands in for the table of pronunciations, which the second pass asks before any rule."""

    def __init__(
        self,
        cursor: Cursor,
        table: Pronunciations | None,
        settle: Callable[[], None],
        read_apart: Callable[[str, str], str],
    ) -> None:
        """`read_apart(text, language)` gives what the usual rules say for a text of its own."""
        self._cursor = cursor
        self._table = table
        self._settle = settle
        self.read_apart = read_apart
        #: Each word, with where its stand-in starts and ends in the prose.
        self._unread: deque[tuple[int, int, SpokenWord]] = deque()
        self._unreleased: deque[SpokenWord] = deque()

    @property
    def last_start(self) -> int:
        return self._cursor.output.last_start

    def language_before(self, following: str) -> str:
        """Read the prose so far, and give the language of a word that stands between it and `following`."""
        prose, context = self._cursor.prose, self._cursor.context
        # No rule may take the word in, as that for `5 kg` would. But it may be the name after `Dr.`.
        if not prose.before(len(prose.text), 2).rstrip().endswith("."):
            self._settle()
        return "zh" if is_han(following) and context.has_readings else context.language or "en"

    def add(self, word: SpokenWord) -> str:
        """Returns the text to put in the prose, which only the rules for a dot before it look at."""
        prose = self._cursor.prose
        stand_in = "字" if is_han(word.text[0]) else "word" if word.text[0].islower() else "Word"
        # The space keeps a dot before it from joining the two, as that of `main.py` does.
        gap = " " * prose.text.endswith(".")
        start = prose.dropped + len(prose.text) + len(gap)
        self._unread.append((start, start + len(stand_in), word))
        self._unreleased.append(word)
        return gap + stand_in

    def restore(self, said: SpokenWord) -> SpokenWord:
        """A word that was read from a stand-in covers its whole element. Point it at the content."""
        if self._unreleased and said.span[1] > self._unreleased[0].span[0]:
            word = self._unreleased.popleft()
            return replace(word, language=said.language, spaced=said.spaced)
        return said

    def get(self, written: str) -> str | None:
        return self._table.get(written) if self._table else None

    def read(self, prose: Tape, index: int) -> Reading | None:
        while self._unread and self._unread[0][0] <= prose.dropped + index:
            _, end, word = self._unread.popleft()
            if end > prose.dropped + index:
                return Reading(end - prose.dropped, word.spoken)
        return self._table.read(prose, index) if self._table else None
