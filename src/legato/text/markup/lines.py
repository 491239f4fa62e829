"""What a line starts with, and whether a line break ends a thought or only wraps a paragraph."""

import enum
import re
from dataclasses import dataclass

from legato.text.tape import Tape, is_wide
from legato.text.vocabulary import CLOSERS, LEADING, OPENERS, TERMINALS

NEWLINES = "\n\r\v\x85\u2028"
BULLETS = "•◦▪▫‣⁃●○■□◆◇▶►➤"

_MARKS = re.compile(r"[-=*_|:+#`~ \t]{0,400}")
_RULE = re.compile(r"[-=*_|:+ \t]{3,}")
_FENCE = re.compile(r"`{3,}|~{3,}")
_INFO = re.compile(r"[^\s`]{0,60}")
_ROW = re.compile(r"(?:\|[^\s|][^\n|]{0,30}(?:\| ?[=<>≤≥]?)?)?")
#: An absolute value, and not a table's row.
_BARS = re.compile(r"\|.*\| ?[=<>≤≥]")
_BLANKS = re.compile(r"[ \t]{0,80}")
_HEADING = re.compile(r"#{1,6}[ \t]+|#{2,6}")
_LABEL = re.compile(r"[0-9A-Za-z一二三四五六七八九十]{0,4}")
_WORD = re.compile(r"[!-~\xa1-\u052f‘-‟]{0,24}")
_REFERENCE = re.compile(r"[\w -]{0,40}")
_ADDRESS = re.compile(r"[^\r\n]{0,2000}")
_LETTERS = re.compile(r"[^\W\d_]+")
_FIELD = re.compile(r"[^，。：,.:]{1,16}(?:：|: )")

# Nobody wraps text narrower or wider than this, in columns.
_NARROWEST = 16
_WIDEST = 132


class Block(enum.Enum):
    TEXT = enum.auto()
    ITEM = enum.auto()
    HEADING = enum.auto()
    ROW = enum.auto()
    FENCE = enum.auto()
    #: A line with nothing to say: a rule, a table's divider or a link's definition.
    SILENT = enum.auto()


@dataclass(slots=True)
class Line:
    start: int
    block: Block = Block.TEXT
    #: The end of the line, without markup.
    text: str = ""
    length: int = 0


def ends_line(source: Tape, index: int) -> bool:
    return source.at(index) in NEWLINES


def markdown_block(source: Tape, index: int) -> tuple[Block, int]:
    """The block that a line begins, and where its words start."""
    first = source.at(index)
    if first == "[":
        return _definition(source, index)
    if first not in "-=*_|:+#`~":
        return Block.TEXT, index
    marks = source.run(_MARKS, index)
    if fence := _FENCE.match(marks):
        end = index + fence.end()
        for part in (_BLANKS, _INFO, _BLANKS):
            end += len(source.run(part, end))
        return (Block.FENCE, end) if ends_line(source, end) else (Block.TEXT, index)
    if _RULE.fullmatch(marks) and ends_line(source, index + len(marks)):
        return Block.SILENT, index + len(marks)
    if heading := _HEADING.match(marks):
        return Block.HEADING, index + heading.end()
    if first == "|" and not _BARS.match(source.run(_ROW, index)):
        return Block.ROW, index + 1
    if first in "-*+" and (
        source.is_in(" \t", index + 1)
        or (first == "-" and is_wide(source.at(index + 1)) and not source.has("百分之", index + 1))
    ):
        return Block.ITEM, index + 1
    return Block.TEXT, index


def _definition(source: Tape, index: int) -> tuple[Block, int]:
    end = index + 1 + len(source.run(_REFERENCE, index + 1))
    if source.has("]: http", end):
        return Block.SILENT, end + len(source.run(_ADDRESS, end))
    return Block.TEXT, index


