"""Replies from the user's own Python function."""

import asyncio
import contextvars
import inspect
import logging
import queue
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import aclosing
from typing import Any, TypeAlias

from legato.chat.base import ChatMessage, ChatModel
from legato.chat.history import as_dicts, fitted, prompt_budget
from legato.chat.speakable import speakable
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
            if isinstance(error, asyncio.CancelledError) and _is_cancelling():
                raise
            # The client is told only the exception's type, since its message may hold secrets.
            log.exception("the chat function failed")
            raise EngineFailed(f"The chat function raised {type(error).__name__}. See the log.") from error

    async def _pieces(self, history: list[dict[str, str]]) -> AsyncGenerator[object, None]:
        function, thread = self._function, _OwnThread()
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


class _OwnThread:
    """Runs one reply's blocking calls on a thread of its own, so that they delay no other reply."""

    def __init__(self) -> None:
        # Holds one call at most, since each is awaited, and then the None that ends the thread.
        self._calls: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()
        self._to_close: list[Any] = []
        self._thread: threading.Thread | None = None

    async def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """If this is cancelled, the call still finishes on its thread and its result is ignored."""
        future: Future[Any] = Future()
        self._calls.put((future, lambda: function(*arguments)))
        if self._thread is None:
            context = contextvars.copy_context()
            self._thread = threading.Thread(
                target=context.run, args=(self._serve,), name="legato-chat", daemon=True
            )
            self._thread.start()
        return await asyncio.wrap_future(future)

    async def obtain(self, function: Callable[..., Any], argument: Any) -> Any:
        """Run the function. What it returns is closed at the end, even if the reply was cancelled first."""
        return await self.run(lambda: self.adopt(function(argument)))

    def adopt(self, source: Any) -> Any:
        if isinstance(source, Iterable) and not any(source is known for known in self._to_close):
            self._to_close.append(source)
        return source

    def finish(self) -> None:
        self._calls.put(None)

    def _serve(self) -> None:
        while call := self._calls.get():
            future, function = call
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function())
                except BaseException as error:
                    # No future can carry StopIteration, and SystemExit would end the server.
                    carried = isinstance(error, Exception) and not isinstance(error, StopIteration)
                    future.set_exception(error if carried else RuntimeError(repr(error)))
        for source in reversed(self._to_close):
            try:
                getattr(source, "close", lambda: None)()
            except Exception:
                log.exception("closing the chat function's reply failed")


def _is_cancelling() -> bool:
    task = asyncio.current_task()
    return task is None or task.cancelling() > 0


async def _close_async(source: object) -> None:
    close = getattr(source, "aclose", None) or getattr(source, "close", None)
    if close and inspect.isawaitable(closing := close()):
        await closing


def _not_text(value: object) -> EngineFailed:
    return EngineFailed(
        f"The chat function gave {type(value).__name__}. Return a str, or yield pieces of one."
    )
