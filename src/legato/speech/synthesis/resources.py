"""What all streams share."""

from collections.abc import Callable
from dataclasses import dataclass

from legato.config import Settings
from legato.failover import VoiceHealth
from legato.scheduling.admission import Admission
from legato.scheduling.scheduler import Scheduler
from legato.speech.cache import PhraseCache
from legato.speech.voices.registry import Voice, VoiceRegistry


@dataclass(frozen=True, slots=True)
class SharedResources:
    settings: Settings
    scheduler: Scheduler
    admission: Admission
    voices: VoiceRegistry
    health: VoiceHealth[Voice]
    cache: PhraseCache
    start_probes: Callable[[Voice], object]
