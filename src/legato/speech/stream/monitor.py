"""Measures the gaps between tokens, and notices when they stop coming."""

import asyncio
from collections.abc import Callable

from legato.aio import Wakeup
from legato.speech.options import Options

#: After this many stall waits, even "It is 3." is taken as finished.
_LONG_STALL = 4


class StreamMonitor:
    """An utterance's `StreamStatus`: its options, its reserve, and how fast its text comes."""

    def __init__(
        self,
        options: Options,
        reserve: Callable[[], float | None],
        stall_wait: float = 0.0,
        on_stall: Callable[[bool], None] | None = None,
        *,
        hurried: bool = False,
        awaited: bool = False,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self.options = options
        self.hurried = hurried
        self.awaited = awaited
        #: When the first text came.
        self.arrived = self._loop.time()
        self.token_gap: float | None = None
        self.text_changed = Wakeup()
        self.reserve = reserve
        self._stall_wait = stall_wait
        self._on_stall = on_stall if hurried else None
        self._last_text: float | None = None
        self._timer: asyncio.TimerHandle | None = None

    def wrote(self) -> None:
        now = self._loop.time()
        if self._last_text is None:
            self.arrived = now
        else:
            # Tokens come in bursts, and it is the long gaps that starve: rise fast and fall slowly.
            gap, known = now - self._last_text, self.token_gap
            self.token_gap = gap if known is None else known + (0.6 if gap > known else 0.15) * (gap - known)
        self._last_text = now
        self.stop()
        if self._on_stall:
            self._timer = self._loop.call_later(self._stall_wait, self._stalled, False)

    def _stalled(self, for_long: bool) -> None:
        if not for_long:
            self._timer = self._loop.call_later((_LONG_STALL - 1) * self._stall_wait, self._stalled, True)
        if self._on_stall:
            self._on_stall(for_long)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def close(self) -> None:
        """Let go of the utterance, so that it is freed without waiting for the garbage collector."""
        self.stop()
        self.reserve, self._on_stall = lambda: None, None
