"""Which voice says what, in one utterance."""

import asyncio
import logging

from legato.errors import EngineFailed, Error
from legato.speech.synthesis.resources import SharedResources
from legato.speech.voices.registry import Voice

logger = logging.getLogger("legato.speech")

#: How long a voice that did not load is left alone, so that each sentence does not wait for it again.
RETRY_LOAD_SECONDS = 300.0


class VoiceChoice:
    """The chosen voice, its fallbacks, and the voices for languages that it cannot say."""

    def __init__(self, resources: SharedResources, chosen: Voice) -> None:
        self._resources = resources
        self._used: set[Voice] = set()
        self._working: Voice | None = None
        # The fallback on whose behalf a language's voice has raced.
        self._deputised: dict[Voice, Voice] = {}
        #: For each language looked up so far: its voice, or why there is none.
        self.by_language: dict[str, Voice | str] = {}
        self.chosen = self.lead = self.engage(chosen)
        self.working(chosen)
        if resources.health.is_down(chosen):
            loaded = (resources.voices.loaded(name) for name in resources.settings.fallback)
            healthy = (voice for voice in loaded if voice and not resources.health.is_down(voice))
            self.lead = self.engage(next(healthy, chosen))

    def understudies(self, voice: Voice) -> list[str]:
        """The names to try after `voice`, those that are set aside last."""
        voices, health = self._resources.voices, self._resources.health
        names = [*self._resources.settings.fallback, *([str(self.chosen.id)] if voice is self.lead else [])]
        unique = {voices.identify(name): name for name in names}
        unique.pop(voice.id, None)
        return sorted(
            unique.values(), key=lambda name: bool((v := voices.loaded(name)) and health.is_down(v))
        )

    async def understudy(self, name: str, languages: list[str]) -> Voice:
        """The named voice or, for text that it cannot say, the voice for that language."""
        voice = self.engage(await self._resources.voices.get(name))
        for language in languages:
            if not voice.can_say(language):
                found = await self.find(language)
                if isinstance(found, str):
                    raise EngineFailed(found)
                if not all(map(found.can_say, languages)):
                    raise EngineFailed(f"Neither {voice.id} nor {found.id} can say all of this sentence.")
                self._deputised[found] = voice
                return found
        return voice

    def replace(self, voice: Voice, winner: Voice) -> Voice:
        """A fallback that has won keeps the rest of the utterance. Returns that fallback."""
        fallback = self._deputised.get(winner, winner)
        if self.lead is voice:
            self.lead = fallback
        for language, found in self.by_language.items():
            if found is voice and winner.can_say(language):
                self.by_language[language] = winner
        return fallback

    async def find(self, language: str) -> Voice | str:
        """The first voice under `languages` that loads, or the reason that there is none."""
        if language not in self.by_language:
            self.by_language[language] = await self._search(language)
        return self.by_language[language]

    def working(self, voice: Voice | None) -> None:
        """Count this utterance against the workers as a listener of this voice."""
        admission = self._resources.admission
        if self._working:
            admission.leave(str(self._working.id))
        self._working = None if voice is None or voice.remote else voice
        if self._working:
            admission.enter(str(self._working.id))

    def dismiss(self) -> None:
        self.working(None)
        while self._used:
            self._used.pop().users -= 1

    def engage(self, voice: Voice) -> Voice:
        """Keep the voice loaded for as long as this utterance lasts."""
        if voice not in self._used:
            self._used.add(voice)
            voice.users += 1
        return voice

    async def _search(self, language: str) -> Voice | str:
        settings, unavailable = self._resources.settings, self._resources.unavailable
        reasons = []
        for name in settings.languages.get(language, [settings.voice]):
            now = asyncio.get_running_loop().time()
            if name not in unavailable or now - unavailable[name][0] > RETRY_LOAD_SECONDS:
                try:
                    voice = await self._resources.voices.get(name)
                except Error as error:
                    logger.warning("%s, the voice for %r, did not load: %s", name, language, error.message)
                    if error.retry_after is None:
                        unavailable[name] = (now, error.message)
                    reasons.append(f" {name}: {error.message}")
                    continue
                if voice.can_say(language):
                    return self.engage(voice)
            else:
                reasons.append(f" {name}: {unavailable[name][1]}")
        return (
            f"{self.chosen.id} cannot say text in the language {language!r}. Choose a voice that can, or name"
            f" one under languages.{language} in the settings.{''.join(reasons)}"
        )
