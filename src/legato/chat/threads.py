"""Calling the user's own functions, which may block, or raise anything at all."""

import asyncio
import contextvars
import functools
import inspect
import logging
import queue
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any

log = logging.getLogger(__name__)


async def call_user_function(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    """A plain function runs on a thread of its own, which cancelling does not stop. Raises only Exception."""
    call, thread = functools.partial(function, *arguments, **named), OwnThread()
    try:
        result = call() if inspect.iscoroutinefunction(function) else await thread.run(call)
        return await result if inspect.isawaitable(result) else result
    except (asyncio.CancelledError, SystemExit) as error:
        if is_cancelling():
            raise
        raise RuntimeError(repr(error)) from error
    finally:
        thread.finish()


class OwnThread:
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


def is_cancelling() -> bool:
    task = asyncio.current_task()
    return task is None or task.cancelling() > 0
