"""Admits a stream only while the event loop, through which every chunk passes, has time for it."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from legato.scheduling.admission import full

#: A loop works in larger batches as it fills, so it can run closer to its limit than a worker can.
MOST_BUSY = 0.95
#: Fewer streams than this cannot fill a loop: it is busy with something else, and refusing would not help.
CROWD = 32
#: How long a newcomer waits for its turn before it is refused.
LONGEST_WAIT = 1.0
#: Starting a stream causes about 8 ms of work. Spreading it over this many turns keeps each one short.
TURNS_PER_START = 8
_WINDOW_SECONDS = 0.5


class StreamCounts(NamedTuple):
    """The streams now, and what they have done since the last census."""

    open: int
    #: Those that sent audio, and how many seconds of it.
    speaking: int
    seconds: float


class LoopLoad:
    """Made and used on the loop."""

    def __init__(
        self, census: Callable[[], StreamCounts], cpu_time: Callable[[], float] = time.thread_time
    ) -> None:
        self._census = census
        self._cpu_time = cpu_time
        self._loop = asyncio.get_running_loop()
        self._now = self._loop.time
        self._line: deque[tuple[float, asyncio.Future[bool]]] = deque()
        self._calling = False
        self._thread = threading.get_ident()
        self._last = (self._now(), cpu_time())
        self._cost = self._latest_cost = 0.0

    def share(self, streams: int) -> float:
        """The share of the loop that this many streams need to stay fed."""
        then, cpu_then = self._last
        if (now := self._now()) - then >= _WINDOW_SECONDS and threading.get_ident() == self._thread:
            census, cpu = self._census(), self._cpu_time()
            # Streams that run ahead of real time, as new and unpaced ones do, could make do with less.
            speaking = census.speaking if census.speaking >= CROWD else 0
            needed = speaking and speaking * (cpu - cpu_then) / max(census.seconds, speaking * (now - then))
            # A burst's handshakes fall into one window, and are no cost of the streams that were there.
            before, self._latest_cost = self._latest_cost, needed / max(1, census.open)
            self._cost = min(self._latest_cost, before or self._latest_cost)
            self._last = (now, cpu)
        return self._cost * streams

    def check(self, streams: int) -> None:
        """Raise Overloaded if one more than these does not fit."""
        if self.share(streams + 1) > MOST_BUSY:
            raise full()

    async def wait_for_turn(self) -> None:
        """Newcomers start some turns of the loop apart, so the busier that is, the fewer start in a second.

        A stream costs most as it starts, and a burst of them would delay every chunk of those who listen.
        """
        turn: asyncio.Future[bool] = self._loop.create_future()
        if not self._calling:
            self._calling = True
            self._loop.call_soon(self._take_turn, 0)
        self._line.append((self._now(), turn))
        if not await turn:
            raise full()

    def _take_turn(self, turns_to_wait: int) -> None:
        # Longer turns of the loop are better than refusing a stream that fits.
        overdue = self._line and self._now() - self._line[0][0] > LONGEST_WAIT / 2
        if turns_to_wait and not overdue:
            self._loop.call_soon(self._take_turn, turns_to_wait - 1)
        elif self._line:
            self._call_next()
            self._loop.call_soon(self._take_turn, TURNS_PER_START - 1)
        else:
            self._calling = False

    def _call_next(self) -> None:
        while self._line:
            since, turn = self._line.popleft()
            if not turn.done():
                turn.set_result(self._now() - since <= LONGEST_WAIT)
                if turn.result():
                    break
