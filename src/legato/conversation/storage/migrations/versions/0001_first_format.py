"""Conversations and their messages."""

from alembic import op
from sqlalchemy import Boolean, Column, DateTime, ForeignKeyConstraint, Integer, PrimaryKeyConstraint, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "legato_conversations",
        Column("id", Text, nullable=False),
        Column("owner", Text, nullable=False),
        Column("persona", Text, nullable=False),
        Column("system_prompt", Text),
        Column("greeting", Text),
        Column("voice", Text),
        Column("language", Text),
        Column("status", Text, nullable=False),
        Column("greeted", Boolean, nullable=False),
        Column("holder", Text),
        Column("message_count", Integer, nullable=False),
        Column("created_at", DateTime(timezone=True), nullable=False),
        Column("updated_at", DateTime(timezone=True), nullable=False),
        PrimaryKeyConstraint("id", name="pk_legato_conversations"),
    )
    op.create_table(
        "legato_messages",
        Column("conversation_id", Text, nullable=False),
        Column("position", Integer, nullable=False, autoincrement=False),
        Column("role", Text, nullable=False),
        Column("content", Text, nullable=False),
        Column("interrupted", Boolean, nullable=False),
        Column("created_at", DateTime(timezone=True), nullable=False),
        PrimaryKeyConstraint("conversation_id", "position", name="pk_legato_messages"),
        ForeignKeyConstraint(
            ["conversation_id"],
            ["legato_conversations.id"],
            name="fk_legato_messages_conversation_id",
            ondelete="CASCADE",
        ),
    )
