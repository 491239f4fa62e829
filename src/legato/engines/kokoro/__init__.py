"""Kokoro-82M: English and Chinese, with word times from its own durations."""

from legato.engines.kokoro.engine import kokoro_engine

__all__ = ["kokoro_engine"]
