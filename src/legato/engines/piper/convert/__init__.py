"""Derives streaming graphs from a stock voice. Runs in a process of its own, which alone imports onnx."""


class Unsupported(Exception):
    """The graph is not built the way that this step expects."""
