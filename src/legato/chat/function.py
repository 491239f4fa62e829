"""Replies from the user's own Python function."""

import asyncio
import inspect
import logging
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import aclosing
from typing import TypeAlias

from legato.chat.base import ChatMessage, ChatModel
from legato.chat.history import as_dicts, fitted, prompt_budget
from legato.chat.speakable import speakable
from legato.chat.threads import OwnThread, is_cancelling
from legato.config.conversation import ChatSettings
from legato.errors import EngineFailed, Error, InvalidRequest

log = logging.getLogger(__name__)

FunctionReply: TypeAlias = str | Iterable[str] | AsyncIterable[str]
ChatFunction: TypeAlias = Callable[[list[dict[str, str]]], FunctionReply | Awaitable[FunctionReply]]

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

    def reply(self, messages: Sequence[ChatMessage]) -> AsyncGenerator[str, None]:
        history = as_dicts(fitted(messages, prompt_budget(self._settings)))
        # Returning nothing is how a function chooses to stay silent.
        return speakable(self._checked(history), self._settings.timeout, may_be_empty=True)

    async def _checked(self, history: list[dict[str, str]]) -> AsyncGenerator[str, None]:
        try:
            async with aclosing(self._pieces(history)) as pieces:
                async for piece in pieces:
                    # None is what SDKs put in a chunk without text.
                    if not isinstance(piece, str | None):
                        raise _not_text(piece)
                    yield piece or ""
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

    async def _pieces(self, history: list[dict[str, str]]) -> AsyncGenerator[object, None]:
        function, thread = self._function, OwnThread()
        try:
            is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
            reply = function(history) if is_async else await thread.obtain(function, history)
            if inspect.isawaitable(reply):
                reply = thread.adopt(await reply)
            if isinstance(reply, str):
                yield reply
            elif isinstance(reply, AsyncIterable):
                try:
                    async for piece in reply:
                        yield piece
                finally:
                    await _close_async(reply)
            elif isinstance(reply, Iterable) and not isinstance(reply, dict | bytes):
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
