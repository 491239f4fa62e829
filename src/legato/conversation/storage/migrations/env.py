"""Alembic's entry point. The caller brings the connection, its transaction and its lock."""

from alembic import context

from legato.conversation.storage.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
