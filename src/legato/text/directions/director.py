"""Takes directions out of the source, wherever the first pass is not inside code or a hidden block."""

import re
from collections.abc import Collection

from legato.errors import InvalidRequest
from legato.text.directions import actions
from legato.text.directions.ssml import SsmlReader
from legato.text.markup import inline
from legato.text.markup.inline import InlineMarkup
from legato.text.markup.lines import NEWLINES
from legato.text.tape import PARAGRAPH, Tape

SKIPPABLE = ("actions", "code")

_MARGIN = re.compile(r"[ \t>]{0,80}")
_FENCE = {mark: re.compile(f"{mark}{{0,80}}") for mark in "`~"}
_INFO = re.compile(f"[^`{NEWLINES}]{{0,200}}")
_LINE = re.compile(f"[^{NEWLINES}]*")


def check_skip(skip: object) -> tuple[str, ...]:
    if not isinstance(skip, list | tuple | set | frozenset) or any(part not in SKIPPABLE for part in skip):
        raise InvalidRequest(f'skip must be a list of "actions" and "code", not {skip!a:.60}.', param="skip")
    return tuple(part for part in SKIPPABLE if part in skip)


class Director:
    def __init__(self, ssml: SsmlReader | None, skip: Collection[str], markup: bool) -> None:
        self._ssml = ssml
        self._skips_code = "code" in skip
        self._openers = actions.OPENERS * ("actions" in skip)
        # SSML has entities even where other markup is off.
        signs = self._openers + ("<" + "&" * (not markup)) * bool(ssml)
        self._signs = signs
        self._sign = re.compile(f"[{re.escape(signs + NEWLINES)}]")
        #: The marks that opened the block of code that is being skipped.
        self._fence = ""
        self._in_code_line = False
        #: A direction may have begun, and its end has not come.
        self.waiting = False

    def plain_until(self, source: Tape) -> int:
        """No direction begins after the present character and before this index."""
        found = self._sign.search(source.text, source.position + 1)
        return found.start() if found else len(source.text)

    def read(self, source: Tape, line: str, at_line_start: bool, in_emphasis: bool) -> InlineMarkup | None:
        """The direction at the source's position. `line` is the prose of the line so far."""
        self.waiting = not self._fence
        found = self._code(source) if self._skips_code and at_line_start else None
        index = source.position
        if found is None and (sign := source.text[index]) in self._signs:
            if sign == "&":
                found = None if at_line_start else inline.entity(source, index)
            elif self._ssml and sign == "<":
                found = self._ssml.read(source, index, at_line_start)
            elif not (in_emphasis and sign == "*") and (end := actions.action_end(source, index, line)):
                found = InlineMarkup(end, "" if at_line_start else " ")
        self.waiting = False
        return found

    def _code(self, source: Tape) -> InlineMarkup | None:
        """Pass over a fenced block. To the first pass, all of it lies at the start of one line."""
        index = source.position
        if self._in_code_line:
            end = _LINE.match(source.text, index).end()  # type: ignore[union-attr]
            self._in_code_line = end == len(source.text)
            return InlineMarkup(min(end + 1, len(source.text)))
        start = index + len(source.run(_MARGIN, index))
        marks = source.run(_FENCE[source.text[start]], start) if source.is_in("`~", start) else ""
        is_fence = len(marks) >= 3
        info = source.run(_INFO, start + len(marks)) if is_fence else ""
        end = start + len(marks) + len(info)
        if not self._fence:
            if not is_fence or source.at(end) not in NEWLINES:
                return None
            self._fence, self._in_code_line = marks, True
            return InlineMarkup(end, PARAGRAPH)
        if marks.startswith(self._fence) and not info.strip():
            self._fence = ""
            return InlineMarkup(end)
        self._in_code_line = True
        return InlineMarkup(start)
