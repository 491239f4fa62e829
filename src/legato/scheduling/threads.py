"""Threads for blocking work."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class LastingThreadPool(ThreadPoolExecutor):
    """Python stops all pools when the main thread ends, while a user's other threads may still be speaking.

    From then on, each job gets a thread of its own.
    """

    _closed = False

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._closed = True
        super().shutdown(wait, cancel_futures=cancel_futures)

    def submit(self, job: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        try:
            return super().submit(job, *args, **kwargs)
        except RuntimeError as refusal:
            # A pool that could not start a thread has queued the job all the same.
            if self._closed or "shutdown" not in str(refusal):
                raise
        future: Future[T] = Future()

        def work() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job(*args, **kwargs))
                except BaseException as error:
                    future.set_exception(error)

        threading.Thread(target=work, name="legato-late", daemon=True).start()
        return future


async def in_own_thread(job: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """`asyncio.to_thread` for work that may be slow: loads, downloads, disk writes and joins.

    Voice activity detection and DNS need the loop's small default pool, so slow work must not fill it.
    A caller that clients can set off must limit how many of its jobs run at once.
    """
    thread = LastingThreadPool(1, "legato-slow")
    try:
        return await asyncio.get_running_loop().run_in_executor(thread, lambda: job(*args, **kwargs))
    finally:
        thread.shutdown(wait=False)
