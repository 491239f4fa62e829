"""Qwen's realtime recognition on DashScope. Legato ends the turns, so the service's own detector is off."""

import base64
from collections.abc import Callable
from typing import Any

from legato.config import Settings
from legato.config.conversation import find_key
from legato.engines.remote.dashscope import client_event, socket_url
from legato.net.provider import Transient, message_of
from legato.net.sockets import JsonSocket, open_socket
from legato.recognition.base import SAMPLE_RATE, Hints
from legato.recognition.streaming import Rejected, SegmentText, StreamingRecognizer

_URL = "wss://dashscope.aliyuncs.com"
_MODEL = "qwen3-asr-flash-realtime"
_RESULT = "conversation.item.input_audio_transcription."


class QwenRecognizer(StreamingRecognizer):
    frame_bytes = 3200
    # The service takes at most 60 s of audio in manual mode. That may be for a whole session.
    longest_segment = 30.0
    retire_after = 28.0

    def __init__(self, settings: Settings) -> None:
        base_url = settings.recognizer.base_url or _URL
        key = find_key("recognizer", settings.recognizer.api_key, base_url, "DASHSCOPE_API_KEY")
        super().__init__(settings, key)
        url = socket_url(self.provider, base_url, "realtime")
        self._url = str(url.copy_set_param("model", self.settings.model or url.params.get("model", _MODEL)))

    async def connect(self, hints: Hints) -> JsonSocket:
        transcription: dict[str, Any] = {"language": hints.language} if hints.language else {}
        if hints.vocabulary:
            transcription["corpus"] = {"text": ", ".join(hints.vocabulary)}
        session = {
            "modalities": ["text"],
            "input_audio_format": "pcm",
            "sample_rate": SAMPLE_RATE,
            "input_audio_transcription": transcription,
            "turn_detection": None,
        }

        async def greet(socket: JsonSocket) -> None:
            await self._expect(socket, "session.created")
            await socket.send(client_event("session.update", session=session))
            await self._expect(socket, "session.updated")

        return await open_socket(self.provider, self._url, greet=greet)

    def audio_message(self, frame: bytes) -> dict[str, Any]:
        return client_event("input_audio_buffer.append", audio=base64.b64encode(frame).decode())

    def end_messages(self) -> list[dict[str, Any] | bytes]:
        return [client_event("input_audio_buffer.commit")]

    def reader(self) -> Callable[[dict[str, Any]], SegmentText]:
        heard = SegmentText()

        def read(message: dict[str, Any]) -> SegmentText:
            nonlocal heard
            kind = self._checked_type(message)
            if kind == _RESULT + "text":
                heard = SegmentText(f"{message.get('text') or ''}{message.get('stash') or ''}")
            elif kind == _RESULT + "completed":
                heard = SegmentText(str(message.get("transcript") or ""), final=True)
            return heard

        return read

    async def _expect(self, socket: JsonSocket, kind: str) -> None:
        while self._checked_type(await socket.receive_json()) != kind:
            pass

    def _checked_type(self, message: dict[str, Any]) -> object:
        if message.get("type") in ("error", _RESULT + "failed"):
            lasting = "invalid" in str(message.get("error")).lower()
            raise self.provider.failure(message_of(message), Rejected if lasting else Transient)
        return message.get("type")
