"""The JSON-only dialect at `/ws/voice-interview/{id}`: base64 microphone audio in, whole WAV files out.

Its clients report no playhead and cannot be told to stop. They are taken to play each file as soon as it has
arrived and the one before has ended.
"""

import base64
import io
import re
import time
import wave
from collections.abc import Callable

from legato.audio.pcm import pcm_to_bytes
from legato.config.conversation import InterviewSettings
from legato.conversation import outputs
from legato.conversation.input.microphone import InputFormat
from legato.conversation.reply.sender import LONGEST_LEAD
from legato.conversation.turns.signals import Abilities, Announce, Ending, Say
from legato.errors import Error, InvalidRequest
from legato.events import Audio, Timing, Word
from legato.protocol.conversation import ConversationProtocol, Position, Request
from legato.protocol.parsing import WireMessage, parse_message, read_string
from legato.protocol.redaction import public_message
from legato.speech.options import Options

SAMPLE_RATE = 24000
_GOING_AWAY = 1001
_BYTES_PER_SECOND = 2 * SAMPLE_RATE
#: A file is sent at this length whatever the text says, which bounds what a connection holds.
_LONGEST_FILE = 0.8 * LONGEST_LEAD
#: From a word's last character on: marks, among them one that ends a sentence.
_SENTENCE_END = re.compile(r".?[^\w\n]*?[.!?…。！？\n]", re.DOTALL)
_NOTICES = {
    "idle_warning": ("pause_timeout_warning", "The interview will pause soon unless you go on."),
    "recognizer_reconnecting": ("asr_reconnecting", "The speech recogniser is reconnecting."),
    "not_understood": ("not_understood", "That was not understood. Please say it again."),
}


def _wav(pcm: bytes) -> str:
    """The clients skip exactly 44 bytes, which is the header that `wave` writes."""
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        writer.writeframes(pcm)
    return base64.b64encode(file.getvalue()).decode()


def _submission(data: object) -> Request:
    """Text replaces what was recognised."""
    text = data.get("text") if isinstance(data, dict) else None
    if text is not None and not isinstance(text, str):
        raise InvalidRequest('"data.text" must be a string.', param="text")
    return Say(text) if text and text.strip() else "submit"


class _WavFiles:
    """One reply's audio, cut into files, and the playhead of a client that plays them."""

    def __init__(self, id: str, *, merged: bool) -> None:
        self.id = id
        self.merged = merged
        self.text = ""
        self._words: list[Word] = []
        self._pcm = bytearray()
        self._has_speech = False
        self._count = 0
        self._sent = 0.0
        self._ends_at = 0.0

    def playhead(self, now: float) -> float:
        return self._sent - max(0.0, self._ends_at - now)

    def time(self, timing: Timing) -> None:
        if timing.words:
            self._words = [word for word in self._words if word.start < timing.words[0].start]
            self._words += timing.words

    def add(self, audio: Audio, text: str, now: float) -> list[WireMessage]:
        self._pcm += pcm_to_bytes(audio.pcm)
        self._has_speech |= audio.kind == "speech"
        between_sentences = audio.kind == "pause" and self._sentence_ends(audio.start, text)
        full = len(self._pcm) >= _LONGEST_FILE * _BYTES_PER_SECOND
        return self.cut(now) if full or (between_sentences and self._has_speech and not self.merged) else []

    def cut(self, now: float) -> list[WireMessage]:
        """The audio so far as a file. A pause alone is not sent, but takes its time."""
        pcm, has_speech = bytes(self._pcm), self._has_speech
        self._pcm, self._has_speech = bytearray(), False
        seconds = len(pcm) / _BYTES_PER_SECOND
        self._sent, self._ends_at = self._sent + seconds, max(self._ends_at, now) + seconds
        if not has_speech:
            return []
        if self.merged:
            return [{"type": "audio", "data": _wav(pcm), "text": self.text}]
        self._count += 1
        return [{"type": "audio_chunk", "data": _wav(pcm), "index": self._count - 1, "isLast": False}]

    def _sentence_ends(self, at: float, text: str) -> bool:
        last = next((word for word in reversed(self._words) if word.start < at), None)
        return last is not None and _SENTENCE_END.match(text, last.span[1] - 1) is not None


