"""What a model writes, reduced to what may be spoken."""

import asyncio
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing

from legato.chat.base import ChatPiece, ToolCall
from legato.chat.calls import CallSyntaxFilter
from legato.errors import EngineFailed

_NAMES = ("think", "thinking", "thought", "reasoning")
_TAGS = [f"<{slash}{name}>" for name in _NAMES for slash in ("", "/")]
_TAG = re.compile("|".join(_TAGS))
_LONGEST_TAG = max(map(len, _TAGS))


class OutOfTokens(Exception):
    """Ends the pieces of a reply that stopped at its token limit. That fails only a reply with no words."""


class ReasoningFilter:
    """Drops `<think>...</think>` and its like, however the text is cut. Holds back only a possible tag."""

    def __init__(self) -> None:
        self._held = ""
        self._closing: str | None = None
        self._begun = False

    def feed(self, piece: str) -> str:
        text, spoken = self._held + piece, ""
        while tag := _TAG.search(text):
            if self._closing is None:
                spoken += text[: tag.start()]
                self._closing = None if tag[0].startswith("</") else f"</{tag[0][1:]}"
            elif tag[0] == self._closing:
                self._closing = None
            text = text[tag.end() :]
        start = text.rfind("<", -_LONGEST_TAG)
        self._held = text[start:] if start >= 0 and any(t.startswith(text[start:]) for t in _TAGS) else ""
        if self._closing is None:
            spoken += text[: len(text) - len(self._held)]
        spoken = spoken if self._begun else spoken.lstrip()
        self._begun |= bool(spoken)
        return spoken

    def finish(self) -> str:
        return "" if self._closing else self._held


async def speakable(
    pieces: AsyncGenerator[ChatPiece, None],
    timeout: float,
    *,
    may_be_empty: bool = False,
    tools: frozenset[str] = frozenset(),
) -> AsyncGenerator[ChatPiece, None]:
    """The pieces without reasoning, and without calls of these `tools` that were written as text.

    Raises EngineFailed after `timeout` seconds with nothing to say, or if the whole reply has nothing.
    """
    reasoning, syntax = ReasoningFilter(), CallSyntaxFilter(tools) if tools else None
    spoke = called = False
    why_empty = "the model's reply was empty. Look in the chat server's log."

    async def next_words() -> ChatPiece | None:
        async for piece in pieces:
            if isinstance(piece, str) and (piece := reasoning.feed(piece)) and syntax:
                piece = syntax.feed(piece)
            if piece:
                return piece
        return None

    async with aclosing(pieces):
        while True:
            try:
                async with asyncio.timeout(timeout):
                    words = await next_words()
            except TimeoutError:
                raise EngineFailed(
                    f"chat: the model had nothing to say for {timeout:g} s. "
                    "Turn its reasoning off, use a quicker one, or raise chat.timeout."
                ) from None
            except OutOfTokens:
                why_empty = (
                    "the model ran out of tokens before its first word. "
                    "Turn its reasoning off, or raise chat.max_tokens."
                )
                break
            if words is None:
                break
            if not isinstance(words, str) and syntax and (held := syntax.finish()):
                yield held
            spoke, called = True, called or isinstance(words, ToolCall)
            yield words
    if syntax and syntax.found and not called:
        raise EngineFailed(
            "chat: the model wrote a tool call as text, and it was not run. Have the chat server parse calls "
            "(vLLM: --enable-auto-tool-choice and --tool-call-parser; llama.cpp: --jinja)."
        )
    if rest := (syntax.finish() if syntax else "") + reasoning.finish():
        yield rest
    elif not (spoke or may_be_empty):
        raise EngineFailed(f"chat: {why_empty}")
