"""The worker threads that all streams share."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from legato.scheduling.order import DeadlineOrder
from legato.scheduling.threads import LastingThreadPool

T = TypeVar("T")

#: A step cannot be pre-empted. One that has run this long gives up its place to a spare thread, so that
#: an engine with long steps shares the cores with the others and does not block them.
LONG_STEP_SECONDS = 0.1
_LEARNING = 0.1


class Scheduler:
    """Runs blocking steps off the event loop, in deadline order. Used from that one loop."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._threads = LastingThreadPool(2 * workers, thread_name_prefix="legato-worker")
        self._waiting: DeadlineOrder[tuple[Callable[[], Any], asyncio.Future[Any]]] = DeadlineOrder()
        self._started_at: dict[asyncio.Future[Any], float] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._step_seconds = 0.0

    async def run(self, step: Callable[[], T], deadline: float, *, starting: bool = False) -> T:
        """Cancelling withdraws a waiting step; a running one ends by itself and its result is dropped."""
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.add((step, result), deadline, starting=starting)
        self._dispatch()
        return await result

    async def aclose(self) -> None:
        while self._waiting:
            self._waiting.pop(0)[1].cancel()
        if self._timer:
            self._timer.cancel()
        if self._started_at:
            await asyncio.wait(list(self._started_at))
        self._threads.shutdown()

    def _dispatch(self) -> None:
        loop = asyncio.get_running_loop()
        now = loop.time()
        while self._waiting and self._has_room(now):
            step, result = self._waiting.pop(now, self._step_seconds / self.workers)
            if not result.cancelled():
                self._start(loop, step, result)
        if self._waiting and not self._timer:
            self._timer = loop.call_later(LONG_STEP_SECONDS / 2, self._look_again)

    def _has_room(self, now: float) -> bool:
        recent = sum(now - started < LONG_STEP_SECONDS for started in self._started_at.values())
        return recent < self.workers and len(self._started_at) < 2 * self.workers

    def _look_again(self) -> None:
        self._timer = None
        self._dispatch()

    def _start(
        self, loop: asyncio.AbstractEventLoop, step: Callable[[], Any], result: asyncio.Future[Any]
    ) -> None:
        def finish(running: asyncio.Future[Any]) -> None:
            took = min(loop.time() - self._started_at.pop(running), LONG_STEP_SECONDS)
            self._step_seconds += _LEARNING * (took - self._step_seconds)
            error = running.exception()
            if not result.cancelled():
                result.set_exception(error) if error else result.set_result(running.result())
            # After the step's owner has woken, so that its next step competes for this worker.
            loop.call_soon(self._dispatch)

        try:
            running = loop.run_in_executor(self._threads, step)
        except RuntimeError as error:  # closed, or the system has no thread to give
            result.set_exception(error)
            return
        self._started_at[running] = loop.time()
        running.add_done_callback(finish)
