"""Reads one SSML tag, however badly it is written. No rule changes state."""

import html
import re
from dataclasses import dataclass

from legato.text.tape import Tape, is_latin

_NAME = re.compile(r"[\w:.-]{0,40}", re.ASCII)
_BLANKS = re.compile(r"\s{0,80}")
_QUOTES = {'"': '"', "'": "'", "“": "”", "”": "”", "‘": "’"}
_QUOTED = {closer: re.compile(f"[^<>\n{closer}]{{0,1024}}") for closer in _QUOTES.values()}
#: Only ASCII, since in Chinese no space shows where a broken tag ends and the words begin.
_UNQUOTED = re.compile(r"(?:(?!/>)[!-;=?-~]){0,100}")
_MOST_ATTRIBUTES = 12


@dataclass(frozen=True, slots=True)
class Tag:
    name: str
    attributes: dict[str, str]
    end: int
    closing: bool = False
    #: It closes itself, as `<break/>` does.
    empty: bool = False
    #: What is wrong with it. It then ends where the words may begin.
    fault: str = ""


def read_tag(source: Tape, index: int) -> Tag | None:
    """The tag that the `<` at `index` seems to begin."""
    closing = source.at(index + 1) == "/"
    start = index + 1 + (closing or source.has("?xml", index + 1))
    if not is_latin(source.at(start)):
        return None
    written = source.run(_NAME, start)
    name, end = written.lower(), start + len(written)
    attributes: dict[str, str] = {}
    fault, sure_end = "", end
    for _ in range(_MOST_ATTRIBUTES):
        start = end + len(source.run(_BLANKS, end))
        if closed := _closed_at(source, start):
            return Tag(name, attributes, closed, closing, closed > start + 1, fault)
        key = source.run(_NAME, start)
        equals = source.after_space(start + len(key))
        if fault or not key or source.at(equals) != "=":
            break
        start = source.after_space(equals + 1)
        value, end, whole = _value(source, start)
        # If the tag never closes, the quote that seemed to end this value may be one of the text's own.
        sure_end = min(end, start + 1 + len(source.run(_UNQUOTED, start + 1)))
        attributes[key.lower()] = html.unescape(value)
        fault = "" if whole else f"The value of {key} has no closing quote."
    start = source.after_space(end)
    if not fault and (closed := _closed_at(source, start + len(source.run(_UNQUOTED, start)))):
        return Tag(name, attributes, closed, closing, fault='Write each attribute as name="value".')
    return Tag(
        name, attributes, end if fault else sure_end, closing, fault=fault or "The tag has no closing >."
    )


def _closed_at(source: Tape, index: int) -> int:
    """The end of the tag if it closes here, or 0."""
    index += source.is_in("/?", index)
    return index + 1 if source.at(index) == ">" else 0


def _value(source: Tape, index: int) -> tuple[str, int, bool]:
    """An attribute's value, its end, and whether it is whole."""
    closer = _QUOTES.get(source.at(index))
    if closer:
        index += 1
        value = source.run(_QUOTED[closer], index)
        if source.at(index + len(value)) == closer:
            return value, index + len(value) + 1, True
        if value.endswith("/") and source.at(index + len(value)) == ">":
            return value, index + len(value) - 1, False
    value = source.run(_UNQUOTED, index)
    return value, index + len(value), not closer
