"""Replies from the user's own Python function."""

import asyncio
import functools
import inspect
import json
import logging
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import aclosing
from typing import Any, TypeAlias

from legato.chat.base import CallAhead, ChatMessage, ChatModel, ChatPiece, ToolCall, ToolSchema
from legato.chat.calls import check_size
from legato.chat.context import Context, context_parameter
from legato.chat.history import as_dicts, fitted, prompt_budget, tool_names, tools_as_dicts
from legato.chat.speakable import speakable
from legato.chat.threads import OwnThread, is_cancelling
from legato.config.conversation import ChatSettings
from legato.errors import EngineFailed, Error, InvalidRequest

log = logging.getLogger(__name__)

FunctionReply: TypeAlias = str | Iterable[str] | AsyncIterable[str]
ChatFunction: TypeAlias = Callable[..., FunctionReply | Awaitable[FunctionReply]]

_END = object()


class FunctionChat(ChatModel):
    def __init__(self, function: ChatFunction, settings: ChatSettings) -> None:
        if not callable(function):
            raise InvalidRequest(
                f"chat must be a function that takes the messages, not {type(function).__name__}.",
                param="chat",
            )
        self._function = function
        self._settings = settings
        try:
            signature = inspect.signature(function)
        except ValueError:  # A built-in, such as `str`.
            signature = inspect.Signature()
        others = list(signature.parameters.values())[1:]
        self._context = context_parameter(signature.replace(parameters=others))
        # With a default, `tools` is the function's own.
        self.calls_tools = any(each.name == "tools" and each.default is each.empty for each in others)

    def reply(
        self,
        messages: Sequence[ChatMessage],
        tools: Sequence[ToolSchema] = (),
        context: Context | None = None,
    ) -> AsyncGenerator[ChatPiece, None]:
        history = as_dicts(fitted(messages, prompt_budget(self._settings, tools)))
        named: dict[str, Any] = {self._context: context} if self._context else {}
        named |= {"tools": tools_as_dicts(tools)} if self.calls_tools else {}
        pieces = self._checked(functools.partial(self._function, **named), history)
        # Returning nothing is how a function chooses to stay silent.
        return speakable(pieces, self._settings.timeout, may_be_empty=True, tools=tool_names(messages, tools))

    async def _checked(self, function: ChatFunction, history: list[Any]) -> AsyncGenerator[ChatPiece, None]:
        calls: list[ToolCall] = []
        try:
            async with aclosing(self._pieces(function, history)) as pieces:
                async for piece in pieces:
                    # None is what SDKs put in a chunk without text.
                    if isinstance(piece, str | None):
                        yield piece or ""
                    else:
                        calls.append(self._as_call(piece))
                        check_size(len(calls), calls[-1].arguments)
                        yield CallAhead()
                    # A generator that never awaits must not block the event loop.
                    await asyncio.sleep(0)
        except Error as error:
            raise EngineFailed(error.message) from error
        except (Exception, asyncio.CancelledError) as error:
            # Something that the function awaited may have been cancelled, while the reply is still wanted.
            if isinstance(error, asyncio.CancelledError) and is_cancelling():
                raise
            # The client is told only the exception's type, since its message may hold secrets.
            log.exception("the chat function failed")
            raise EngineFailed(f"The chat function raised {type(error).__name__}. See the log.") from error
        for call in calls:
            yield call

    def _as_call(self, piece: object) -> ToolCall:
        if not (self.calls_tools and isinstance(piece, dict) and isinstance(piece.get("name"), str)):
            raise _not_text(piece)
        arguments = piece.get("arguments") or {}
        text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        return ToolCall(piece["name"], text)

    async def _pieces(self, function: ChatFunction, history: list[Any]) -> AsyncGenerator[object, None]:
        thread = OwnThread()
        try:
            is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
            reply = function(history) if is_async else await thread.obtain(function, history)
            if inspect.isawaitable(reply):
                reply = thread.adopt(await reply)
            if isinstance(reply, str | dict):
                yield reply
            elif isinstance(reply, AsyncIterable):
                try:
                    async for piece in reply:
                        yield piece
                finally:
                    await _close_async(reply)
            elif isinstance(reply, Iterable) and not isinstance(reply, bytes):
                iterator: Iterator[object] = await thread.obtain(iter, reply)
                while (piece := await thread.run(next, iterator, _END)) is not _END:
                    yield piece
            else:
                raise _not_text(reply)
        finally:
            thread.finish()


async def _close_async(source: object) -> None:
    close = getattr(source, "aclose", None) or getattr(source, "close", None)
    if close and inspect.isawaitable(closing := close()):
        await closing


def _not_text(value: object) -> EngineFailed:
    return EngineFailed(
        f"The chat function gave {type(value).__name__}. Return a str, or yield pieces of one."
    )
