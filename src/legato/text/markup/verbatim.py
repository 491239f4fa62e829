"""Finds where a formula or a piece of code ends. Its signs are not markup, so it is passed on as written."""

import re
from typing import NamedTuple

from legato.text.markup.lines import NEWLINES
from legato.text.readings.formula_tokens import COMMANDS
from legato.text.readings.glossary import FUNCTIONS
from legato.text.tape import CODE, FORMULA, LISTING, Tape, is_latin, is_wide


class Verbatim(NamedTuple):
    #: `FORMULA`, `CODE` or `LISTING`.
    kind: str
    #: Where its content starts and stops, and where its closing delimiter ends.
    start: int
    stop: int
    end: int


#: How far off a closing delimiter may be: within a line, and for a displayed formula.
_INLINE = 400
_DISPLAYED = 2000
_UNTIL_BACKTICK = re.compile(rf"[^`{NEWLINES}]{{0,{_INLINE}}}")
_UNTIL_DOLLAR = re.compile(rf"(?:\\[^{NEWLINES}]|[^$`{NEWLINES}]){{0,{_INLINE}}}")
_BACKTICKS = re.compile("`{0,80}")
_PIECE = re.compile(r"[!-_a-~]{0,120}")
_LETTERS = re.compile(r"[A-Za-z*]{0,24}")
_SCRIPT = re.compile(r"[A-Za-z0-9]{0,8}")
_EXPRESSION = re.compile(r"[A-Za-z0-9 .()+*/^²³−-]{0,30}")
_BOUNDS = re.compile(r"(?:[-−+0-9.,/∞π]|(?<=,) ){0,24}")
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n")
_LATEX_SIGN = re.compile(r"[\\^_={]|<(?![a-z/]{2})")
#: What follows a price, and does not come in a formula before one of the signs above.
_PROSE = re.compile(
    r"(?<![-+*/(] )(?<= )[A-Za-z]{2,}(?=[ .,:;!?])|[.!?] (?=[A-Z][a-z ])"
    r"|[^\x00-\u2e7f]|\*\*| \| |<[a-z/]{2}[a-z]*[ />]"
)
_PLAIN_WORD = re.compile(r"[A-Za-z]+(?:'[a-z]+)?[.,!?]?")


def code_span(source: Tape, index: int) -> Verbatim | None:
    ticks = source.run(_BACKTICKS, index)
    stop = start = index + len(ticks)
    while stop - start < _INLINE:
        stop += len(source.run(_UNTIL_BACKTICK, stop))
        closer = source.run(_BACKTICKS, stop)
        if closer == ticks:
            return Verbatim(CODE, start, stop, stop + len(ticks))
        if not closer:
            break
        stop += len(closer)
    return None


def listing_piece(source: Tape, index: int) -> tuple[str, Verbatim | None]:
    """The text up to the next space in a code block. A plain word is left to be read as prose."""
    piece = source.run(_PIECE, index)
    end = index + len(piece)
    return piece, None if not piece or _PLAIN_WORD.fullmatch(piece) else Verbatim(LISTING, index, end, end)


def dollars(source: Tape, index: int) -> Verbatim | None:
    """A formula between dollar signs, and not a price or a shell's variable."""
    previous = source.before(index, 1)
    if source.at(index + 1) == "$":
        rating = source.is_in("$).,", index + 2) or previous == "$"
        found = None if rating or is_latin(previous) else _delimited(source, index + 2, "$$")
        return (
            None
            if found and re.fullmatch(r"[A-Za-z ,]{4,}", source.text[found.start : found.stop])
            else found
        )
    if previous.isdigit() or (previous.isupper() and source.is_digit(index + 1)):
        return None
    # A price must not wait for a closing sign, so the first sign of prose settles it.
    start = index + 1
    seen = _UNTIL_DOLLAR.match(source.text, start)
    assert seen is not None
    latex = _LATEX_SIGN.search(seen[0])
    for word in _PROSE.finditer(seen[0], 0, latex.start() if latex else len(seen[0])):
        if word[0] not in FUNCTIONS:
            return None
    stop = start + len(source.run(_UNTIL_DOLLAR, start))
    content = source.text[start:stop]
    if source.at(stop) != "$":
        return Verbatim(FORMULA, start, stop, stop) if "\\" in content and not source.at(stop) else None
    following = source.at(stop + 1)
    if (
        not content.strip()
        or following.isdigit()
        or (content[-1] == " " != content[0] and "\\" not in content)
    ):
        return None
    if is_latin(following) and content[-1] in "/:=-_ ":  # $HOME/$USER
        return None
    return Verbatim(FORMULA, start, stop, stop + 1)


