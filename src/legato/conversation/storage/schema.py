"""The tables as they are now. Every change here needs a migration, which a test checks."""

from sqlalchemy import Boolean, Column, DateTime, ForeignKey, Integer, MetaData, Table, Text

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
)
