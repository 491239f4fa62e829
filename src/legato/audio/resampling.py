"""Changing the rate of a stream, with as little held back as a clean filter allows."""

import av
import numpy as np

from legato.audio.frames import from_frames, to_frame
from legato.events import Samples


class Resampler:
    """A polyphase windowed-sinc filter (libswresample's), aligned in time with its input.

    The output does not depend on how the input is cut (beyond float rounding, at unusual ratios), and its
    total length is `round(n * target / source)`.

    It holds back half the filter: 1.6 ms from 22,050 Hz and 3.3 ms at 8,000 Hz. soxr filters in FFT blocks,
    and holds back 40 to 75 ms at each quality that keeps the top of the band.
    """

    def __init__(self, source_rate: int, target_rate: int) -> None:
        self._source_rate = source_rate
        self._target_rate = target_rate
        self._start()

    def _start(self) -> None:
        self._taken = 0
        self._given = 0
        lower_rate = min(self._source_rate, self._target_rate)
        # Each cutoff puts the start of its filter's stop band (-90 dB) at half the lower rate.
        taps, cutoff = (64, 0.92) if lower_rate >= 12000 else (48, 0.9)
        self._filter = av.AudioResampler(
            rate=self._target_rate,
            # libswresample takes the cutoff as a share of the target rate, also when that is the higher one.
            options={"filter_size": str(taps), "cutoff": str(cutoff * lower_rate / self._target_rate)},
            threads=1,
        )

    def feed(self, samples: Samples) -> Samples:
        if self._source_rate == self._target_rate or not len(samples):
            return samples
        resampled = self._run(samples.astype(np.float32, copy=False))
        self._taken += len(samples)
        self._given += len(resampled)
        return resampled

    def flush(self) -> Samples:
        """Give what is held. Any further input starts afresh."""
        owed = round(self._taken * self._target_rate / self._source_rate) - self._given
        if not self._taken:
            return np.zeros(0, np.float32)
        # Enough silence to pass through the whole filter, which is counted in samples of the lower rate.
        silence = np.zeros(128 * (1 + self._source_rate // self._target_rate), np.float32)
        rest = self._run(silence)[:owed]
        self._start()
        return rest

    def _run(self, samples: Samples) -> Samples:
        return from_frames(self._filter.resample(to_frame(samples, self._source_rate)), np.float32)
