"""`POST /audio/speech`, on OpenAI or any compatible server."""

import base64
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from legato.engines.base import Phrase, Sound
from legato.engines.openai.voices import voice_field
from legato.engines.remote.incoming import ProviderAudio, body_audio
from legato.engines.remote.responses import reported
from legato.net.http import HttpClient, HttpReply
from legato.net.provider import Dropped, Provider, Refused

#: In order of how soon the first sample can be played.
_FORMATS = ("pcm", "wav", "mp3", "opus")
_ABOUT_FORMAT = re.compile(r"format|\b(pcm|wav|mp3)\b", re.IGNORECASE)


class SpeechRoute:
    def __init__(self, provider: Provider, model: str | None, pcm_rate: int) -> None:
        self._provider = provider
        self._model = model
        self._pcm_rate = pcm_rate
        self._formats: tuple[str, ...] = _FORMATS

    async def request(self, http: HttpClient, phrase: Phrase) -> AsyncGenerator[Sound, None]:
        """Ask for the best format that the server has not refused, and remember the one that it takes."""
        formats = self._formats
        for place, name in enumerate(formats):
            try:
                async with http.post("/audio/speech", json=self._body(phrase, name)) as reply:
                    self._formats = formats[place:]
                    async with aclosing(self._sounds(reply)) as sounds:
                        async for sound in sounds:
                            yield sound
                return
            except Refused as error:
                about_format = error.status in (400, 406, 415, 422, 500, 501) and _ABOUT_FORMAT.search(
                    error.message.partition(": ")[2]
                )
                if not about_format or name == formats[-1]:
                    raise

    def _body(self, phrase: Phrase, response_format: str) -> dict[str, Any]:
        # Compatible servers know `tts-1` best, but that model takes no instructions.
        model = self._model or ("gpt-4o-mini-tts" if phrase.instructions else "tts-1")
        body: dict[str, Any] = {
            "model": model,
            "input": phrase.text,
            "voice": voice_field(phrase.voice),
            "response_format": response_format,
            "speed": phrase.speed,
        }
        if phrase.instructions and not model.startswith("tts-1"):
            body["instructions"] = phrase.instructions
        return body

    def _sounds(self, reply: HttpReply) -> AsyncGenerator[Sound, None]:
        if reply.content_type.startswith("text/event-stream"):
            return self._sounds_in_events(reply)
        return body_audio(self._provider, reply, self._pcm_rate)

    async def _sounds_in_events(self, reply: HttpReply) -> AsyncGenerator[Sound, None]:
        """Some servers send server-sent events although plain audio was asked for."""
        audio = ProviderAudio(self._pcm_rate, None)
        async with aclosing(reply.events()) as events:
            async for data in events:
                event = self._provider.parse(data) if data != b"[DONE]" else {"type": "speech.audio.done"}
                if event.get("error"):
                    raise reported(self._provider, event["error"])
                if event.get("type") == "speech.audio.done":
                    break
                for sound in audio.feed(base64.b64decode(event.get("audio") or "")):
                    yield sound
            else:
                raise self._provider.failure("the reply was cut short.", Dropped)
        for sound in audio.finish():
            yield sound
        await reply.finish()
