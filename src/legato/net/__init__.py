"""Talking to remote services: warm connections, retries, and errors that hold no key."""
