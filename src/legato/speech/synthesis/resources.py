"""What all streams share."""

from dataclasses import dataclass, field

from legato.config import Settings
from legato.scheduling.admission import Admission
from legato.scheduling.scheduler import Scheduler
from legato.speech.cache import Cache
from legato.speech.voices.health import Health
from legato.speech.voices.registry import Voices


@dataclass(frozen=True, slots=True)
class Resources:
    settings: Settings
    scheduler: Scheduler
    admission: Admission
    voices: Voices
    health: Health
    cache: Cache
    #: Voices under `languages` that did not load: when, and why.
    unavailable: dict[str, tuple[float, str]] = field(default_factory=dict)
