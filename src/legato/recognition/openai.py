"""Any server with OpenAI's `/audio/transcriptions`, which takes a whole clip at a time."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from legato.audio.encoders.plain import wav_header
from legato.audio.pcm import pcm_to_bytes
from legato.config import Settings
from legato.config.conversation import OPENAI_URL, find_key
from legato.net import routes
from legato.net.http import HttpClient
from legato.net.provider import Dropped, Provider, Stale, message_of
from legato.recognition.activity import VoiceDetector
from legato.recognition.base import (
    REMOTE_PAUSE,
    SAMPLE_RATE,
    Hints,
    Recognition,
    Recognizer,
    primary_language,
)
from legato.recognition.captions import ClipRecognition
from legato.recognition.turn import Clip
from legato.recognition.wording import joined, spoken_words, without_recital
from legato.scheduling.threads import in_own_thread

_OFFICIAL_MODEL = "gpt-transcribe"
# Servers that copy OpenAI's API accept this model name.
_COMPATIBLE_MODEL = "whisper-1"
_CONTEXT_CHARACTERS = 200


class OpenAIRecognizer(Recognizer):
    def __init__(self, settings: Settings) -> None:
        self._settings = table = settings.recognizer
        base_url = table.base_url or OPENAI_URL
        key = find_key("recognizer", table.api_key, base_url)
        self._provider = Provider("recognizer", key, connect_timeout=settings.timeouts.connect)
        url = routes.openai_root(self._provider, base_url)
        self._http = HttpClient(self._provider, str(url))
        self._model = table.model or (_OFFICIAL_MODEL if routes.is_openai(url) else _COMPATIBLE_MODEL)

    async def start(self) -> None:
        await in_own_thread(VoiceDetector.load)

    def open(
        self,
        language: str | None = None,
        *,
        vocabulary: Sequence[str] = (),
        on_partial: Callable[[str], None] | None = None,
        on_reconnecting: Callable[[], None] | None = None,
    ) -> Recognition:
        self._http.warm()
        hints = Hints(primary_language(language or self._settings.language), tuple(vocabulary))
        caption = partial(self._read, hints)
        final = partial(caption, on_reconnecting=on_reconnecting)
        return ClipRecognition(final, caption, on_partial if self._settings.partials else None, REMOTE_PAUSE)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _read(
        self, hints: Hints, clip: Clip, before: str, on_reconnecting: Callable[[], None] | None = None
    ) -> str:
        """The clip's words. A request that fails on the way is sent again, whole."""

        async def attempt() -> str:
            nonlocal on_reconnecting
            try:
                return await self._request(clip, hints, before)
            except Dropped as error:
                if on_reconnecting and not isinstance(error, Stale):
                    on_reconnecting()
                    on_reconnecting = None
                raise

        try:
            async with asyncio.timeout(self._settings.timeout):
                return await self._provider.call(attempt)
        except TimeoutError:
            raise self._provider.failure(f"no result within {self._settings.timeout:g} s.") from None

    async def _request(self, clip: Clip, hints: Hints, before: str) -> str:
        fields: dict[str, Any] = {"model": self._model, "response_format": "json"}
        official, prompt = self._model.startswith(_OFFICIAL_MODEL), before[-_CONTEXT_CHARACTERS:]
        if hints.language:
            fields["languages[]" if official else "language"] = hints.language
        if hints.vocabulary and official:
            fields["keywords[]"] = list(hints.vocabulary)
        elif hints.vocabulary:
            prompt = joined([", ".join(hints.vocabulary) + ".", prompt])
        if prompt:
            fields["prompt"] = prompt
        data = pcm_to_bytes(clip.pcm)
        files = {"file": ("turn.wav", wav_header(SAMPLE_RATE, len(data)) + data, "audio/wav")}
        async with self._http.post("/audio/transcriptions", data=fields, files=files) as reply:
            answer = self._provider.parse(await reply.read())
        if not isinstance(answer.get("text"), str):
            reason = message_of(answer) if answer.get("error") else "the reply has no text. Check base_url."
            raise self._provider.failure(reason)
        text = spoken_words(answer["text"], clip.voiced_seconds)
        return without_recital(text, hints.vocabulary, clip.voiced_seconds)
