"""Derives streaming graphs from a stock voice. It runs in a process of its own."""


class Unsupported(Exception):
    """The graph is not built the way that this step expects."""
