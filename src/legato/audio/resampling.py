"""Changing the rate of a stream, with as little held back as a clean filter allows."""

import itertools
import math

import av
import numpy as np

from legato.audio.frames import from_frames, to_frame
from legato.events import Samples

# The filter keeps buffers of many times its largest input: 230 KB a stream for 7,200 samples, 90 KB for this.
_STEP = 3600


class _Filter:
    """libswresample, set up and ready."""

    def __init__(self, source_rate: int, target_rate: int) -> None:
        lower_rate = min(source_rate, target_rate)
        # Each cutoff puts the start of its filter's stop band (-90 dB) at half the lower rate.
        taps, cutoff = (64, 0.92) if lower_rate >= 12000 else (48, 0.9)
        self._resampler = av.AudioResampler(
            rate=target_rate,
            # libswresample takes the cutoff as a share of the target rate, also when that is the higher one.
            options={"filter_size": str(taps), "cutoff": str(cutoff * lower_rate / target_rate)},
            threads=1,
        )
        self._source_rate = source_rate
        # PyAV designs the filter at its first frame: give it silence that is whole samples at both rates.
        common = math.gcd(source_rate, target_rate)
        self._silence_owed = target_rate // common
        self.run(np.zeros(source_rate // common, np.float32))

    def run(self, samples: Samples) -> Samples:
        steps = (samples[at : at + _STEP] for at in range(0, len(samples), _STEP))
        made = [self._resampler.resample(to_frame(step, self._source_rate)) for step in steps]
        resampled = from_frames(itertools.chain(*made), np.float32)
        silence = min(self._silence_owed, len(resampled))
        self._silence_owed -= silence
        return resampled[silence:]


# Designing a filter takes up to a millisecond, so a stream that ends makes one for the next to start with.
_spare: dict[tuple[int, int], _Filter] = {}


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
        self._filter: _Filter | None = None
        self._taken = self._given = 0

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
        self._filter, self._taken, self._given = None, 0, 0
        if (rates := (self._source_rate, self._target_rate)) not in _spare:
            _spare.clear()
            _spare[rates] = _Filter(*rates)
        return rest

    def _run(self, samples: Samples) -> Samples:
        rates = self._source_rate, self._target_rate
        self._filter = self._filter or _spare.pop(rates, None) or _Filter(*rates)
        return self._filter.run(samples)
