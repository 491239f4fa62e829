"""Small tools for waiting on one event loop."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


class Signal:
    """Wakes whoever waits now. It keeps no state: waiters look at what they wait for."""

    def __init__(self) -> None:
        self._waiters: list[asyncio.Future[None]] = []

    def notify(self) -> None:
        for waiter in self._waiters:
            _wake(waiter)

    async def wait(self, timeout: float | None = None) -> None:
        loop = asyncio.get_running_loop()
        waiter: asyncio.Future[None] = loop.create_future()
        timer = None if timeout is None else loop.call_later(timeout, _wake, waiter)
        self._waiters.append(waiter)
        try:
            await waiter
        finally:
            self._waiters.remove(waiter)
            if timer:
                timer.cancel()


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


def cancel_once(task: asyncio.Task[Any]) -> None:
    # A second cancel would break into the task's clean-up.
    if not task.cancelling():
        task.cancel()


class Tasks:
    """The tasks of one owner, which cancels and awaits them when it closes."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if task.cancelled():
            # Until it is asked, the task keeps its traceback: a cycle that holds all of its audio.
            with suppress(asyncio.CancelledError):
                task.result()

    def cancel(self) -> None:
        for task in self._running:
            cancel_once(task)

    async def aclose(self) -> None:
        self.cancel()
        await self.join()

    async def join(self) -> None:
        if self._running:
            await asyncio.wait(list(self._running))
