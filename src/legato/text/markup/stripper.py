"""The first pass: source text to plain prose, with its structure as control characters."""

import re
import unicodedata
from typing import Protocol

from legato.text.markup import inline, verbatim
from legato.text.markup.dictated import is_dictated
from legato.text.markup.inline import InlineMarkup
from legato.text.markup.lines import NEWLINES, Block, Line, Wrapping, ends_line, item_label, markdown_block
from legato.text.markup.verbatim import Verbatim
from legato.text.tape import (
    CELL,
    FORMULA,
    LINE,
    PARAGRAPH,
    VERBATIM_END,
    NeedMore,
    Prose,
    Tape,
    is_han,
    is_latin,
    is_wide,
)
from legato.text.vocabulary import CLOSERS, TERMINALS

_INVISIBLE = r"\xad\u200b\u200d-\u200f\u202a-\u202e\u2060-\u206f\ufe00-\ufe0f\ufeff\ufffd\ud800-\udfff"
_UNPRINTABLE = r"\s\x00-\x1f\x7f-\x9f\u20e3" + _INVISIBLE
_IS_INVISIBLE = re.compile(f"[{_INVISIBLE}]").match
_UNPRINTABLES = re.compile(f"[{_UNPRINTABLE}]")


def _plain(special: str) -> re.Pattern[str]:
    character = f"[^{_UNPRINTABLE}{re.escape(special)}]"
    return re.compile(f"{character}+(?: {character}+)*")


_LITERAL = _plain("")
_MARKDOWN = _plain("*_`~([]<&\\|{}$!【=:")
_INDENT = re.compile(r"[ \t\xa0\u3000]{0,80}")
_RUNS = {mark: re.compile(re.escape(mark) + "{0,80}") for mark in "*_`~"}
_PUNCTUATED = re.compile(r"(?<![.\\])(?<!\\right)[.,。，]$")
_OPERAND = re.compile(r"(?:[\d)%]|(?<![A-Za-z'’])[A-Za-z]) ?$")

#: Maps variants, such as full-width letters, to the usual character. One for one, so offsets stay valid.
_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F) if chr(code) not in "！（），：；？"}
_FORMS |= str.maketrans("￥￡￦‐‑‒〜⋯µ∶‼⁉⁇⁈ℹ", "¥£₩--–~…μ:!??? ")
_FORMS |= {code: ord(unicodedata.normalize("NFKC", chr(code))) for code in range(0x1D400, 0x1D800)}
_FORMS |= {0x2080 + digit: ord("0") + digit for digit in range(10)}


class DirectionReader(Protocol):
    def plain_until(self, source: Tape) -> int: ...
    def read(
        self, source: Tape, line: str, at_line_start: bool, in_emphasis: bool
    ) -> InlineMarkup | None: ...


