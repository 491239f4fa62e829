"""The tables as they are now. Every change here needs a migration, which a test checks."""

from datetime import UTC, datetime

from sqlalchemy import JSON, Boolean, Column, DateTime, ForeignKey, Index, Integer, MetaData, Table, Text

# Constraints have fixed names, or a later migration could not refer to them on SQLite.
metadata = MetaData(
    naming_convention={"pk": "pk_%(table_name)s", "fk": "fk_%(table_name)s_%(column_0_name)s"}
)

#: The names have a prefix, since the database may be an application's own. Times are UTC.
VERSION_TABLE = "legato_schema"

conversations = Table(
    "legato_conversations",
    metadata,
    Column("id", Text, primary_key=True),
    # Identifies the key that made it, and is empty on a server without keys.
    Column("owner", Text, nullable=False),
    Column("persona", Text, nullable=False),
    Column("system_prompt", Text),
    Column("greeting", Text),
    Column("voice", Text),
    Column("language", Text),
    Column("status", Text, nullable=False),
    Column("greeted", Boolean, nullable=False),
    # The one connection that may write. It renews `updated_at` for as long as it lives.
    Column("holder", Text),
    Column("message_count", Integer, nullable=False),
    Column("created_at", DateTime(timezone=True), nullable=False),
    Column("updated_at", DateTime(timezone=True), nullable=False),
    # The persona's other fields, by name.
    Column("options", JSON),
    Column("metadata", JSON),
    Column("client_tools", JSON),
    # The name that the latest client gave itself. Unlike `holder`, it stays when the client leaves.
    Column("client", Text),
    # True from a connection until its end has gone into the outbox.
    Column("unreported", Boolean),
    Index("ix_legato_conversations_owner", "owner", "created_at", "id"),
    Index("ix_legato_conversations_updated_at", "updated_at"),
    Index("ix_legato_conversations_unreported", "unreported"),
)

messages = Table(
    "legato_messages",
    metadata,
    Column("conversation_id", Text, ForeignKey(conversations.c.id, ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("role", Text, nullable=False),
    Column("content", Text, nullable=False),
    Column("interrupted", Boolean, nullable=False),
    Column("created_at", DateTime(timezone=True), nullable=False),
    # Null in a message of format 1, whose position stands for it.
    Column("id", Text),
    Column("call_id", Text),
    Column("tool", Text),
)

#: Ends of conversations that have yet to be reported. It holds no copy of what was said.
outbox = Table(
    "legato_outbox",
    metadata,
    Column("conversation_id", Text, ForeignKey(conversations.c.id, ondelete="CASCADE"), primary_key=True),
    Column("id", Text, primary_key=True),
    # `webhook` or `on_end`.
    Column("target", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("created_at", DateTime(timezone=True), nullable=False),
    Column("due_at", DateTime(timezone=True), nullable=False),
)


def aware(time: datetime) -> datetime:
    """A time from a row, in UTC. SQLite keeps no zone."""
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