def absolute_value(source: Tape, index: int) -> Verbatim | None:
    """Bars that hug a short expression, as in `|y - 2|`, and so are not a table's."""
    if (source.before(index, 1).isalnum() and source.before(index, 1).isascii()) or source.is_in(
        " |", index + 1
    ):
        return None
    inside = source.run(_EXPRESSION, index + 1)
    end = index + 2 + len(inside)
    if source.at(end - 1) != "|" or not inside or inside[-1] == " " or re.search("[A-Za-z]{3}|--", inside):
        return None
    return None if is_latin(source.at(end)) or source.is_digit(end) else Verbatim(FORMULA, index, end, end)


def half_open_interval(source: Tape, index: int) -> Verbatim | None:
    """Brackets that do not match, as in `[0, 1)`, and so are neither an aside nor a citation."""
    bounds = source.run(_BOUNDS, index + 1)
    end = index + 2 + len(bounds)
    if not re.fullmatch("[^,]+,[^,]+", bounds) or source.text[index] + source.at(end - 1) not in ("[)", "(]"):
        return None
    return Verbatim(FORMULA, index, end, end)


def latex(source: Tape, index: int) -> Verbatim | None:
    """A formula that starts with a backslash: in brackets, an environment, or a command in running text."""
    if source.is_in("([", index + 1):
        found = _delimited(source, index + 2, "\\)" if source.text[index + 1] == "(" else "\\]")
        # Markdown escapes a bracket in the same way: \[sic\].
        escaped = found and re.fullmatch(r"[A-Za-z ]{3,}|\d+", source.text[found.start : found.stop])
        return None if escaped and source.text[index + 1] == "[" else found
    name = source.run(_LETTERS, index + 1).rstrip("*")
    end = index + 1 + len(name)
    if name == "begin" and source.at(end) == "{":
        found = _delimited(source, index, f"\\end{{{source.run(_LETTERS, end + 1)}}}")
        return found and found._replace(stop=found.end)
    if not name or "\\" + name not in COMMANDS or re.search(r"[A-Za-z]:(?:\\[\w.]+)*$", source.before(index)):
        return None
    while end - index < _INLINE:
        if source.is_in("^_", end):
            end += 1 + len(source.run(_SCRIPT, end + 1))
        elif (source.at(end) == "{" or (source.at(end) == "[" and name == "sqrt")) and (
            after := _group(source, end)
        ):
            end = after
        else:
            break
    return Verbatim(FORMULA, index, end, end)


def _group(source: Tape, index: int) -> int | None:
    depth = 0
    for end in range(index, index + _INLINE // 2):
        if source.at(end) in NEWLINES:
            break
        depth += source.is_in("{[", end) - source.is_in("}]", end)
        if not depth:
            return end + 1
    return None


def _delimited(source: Tape, start: int, closer: str) -> Verbatim | None:
    """Up to `closer`, which must come within the paragraph. A text may also break off inside a formula."""
    text = source.text[start : start + _DISPLAYED]
    stop = text.find(closer)
    if _BLANK_LINE.search(text, 0, stop if stop >= 0 else len(text)):
        return None
    if stop >= 0:
        return Verbatim(FORMULA, start, start + stop, start + stop + len(closer))
    if len(text) == _DISPLAYED:
        return None
    source.at(len(source.text))  # Wait for the closer.
    cut_short = _LATEX_SIGN.search(text) and not any(map(is_wide, text))
    return Verbatim(FORMULA, start, len(source.text), len(source.text)) if cut_short else None
