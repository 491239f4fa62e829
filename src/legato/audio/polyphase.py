"""Windowed-sinc filters for a pair of rates. They keep no state, so every stream shares them."""

import functools
import math
from abc import ABC, abstractmethod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from legato.events import Pcm, Samples

_KAISER_BETA = 9.0
#: Outputs that share a window of input. More would multiply more zeros, and fewer would waste BLAS.
_BAND = 32
_ROWS = 12
_LONGEST_RUN = 8192
#: OpenBLAS gives a larger product to its threads, which then spin on a core.
_LARGEST_PRODUCT = 262_144
_MOST_PHASES = 1280
_TABLE_PHASES = 512


class PolyphaseFilter(ABC):
    """Output `n` lies at input `n * down / up`, and draws on `reach` samples to either side."""

    #: A run starts at a multiple of this many outputs, and should make at most `longest_run`.
    period = 1
    longest_run = 1024

    def __init__(self, source_rate: int, target_rate: int) -> None:
        common, lower_rate = math.gcd(source_rate, target_rate), min(source_rate, target_rate)
        self.up, self.down = target_rate // common, source_rate // common
        # Each cutoff puts the start of its filter's stop band (-90 dB) at half the lower rate.
        self._crossings, cutoff = (32, 0.92) if lower_rate >= 12000 else (24, 0.9)
        self._cutoff = cutoff * lower_rate / source_rate
        self.reach = math.ceil(self._crossings / self._cutoff)

    @abstractmethod
    def run(self, samples: Pcm, first: int, count: int) -> Samples:
        """`count` outputs from `first` on. `samples` start `reach` before it, and silence follows them."""

    def _weights(self, distances: NDArray[np.float64]) -> Samples:
        turns = distances * self._cutoff
        inside = np.maximum(0.0, 1 - (turns / self._crossings) ** 2)
        window = np.i0(_KAISER_BETA * np.sqrt(inside)) / np.i0(_KAISER_BETA) * (inside > 0)
        weights: Samples = (self._cutoff * np.sinc(turns) * window).astype(np.float32)
        return weights


class _Banded(PolyphaseFilter):
    """For the usual rates, whose phases soon repeat: a row of a matrix product makes a band of outputs.

    BLAS rounds a row by its place in a product. So every product has the same shape and a fixed place in the
    stream, and the output does not depend on how the input is cut.
    """

    def __init__(self, source_rate: int, target_rate: int) -> None:
        super().__init__(source_rate, target_rate)
        whole_bands = math.lcm(_BAND, self.up)
        #: Outputs after which the phases repeat, and the input that they take.
        self._cycle = whole_bands if whole_bands <= 3 * _BAND else self.up * -(-_BAND // self.up)
        stride, step = self._cycle * self.down // self.up, _BAND * self.down // self.up
        bands = -(-self._cycle // _BAND)
        places = np.arange(bands * _BAND).reshape(bands, 1, _BAND) * self.down / self.up
        places += self.reach - step * np.arange(bands).reshape(bands, 1, 1)
        width = math.ceil(places.max()) + self.reach
        self._matrices = self._weights(places - np.arange(width).reshape(-1, 1))
        rows = min(_ROWS, max(1, _LARGEST_PRODUCT // (width * _BAND)))
        self._shape, self._strides = (bands, rows, width), (4 * rows * stride, 4 * step, 4 * stride, 4)
        self._period_input, self._overhang = rows * stride, (bands - 1) * step + width
        self.period = rows * self._cycle
        self.longest_run = self.period * -(-_LONGEST_RUN // self.period)

    def run(self, samples: Pcm, first: int, count: int) -> Samples:
        periods = -(-count // self.period)
        padded = _padded(samples, periods * self._period_input + self._overhang)
        # Copied, because BLAS cannot read rows that overlap.
        windows = np.ndarray((periods, *self._shape), np.float32, padded, 0, self._strides).copy()
        made: Samples = np.matmul(windows, self._matrices)
        if self._cycle > _BAND:
            made = made.swapaxes(1, 2).reshape(-1, _BAND * len(self._matrices))[:, : self._cycle]
        return made.ravel()[:count]


class _Interpolated(PolyphaseFilter):
    """For any other rates, at many times the cost: each output's weights lie between two rows of a table."""

    def __init__(self, source_rate: int, target_rate: int) -> None:
        super().__init__(source_rate, target_rate)
        places = self.reach + np.linspace(0, 1, _TABLE_PHASES + 1).reshape(-1, 1)
        self._table = self._weights(places - np.arange(2 * self.reach + 1))

    def run(self, samples: Pcm, first: int, count: int) -> Samples:
        starts, phases = np.divmod(np.arange(first, first + count) * self.down, self.up)
        starts -= starts[0]
        rows, rest = np.divmod(phases * _TABLE_PHASES, self.up)
        padded = _padded(samples, starts[-1] + 2 * self.reach + 1)
        windows = sliding_window_view(padded, 2 * self.reach + 1)[starts]
        below, above = (np.einsum("ij,ij->i", windows, self._table[at]) for at in (rows, rows + 1))
        made: Samples = below + (above - below) * (rest / self.up).astype(np.float32)
        return made


def _padded(samples: Pcm, length: int) -> Samples:
    padded = np.zeros(length, np.float32)
    padded[: len(samples)] = samples[:length]
    return padded


@functools.lru_cache(16)
def filter_for(source_rate: int, target_rate: int) -> PolyphaseFilter:
    repeats_soon = target_rate // math.gcd(source_rate, target_rate) <= _MOST_PHASES
    return (_Banded if repeats_soon else _Interpolated)(source_rate, target_rate)
