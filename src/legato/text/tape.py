"""Text that is still arriving.

Every rule reads through a `Tape`, which raises `NeedMore` when the rule looks past the end. The rule runs
again when there is more. So no rule can tell how the text was cut into pieces, and none waits for a
character that it does not look at. Rules look a bounded distance each way, and change no state before
their last look.
"""

import io
from collections.abc import Iterable
from typing import Any, Protocol

from legato.events import Span

#: Structure travels between the two passes as control characters, which the first removes from the source.
CELL = "\x1f"
LINE = "\n"
PARAGRAPH = "\f"
#: Each of these opens what is not prose. That reaches the second pass whole, up to its `VERBATIM_END`.
FORMULA = "\x11"
CODE = "\x12"
#: A piece of a code block, between two spaces.
LISTING = "\x13"
VERBATIM_END = "\x14"

LOOK_BEHIND = 48


class NeedMore(Exception):
    """The answer depends on text that has not come yet."""


class RunPattern(Protocol):
    """A compiled pattern of one repeated character class with an upper bound, such as `[a-z]{0,40}`."""

    def match(self, string: str, pos: int, /) -> Any: ...


class Choices:
    """Strings to look for on a tape."""

    def __init__(self, strings: Iterable[str]) -> None:
        self.strings = frozenset(strings)
        self.prefixes = frozenset(string[:n] for string in self.strings for n in range(1, len(string)))


class Tape:
    def __init__(self) -> None:
        self.text = ""
        #: The index of the next character to read.
        self.position = 0
        #: How many characters have been dropped from the front.
        self.dropped = 0
        #: No more text will come, so looking past the end gives "" and does not raise.
        self.final = False

    def at(self, index: int) -> str:
        """The character at `index`, or "" at the final end."""
        if index < len(self.text):
            return self.text[index]
        if self.final:
            return ""
        raise NeedMore

    def is_in(self, characters: str, index: int) -> bool:
        character = self.at(index)
        return character != "" and character in characters

    def is_digit(self, index: int) -> bool:
        return "0" <= self.at(index) <= "9"

    def run(self, pattern: RunPattern, index: int) -> str:
        found: str = pattern.match(self.text, index)[0]
        if index + len(found) >= len(self.text) and not self.final:
            raise NeedMore
        return found

    def has(self, literal: str, index: int) -> bool:
        found = self.text[index : index + len(literal)]
        if found != literal and not self.final and literal.startswith(found):
            raise NeedMore
        return found == literal

    def longest(self, choices: Choices, index: int) -> str:
        """The longest choice that starts at `index` and does not end inside a Latin word, or ""."""
        best = seen = ""
        while character := self.at(index + len(seen)):
            seen += character
            if seen in choices.strings and not (is_latin(character) and is_latin(self.at(index + len(seen)))):
                best = seen
            if seen not in choices.prefixes:
                break
        return best

    def after_space(self, index: int) -> int:
        return index + 1 if self.at(index) == " " else index

    def before(self, index: int, length: int = LOOK_BEHIND) -> str:
        return self.text[max(0, index - length) : index]

    def trim(self) -> int:
        """Drop what no rule will look at again, and say how much that was."""
        count = self.position - LOOK_BEHIND
        if count < 256:
            return 0
        self.text = self.text[count:]
        self.position -= count
        self.dropped += count
        return count


class Prose(Tape):
    """Text without its markup, and the place in the source of each character."""

    def __init__(self) -> None:
        super().__init__()
        self.starts: list[int] = []
        self.ends: list[int] = []
        self._source = io.StringIO(newline="")
        self._source_start = 0

    def remember(self, piece: str) -> None:
        """Keep the source for as long as a word may still point into it."""
        self._source.seek(0, io.SEEK_END)
        self._source.write(piece)

    def forget(self, offset: int) -> None:
        """Drop the source before `offset`, or before the first character that is not read yet."""
        if self.position < len(self.text):
            offset = min(offset, self.starts[self.position])
        if offset - self._source_start > 1024:
            self._source.seek(offset - self._source_start)
            self._source, self._source_start = io.StringIO(self._source.read(), newline=""), offset

    def source(self, span: Span) -> str:
        self._source.seek(span[0] - self._source_start)
        return self._source.read(span[1] - span[0])

    def copy(self, text: str, start: int) -> None:
        self.text += text
        self.starts += range(start, start + len(text))
        self.ends += range(start + 1, start + len(text) + 1)

    def substitute(self, text: str, start: int, end: int) -> None:
        self.text += text
        self.starts += [start] * len(text)
        self.ends += [end] * len(text)

    def trim(self) -> int:
        count = super().trim()
        if count:
            del self.starts[:count], self.ends[:count]
        return count


def is_latin(character: str) -> bool:
    return character < "\u0250" and character.isalpha()


def is_han(character: str) -> bool:
    return character >= "々" and (
        "\u3400" <= character <= "\u9fff"
        or character in "々〇"
        or "\uf900" <= character <= "\ufaff"
        or "\U00020000" <= character <= "\U000323af"
    )


def is_wide(character: str) -> bool:
    """Whether this is Han, kana or their punctuation, which are written without spaces."""
    return "\u3001" <= character <= "\u30ff" or "\uff01" <= character <= "\uff9f" or is_han(character)
