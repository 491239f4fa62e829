"""A stream's one resampler and one encoder."""

from collections import deque
from typing import Literal

import numpy as np

from legato.audio.encoders import open_encoder
from legato.audio.fades import ramp
from legato.audio.pcm import to_pcm
from legato.audio.resampling import Resampler
from legato.config.speech import Window
from legato.events import Audio, Samples
from legato.speech.track import Piece
from legato.speech.trimming import FADE_SECONDS

_RESAMPLER_HOLDBACK = 0.005


class Output:
    """Turns pieces at the engines' rates into `Audio` events in the stream's rate and format."""

    def __init__(self, format: str, sample_rate: int) -> None:
        self._rate = sample_rate
        self._encoder = open_encoder(format, sample_rate)
        self._resampler: Resampler | None = None
        self._last: Piece | None = None
        # Samples given out; and, for the present resampler, where it started and what it has been fed.
        self._given = self._resampler_from = self._fed = 0
        self._kind: Literal["speech", "pause"] = "speech"
        # The resampler runs a little behind, so a change of kind waits here for its sample.
        self._changes: deque[tuple[int, Literal["speech", "pause"]]] = deque()

    @property
    def delay(self) -> float:
        return self._encoder.delay

    @property
    def holdback(self) -> float:
        """Seconds of silence that push all earlier sound out."""
        return self._encoder.holdback / self._rate + _RESAMPLER_HOLDBACK

    def write(self, piece: Piece) -> list[Audio]:
        events = []
        if self._resampler is None or (self._last and piece.rate != self._last.rate):
            events = self._flush_resampler()
            self._resampler = Resampler(piece.rate, self._rate)
            self._resampler_from, self._fed = self._given, 0
        if not self._last or piece.kind != self._last.kind:
            self._changes.append(
                (self._resampler_from + round(self._fed * self._rate / piece.rate), piece.kind)
            )
        self._fed += len(piece.samples)
        self._last = Piece(piece.samples[-1:].copy(), piece.rate, piece.kind)
        return events + self._events(self._resampler.feed(piece.samples))

    def finish(self) -> list[Audio]:
        events = self._flush_resampler()
        closing = self._encoder.finish()
        if closing:
            last = events.pop() if events else self._event(np.empty(0, np.float32), b"")
            events.append(
                Audio(last.pcm, last.data + closing, self._rate, last.start, last.duration, last.kind)
            )
        return events

    def stop(self, window: Window) -> list[Audio]:
        """End early. The wave is led from where it stands to zero, since a cut would click."""
        if not (last := self._last):
            return []
        falling = ramp(window, round(FADE_SECONDS * last.rate))[::-1] * last.samples[0]
        return self.write(Piece(falling, last.rate, last.kind)) + self.finish()

    def _flush_resampler(self) -> list[Audio]:
        resampler, self._resampler = self._resampler, None
        return self._events(resampler.flush()) if resampler else []

    def _events(self, samples: Samples) -> list[Audio]:
        events = []
        while len(samples):
            while self._changes and self._changes[0][0] <= self._given:
                self._kind = self._changes.popleft()[1]
            count = self._changes[0][0] - self._given if self._changes else len(samples)
            events.append(self._event(samples[:count]))
            samples = samples[count:]
        return events

    def _event(self, samples: Samples, data: bytes | None = None) -> Audio:
        pcm = to_pcm(samples)
        start, self._given = self._given, self._given + len(pcm)
        encoded = self._encoder.encode(pcm) if data is None else data
        return Audio(pcm, encoded, self._rate, start / self._rate, len(pcm) / self._rate, self._kind)
