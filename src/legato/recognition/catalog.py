"""The types of recogniser. Each is imported when it is used, since some need the `talk` extra."""

import importlib

from legato.config import Settings
from legato.config.conversation import needing_talk_extra
from legato.recognition.base import Recognizer

_CLASSES = {
    "whisper": "whisper.WhisperRecognizer",
    "qwen": "qwen.QwenRecognizer",
    "funasr": "funasr.FunAsrRecognizer",
    "openai": "openai.OpenAIRecognizer",
}


def create_recognizer(settings: Settings) -> Recognizer:
    """The recogniser that the settings name. Raises legato.Error for a missing key or package."""
    module, _, class_name = _CLASSES[settings.recognizer.type].partition(".")
    with needing_talk_extra():
        recognizer_class = getattr(importlib.import_module(f"legato.recognition.{module}"), class_name)
    recognizer: Recognizer = recognizer_class(settings)
    return recognizer
