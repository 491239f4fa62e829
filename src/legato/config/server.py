"""Settings for the server: who may use it, and how much."""

from pydantic import Field

from legato.config.section import Section


class LimitSettings(Section):
    body_bytes: int = Field(2 * 1024 * 1024, ge=1)
    text_characters: int = Field(1_000_000, ge=1)
    loaded_voices: int = Field(8, ge=1)
    #: Seconds of microphone audio accepted per second.
    microphone_rate: float = Field(4.0, ge=1)
    #: The longest that a user's turn may last.
    utterance_seconds: float = Field(120.0, gt=0)


class ServerSettings(Section):
    host: str = "127.0.0.1"
    port: int = Field(8300, ge=0, le=65535)
