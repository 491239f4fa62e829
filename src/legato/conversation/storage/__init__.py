"""Conversations in SQLite or PostgreSQL. Needs the `talk` extra."""
