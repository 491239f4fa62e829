"""Whisper on this machine."""

from legato.recognition.whisper.recognizer import WhisperRecognizer

__all__ = ["WhisperRecognizer"]
