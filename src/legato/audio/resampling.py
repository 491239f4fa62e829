"""Changing the rate of a stream, with as little held back as a clean filter allows.

No library fits. soxr filters in FFT blocks, and holds back 40 to 75 ms at each quality that keeps the top of
the band. libswresample, through PyAV, takes several times the CPU and 90 KB for each stream.
"""

import numpy as np

from legato.audio.polyphase import PolyphaseFilter, filter_for
from legato.events import Pcm

_NOTHING: Pcm = np.empty(0, np.int16)
_LOWEST, _HIGHEST = np.float32(-32768), np.float32(32767)


class Resampler:
    """The output is aligned in time with the input, and does not depend on how that is cut.

    Its total length is `round(n * target / source)`. Half the filter is held back: 1.6 ms from 22,050 Hz and
    3.4 ms at 8,000 Hz.
    """

    def __init__(self, source_rate: int, target_rate: int) -> None:
        self._filter = filter_for(source_rate, target_rate) if source_rate != target_rate else None
        self._start()

    def feed(self, pcm: Pcm) -> Pcm:
        if not (filter := self._filter):
            return pcm
        self._taken += len(pcm)
        settled = -(-(self._taken - filter.reach) * filter.up // filter.down)
        return self._make(filter, np.concatenate((self._held, pcm)), settled)

    def flush(self) -> Pcm:
        """Give what is held. Any further input starts afresh."""
        if not (filter := self._filter):
            return _NOTHING
        rest = self._make(filter, self._held, round(self._taken * filter.up / filter.down))
        self._start()
        return rest

    def _start(self) -> None:
        self._taken = self._given = 0
        #: The input from where the filter needs it for the period of the next output.
        self._held: Pcm = np.zeros(self._filter.reach if self._filter else 0, np.int16)

    def _make(self, filter: PolyphaseFilter, samples: Pcm, until: int) -> Pcm:
        begin = given = self._given
        pcm = np.empty(max(0, until - begin), np.int16)
        first = given - given % filter.period
        while given < until:
            end = min(until, first + filter.longest_run)
            made = filter.run(samples, first, end - first)[given - first :]
            pcm[given - begin : end - begin] = np.rint(made, made).clip(_LOWEST, _HIGHEST, made)
            given, following = end, end - end % filter.period
            samples = samples[following * filter.down // filter.up - first * filter.down // filter.up :]
            first = following
        self._given, self._held = given, samples.copy()
        return pcm
