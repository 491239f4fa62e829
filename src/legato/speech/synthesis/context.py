"""What the takes of one utterance share."""

from dataclasses import dataclass

from legato.aio import Tasks
from legato.engines.live import LiveEngine
from legato.speech.cache import cache_key
from legato.speech.passages.passage import Passage
from legato.speech.synthesis.attempt import StreamStatus, phrase_for
from legato.speech.synthesis.resources import SharedResources
from legato.speech.synthesis.voice_choice import VoiceChoice
from legato.speech.voices.registry import Voice


@dataclass(frozen=True, slots=True)
class SynthesisContext:
    resources: SharedResources
    audience: StreamStatus
    cast: VoiceChoice
    tasks: Tasks
    stream_id: str
    #: Keep what is made on disk.
    lasting: bool = False

    def blame(self, voice: Voice, reason: str) -> None:
        self.resources.health.failed(voice, reason, self.stream_id)

    def cache_keys(self, passage: Passage, voice: Voice) -> list[str]:
        """The keys that would serve for this passage. New sound is stored under the last."""
        fingerprint = voice.engine.fingerprint_of(voice.id.name)
        if fingerprint is None or not self.resources.cache.enabled:
            return []
        phrase = phrase_for(passage, voice, self.audience.options)
        audience = self.audience
        improvises = audience.hurried or (audience.awaited and phrase.seed is None)
        kinds = [False, True] if improvises and isinstance(voice.engine, LiveEngine) else [False]
        return [cache_key(voice.id.engine, fingerprint, phrase, improvised=kind) for kind in kinds]
