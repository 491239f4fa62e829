"""What all streams share."""

from dataclasses import dataclass, field

from legato.config import Settings
from legato.scheduling.admission import Admission
from legato.scheduling.scheduler import Scheduler
from legato.speech.cache import PhraseCache
from legato.speech.voices.health import VoiceHealth
from legato.speech.voices.registry import VoiceRegistry


@dataclass(frozen=True, slots=True)
class SharedResources:
    settings: Settings
    scheduler: Scheduler
    admission: Admission
    voices: VoiceRegistry
    health: VoiceHealth
    cache: PhraseCache
    #: Voices under `languages` that did not load: when, and why.
    unavailable: dict[str, tuple[float, str]] = field(default_factory=dict)
