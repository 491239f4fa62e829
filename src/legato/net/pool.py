"""A pool of keep-alive connections. Taking one and giving it back take constant time."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Hashable
from contextlib import asynccontextmanager
from typing import Any, Generic, Protocol, TypeVar

from legato.net.provider import Dropped, Stale


class PooledConnection(Protocol):
    #: Whether anything has arrived on it since it was leased.
    answered: bool

    @property
    def reusable(self) -> bool:
        """It is open, and not in the middle of a reply."""

    async def aclose(self) -> None:
        """Close it. Raises nothing, and does not wait long."""


K = TypeVar("K", bound=Hashable)
C = TypeVar("C", bound=PooledConnection)

#: DashScope closes a socket after 60 idle seconds, and routers forget a connection without saying so.
IDLE_SECONDS = 50.0


class Pool(Generic[K, C]):
    """Connections are grouped by a key, which holds what cannot change once one is open, such as a voice."""

    def __init__(self, connect: Callable[[K], Awaitable[C]], *, max_idle: int = 256) -> None:
        self._connect = connect
        self._max_idle = max_idle
        self._idle: dict[K, dict[C, asyncio.TimerHandle]] = {}
        self._idle_count = 0
        self._warming: dict[K, asyncio.Task[None]] = {}
        self._opening: set[asyncio.Task[None]] = set()
        self._closing: set[asyncio.Task[None]] = set()
        self._closed = False

    def warm(self, key: K) -> None:
        """Start to open a connection unless one is spare. A failure is left for the request to report."""
        if self._closed or key in self._warming or len(self._opening) >= self._max_idle:
            return
        if not any(connection.reusable for connection in self._idle.get(key, ())):
            self._warming[key] = _spawn(self._open_spare(key), self._opening)

    @asynccontextmanager
    async def lease(self, key: K) -> AsyncIterator[C]:
        """Borrow a connection. An error or a cancellation closes it, which stops the provider's work."""
        connection = self._take(key)
        if connection is None and (warming := self._warming.pop(key, None)):
            await asyncio.shield(warming)
            connection = self._take(key)
        kept = connection is not None
        connection = connection or await self._connect(key)
        connection.answered = False
        try:
            yield connection
        except BaseException as error:
            self._discard(connection)
            if kept and isinstance(error, Dropped) and not connection.answered:
                # The other spares have been idle even longer, so they are probably closed too.
                self._discard_idle(key)
                raise Stale(error.message) from None
            raise
        self._keep(key, connection)

    async def aclose(self) -> None:
        """Close the spare connections. One that is leased closes when it comes back."""
        self._closed = True
        for task in self._opening:
            task.cancel()
        await asyncio.gather(*self._opening, return_exceptions=True)
        for key in list(self._idle):
            self._discard_idle(key)
        await asyncio.gather(*self._closing, return_exceptions=True)

    async def _open_spare(self, key: K) -> None:
        try:
            self._keep(key, await self._connect(key))
        finally:
            if self._warming.get(key) is asyncio.current_task():
                del self._warming[key]

    def _take(self, key: K) -> C | None:
        while spares := self._idle.get(key):
            connection = next(reversed(spares))
            self._forget(key, connection)
            if connection.reusable:
                return connection
            self._discard(connection)
        return None

    def _keep(self, key: K, connection: C) -> None:
        if self._closed or not connection.reusable:
            self._discard(connection)
            return
        if self._idle_count >= self._max_idle:
            oldest_key, spares = next(iter(self._idle.items()))
            self._expire(oldest_key, next(iter(spares)))
        timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._expire, key, connection)
        self._idle.setdefault(key, {})[connection] = timer
        self._idle_count += 1

    def _forget(self, key: K, connection: C) -> None:
        self._idle[key].pop(connection).cancel()
        self._idle_count -= 1
        if not self._idle[key]:
            del self._idle[key]

    def _expire(self, key: K, connection: C) -> None:
        self._forget(key, connection)
        self._discard(connection)

    def _discard_idle(self, key: K) -> None:
        for connection in list(self._idle.get(key, ())):
            self._expire(key, connection)

    def _discard(self, connection: C) -> None:
        _spawn(connection.aclose(), self._closing)


def _spawn(work: Coroutine[Any, Any, None], owner: set[asyncio.Task[None]]) -> asyncio.Task[None]:
    def finished(task: asyncio.Task[None]) -> None:
        owner.discard(task)
        if not task.cancelled():
            task.exception()  # Nobody may await this task, and asyncio would log its error as unseen.

    task = asyncio.create_task(work)
    owner.add(task)
    task.add_done_callback(finished)
    return task
