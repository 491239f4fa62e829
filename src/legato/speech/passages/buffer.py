"""The text of an utterance that is still to be spoken."""

import enum
from collections import deque
from collections.abc import Callable

from legato.speech.passages.japanese import relabel_kanji
from legato.speech.passages.passage import Passage, Unit
from legato.text.reader import TextReader
from legato.text.units import Break, SpokenWord, Strength

#: Text is read only as it is needed, so that a book starts as soon as a line does.
_SLICE = 64
#: Slices read before others get a turn, when a long stretch holds no word.
_SLICES_PER_TURN = 48


class _Command(enum.Enum):
    FLUSH = enum.auto()
    END = enum.auto()
    ABANDON = enum.auto()


class TextBuffer:
    """Takes text and commands in order, and hands out passages."""

    def __init__(self, reader: TextReader) -> None:
        self.length = 0
        self.ended = False
        self.directions = reader.directions
        #: All the text before this offset has been flushed.
        self.flushed = 0
        self._reader = reader
        self._unread: deque[str | _Command] = deque()
        self._cursor = 0
        self._read_length = 0
        self._stalled = self._stalled_for_long = False
        self._finished = False
        self._budget = _SLICES_PER_TURN
        self._units: deque[Unit] = deque()
        self._latest: Passage | None = None
        self._source: list[str] = []
        self._source_start = 0

    def push(self, text: str) -> None:
        self._unread.append(text)
        self.length += len(text)
        self._stalled = False

    def flush(self) -> None:
        if not self.ended and (not self._unread or self._unread[-1] is not _Command.FLUSH):
            self._unread.append(_Command.FLUSH)

    def end(self, *, abandoned: bool = False) -> None:
        """No more text. If the text source broke off, its unfinished last word is dropped."""
        if not self.ended:
            self.ended = True
            self._unread.append(_Command.ABANDON if abandoned else _Command.END)

    def stall(self, *, for_long: bool = False) -> None:
        """The text source has paused. This is ignored if more text comes before all of it is read."""
        self._stalled, self._stalled_for_long = True, for_long

    def new_turn(self) -> None:
        self._budget = _SLICES_PER_TURN

    @property
    def interrupted(self) -> bool:
        """Whether reading stopped to let other tasks run. It goes on after `new_turn`."""
        return self._budget <= 0 and bool(self._unread)

    @property
    def backlog(self) -> int:
        return self.length - self._read_length

    @property
    def exhausted(self) -> bool:
        return self.first_word() is None and self._finished

    @property
    def between_sentences(self) -> bool:
        return not self._latest or (self._latest.final_break or 0) >= Strength.SENTENCE

    def first_word(self) -> SpokenWord | None:
        """The next word. Breaks before it belong to the last passage."""
        while (unit := self._peek(0)) is not None:
            if isinstance(unit, SpokenWord):
                return unit
            if self._latest and not self._latest.closed:
                return None
            self._units.popleft()
            if self._latest:
                self._latest.add(unit)
        return None

    def sentence(self, start: int = 0) -> tuple[list[Unit], bool]:
        """The units from `start` to the end of their sentence, and whether that end has come."""
        units: list[Unit] = []
        while (unit := self._peek(start + len(units))) is not None:
            units.append(unit)
            if isinstance(unit, Break) and unit.strength >= Strength.SENTENCE:
                return units, True
        return units, self._finished

    def cut(self, count: int) -> Passage:
        """The next `count` units, as a closed passage."""
        self._latest = Passage(self._units.popleft() for _ in range(count))
        self._close(self._latest)
        return self._latest

    def open(self) -> Passage:
        """An empty passage to `pour` into."""
        self._latest = Passage()
        return self._latest

    def pour(self, passage: Passage, can_say: Callable[[str], bool]) -> bool:
        """Move units in until the sentence ends or needs another voice. Returns whether it changed."""
        before = len(passage.units)
        while (unit := self._peek(0)) is not None:
            if isinstance(unit, SpokenWord) and (
                not can_say(unit.language) or (passage.words and unit.manner != passage.manner)
            ):
                break
            passage.add(self._units.popleft())
            if isinstance(unit, Break) and unit.strength >= Strength.SENTENCE:
                break
        if unit is None and not self._finished:
            return len(passage.units) > before
        self._close(passage)
        return True

    def _close(self, passage: Passage) -> None:
        source = "".join(self._source)[passage.span[0] - self._source_start :]
        self._source, self._source_start = [source], passage.span[0]
        passage.source = source[: passage.span[1] - passage.span[0]].rstrip()
        passage.span = (passage.span[0], passage.span[0] + len(passage.source))

    def _peek(self, index: int) -> Unit | None:
        while index >= len(self._units):
            if self._unread and self._budget > 0:
                self._read()
            elif self._stalled and not self._unread and not self._finished:
                self._stalled = False
                self._add(self._reader.stalled(for_long=self._stalled_for_long))
            else:
                return None
        return self._units[index]

    def _add(self, units: list[Unit]) -> None:
        for unit in units:
            if isinstance(unit, SpokenWord) and unit.language == "ja":
                relabel_kanji(self._units)
            self._units.append(unit)

    def _read(self) -> None:
        self._budget -= 1
        item = self._unread[0]
        if isinstance(item, str):
            piece = item[self._cursor : self._cursor + _SLICE]
            self._cursor += len(piece)
            self._read_length += len(piece)
            self._source.append(piece)
            self._add(self._reader.feed(piece))
            if self._cursor < len(item):
                return
        elif item is _Command.FLUSH:
            self._add(self._reader.flush())
            self.flushed = self._read_length
        else:
            self._add(self._reader.finish() if item is _Command.END else self._reader.stalled(for_long=True))
            self._finished = True
        self._unread.popleft()
        self._cursor = 0