class MarkupStripper:
    def __init__(self, prose: Prose, markup: bool, director: DirectionReader | None = None) -> None:
        self._director = director
        self._source = Tape()
        self._prose = prose
        self._markup = markup
        self._wrapping = Wrapping()
        self._line = Line(0)
        self._at_line_start = True
        #: The previous line, kept until it is known whether this line continues it.
        self._above: Line | None = None
        self._fence = ""
        self._hidden_until = ""
        self._in_emphasis = False
        #: Where the source of the last thing written ends, with the markup that closes it.
        self.end = 0

    def feed(self, piece: str, final: bool = False) -> None:
        source = self._source
        source.text += piece if piece.isascii() else piece.translate(_FORMS)
        source.final = final
        try:
            while source.position < len(source.text):
                if self._hidden_until:
                    self._skip_hidden()
                elif self._director and (direction := self._direction(self._director)):
                    self._replace(direction)
                elif self._at_line_start:
                    self._start_line()
                else:
                    self._read_inline()
        except NeedMore:
            pass
        source.trim()

    @property
    def offset(self) -> int:
        """How much of the source has been read."""
        return self._source.dropped + self._source.position

    @property
    def held(self) -> str:
        """The source text that cannot be stripped until more arrives."""
        return "" if self._hidden_until else self._source.text[self._source.position :]

    @property
    def line_looks_whole(self) -> bool:
        """Whether the text ends after a list item or a colon, which the next line seldom continues."""
        above = self._above
        return above is not None and (above.block is Block.ITEM or above.text.rstrip().endswith((":", "：")))

    def _direction(self, director: DirectionReader) -> InlineMarkup | None:
        """Code is quoted, so a tag in it is no direction."""
        if self._fence:
            return None
        return director.read(self._source, self._line.text, self._at_line_start, self._in_emphasis)

    def _skip_hidden(self) -> None:
        source, closer = self._source, self._hidden_until
        found = source.text.find(closer, source.position)
        if found < 0:
            source.position = max(source.position, len(source.text) - len(closer))
            raise NeedMore
        source.position = found + len(closer)
        self._hidden_until = ""
        if not self._line.text.strip():
            self._line = Line(source.dropped + source.position)
            self._at_line_start = True

    def _start_line(self) -> None:
        source = self._source
        indent = source.run(_INDENT, source.position)
        index = source.position + len(indent)
        first = source.at(index)
        if (first == "\n" and source.before(index, 1) == "\r") or _IS_INVISIBLE(first):
            source.position = index + 1
            self._line.start += 1
        elif not first or first in " \t":
            source.position = index
        elif first in NEWLINES:
            self._above = None
            self._write_break(LINE if self._fence else PARAGRAPH)
            self._new_line(index + 1)
        elif self._markup and not self.end and first == "-" and (found := inline.front_matter(source, index)):
            self._replace(found)
        elif self._markup and first == ">" and not source.is_digit(index + 1):
            source.position = index + 1
        elif self._fence:
            self._start_code_line(index)
        else:
            self._start_block(index, indented=len(indent) > 1)

    def _start_code_line(self, index: int) -> None:
        source = self._source
        if source.has(self._fence, index):
            index += len(source.run(_RUNS[self._fence[0]], index))
            self._fence = ""
            self._write_break(PARAGRAPH)
        source.position = index
        self._at_line_start = False

    def _start_block(self, index: int, indented: bool) -> None:
        source, above = self._source, self._above
        block, start = markdown_block(source, index) if self._markup else (Block.TEXT, index)
        in_list = above is not None and above.block is Block.ITEM
        label = item_label(source, index, in_list) if block is Block.TEXT else None
        if block is Block.ITEM or label is not None:
            wrapped = above is not None and self._wrapping.only_looks_like_item(above, label)
            block, start = (Block.TEXT, index) if wrapped else (Block.ITEM, start)
        if above and block is Block.TEXT and self._wrapping.continues(above, source, index, indented):
            self._line.block = above.block
        else:
            self._write_break(PARAGRAPH if block in (Block.HEADING, Block.FENCE) else LINE)
            self._line.block = block
        if block is Block.FENCE:
            self._fence = source.text[index : index + 3]
        source.position = start
        self._above, self._at_line_start = None, False

    def _end_line(self) -> None:
        source, line = self._source, self._line
        line.length = source.dropped + source.position - line.start
        ending = source.before(source.position, 2)
        bold_title = (
            ending == "**" and line.length == len(line.text) + 4 and line.text[:1] != line.text[:1].lower()
        )
        if self._fence or line.block not in (Block.TEXT, Block.ITEM) or ending == "  " or bold_title:
            self._write_break(LINE)
        else:
            self._above = Line(line.start, line.block, line.text, line.length)
            # The space releases the last word. Han text and a hyphen join the next line without one.
            if not (
                is_wide(line.text[-1:])
                or ending[-1:] == "\xad"
                or (line.text[-1:] in "-–—/" and line.text[-2:-1].isalnum())
            ):
                self._write_space()
        self._new_line(source.position + 1)

    def _new_line(self, index: int) -> None:
        self._source.position = index
        self._line = Line(self._source.dropped + index)
        self._at_line_start = True

    def _read_inline(self) -> None:
        source = self._source
        index = source.position
        until = self._director.plain_until(source) if self._director else len(source.text)
        pattern = _MARKDOWN if self._markup else _LITERAL
        if not self._fence and (plain := pattern.match(source.text, index, until)):
            return self._copy(plain[0])
        character = source.text[index]
        if character in NEWLINES:
            return self._end_line()
        if character == "\x1b":
            found: InlineMarkup | Verbatim | None = inline.terminal_escape(source, index)
        elif _UNPRINTABLES.match(character):
            found = InlineMarkup(index + 1, _blank(character))
        elif self._fence and character != "`":
            piece, found = verbatim.listing_piece(source, index)
            character = piece or character
        elif is_dictated(source, index, self._line.text, self._in_emphasis):
            found = None
        else:
            found = self._markdown(character, index)
        if isinstance(found, Verbatim):
            return self._pass_on(found)
        return self._copy(character) if found is None else self._replace(found)

    def _markdown(self, character: str, index: int) -> InlineMarkup | Verbatim | None:
        source, written = self._source, self._line.text
        match character:
            case "*" | "_" | "~":
                return self._emphasis(character, index)
            case "`":
                return self._backticks(index)
            case "(" | "[" if interval := verbatim.half_open_interval(source, index):
                return interval
            case "[":
                found = inline.opening_bracket(source, index, not written.strip())
                if found.end > index + 1:
                    self._close(found.end)
                return found
            case "]":
                return inline.closing_bracket(source, index)
            case "【":
                return inline.source_note(source, index)
            case "<":
                return self._tag(index)
            case "=" | ":":
                return inline.decoration(source, index)
            case "&":
                return inline.entity(source, index)
            case "\\":
                return verbatim.latex(source, index) or inline.backslash(source, index)
            case "|" if (
                written.endswith(" ") and self._line.block is not Block.ROW and source.has("|| ", index)
            ):
                return InlineMarkup(index + 2, "∨")
            case "|":
                if self._line.block is not Block.ROW and (bars := verbatim.absolute_value(source, index)):
                    return bars
                last = ends_line(source, index + 1)
                self._line.block = Block.ROW
                return InlineMarkup(index + 1, "" if last else CELL)
            case "{" | "}":
                return InlineMarkup(index + 1)
            case "$":
                return verbatim.dollars(source, index)
            case "!" if (
                not (written[-1:].isascii() and written[-1:].isalnum()) and source.at(index + 1) == "["
            ):
                return InlineMarkup(index + 1)
        return None

    def _tag(self, index: int) -> InlineMarkup | None:
        last = self._line.text.rstrip()[-1:]
        found = inline.tag(self._source, index, mid_sentence=last.isalnum() or last in (",", '"', "“", "("))
        if found and self._source.text[index + 1] == "/" and not found.text:
            self._close(found.end)
        return found

    def _emphasis(self, mark: str, index: int) -> InlineMarkup | None:
        source = self._source
        count = len(source.run(_RUNS[mark], index))
        end = index + count
        previous, following = source.before(index, 1), source.at(end)
        if mark == "~" and count == 1:
            return None
        if mark == "_" and previous.isalnum() and following.isalnum() and not is_han(following):
            return InlineMarkup(end, "_")
        if mark == "*" and count < 3 and self._multiplies(previous, end):
            return InlineMarkup(end, "×" if count == 1 else "^")
        if mark == "*" and count == 1 and previous == following == " " and self._line.text[-2:-1].isalnum():
            return InlineMarkup(end, CELL)
        if self._in_emphasis and not previous.isspace():
            self._in_emphasis = False
            self._close(end)
        elif not following.isspace():
            self._in_emphasis = True
        return InlineMarkup(end)

    def _multiplies(self, previous: str, end: int) -> bool:
        """Whether asterisks stand between two numbers or letters, as in `3 * 4` or `a*b`."""
        source = self._source
        if not _OPERAND.search(self._line.text[-3:]):
            return False
        if previous == " " or self._in_emphasis:
            return previous == source.at(end) == " "
        letter = is_latin(source.at(end)) and not source.at(end + 1).isalpha()
        return letter or source.is_in("0123456789(", end)

    def _backticks(self, index: int) -> InlineMarkup | Verbatim:
        end = index + len(self._source.run(_RUNS["`"], index))
        if not self._fence:
            return verbatim.code_span(self._source, index) or InlineMarkup(end)
        if end - index >= 3:
            self._fence = ""
        return InlineMarkup(end, " ")

    def _pass_on(self, found: Verbatim) -> None:
        source, prose = self._source, self._prose
        text = _UNPRINTABLES.sub(" ", source.text[found.start : found.stop]).rstrip()
        # Punctuation at the end of a formula is the sentence's.
        mark = text[-1] if found.kind == FORMULA and _PUNCTUATED.search(text[-7:]) else ""
        start, self.end = source.dropped + found.start, source.dropped + found.end
        prose.substitute(found.kind, source.dropped + source.position, start)
        prose.copy(text.removesuffix(mark), start)
        prose.substitute(VERBATIM_END + mark, self.end, self.end)
        if not self._line.text.strip() and source.text.startswith(("$$", "\\["), source.position):
            self._line.block = Block.ROW  # A displayed formula, which the next line does not continue.
        self._line.text = (self._line.text + text)[-160:]
        source.position = found.end

    def _close(self, index: int) -> None:
        """Count markup that closes here as part of what it closes, as in `**Done.**`."""
        prose = self._prose
        self.end = self._source.dropped + index
        if prose.position < len(prose.text) and prose.text[-1] in TERMINALS + CLOSERS:
            prose.ends[-1] = self.end

    def _copy(self, text: str) -> None:
        source = self._source
        start = source.dropped + source.position
        self._prose.copy(text, start)
        self._line.text = (self._line.text + text)[-160:]
        self.end = start + len(text)
        source.position += len(text)

    def _replace(self, markup: InlineMarkup) -> None:
        source = self._source
        if markup.text == " ":
            self._write_space()
        elif markup.text in (CELL, LINE, PARAGRAPH):
            self._write_break(markup.text)
        elif markup.text:
            self.end = source.dropped + markup.end
            self._prose.substitute(markup.text, source.dropped + source.position, self.end)
            self._line.text = (self._line.text + markup.text)[-160:]
        source.position = markup.end
        self._hidden_until = markup.hides_until

    def _write_space(self) -> None:
        if self._prose.text[-1:] not in ("", " ", CELL, LINE, PARAGRAPH):
            self._prose.substitute(" ", self.end, self.end)
            self._line.text = self._line.text[-159:] + " "

    def _write_break(self, mark: str) -> None:
        if self._prose.text[-1:] not in ("", mark, PARAGRAPH):
            self._prose.substitute(mark, self.end, self.end)
        if mark != CELL:
            self._in_emphasis = False
            self._line.text = ""
        if mark == PARAGRAPH:
            self._wrapping.end_paragraph()


def _blank(character: str) -> str:
    """The replacement for an invisible character."""
    if character in "\f\u2029":
        return PARAGRAPH
    if character == "\u20e3":  # A keycap, which numbers a list item.
        return CELL
    return "" if _IS_INVISIBLE(character) else " "
