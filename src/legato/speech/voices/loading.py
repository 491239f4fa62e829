"""A voice that is being loaded, and a stream's wait for it."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from legato.errors import Error, Overloaded

#: A load that is over within this many seconds is not worth telling of.
_UNNOTICED = 0.25


@dataclass(frozen=True, slots=True)
class Loading:
    """A stream is waiting for this voice."""

    voice: str
    #: Whether its files have to be downloaded first.
    download: bool


#: Called when a wait begins, and with None when it is over.
OnLoading: TypeAlias = Callable[[Loading | None], None]


class VoiceLoad:
    """It goes on when every stream has stopped waiting for it."""

    def __init__(self, name: str, task: asyncio.Task[object]) -> None:
        self.task = task
        self.download = False
        #: Called with the error if it fails, whether or not a stream is still waiting.
        self.on_failure: Callable[[Error], None] | None = None
        self._name = name
        self._began = asyncio.get_running_loop().time()
        task.add_done_callback(self._ended)

    async def wait(self, limit: float, on_loading: OnLoading | None, *, only_download: bool) -> None:
        """Until it ends, or raise `Overloaded` once it has run for `limit` seconds.

        The time counts from the start of the load, so that one which hangs does not silence every later
        stream for that long. `only_download`: a voice that is on disk is waited for without a limit.
        """
        now = asyncio.get_running_loop().time
        await asyncio.wait([self.task], timeout=_UNNOTICED)
        due = math.inf if only_download and not self.download else self._began + limit
        if not self.task.done() and now() < due:
            report = on_loading or (lambda _: None)
            report(Loading(self._name, self.download))
            try:
                await asyncio.wait([self.task], timeout=None if due == math.inf else due - now())
            finally:
                report(None)
        if not self.task.done():
            raise Overloaded(
                f"{self._name} is still {'downloading' if self.download else 'loading'} after {limit:g} s"
                " (timeouts.voice_load), and will speak once it is ready. Try again in a while.",
                retry_after=5.0,
            )
        if not self.task.cancelled():
            self.task.result()

    def _ended(self, task: asyncio.Task[object]) -> None:
        error = None if task.cancelled() else task.exception()
        if isinstance(error, Error) and self.on_failure:
            self.on_failure(error)
