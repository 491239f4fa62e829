"""A thread pool that outlives the main thread."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class Threads(ThreadPoolExecutor):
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
