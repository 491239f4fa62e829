"""A stream's one resampler and one encoder."""

from collections import deque
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np

from legato.audio.encoders import open_encoder
from legato.audio.fades import ramp
from legato.audio.pcm import to_pcm
from legato.audio.resampling import Resampler
from legato.config.speech import Window
from legato.events import Audio, Pcm, Samples
from legato.speech.track import Piece
from legato.speech.trimming import FADE_SECONDS

_RESAMPLER_HOLDBACK = 0.005

Kind: TypeAlias = Literal["speech", "pause"]


class Output:
    """Turns pieces at the engines' rates into `Audio` events in the stream's rate and format."""

    def __init__(self, format: str, sample_rate: int) -> None:
        self._rate = sample_rate
        self._encoder = open_encoder(format, sample_rate)
        self._resampler: Resampler | None = None
        self._last: Piece | None = None
        # Samples resampled and given out; and where the present resampler started, and what it was fed.
        self._made = self._given = self._resampler_from = self._fed = 0
        self._kind: Kind = "speech"
        # The resampler runs a little behind, so a change of kind waits here for its sample.
        self._changes: deque[tuple[int, Kind]] = deque()
        #: Resampled, but encoded only when it is read, so that a stop can still drop it.
        self.unread: deque[Piece] = deque()

    @property
    def delay(self) -> float:
        return self._encoder.delay

    @property
    def holdback(self) -> float:
        """Seconds of silence that push all earlier sound out."""
        return self._encoder.holdback / self._rate + _RESAMPLER_HOLDBACK

    def write(self, piece: Piece) -> None:
        if self._resampler is None or (self._last and piece.rate != self._last.rate):
            self._flush_resampler()
            self._resampler = Resampler(piece.rate, self._rate)
            self._resampler_from, self._fed = self._made, 0
        if not self._last or piece.kind != self._last.kind:
            self._changes.append(
                (self._resampler_from + round(self._fed * self._rate / piece.rate), piece.kind)
            )
        self._fed += len(piece.samples)
        self._last = Piece(piece.samples[-1:].copy(), piece.rate, piece.kind)
        self._sort(self._resampler.feed(piece.samples))

    def read(self) -> Audio:
        piece = self.unread.popleft()
        pcm = to_pcm(piece.samples)
        return self._event(pcm, self._encoder.encode(pcm), piece.kind)

    def finish(self) -> list[Audio]:
        self._flush_resampler()
        events = [self.read() for _ in range(len(self.unread))]
        if closing := self._encoder.finish():
            last = events.pop() if events else self._event(np.empty(0, np.int16), b"", self._kind)
            events.append(replace(last, data=last.data + closing))
        return events

    def stop(self, window: Window) -> list[Audio]:
        """End early. The wave is led from where it stands to zero, since a cut would click."""
        if not (last := self._last):
            return []
        if self.unread:
            self._resampler, last = None, self.unread[0]
            self.unread.clear()
        falling = ramp(window, round(FADE_SECONDS * last.rate))[::-1] * last.samples[0]
        (self.write if self._resampler else self.unread.append)(Piece(falling, last.rate, last.kind))
        return self.finish()

    def _flush_resampler(self) -> None:
        resampler, self._resampler = self._resampler, None
        if resampler:
            self._sort(resampler.flush())

    def _sort(self, samples: Samples) -> None:
        """Cut resampled sound where its kind changes."""
        while len(samples):
            while self._changes and self._changes[0][0] <= self._made:
                self._kind = self._changes.popleft()[1]
            count = min(len(samples), self._changes[0][0] - self._made) if self._changes else len(samples)
            self.unread.append(Piece(samples[:count], self._rate, self._kind))
            self._made += count
            samples = samples[count:]

    def _event(self, pcm: Pcm, data: bytes, kind: Kind) -> Audio:
        start, self._given = self._given, self._given + len(pcm)
        return Audio(pcm, data, self._rate, start / self._rate, len(pcm) / self._rate, kind)
