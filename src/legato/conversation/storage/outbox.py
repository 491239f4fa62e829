"""The ends of conversations that have yet to be reported, to the webhook or to `on_end`."""

import secrets
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from legato.conversation.records import Status
from legato.conversation.storage.schema import aware, conversations, outbox
from legato.conversation.storage.transactions import Transactions

_BATCH = 100


@dataclass(frozen=True, slots=True)
class EndReport:
    id: str
    conversation_id: str
    owner: str
    target: str
    status: Status
    #: Including the one that is about to be made.
    attempts: int
    created_at: datetime

    @property
    def row(self) -> ColumnElement[bool]:
        return (outbox.c.conversation_id == self.conversation_id) & (outbox.c.id == self.id)


class Outbox:
    def __init__(self, transactions: Transactions, clock: Callable[[], datetime]) -> None:
        #: Who is told of an end. With nobody, nothing is kept.
        self.targets: Collection[str] = ()
        #: Called once an end has been committed.
        self.on_added: Callable[[], None] = lambda: None
        self._run = transactions.run
        self._clock = clock

    def add(self, connection: Connection, id: str, status: Status, *conditions: ColumnElement[bool]) -> None:
        """As part of the transaction that ends the conversation. Each end is added once."""
        ended = update(conversations).where(conversations.c.id == id, conversations.c.unreported, *conditions)
        if self.targets and connection.execute(ended.values(unreported=None)).rowcount:
            now = self._clock()
            row = {"conversation_id": id, "status": status, "attempts": 0, "created_at": now, "due_at": now}
            rows = [{**row, "id": secrets.token_hex(12), "target": target} for target in self.targets]
            connection.execute(insert(outbox), rows)

    async def add_abandoned(self, after: timedelta) -> None:
        """Add the conversations that nobody has hung up, and nobody has been connected to for this long."""

        def work(connection: Connection) -> None:
            left = conversations.c.updated_at < self._clock() - after
            query = select(conversations.c.id).where(conversations.c.unreported, left)
            for id in connection.scalars(query.order_by(conversations.c.id).limit(_BATCH)).all():
                self.add(connection, id, "paused", left)

        await self._run(work)

    async def take(self, most: int, lease: timedelta) -> list[EndReport]:
        """Reports that are due. No other process gets them until the lease has run out."""

        def work(connection: Connection) -> list[EndReport]:
            now, taken = self._clock(), []
            query = (
                select(outbox, conversations.c.owner)
                .join(conversations)
                .where(outbox.c.due_at <= now, outbox.c.target.in_(self.targets))
                .order_by(outbox.c.due_at, outbox.c.id)
            )
            for row in connection.execute(query.limit(most)).all():
                attempts, made = row.attempts + 1, aware(row.created_at)
                report = EndReport(
                    row.id, row.conversation_id, row.owner, row.target, row.status, attempts, made
                )
                untaken = update(outbox).where(report.row, outbox.c.attempts == row.attempts)
                if connection.execute(untaken.values(attempts=attempts, due_at=now + lease)).rowcount:
                    taken.append(report)
            return taken

        return await self._run(work)

    async def put_off(self, report: EndReport, wait: timedelta) -> None:
        statement = update(outbox).where(report.row).values(due_at=self._clock() + wait)
        await self._run(lambda connection: connection.execute(statement).close())

    async def remove(self, report: EndReport) -> None:
        await self._run(lambda connection: connection.execute(delete(outbox).where(report.row)).close())
