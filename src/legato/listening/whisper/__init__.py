"""Whisper on this machine."""

from legato.listening.whisper.recognizer import WhisperRecognizer

__all__ = ["WhisperRecognizer"]
