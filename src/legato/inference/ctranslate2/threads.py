"""Keeps CTranslate2's work behind speech, which has a listener waiting on it."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

#: Where they share a core, speech gets about three quarters of it against this...
BEHIND_SPEECH = 5
#: ...and that gets about nine tenths against this.
WHEN_IDLE = 15


def job_shape(usable_cpus: float) -> tuple[int, int]:
    """How many jobs a model runs at once, and on how many threads each."""
    # The threads of one job wait for each other at every step, so they pay only where cores are to spare.
    cpus = max(1, int(usable_cpus))
    threads = min(4, max(1, cpus // 2))
    return min(4, cpus // threads), threads


def created_at(niceness: int, create: Callable[[], T]) -> T:
    """Create a model whose native threads run this much nicer than the caller. Blocks.

    On Linux niceness belongs to a thread and passes to the threads that it starts; elsewhere this changes
    nothing. `create` must do little in Python, since a starved thread could be holding the GIL.
    """

    def lowered() -> T:
        lower_priority(niceness)
        return create()

    return _spawn(lowered).result()


def lower_priority(niceness: int) -> None:
    """Make this thread nicer, on Linux."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.nice(niceness)


async def abandonable(work: Callable[[], T]) -> T:
    """Run a download or conversion on a thread that cannot keep an interrupted process alive."""
    return await asyncio.wrap_future(_spawn(work))


def _spawn(work: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="legato-load", daemon=True).start()
    return future
