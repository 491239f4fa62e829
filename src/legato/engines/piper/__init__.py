"""Piper voices, streamed from inside the sentence."""

from legato.engines.piper.engine import PiperEngine

__all__ = ["PiperEngine"]
