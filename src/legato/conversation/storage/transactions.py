"""Running transactions on threads, within a time limit, and knowing whether the database works."""

import asyncio
import contextlib
import logging
import math
import secrets
import socket
import threading
import time
import weakref
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine, delete, event, insert, select
from sqlalchemy.exc import SQLAlchemyError

from legato import metrics
from legato.conversation.storage.database import POOL_SIZE, TIMEOUT, cause
from legato.conversation.storage.schema import conversations
from legato.errors import EngineFailed
from legato.scheduling.threads import in_own_thread

T = TypeVar("T")
log = logging.getLogger(__name__)

_CHECK_SECONDS, _RETRY_SECONDS = 5.0, 1.0
_LOG_EVERY = 60.0


class Transactions:
    def __init__(self, engine: Engine, timeout: float = TIMEOUT) -> None:
        #: From a failure until `watch` has been able to write again.
        self.failing = False
        #: Writes that failed, for `watch` to make once the database is back.
        self.owed: deque[Callable[[], Awaitable[object]]] = deque()
        self._engine = engine
        self._timeout = timeout
        self._is_sqlite = engine.dialect.name == "sqlite"
        self._threads = ThreadPoolExecutor(1 if self._is_sqlite else POOL_SIZE, "legato-store")
        self._logged_at = -math.inf
        # A process may have stopped before it could empty the log.
        self._log_holds_deleted = self._is_sqlite
        self._connections: weakref.WeakSet[Any] = weakref.WeakSet()
        if not self._is_sqlite:
            engine.dispose()  # So that every connection is one that is known here.
            event.listen(engine, "connect", lambda connection, _: self._connections.add(connection))

    async def run(self, work: Callable[[Connection], T]) -> T:
        """Commit `work`, or raise EngineFailed within the time limit.

        Cancelling it does not stop work that has begun. After a time-out, a commit that was already on its
        way may still succeed, so a write that will be tried again must be safe to repeat.
        """
        given_up, due = threading.Event(), time.monotonic() + self._timeout

        def in_transaction() -> T:
            with self._engine.begin() as connection:
                if self._is_sqlite:
                    _wait_for_locks(connection, due - time.monotonic())
                result = work(connection)
                if given_up.is_set():
                    connection.rollback()
                return result

        try:
            async with asyncio.timeout(self._timeout):
                return await asyncio.get_running_loop().run_in_executor(self._threads, in_transaction)
        except TimeoutError:
            given_up.set()
            self._cut_connections()
            raise self._failure(f"no answer within {self._timeout:g} s, so it is locked or frozen") from None
        except SQLAlchemyError as error:
            raise self._failure(cause(error)) from None

    async def erase_deleted(self) -> None:
        """Empty SQLite's write-ahead log, which holds the pages as they were before a delete.

        It cannot be emptied while another process reads, as a backup does. `watch` then tries again.
        """

        def checkpoint(connection: Connection) -> None:
            _wait_for_locks(connection, 0)
            busy, *_ = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()
            self._log_holds_deleted = bool(busy)

        if self._is_sqlite:
            self._log_holds_deleted = True
            with contextlib.suppress(EngineFailed):
                await self.run(checkpoint)

    async def watch(self) -> None:
        """Keep `failing` true to the facts even with no traffic. Runs until it is cancelled."""
        while True:
            with contextlib.suppress(EngineFailed):
                await self.check()
            await asyncio.sleep(_RETRY_SECONDS if self.failing or self._log_holds_deleted else _CHECK_SECONDS)

    async def check(self) -> None:
        if self.failing:
            await self.run(_try_writing)
            while self.owed:
                await self.owed[0]()
                self.owed.popleft()
            self._set_failing(False)
            log.info("The database works again.")
        elif self._log_holds_deleted:
            await self.erase_deleted()
        else:
            await self.run(lambda connection: connection.execute(select(conversations.c.id).limit(1)).all())

    async def aclose(self) -> None:
        try:
            async with asyncio.timeout(self._timeout):
                await in_own_thread(self._threads.shutdown)
        except TimeoutError:
            self._cut_connections()
        self._set_failing(False)
        await in_own_thread(self._engine.dispose)

    def _cut_connections(self) -> None:
        """Free the threads that wait for a frozen PostgreSQL. TCP never would, since its kernel answers."""
        for connection in list(self._connections):
            with (
                contextlib.suppress(OSError, self._engine.dialect.loaded_dbapi.Error),
                socket.socket(fileno=socket.dup(connection.fileno())) as link,
            ):
                link.shutdown(socket.SHUT_RDWR)

    def _set_failing(self, failing: bool) -> None:
        self.failing = failing
        metrics.DATABASE_FAILING.set(failing)

    def _failure(self, reason: str) -> EngineFailed:
        metrics.DATABASE_ERRORS.inc()
        now = asyncio.get_running_loop().time()
        if not self.failing or now - self._logged_at >= _LOG_EVERY:
            self._logged_at = now
            # The reason can name the database's address, which is for the operator and not for the caller.
            log.error("The database failed: %s.", reason)
        self._set_failing(True)
        return EngineFailed(
            "The conversation database failed; the server's log says why. Try again.", retry_after=1
        )


def _wait_for_locks(connection: Connection, seconds: float) -> None:
    connection.exec_driver_sql(f"PRAGMA busy_timeout={max(0, round(seconds * 1000))}").close()


def _try_writing(connection: Connection) -> None:
    """A locked or full database can still be read, so only a write that needs new pages shows it mended."""
    id, now = secrets.token_hex(8), datetime.now(UTC)
    row = {"owner": "", "persona": secrets.token_hex(8192), "status": "new", "greeted": False}
    connection.execute(
        insert(conversations).values(id=id, message_count=0, created_at=now, updated_at=now, **row)
    )
    connection.execute(delete(conversations).where(conversations.c.id == id))
