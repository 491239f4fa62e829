"""Tool calls as chat servers stream them, and as models write them into their text by mistake."""

import functools
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import regex

from legato.chat.base import ToolCall
from legato.errors import EngineFailed

_MOST_CALLS = 16
_LONGEST_CALL = 100_000
#: How the chat templates of Qwen, Hermes, Llama, Mistral, DeepSeek, Gemma and others open a call.
_OPENINGS = (
    r"<\|?(?:tool_(?:call|response)|function[=_]|python_tag)",
    r"<｜tool▁",
    r"\[TOOL_CALLS\]",
    r"```tool_",
    r'(?:```\w{0,8}\s{0,8})?(?:\[\s{0,8})?\{\s{0,16}"(?:name|type|function|tool|tool_calls?|arguments)"\s?:',
)


@dataclass(slots=True)
class _Pieces:
    id: str
    name: str = ""
    arguments: str = ""


class CallAssembler:
    """Joins the pieces in `delta.tool_calls`.

    Some servers give every call the index 0, some give no id, and some send empty values in later pieces.
    """

    def __init__(self) -> None:
        self._calls: list[_Pieces] = []
        self._at_index: dict[object, _Pieces] = {}

    def feed(self, pieces: Iterable[dict[str, Any]]) -> None:
        for piece in pieces:
            function, id, index = piece.get("function") or {}, piece.get("id") or "", piece.get("index")
            name, arguments = function.get("name") or "", function.get("arguments") or ""
            call = self._at_index.get(index)
            # With no ids at all, a second name after whole arguments is what shows a second call.
            is_another = call and (id != call.id if id else name and _is_json(call.arguments))
            if call is None or is_another:
                call = self._at_index[index] = _Pieces(id)
                self._calls.append(call)
            call.name = call.name or str(name)
            call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)
            check_size(len(self._calls), call.arguments)

    def finish(self) -> list[ToolCall]:
        return [ToolCall(call.name, call.arguments.strip() or "{}") for call in self._calls if call.name]


def check_size(calls: int, arguments: str) -> None:
    if calls > _MOST_CALLS or len(arguments) > _LONGEST_CALL:
        raise EngineFailed(
            f"chat: the model made more than {_MOST_CALLS} calls at once, "
            f"or one of more than {_LONGEST_CALL:,} characters. None was run."
        )


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


@functools.lru_cache(64)
def _openings(names: frozenset[str]) -> regex.Pattern[str]:
    as_python = rf"\[?(?<![A-Za-z0-9_])(?:{'|'.join(map(regex.escape, names))})\((?:\w{{1,40}} ?=|[){{])"
    return regex.compile("|".join((*_OPENINGS, as_python)))


class CallSyntaxFilter:
    """Drops the text from the start of a call on, however it is cut. Holds back only a possible start."""

    def __init__(self, names: frozenset[str]) -> None:
        self.found = False
        self._pattern = _openings(names)
        self._held = ""
        #: The last character that was let through, which shows whether a word starts after it.
        self._before = " "

    def feed(self, piece: str) -> str:
        if self.found:
            return ""
        text = self._before + self._held + piece
        start = self._pattern.search(text, 1, partial=True)
        at = start.start() if start else len(text)
        self.found = bool(start and not start.partial)
        self._before, self._held = text[at - 1], "" if self.found else text[at:]
        return text[1:at]

    def finish(self) -> str:
        held, self._held = self._held, ""
        return held
