"""Which rows of each signal a step makes, and which it reads.

Each signal is made at a fixed delay behind the input, as late as its readers allow, so that a first step
computes nothing that its own output does not need. The last step makes up the delay. A signal keeps the rows
that its readers will still need, once for all of them. The result is that of the whole input at once.
"""

import math
from dataclasses import dataclass

import numpy as np

from legato.inference.kernel.chain import Array, ChainInput, ChainSignal, Layer, in_order, readers_of

#: The most signals that one is made from: a source, two addends and a factor.
MOST_SOURCES = 4


@dataclass(frozen=True, slots=True, eq=False)
class StepRows:
    """One entry for each signal. A signal's buffer is its kept rows, and then its new ones."""

    new: Array
    #: [signal, source]: the first row that it reads of that source's buffer.
    reads: Array
    #: A convolution makes groups of `stride` rows. So many rows of its first group are not new.
    skip: Array
    groups: Array


class Schedule:
    """Signals are numbered by their place in `in_order(result)`. It holds on to none of their weights."""

    def __init__(self, result: ChainSignal) -> None:
        signals = in_order(result)
        numbers, readers = {signal: n for n, signal in enumerate(signals)}, readers_of(signals)
        shapes = {signal: _manner_of_reading(signal) for signal in signals}
        delays = {signal: 0 for signal in signals if isinstance(signal, ChainInput)} | {result: result.delay}
        kept = dict.fromkeys(signals, 0)
        for signal in reversed(signals):
            reads = [
                (delays[reader], *read)
                for reader in readers[signal]
                for source, read in zip(reader.sources, shapes[reader], strict=True)
                if source is signal
            ]
            latest = ((delay + lead) // stride - reach for delay, stride, lead, reach in reads)
            own = delays.setdefault(signal, min(latest, default=0))
            for delay, stride, lead, _ in reads:
                kept[signal] = max(kept[signal], math.ceil((max(delay - own * stride, 0) + lead) / stride))

        self.channels = np.array([signal.channels for signal in signals])
        self.rates = np.array([signal.rate for signal in signals])
        self.delays = np.array([delays[signal] for signal in signals])
        self.kept = np.array([kept[signal] for signal in signals])
        #: [signal, source]: the source's number, or -1.
        self.sources = np.full((len(signals), MOST_SOURCES), -1)
        self.strides, self._leads = np.ones(len(signals), np.int64), np.zeros(len(signals), np.int64)
        for number, signal in enumerate(signals):
            self.sources[number, : len(signal.sources)] = [numbers[source] for source in signal.sources]
            if signal.sources:
                self.strides[number], self._leads[number], _ = shapes[signal][0]
        self.inputs = {signal.name: numbers[signal] for signal in signals if isinstance(signal, ChainInput)}
        #: From this many frames on, a step's rows no longer depend on how many came before it.
        self.settled = int(np.ceil(self.delays / self.rates).max())

    def rows(self, fed: int, frames: int, last: bool) -> StepRows:
        before = np.maximum(fed * self.rates - self.delays, 0)
        new = np.maximum((fed + frames) * self.rates - (0 if last else self.delays), 0) - before
        group, skip = np.divmod(before - self._leads, self.strides)
        reads = np.column_stack([group, *[before] * (MOST_SOURCES - 1)]) + (self.kept - before)[self.sources]
        return StepRows(new, reads, skip, np.where(new > 0, -(-(skip + new) // self.strides), 0))


def _manner_of_reading(signal: ChainSignal) -> list[tuple[int, int, int]]:
    """For each source: the stride, the lead and the reach with which it is read."""
    reads = [(1, 0, 0)] * len(signal.sources)
    if isinstance(signal, Layer) and (convolution := signal.convolution):
        reads[0] = convolution.stride, convolution.lead, convolution.reach
    return reads
