"""Deadline order, worker threads and admission."""
