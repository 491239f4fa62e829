"""All that happens to a session, in order."""

import asyncio
from collections import deque
from typing import Generic, Literal, TypeVar

from legato.aio import Wakeup

T = TypeVar("T")

#: When this many events wait, the client's socket is read no further.
_ROOM = 32


class SessionInbox(Generic[T]):
    def __init__(self) -> None:
        self._events: deque[T] = deque()
        self._arrived, self._taken = Wakeup(), Wakeup()

    async def post(self, event: T) -> None:
        """Wait for room. Cancelling it loses the event."""
        while len(self._events) >= _ROOM:
            await self._taken.wait()
        self.push(event)

    def offer(self, event: T) -> None:
        """Drop the event if there is no room, as suits one that the next of its kind replaces."""
        if len(self._events) < _ROOM:
            self.push(event)

    def push(self, event: T) -> None:
        """For the few events that may neither wait nor be lost."""
        self._events.append(event)
        self._arrived.notify()

    async def take(self, deadline: float) -> T | Literal["tick"]:
        """The next event, or a tick if there is none by this time of the loop."""
        if not self._events:
            await self._arrived.wait(deadline - asyncio.get_running_loop().time())
        if not self._events:
            return "tick"
        self._taken.notify()
        return self._events.popleft()
