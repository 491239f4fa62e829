"""Reading and writing conversations, on threads of the store's own.

Each call is one transaction. Cancelling a call that has begun does not stop it: it commits or fails whole.
"""

import asyncio
import logging
import re
import secrets
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self, TypeVar

from sqlalchemy import Connection, Engine, delete, insert, select, update
from sqlalchemy.exc import SQLAlchemyError

from legato.config.conversation import Persona
from legato.conversation.records import Status, StoredConversation, StoredMessage, UnknownConversation
from legato.conversation.storage.database import POOL_SIZE, cause, database_url, open_database
from legato.conversation.storage.schema import conversations, messages
from legato.errors import EngineFailed
from legato.scheduling.threads import in_own_thread

T = TypeVar("T")
log = logging.getLogger(__name__)

#: A claim that has not been renewed for this long belongs to a process that has died.
LEASE = timedelta(seconds=30)
_ID = re.compile(r"[0-9a-f]{32}")


@dataclass(slots=True)
class Claim:
    """One connection's right to write to a conversation, until another takes it over."""

    record: StoredConversation
    holder: str
    #: How many messages there were after this connection's last write.
    message_count: int


def _utc_now() -> datetime:
    return datetime.now(UTC)


def _aware(time: datetime) -> datetime:
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


class Store:
    def __init__(self, engine: Engine, clock: Callable[[], datetime] = _utc_now) -> None:
        self._engine = engine
        self._clock = clock
        self._is_sqlite = engine.dialect.name == "sqlite"
        self._threads = ThreadPoolExecutor(1 if self._is_sqlite else POOL_SIZE, "legato-store")

    @classmethod
    async def open(cls, url: str | None, data_dir: Path, clock: Callable[[], datetime] = _utc_now) -> Self:
        return cls(await in_own_thread(open_database, database_url(url, data_dir)), clock)

    async def aclose(self) -> None:
        await in_own_thread(self._threads.shutdown)
        await in_own_thread(self._engine.dispose)

    async def create(self, owner: str, persona_name: str, persona: Persona) -> StoredConversation:
        record = StoredConversation(
            secrets.token_hex(16), persona_name, persona, "new", False, 0, self._clock()
        )
        statement = insert(conversations).values(
            id=record.id,
            owner=owner,
            persona=persona_name,
            system_prompt=persona.system,
            greeting=persona.greeting,
            voice=persona.voice,
            language=persona.language,
            status=record.status,
            greeted=False,
            message_count=0,
            created_at=record.created_at,
            updated_at=record.created_at,
        )
        await self._run(lambda connection: connection.execute(statement).close())
        return record

    async def find(self, id: str, owner: str) -> StoredConversation:
        """Raises `UnknownConversation`, as do `claim` and `delete`."""
        return await self._run(lambda connection: self._find(connection, id, owner))

    async def entries(self, id: str, last: int | None = None) -> list[StoredMessage]:
        query = (
            select(messages.c.role, messages.c.content, messages.c.interrupted)
            .where(messages.c.conversation_id == id)
            .order_by(messages.c.position.desc())
            .limit(last)
        )
        return await self._run(
            lambda connection: [StoredMessage(*row) for row in connection.execute(query)][::-1]
        )

    async def claim(self, id: str, owner: str) -> Claim:
        """Take the conversation from whoever has it."""
        holder = secrets.token_hex(8)

        def take(connection: Connection) -> Claim:
            self._find(connection, id, owner)
            connection.execute(
                update(conversations)
                .where(conversations.c.id == id)
                .values(holder=holder, status="active", updated_at=self._clock())
            )
            record = self._find(connection, id, owner)
            return Claim(record, holder, record.message_count)

        return await self._run(take)

    async def append(self, claim: Claim, entry: StoredMessage) -> bool:
        """Commit a turn. False, and nothing is written, if the claim has been lost."""
        id, count = claim.record.id, conversations.c.message_count
        allowed = conversations.c.holder == claim.holder
        if entry.role == "assistant":
            # What was heard up to a takeover still counts, unless the new connection has moved on.
            allowed |= count == claim.message_count

        def write(connection: Connection) -> bool:
            now = self._clock()
            counted = update(conversations).where(conversations.c.id == id, allowed)
            if not connection.execute(counted.values(message_count=count + 1, updated_at=now)).rowcount:
                return False
            claim.message_count = connection.scalars(select(count).where(conversations.c.id == id)).one()
            connection.execute(
                insert(messages).values(
                    conversation_id=id,
                    position=claim.message_count - 1,
                    role=entry.role,
                    content=entry.content,
                    interrupted=entry.interrupted,
                    created_at=now,
                )
            )
            return True

        return await self._run(write)

    async def mark_greeted(self, claim: Claim) -> None:
        statement = update(conversations).where(conversations.c.id == claim.record.id).values(greeted=True)
        await self._run(lambda connection: connection.execute(statement).close())

    async def release(self, claim: Claim, status: Status) -> None:
        """Does nothing if the claim has been lost."""
        statement = (
            update(conversations)
            .where(conversations.c.id == claim.record.id, conversations.c.holder == claim.holder)
            .values(holder=None, status=status, updated_at=self._clock())
        )
        await self._run(lambda connection: connection.execute(statement).close())

    async def holders(self, ids: Collection[str]) -> dict[str, str | None]:
        """Who holds each of these conversations. One that has been deleted is left out."""
        query = select(conversations.c.id, conversations.c.holder).where(conversations.c.id.in_(ids))
        return await self._run(lambda connection: {row.id: row.holder for row in connection.execute(query)})

    async def renew(self, claims: Collection[Claim]) -> None:
        statement = (
            update(conversations)
            .where(conversations.c.id.in_([claim.record.id for claim in claims]))
            .where(conversations.c.holder.in_([claim.holder for claim in claims]))
            .values(updated_at=self._clock())
        )
        await self._run(lambda connection: connection.execute(statement).close())

    async def delete(self, id: str, owner: str) -> None:
        def remove(connection: Connection) -> None:
            self._find(connection, id, owner)
            connection.execute(delete(conversations).where(conversations.c.id == id))

        await self._run(remove)
        if self._is_sqlite:
            # SQLite's write-ahead log still holds the pages as they were before.
            await self._run(
                lambda connection: connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
            )

    def _find(self, connection: Connection, id: str, owner: str) -> StoredConversation:
        query = select(conversations).where(conversations.c.id == id, conversations.c.owner == owner)
        row = connection.execute(query).first() if _ID.fullmatch(id) else None
        if row is None:
            raise UnknownConversation
        orphaned = row.status == "active" and self._clock() - _aware(row.updated_at) > LEASE
        return StoredConversation(
            id=row.id,
            persona_name=row.persona,
            persona=Persona(
                system=row.system_prompt, greeting=row.greeting, voice=row.voice, language=row.language
            ),
            status="paused" if orphaned else row.status,
            greeted=row.greeted,
            message_count=row.message_count,
            created_at=_aware(row.created_at),
        )

    async def _run(self, work: Callable[[Connection], T]) -> T:
        def in_transaction() -> T:
            with self._engine.begin() as connection:
                return work(connection)

        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, in_transaction)
        except SQLAlchemyError as error:
            # The cause can name the database's address, which is for the operator and not for the caller.
            log.error("The database failed: %s.", cause(error))
            raise EngineFailed(
                "The conversation database failed; the server's log says why. Try again.", retry_after=1
            ) from None
