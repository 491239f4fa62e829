"""Tool calls, metadata, a persona's options, the indexes for listing, and the outbox.

Every new column may be null, so no row is rewritten, and a replica of format 1 that still runs can write.
"""

from alembic import op
from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    DateTime,
    ForeignKeyConstraint,
    Integer,
    PrimaryKeyConstraint,
    Text,
)

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for name in ("options", "metadata", "client_tools"):
        op.add_column("legato_conversations", Column(name, JSON))
    op.add_column("legato_conversations", Column("client", Text))
    op.add_column("legato_conversations", Column("unreported", Boolean))
    op.create_index("ix_legato_conversations_owner", "legato_conversations", ["owner", "created_at", "id"])
    op.create_index("ix_legato_conversations_updated_at", "legato_conversations", ["updated_at"])
    op.create_index("ix_legato_conversations_unreported", "legato_conversations", ["unreported"])
    for name in ("id", "call_id", "tool"):
        op.add_column("legato_messages", Column(name, Text))
    op.create_table(
        "legato_outbox",
        Column("conversation_id", Text, nullable=False),
        Column("id", Text, nullable=False),
        Column("target", Text, nullable=False),
        Column("status", Text, nullable=False),
        Column("attempts", Integer, nullable=False),
        Column("created_at", DateTime(timezone=True), nullable=False),
        Column("due_at", DateTime(timezone=True), nullable=False),
        PrimaryKeyConstraint("conversation_id", "id", name="pk_legato_outbox"),
        ForeignKeyConstraint(
            ["conversation_id"],
            ["legato_conversations.id"],
            name="fk_legato_outbox_conversation_id",
            ondelete="CASCADE",
        ),
    )
