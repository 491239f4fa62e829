"""The base of streaming recognisers, which take audio over a WebSocket while it is spoken.

Each `transcribe` closes a segment of the turn. A segment has a socket to itself and keeps its audio until
the result has come, so a new connection can be sent all of it and no result can reach the wrong turn.
"""

import asyncio
import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

from legato.config import Settings
from legato.events import Pcm
from legato.net.pool import Pool
from legato.net.provider import Dropped, Provider, Refused, Stale
from legato.net.sockets import JsonSocket
from legato.recognition.activity import VoiceDetector
from legato.recognition.base import (
    REMOTE_PAUSE,
    SAMPLE_RATE,
    Hints,
    Recognition,
    Recognizer,
    primary_language,
)
from legato.recognition.turn import TurnAudio
from legato.recognition.wording import joined, without_recital
from legato.scheduling.threads import in_own_thread

_RETRY_DELAYS = (0.0, 0.05, 0.2, 0.5, 1.0, 1.0)


class Rejected(Refused):
    """The service refused the request itself, so reconnecting would not help."""


@dataclass(frozen=True, slots=True)
class SegmentText:
    """A segment's words so far."""

    text: str = ""
    final: bool = False
    #: Once the segment is closed, this text becomes final if no message follows within this many seconds.
    final_after: float | None = None


class StreamingRecognizer(Recognizer):
    """A subclass gives the messages of one protocol."""

    frame_bytes: ClassVar[int]
    #: Seconds of audio after which a segment is closed, though the user speaks on.
    longest_segment: ClassVar[float] = math.inf
    #: A socket takes no more segments once it has carried this many seconds. With 0, it takes one.
    retire_after: ClassVar[float] = 0.0

    def __init__(self, settings: Settings, key: str | None) -> None:
        self.settings = settings.recognizer
        self.provider = Provider("recognizer", key, connect_timeout=settings.timeouts.connect)
        self.pool: Pool[Hints, JsonSocket] = Pool(self.connect, max_idle=16)
        self.carried: WeakKeyDictionary[JsonSocket, float] = WeakKeyDictionary()

    @abstractmethod
    async def connect(self, hints: Hints) -> JsonSocket:
        """A socket that is ready for audio."""

    @abstractmethod
    def audio_message(self, frame: bytes) -> dict[str, Any] | bytes: ...

    @abstractmethod
    def end_messages(self) -> list[dict[str, Any] | bytes]: ...

    @abstractmethod
    def reader(self) -> Callable[[dict[str, Any]], SegmentText]:
        """A parser for the messages about one segment. It raises EngineFailed for an error message."""

    async def start(self) -> None:
        await in_own_thread(VoiceDetector.load)
        self.pool.warm(Hints(primary_language(self.settings.language)))

    def open(
        self,
        language: str | None = None,
        *,
        vocabulary: Sequence[str] = (),
        on_partial: Callable[[str], None] | None = None,
        on_reconnecting: Callable[[], None] | None = None,
    ) -> Recognition:
        hints = Hints(primary_language(language or self.settings.language), tuple(vocabulary))
        self.pool.warm(hints)
        on_partial = None if self.settings.partials is False else on_partial
        return _StreamingRecognition(self, hints, on_partial, on_reconnecting or (lambda: None))

    async def aclose(self) -> None:
        await self.pool.aclose()


class _StreamingRecognition(Recognition):
    def __init__(
        self,
        recognizer: StreamingRecognizer,
        hints: Hints,
        on_partial: Callable[[str], None] | None,
        on_reconnecting: Callable[[], None],
    ) -> None:
        self.recognizer = recognizer
        self.hints = hints
        self.audio = TurnAudio()
        self.on_reconnecting = on_reconnecting
        self._on_partial = on_partial
        self._shown = ""
        self._segments: list[_Segment] = []
        self._closed_frames = 0

    def feed(self, pcm: Pcm, scores: Sequence[float] | None = None) -> None:
        self.audio.feed(pcm, scores)
        last = self._segments[-1] if self._segments else None
        if last and last.end is None:
            last.grown.set()
            longest = self.recognizer.longest_segment
            if last.seconds >= (longest * 2 / 3 if self.audio.silence >= REMOTE_PAUSE else longest):
                self._close(last)
        elif self.audio.has_speech(self._closed_frames):
            # Silence alone opens no segment: it is billed, and some models find words in it.
            self._segments.append(_Segment(self, (last.end or 0) if last else 0))

    async def transcribe(self) -> str:
        await asyncio.sleep(REMOTE_PAUSE - self.audio.silence)
        segments, timeout = list(self._segments), self.recognizer.settings.timeout
        if segments and segments[-1].end is None:
            self._close(segments[-1])
        try:
            async with asyncio.timeout(timeout):
                text = joined([await segment.result() for segment in segments])
        except TimeoutError:
            raise self.recognizer.provider.failure(f"no result within {timeout:g} s.") from None
        return without_recital(text, self.hints.vocabulary, self.audio.voiced_seconds)

    def _close(self, segment: "_Segment") -> None:
        segment.close()
        self._closed_frames = self.audio.frames

    async def aclose(self) -> None:
        for segment in self._segments:
            segment.task.cancel()
        await asyncio.gather(*(segment.task for segment in self._segments), return_exceptions=True)

    def show(self) -> None:
        text = joined(segment.text for segment in self._segments)
        if self._on_partial and text and text != self._shown:
            self._shown = text
            self._on_partial(text)