class InterviewProtocol(ConversationProtocol):
    def __init__(self, settings: InterviewSettings, unix_time: Callable[[], float] = time.time) -> None:
        self.abilities = Abilities(hold=False, clear=False, report=False, submit=settings.submit_only)
        self._merged = settings.merged_audio
        self._unix_time = unix_time
        self._files: _WavFiles | None = None
        self._welcomed = False
        self._recognizer_lost = False

    def formats(self) -> tuple[Options, InputFormat]:
        # Unpaced, since a file cannot be sent until all of it has been made.
        return Options(sample_rate=SAMPLE_RATE, paced=False), InputFormat()

    def close_code(self, cause: Ending | Error) -> int | None:
        if cause is Ending.HANGUP:
            return None
        return _GOING_AWAY if cause is Ending.IDLE else super().close_code(cause)

    def receive(self, frame: str | bytes) -> Request | None:
        """Raises `InvalidRequest`. Unknown types and actions are ignored, and so is `start_phase`."""
        if isinstance(frame, bytes):
            raise InvalidRequest('This socket takes JSON only. Send {"type": "audio", "data": BASE64}.')
        message = parse_message(frame)
        match message["type"], message.get("action"):
            case "audio", _:
                try:
                    return base64.b64decode(read_string(message, "data"), validate=True)
                except ValueError:
                    raise InvalidRequest('"data" must be 16-bit PCM in base64.', param="data") from None
            case "control", "submit":
                return _submission(message.get("data"))
            case "control", "end_interview":
                return "hangup"
        return None

    def position(self, now: float) -> Position | None:
        return Position(self._files.id, self._files.playhead(now)) if self._files else None

    def send(self, output: outputs.SessionOutput, now: float) -> list[WireMessage]:
        match output, self._files:
            case Announce(state), _:
                return self._announce(state)
            case outputs.UserText(text, final), _:
                back, self._recognizer_lost = self._recognizer_lost, False
                return [
                    *([self._ready()] if back else []),
                    {"type": "subtitle", "text": text, "isFinal": final},
                ]
            case outputs.ReplyStarted(id, greeting=greeting), _:
                self._files = _WavFiles(id, merged=self._merged or greeting)
            case outputs.ReplyText(_, piece, last), _WavFiles() as files:
                files.text += piece
                return [{"type": "text", "content": files.text, "final": last}]
            case outputs.ReplyEvent(_, Timing() as timing), _WavFiles() as files:
                files.time(timing)
            case outputs.ReplyEvent(_, Audio() as audio, text), _WavFiles() as files:
                return files.add(audio, text, now)
            case outputs.ReplySent(reason="complete" | "failed"), _WavFiles() as files:
                complete = [] if files.merged else [self._control("audio_complete", "The reply is complete.")]
                return files.cut(now) + complete
            case outputs.Notice("taken_over"), _:
                return [{"type": "error", "message": "Another connection has taken over this interview."}]
            case outputs.Notice(code), _:
                self._recognizer_lost |= code == "recognizer_reconnecting"
                return [self._control(*_NOTICES[code])]
            case outputs.Failure(error), _:
                return [{"type": "error", "message": public_message(error), "code": error.code}]
        return []

    def _announce(self, state: str) -> list[WireMessage]:
        if state == "suspended":
            return [self._control("pause_timeout", "The interview is paused. Connect again to go on.")]
        welcomed, self._welcomed = self._welcomed, True
        return [] if welcomed else [self._control("welcome", "Connected."), self._ready()]

    def _ready(self) -> WireMessage:
        return self._control("asr_ready", "The speech recogniser is ready.")

    def _control(self, action: str, text: str) -> WireMessage:
        timestamp = round(self._unix_time() * 1000)
        return {"type": "control", "action": action, "message": text, "timestamp": timestamp}
