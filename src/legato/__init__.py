"""Streaming speech for LLM applications. The names here are the public API; all else is private."""

import importlib
import os
from typing import TYPE_CHECKING, Any

# These are read when the libraries load, so they are set before anything can import one.
for _switch in ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY"):
    os.environ.setdefault(_switch, "1")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")

if TYPE_CHECKING:
    from legato.audio.mp3 import Mp3FrameReader as Mp3FrameReader
    from legato.chat.context import Context as Context
    from legato.config import Settings as Settings
    from legato.engines.base import Engine as Engine
    from legato.engines.base import Phrase as Phrase
    from legato.engines.base import Sound as Sound
    from legato.engines.base import VoiceInfo as VoiceInfo
    from legato.engines.base import WordTime as WordTime
    from legato.errors import EngineFailed as EngineFailed
    from legato.errors import Error as Error
    from legato.errors import InvalidRequest as InvalidRequest
    from legato.errors import Overloaded as Overloaded
    from legato.errors import TooLarge as TooLarge
    from legato.errors import Unauthorized as Unauthorized
    from legato.errors import UnknownVoice as UnknownVoice
    from legato.events import Audio as Audio
    from legato.events import Mark as Mark
    from legato.events import Skipped as Skipped
    from legato.events import Timing as Timing
    from legato.events import Viseme as Viseme
    from legato.events import Word as Word
    from legato.library.speaker import Speaker as Speaker
    from legato.library.streams import AsyncStream as AsyncStream
    from legato.library.streams import Stream as Stream
    from legato.server.app import create_app as create_app
    from legato.text.sentences import Sentence as Sentence
    from legato.text.sentences import split as split

# Each name loads on first use, so that `import legato` loads no model runtime and no web framework.
_HOMES = {
    "audio.mp3": "Mp3FrameReader",
    "chat.context": "Context",
    "config": "Settings",
    "engines.base": "Engine Phrase Sound VoiceInfo WordTime",
    "errors": "EngineFailed Error InvalidRequest Overloaded TooLarge Unauthorized UnknownVoice",
    "events": "Audio Mark Skipped Timing Viseme Word",
    "server.app": "create_app",
    "library.speaker": "Speaker",
    "library.streams": "AsyncStream Stream",
    "text.sentences": "Sentence split",
}
_MODULE_OF = {name: module for module, names in _HOMES.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'legato' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(f"legato.{_MODULE_OF[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
