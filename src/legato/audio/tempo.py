"""Changing the speed of speech and not its pitch, for engines that cannot do it themselves."""

import numpy as np

from legato.audio.fades import ramp
from legato.events import Samples

_HOP_SECONDS = 0.015
#: Each way. The whole search must span one period of the lowest voice, about 60 Hz.
_SEARCH_SECONDS = 0.009


class TimeStretcher:
    """Waveform-similarity overlap-add. A `factor` above 1 is faster.

    Each hop of output fades from what would have come next into the best match for it near the place that
    the new speed asks for. The output does not depend on how the input is cut, and its total length is
    `round(n / factor)`.
    """

    def __init__(self, rate: int, factor: float) -> None:
        self._factor = factor
        self._hop = round(rate * _HOP_SECONDS)
        self._search = round(rate * _SEARCH_SECONDS)
        self._fade = ramp("hann", self._hop)
        self._start()

    def _start(self) -> None:
        self._input: Samples = np.zeros(0, np.float32)
        # Positions count samples of input: where `_input` starts, and where the last hop left off.
        self._dropped = 0
        self._next = 0
        self._given = 0

    def feed(self, samples: Samples) -> Samples:
        if self._factor == 1:
            return samples
        self._input = np.concatenate([self._input, samples], dtype=np.float32)
        taken = self._dropped + len(self._input)
        reach = max(self._search + self._hop, self._hop * self._factor + 1)
        hops = [self._input[:0]]
        while max(self._given * self._factor + reach, self._next + self._hop) <= taken:
            hops.append(self._step())
        # Twice the search, because the last hops move back to stay inside the input.
        keep_from = min(self._next, round(self._given * self._factor), taken - self._hop) - 2 * self._search
        if keep_from > self._dropped:
            self._input = self._input[keep_from - self._dropped :]
            self._dropped = keep_from
        return np.concatenate(hops)

    def flush(self) -> Samples:
        """Give what is held. Any further input starts afresh."""
        taken = self._dropped + len(self._input)
        owed = round(taken / self._factor) - self._given
        self._input = np.pad(self._input, (0, self._hop * (2 + max(owed, 0) // self._hop)))
        hops = [self._input[:0]]
        for done in range(0, owed, self._hop):
            hops.append(self._step(latest=taken - min(self._hop, owed - done)))
        self._start()
        return np.concatenate(hops)[:owed]

    def _step(self, latest: int | None = None) -> Samples:
        due = round(self._given * self._factor)
        high = due + self._search if latest is None else max(min(due + self._search, latest), self._dropped)
        low = max(high - 2 * self._search, self._dropped)
        natural = self._at(self._next, self._hop)
        start = self._next if low <= self._next <= high else self._best_match(natural, low, high)
        self._next = start + self._hop
        self._given += self._hop
        return natural + self._fade * (self._at(start, self._hop) - natural)

    def _best_match(self, wanted: Samples, low: int, high: int) -> int:
        region = self._at(low, high - low + self._hop)
        energy = np.concatenate([[0.0], np.cumsum(np.square(region), dtype=np.float64)])
        likeness = np.correlate(region, wanted) / np.sqrt(energy[self._hop :] - energy[: -self._hop] + 1e-9)
        return low + int(likeness.argmax())

    def _at(self, start: int, length: int) -> Samples:
        return self._input[start - self._dropped :][:length]
