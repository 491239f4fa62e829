"""A stream's one resampler and one encoder."""

from collections import deque
from dataclasses import replace

import numpy as np

from legato.audio.encoders import open_encoder
from legato.audio.fades import ramp
from legato.audio.resampling import Resampler
from legato.config.speech import Window
from legato.events import Audio, Pcm
from legato.speech.assembly.assembler import AssembledAudio, Kind
from legato.speech.assembly.trimming import FADE_SECONDS

_RESAMPLER_HOLDBACK = 0.005


class StreamEncoder:
    """Turns pieces at the engines' rates into `Audio` events in the stream's rate and format."""

    def __init__(self, format: str, sample_rate: int) -> None:
        self._rate = sample_rate
        self._encoder = open_encoder(format, sample_rate)
        self._resampler: Resampler | None = None
        # Of the last piece written.
        self._source_rate = self._last_sample = 0
        self._source_kind: Kind | None = None
        # Samples resampled and given out; and where the present resampler started, and what it was fed.
        self._made = self._given = self._resampler_from = self._fed = 0
        self._kind: Kind = "speech"
        # The resampler runs a little behind, so a change of kind waits here for its sample.
        self._changes: deque[tuple[int, Kind]] = deque()
        #: Resampled, but encoded only when it is read, so that a stop can still drop it.
        self.unread: deque[AssembledAudio] = deque()

    @property
    def delay(self) -> float:
        return self._encoder.delay

    @property
    def holdback(self) -> float:
        """Seconds of silence that push all earlier sound out."""
        return self._encoder.holdback / self._rate + _RESAMPLER_HOLDBACK

    def write(self, piece: AssembledAudio) -> None:
        if self._resampler is None or piece.rate != self._source_rate:
            self._flush_resampler()
            self._resampler = Resampler(piece.rate, self._rate)
            self._resampler_from, self._fed, self._source_rate = self._made, 0, piece.rate
        if piece.kind != self._source_kind:
            self._changes.append(
                (self._resampler_from + round(self._fed * self._rate / piece.rate), piece.kind)
            )
        self._fed += len(piece.samples)
        self._last_sample, self._source_kind = piece.samples.item(-1), piece.kind
        self._sort(self._resampler.feed(piece.samples))

    def read(self) -> Audio:
        piece = self.unread.popleft()
        return self._event(piece.samples, self._encoder.encode(piece.samples), piece.kind)

    def finish(self) -> list[Audio]:
        self._flush_resampler()
        events = [self.read() for _ in range(len(self.unread))]
        if closing := self._encoder.finish():
            last = events.pop() if events else self._event(np.empty(0, np.int16), b"", self._kind)
            events.append(replace(last, data=last.data + closing))
        return events

    def stop(self, window: Window) -> list[Audio]:
        """End early. The wave is led from where it stands to zero, since a cut would click."""
        if not self._source_kind:
            return []
        level, rate, kind = self._last_sample, self._source_rate, self._source_kind
        if self.unread:
            level, rate, kind = self.unread[0].samples.item(0), self._rate, self.unread[0].kind
            self._resampler = None
            self.unread.clear()
        falling = np.rint(ramp(window, round(FADE_SECONDS * rate))[::-1] * level).astype(np.int16)
        (self.write if self._resampler else self.unread.append)(AssembledAudio(falling, rate, kind))
        return self.finish()

    def _flush_resampler(self) -> None:
        resampler, self._resampler = self._resampler, None
        if resampler:
            self._sort(resampler.flush())

    def _sort(self, samples: Pcm) -> None:
        """Cut resampled sound where its kind changes."""
        while self._changes and (count := self._changes[0][0] - self._made) < len(samples):
            if count > 0:
                self._keep(samples[:count])
                samples = samples[count:]
            self._kind = self._changes.popleft()[1]
        if len(samples):
            self._keep(samples)

    def _keep(self, samples: Pcm) -> None:
        self.unread.append(AssembledAudio(samples, self._rate, self._kind))
        self._made += len(samples)

    def _event(self, pcm: Pcm, data: bytes, kind: Kind) -> Audio:
        start, self._given = self._given, self._given + len(pcm)
        return Audio(pcm, data, self._rate, start / self._rate, len(pcm) / self._rate, kind)