class _Segment:
    """The turn's audio between two byte offsets. `end` is None while it still grows."""

    def __init__(self, turn: _StreamingRecognition, start: int) -> None:
        self._turn = turn
        self._recognizer = turn.recognizer
        self._start = start
        self.end: int | None = None
        self.text = ""
        self.grown = asyncio.Event()
        self.task = asyncio.create_task(self._recognize())

    @property
    def seconds(self) -> float:
        return ((self.end or len(self._turn.audio.data)) - self._start) / 2 / SAMPLE_RATE

    def close(self) -> None:
        self.end = len(self._turn.audio.data)
        self.grown.set()

    async def result(self) -> str:
        if self.task.done() and self.task.exception():
            self.task = asyncio.create_task(self._recognize())
        await asyncio.wait([self.task])
        self.task.result()
        return self.text

    async def _recognize(self) -> None:
        """Retries after a failure for as long as the user speaks, and for a few seconds more."""
        failures = late_failures = 0
        told = False
        while True:
            try:
                return await self._attempt()
            except Refused as error:
                late_failures += self.end is not None
                if _is_lasting(error) or late_failures > len(_RETRY_DELAYS):
                    raise
                # A spare socket that had gone stale is replaced before anyone could notice.
                if not told and not isinstance(error, Stale):
                    told = True
                    self._turn.on_reconnecting()
                delay = max(_RETRY_DELAYS[min(failures, len(_RETRY_DELAYS) - 1)], error.retry_after or 0)
            failures += 1
            await asyncio.sleep(delay)

    async def _attempt(self) -> None:
        recognizer, hints = self._recognizer, self._turn.hints
        async with recognizer.pool.lease(hints) as socket:
            if not recognizer.retire_after:
                recognizer.pool.warm(hints)
            sending = asyncio.create_task(self._send(socket))
            try:
                await self._receive(socket, sending)
            finally:
                sending.cancel()
                await asyncio.gather(sending, return_exceptions=True)
            recognizer.carried[socket] = recognizer.carried.get(socket, 0.0) + self.seconds
            if recognizer.carried[socket] >= recognizer.retire_after:
                await socket.aclose()

    async def _send(self, socket: JsonSocket) -> None:
        data, at, size = self._turn.audio.data, self._start, self._recognizer.frame_bytes
        while self.end is None or at < self.end:
            if self.end is None and len(data) - at < size:
                self.grown.clear()
                await self.grown.wait()
                continue
            frame = bytes(data[at : min(at + size, self.end or len(data))])
            await socket.send(self._recognizer.audio_message(frame))
            at += len(frame)
        for message in self._recognizer.end_messages():
            await socket.send(message)

    async def _receive(self, socket: JsonSocket, sending: asyncio.Task[None]) -> None:
        read, heard = self._recognizer.reader(), SegmentText()
        while not (heard.final and sending.done()):
            # A connection can die silently, so wait half the timeout and keep the rest for a retry.
            patience = heard.final_after or self._recognizer.settings.timeout / 2
            message = await _next_message(socket, sending, patience)
            if message is None:
                if heard.final_after is None:
                    raise self._recognizer.provider.failure("no answer to the end of the turn.", Dropped)
                return
            heard = read(message)
            self.text = heard.text
            if not heard.final:
                self._turn.show()


async def _next_message(
    socket: JsonSocket, sending: asyncio.Task[None], patience: float
) -> dict[str, Any] | None:
    """None if nothing comes for `patience` seconds once all has been sent."""
    receiving = asyncio.create_task(socket.receive_json())
    try:
        await asyncio.wait([receiving, sending], return_when=asyncio.FIRST_COMPLETED)
        await asyncio.wait([receiving], timeout=patience)
        return receiving.result() if receiving.done() else None
    finally:
        receiving.cancel()
        await asyncio.gather(receiving, return_exceptions=True)


def _is_lasting(error: Refused) -> bool:
    return isinstance(error, Rejected) or (error.status is not None and error.kind == "refused")
