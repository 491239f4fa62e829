"""Kokoro-82M: English and Chinese, with word times from its own durations."""

from legato.engines.kokoro.engine import KokoroEngine

__all__ = ["KokoroEngine"]
