"""From the client's bytes to frames at 16 kHz, each with the probability that the user speaks in it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from legato.audio.pcm import PcmAssembler, mulaw_to_pcm, to_samples
from legato.audio.resampling import Resampler
from legato.conversation.input.echo import EchoGuard
from legato.conversation.turns.signals import FRAME_SAMPLES, SAMPLE_RATE, VadFrame
from legato.conversation.turns.user_turn import STILL_SPEECH
from legato.errors import InvalidRequest, TooLarge
from legato.events import Audio, Pcm

#: A client may send at once what its rate allows in this time: a recording, or a network's backlog.
_BURST_SECONDS = 15
#: A microphone that has sent nothing for this long was off, and not just late.
_OFF_AFTER = 1.5
#: Silero's VAD loses sensitivity in silence: "No" scored 0.94 after one second of it, and 0.46 after twenty.
#: So it is reset after this many frames under this probability.
_STALE_FRAMES, _QUIET = 48, 0.2
_LOWEST_RATE, _HIGHEST_RATE = 8000, 96000


class ActivityDetector(Protocol):
    def feed(self, pcm: Pcm) -> list[float]: ...


class PlayerPosition(Protocol):
    @property
    def playhead(self) -> float: ...

    @property
    def reserve(self) -> float: ...


@dataclass(frozen=True, slots=True)
class InputFormat:
    encoding: str = "pcm"
    rate: int = SAMPLE_RATE

    def __post_init__(self) -> None:
        if self.encoding not in ("pcm", "mulaw"):
            raise InvalidRequest("input_format must be pcm or mulaw.", param="input_format")
        if not _LOWEST_RATE <= self.rate <= _HIGHEST_RATE:
            raise InvalidRequest(
                f"input_rate must be from {_LOWEST_RATE} to {_HIGHEST_RATE}.", param="input_rate"
            )

    @property
    def bytes_per_second(self) -> int:
        return self.rate * (2 if self.encoding == "pcm" else 1)


@dataclass(frozen=True, slots=True, eq=False)
class MicrophoneFrames:
    #: Each frame's samples, what the turn taker is told of it, and whether it is surely an echo.
    frames: list[tuple[Pcm, VadFrame, bool]]


class RateLimit:
    """A token bucket of seconds of audio."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._spent = 0.0
        self._at = 0.0

    def spend(self, seconds: float, now: float) -> None:
        self._spent = max(0.0, self._spent - (now - self._at) * self._rate) + seconds
        self._at = now
        if self._spent > self._rate * _BURST_SECONDS:
            raise TooLarge(
                f"The microphone's audio came over {self._rate:g} times faster than real time. "
                "Send it as it is recorded, check input_rate, or raise limits.microphone_rate."
            )


class Microphone:
    def __init__(
        self, format: InputFormat, new_detector: Callable[[], ActivityDetector], fastest: float
    ) -> None:
        self.echo = EchoGuard()
        self._format = format
        self._new_detector = new_detector
        self._detector = new_detector()
        self._quiet_frames = 0
        self._limit = RateLimit(fastest)
        self._decode = PcmAssembler().feed if format.encoding == "pcm" else mulaw_to_pcm
        self._resampler = Resampler(format.rate, SAMPLE_RATE)
        self._waiting = np.zeros(0, np.int16)
        self._player: PlayerPosition | None = None
        self._playhead = self._received_at = 0.0
        self._reply_resampler = Resampler(SAMPLE_RATE, SAMPLE_RATE)

    def expect_echo_of(self, player: PlayerPosition, sample_rate: int) -> None:
        """A new reply begins; its audio follows through `sent`."""
        self._player, self._playhead = player, 0.0
        self._reply_resampler = Resampler(sample_rate, SAMPLE_RATE)
        self.echo.begin_reply()

    def sent(self, audio: Audio) -> None:
        if self._player:
            self.echo.sent(to_samples(self._reply_resampler.feed(audio.pcm)), self._player.playhead)

    async def feed(self, data: bytes) -> AsyncIterator[MicrophoneFrames]:
        """The frames that `data` completes, a second at a time. Raises `TooLarge` over the rate limit."""
        step = self._format.bytes_per_second
        seconds = len(data) / step
        now = asyncio.get_running_loop().time()
        self._limit.spend(seconds, now)
        if self._player and now - self._received_at > seconds + _OFF_AFTER:
            self._playhead = max(0.0, self._player.playhead - seconds * (self._player.reserve > 0))
            self.echo.skip_to(self._playhead)
        self._received_at = now
        for start in range(0, len(data), step):
            if len(pcm := self._whole_frames(data[start : start + step])):
                yield self._without_echo(pcm, await self._detect(pcm), seconds)

    async def _detect(self, pcm: Pcm) -> list[float]:
        probabilities = await asyncio.to_thread(self._detector.feed, pcm)
        self._quiet_frames = 0 if max(probabilities) > _QUIET else self._quiet_frames + len(probabilities)
        if self._quiet_frames >= _STALE_FRAMES:
            self._detector, self._quiet_frames = self._new_detector(), 0
        return probabilities

    def _whole_frames(self, data: bytes) -> Pcm:
        pcm = np.concatenate((self._waiting, self._resampler.feed(self._decode(data))))
        whole = len(pcm) - len(pcm) % FRAME_SAMPLES
        self._waiting = pcm[whole:]
        return pcm[:whole]

    def _without_echo(self, pcm: Pcm, probabilities: list[float], batch: float) -> MicrophoneFrames:
        earlier, self._playhead = self._playhead, self._player.playhead if self._player else 0.0
        step = (self._playhead - earlier) / len(probabilities)
        frames = []
        for index, probability in enumerate(probabilities):
            frame = pcm[index * FRAME_SAMPLES : (index + 1) * FRAME_SAMPLES]
            playhead = earlier + step * (index + 1)
            echo = self.echo.is_echo(to_samples(frame), playhead, speech=probability >= STILL_SPEECH)
            wait = batch if index == len(probabilities) - 1 else 0.0
            frames.append((frame, VadFrame(0.0 if echo else probability, wait), echo and self.echo.confirmed))
        return MicrophoneFrames(frames)
