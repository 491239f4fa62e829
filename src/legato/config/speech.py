"""Settings for the path from text to audio. Times are seconds."""

from typing import Literal

from pydantic import Field

from legato.config.section import Section

Window = Literal["hann", "blackman", "tukey"]


class TextSettings(Section):
    #: How long a sentence that looks finished waits for the next token.
    stall_wait: float = Field(0.25, gt=0)


class PauseSettings(Section):
    #: A fixed pause between sentences, in place of one that follows the voice.
    sentence: float | None = Field(None, ge=0, le=10)
    clause: float = Field(0.08, ge=0, le=10)
    paragraph: float = Field(0.45, ge=0, le=10)
    window: Window = "hann"
    breath: bool = False
    breath_gain: float = Field(1.0, ge=0, le=4)
    #: Scale the breath by 0.8 / (1 + 0.3 x active streams), for users who mix many voices.
    breath_scales_with_streams: bool = False


class CacheSettings(Section):
    enabled: bool = True
    #: Made at start in the default voice, and kept on disk.
    phrases: tuple[str, ...] = ()
    #: Keep every sentence on disk. Off, because sentences may hold what users said.
    store_all: bool = False
    memory_mb: float = Field(32, ge=0)
    disk_mb: float = Field(256, ge=0)


class SynthesisSettings(Section):
    #: Threads for local models; by default one for each CPU that the process may use.
    workers: int | None = Field(None, ge=1)
    #: Sentences of one stream in flight at a remote engine.
    in_flight: int = Field(3, ge=1, le=16)
    #: The share of the workers' time that admitted streams may need. Beyond it, a server refuses streams.
    max_load: float = Field(0.85, gt=0)


class TimeoutSettings(Section):
    connect: float = Field(5.0, gt=0)
    no_audio: float = Field(8.0, gt=0)
    sentence: float = Field(30.0, gt=0)
    #: If a voice gives no audio for this long, the fallback voice is started as well.
    fallback: float = Field(1.5, gt=0)
    #: How long streams wait for a voice to download and load. Unset: 30 s in a server, else no limit.
    voice_load: float | None = Field(None, gt=0)
