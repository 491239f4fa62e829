"""Chooses the model, the route and the voice."""

import difflib
import logging
from collections.abc import AsyncGenerator
from dataclasses import replace

from legato.engines.base import EngineOutput, Phrase, VoiceInfo
from legato.engines.catalog import EngineSetup
from legato.engines.openai.realtime import RealtimeRoute
from legato.engines.openai.speech import SpeechRoute
from legato.engines.openai.voices import NEAREST_REALTIME_VOICE, VOICES, is_custom
from legato.engines.remote.account import Vendor
from legato.engines.remote.engine import RemoteEngine
from legato.errors import UnknownVoice

logger = logging.getLogger(__name__)

#: OpenAI's models on the speech route end on 2027-01-06, and this is their successor.
_OFFICIAL_MODEL = "gpt-realtime-2.1-mini"


class OpenAIEngine(RemoteEngine):
    vendor = Vendor(
        "openai",
        "https://api.openai.com/v1",
        ("api.openai.com",),
        "OPENAI_API_KEY",
        "OPENAI_BASE_URL",
        max_concurrency=512,
    )

    def __init__(self, setup: EngineSetup) -> None:
        super().__init__(setup)
        self._model = self.settings.model or (_OFFICIAL_MODEL if self.account.official else None)
        self._realtime: RealtimeRoute | None = None
        self._speech = SpeechRoute(self.provider, self._model, self.settings.sample_rate or 24000)
        if self._model and _is_realtime(self._model):
            self._realtime = RealtimeRoute(self.provider, self.account.base_url, self._model)
            self.speeds = (0.25, 1.5)

    def load(self, voice: str) -> None:
        if self.account.official and voice not in VOICES and not is_custom(voice):
            nearest = difflib.get_close_matches(voice.lower(), VOICES, 3) or VOICES
            raise UnknownVoice(f"OpenAI has no voice {voice!r}. Try {', '.join(nearest)}.", param="voice")
        super().load(voice)
        if (instead := self._voice_for(voice)) != voice:
            logger.warning("OpenAI's Realtime models have no voice %s, so %s speaks instead.", voice, instead)

    def voices(self) -> list[VoiceInfo]:
        if not self.account.official and self.provider.name != self.vendor.type:
            return []
        return [VoiceInfo(name, (), not self.lacks_key) for name in VOICES if self._voice_for(name) == name]

    def warm(self, phrase: Phrase) -> None:
        if self._realtime:
            self._realtime.warm(replace(phrase, voice=self._voice_for(phrase.voice)))
        else:
            self.http.warm()

    def request(self, phrase: Phrase) -> AsyncGenerator[EngineOutput, None]:
        if self._realtime:
            return self._realtime.request(replace(phrase, voice=self._voice_for(phrase.voice)))
        return self._speech.request(self.http, phrase)

    async def aclose(self) -> None:
        await super().aclose()
        if self._realtime:
            await self._realtime.aclose()

    def _voice_for(self, voice: str) -> str:
        return NEAREST_REALTIME_VOICE.get(voice, voice) if self._realtime and self.account.official else voice


def _is_realtime(model: str) -> bool:
    # Not any name with "realtime" in it: models such as VibeVoice-Realtime are served on the speech route.
    name = model.rpartition("/")[2].lower()
    return name.startswith(("gpt", "realtime")) and "realtime" in name
