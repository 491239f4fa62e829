"""FunASR's two-pass WebSocket server: quick drafts, each replaced by a corrected sentence."""

import json
from collections.abc import Callable
from typing import Any

import regex

from legato.config import Settings
from legato.config.conversation import find_key
from legato.net import routes
from legato.net.provider import Transient, message_of
from legato.net.sockets import JsonSocket, open_socket
from legato.recognition.base import SAMPLE_RATE, Hints
from legato.recognition.streaming import SegmentText, StreamingRecognizer
from legato.recognition.wording import joined

_URL = "ws://127.0.0.1:10095"
_START = {
    "mode": "2pass",
    "wav_name": "turn",
    "wav_format": "pcm",
    "audio_fs": SAMPLE_RATE,
    "chunk_size": [5, 10, 5],
    "chunk_interval": 10,
    "is_speaking": True,
    "itn": True,
}
_HOTWORD_WEIGHT = 20
# The Python server marks every corrected sentence as final. To recognise the real last result, the end
# message changes the `wav_name` that results carry, and asks for newer servers' acknowledgement.
_END = {"is_speaking": False, "wav_name": "end", "is_end": True}
# If a server does neither, a corrected sentence is final once no message has followed for this long.
_QUIET_SECONDS = 0.7
# SenseVoice models write the language and the mood as <|zh|><|NEUTRAL|>.
_LABEL = regex.compile(r"<\|[^|]*\|>")


class FunAsrRecognizer(StreamingRecognizer):
    # The Python server counts frames, and takes each to be 60 ms.
    frame_bytes = 1920

    def __init__(self, settings: Settings) -> None:
        self._url = settings.recognizer.base_url or _URL
        super().__init__(settings, find_key("recognizer", settings.recognizer.api_key, self._url))
        routes.parse_url(self.provider, self._url)

    async def connect(self, hints: Hints) -> JsonSocket:
        start = dict(_START)
        if hints.vocabulary:
            weights = dict.fromkeys(hints.vocabulary, _HOTWORD_WEIGHT)
            start["hotwords"] = json.dumps(weights, ensure_ascii=False)
        return await open_socket(
            self.provider, self._url, greet=lambda socket: socket.send(start), subprotocols=["binary"]
        )

    def audio_message(self, frame: bytes) -> bytes:
        return frame.ljust(self.frame_bytes, b"\0")

    def end_messages(self) -> list[dict[str, Any] | bytes]:
        # The Python server of FunASR 1.3 acts on the end message only when another frame comes.
        return [_END, bytes(self.frame_bytes)]

    def reader(self) -> Callable[[dict[str, Any]], SegmentText]:
        corrected = draft = ""

        def read(message: dict[str, Any]) -> SegmentText:
            nonlocal corrected, draft
            if message.get("error"):
                raise self.provider.failure(message_of(message), Transient)
            text = _LABEL.sub("", str(message.get("text") or ""))
            is_correction = str(message.get("mode")).endswith("offline")
            if is_correction:
                corrected, draft = joined([corrected, text]), ""
            else:
                draft += text
            last = is_correction and bool(message.get("is_final"))
            final = bool(message.get("is_end")) or (last and message.get("wav_name") == _END["wav_name"])
            return SegmentText(
                joined([corrected, draft]), final, _QUIET_SECONDS if message.get("is_final") else None
            )

        return read