def item_label(source: Tape, index: int, in_list: bool) -> str | None:
    """The number or letter of a list item that starts here, "" for a bullet, or None."""
    if source.at(index) in BULLETS:
        return ""
    index += source.is_in("(（", index)
    if not source.at(index).isalnum() or (
        is_wide(source.at(index)) and source.at(index) not in "一二三四五六七八九十"
    ):
        return None
    label = source.run(_LABEL, index)
    end = index + len(label)
    if not (
        len(label) == 1 or (label.isdigit() and len(label) < 4) or (label and not label.upper().strip("IVX"))
    ):
        return None
    if source.is_in("、）\ufe0f", end):
        return label
    may_be_initial = label.isupper() and label not in ("A", "I", "II") and not in_list
    if source.is_in(")" if may_be_initial else ".)", end):
        return label if source.is_in(" \t)*", end + 1) or is_wide(source.at(end + 1)) else None
    return None


class Wrapping:
    """Tells wrapped lines from separate ones, and learns the width that the text is wrapped to."""

    def __init__(self) -> None:
        self._width = 0
        self._listing = False
        #: The current line continues a sentence, so it cannot be a title.
        self._mid_sentence = False

    def continues(self, line: Line, source: Tape, index: int, indented: bool) -> bool:
        """Whether the text at `index` continues `line`, the line above it."""
        text = line.text.rstrip()
        if not text:
            return False
        width = line.length + sum(map(is_wide, text))
        if is_wide(text[-1]) or is_wide(source.at(index)):
            wrapped = self._continues_wide(line, text, width, source.at(index), indented)
        else:
            wrapped = self._continues_spaced(line, text, width, source.run(_WORD, index), indented)
        self._listing = not wrapped and text[-1].isalnum()
        self._mid_sentence = wrapped and text[-1] not in TERMINALS + CLOSERS + ",，"
        if self._mid_sentence and width >= _NARROWEST:
            self._width = max(self._width, width)
        return wrapped

    def only_looks_like_item(self, above: Line, label: str | None) -> bool:
        """Whether a dash, or a number and a dot, starts a line only because the sentence wrapped there."""
        if above.block is not Block.TEXT or not above.text.rstrip()[-1:].isalnum():
            return False
        if label and label.isdigit() and int(label) > 9 and above.length > 30:
            return True
        return 0 < self._width <= above.length + len(label or "") + 2

    def end_paragraph(self) -> None:
        self._listing = self._mid_sentence = False

    def _continues_wide(self, line: Line, text: str, width: int, first: str, indented: bool) -> bool:
        if first in "，。、；：！？”’）》」』…" or text[-1] in "，、；“‘（《「『":
            return True
        if width > _WIDEST or (line.block is Block.ITEM and not indented):
            return False
        if self._width:
            return width * 5 >= self._width * 3
        if any(mark in text for mark in "，。！？"):
            return width >= 20
        return width >= 30 and text[-1] != "：" and not _FIELD.match(text)

    def _continues_spaced(self, line: Line, text: str, width: int, word: str, indented: bool) -> bool:
        last = text.rpartition(" ")[2]
        # Wrapping happens only when the next word would not have fitted.
        needed = width + 1 + len(word)
        if last in LEADING or text[-1] == "," or (text[-1] == "-" and last[:1].isalnum()):
            return True
        if line.block is Block.ITEM and not indented and (needed < 60 or not word[:1].islower()):
            return False
        if word[:1].islower():
            return line.text.endswith(" ") or needed > (
                30 if self._listing and not self._width else _NARROWEST
            )
        if width > _WIDEST or needed <= self._width:
            return False
        if text[-1] == ".":
            return True  # The rules for full stops decide, as they do within a line.
        if text[-1].isalnum() and _starts_afresh(text, word, may_be_title=not self._mid_sentence):
            return False
        return text[-1] < "\u2190" and (
            self._width > 0 or needed > (24 if ". " in text or ", " in text else 36)
        )


def _starts_afresh(text: str, word: str, may_be_title: bool) -> bool:
    """Whether a line that ends on a bare word is a title or a field, or the next one starts a sentence."""
    letters = _LETTERS.match(word)
    if letters and letters[0] != "I" and letters[0].istitle() and letters[0].lower() in OPENERS:
        return letters[0] not in ("Mr", "Mrs", "Ms", "Dr")
    if word.endswith((":", ":**")) and _FIELD.match(text):
        return True
    return may_be_title and all(not part.islower() or part in LEADING for part in text.split())
