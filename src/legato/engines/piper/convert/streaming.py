"""Writes a chain of convolutions as a graph that carries its state from one piece of input to the next.

Each signal is made at a fixed delay behind the input, as late as its readers allow. The first step is
shorter by that delay, and the last one longer. A signal that is read by a convolution, or at a later delay,
keeps one history for all its readers. The result is that of the whole input at once.

Signals are laid out as [time, channels], so that joining and cutting in time are plain copies.
"""

import functools
import graphlib
import math
from dataclasses import dataclass

import numpy as np
import onnx

from legato.engines.piper.convert import kernels
from legato.engines.piper.convert.chain import ChainSignal, Convolution, Operation, SpeakerVector
from legato.engines.piper.convert.positions import FIRST, FRAMES, LAST, ONE, StepPositions
from legato.engines.piper.convert.source import Array
from legato.engines.piper.layout import StageLayout
from legato.inference.graph_builder import GraphBuilder, Value


@dataclass(frozen=True, slots=True)
class _History:
    """The last `kept` rows of the steps before (at first, zeros), then this step's rows, then zeros."""

    rows: Value
    kept: int
    #: Where this step's rows end.
    end: Array


def make_stateful(result: ChainSignal, *, direct: bool = False) -> tuple[onnx.ModelProto, StageLayout]:
    """The states are the same with `direct` convolution and without, so either graph can take any step."""
    return _GraphWriter(result, direct).write()


class _GraphWriter:
    def __init__(self, result: ChainSignal, direct: bool) -> None:
        self._graph = GraphBuilder()
        self._direct = direct
        self._positions = StepPositions(self._graph)
        self._readers = _readers(result)
        #: Sources come before their readers, so the input is first and the result last.
        self._signals = [*graphlib.TopologicalSorter(self._readers).static_order()][::-1]
        self._delays = {result: result.delay}
        for signal in self._signals[-2::-1]:
            self._delays[signal] = min(self._latest(signal, reader) for reader in self._readers[signal])
        self._values: dict[ChainSignal, Value] = {}
        self._states: list[tuple[int, int]] = []
        self._next_states: dict[str, Value] = {}
        self._history = functools.cache(self._remember)
        self._activated = functools.cache(self._activate)

    def write(self) -> tuple[onnx.ModelProto, StageLayout]:
        for signal in self._signals:
            self._values[signal] = self._make(signal)
        self._positions.write()
        start, result = self._signals[0], self._signals[-1]
        flops = sum(map(_flops, self._signals))
        layout = StageLayout(start.channels, result.rate, result.delay, flops, self._states)
        return self._graph.model({"y": self._values[result], **self._next_states}), layout

    def _latest(self, source: ChainSignal, reader: ChainSignal) -> int:
        """The largest delay of the source at which the reader has what it needs."""
        if isinstance(reader, Convolution):
            return source.delay + (self._delays[reader] - reader.delay) // reader.stride
        return self._delays[reader]

    def _lag(self, source: ChainSignal, reader: ChainSignal) -> int:
        """How far the reader is made behind its source, in the reader's samples."""
        return self._delays[reader] - self._delays[source] * reader.rate // source.rate

    def _make(self, signal: ChainSignal) -> Value:
        if isinstance(signal, Convolution):
            return self._convolve(signal)
        if not isinstance(signal, Operation):
            return self._graph.input("x", [None, signal.channels])
        sources = [self._delayed(source, self._lag(source, signal)) for source in signal.sources]
        operands = [
            self._graph.input(each.name, [each.size]) if isinstance(each, SpeakerVector) else each
            for each in signal.operands
        ]
        return self._graph.op(signal.kind, *sources, *operands, **signal.attributes)

    def _delayed(self, signal: ChainSignal, lag: int) -> Value:
        if not lag:
            return self._values[signal]
        history, at = self._history(signal), self._positions.at
        start, end = history.kept * ONE - lag * (ONE - FIRST), history.end - lag * (ONE - LAST)
        return history.rows.cut(0, at(start), at(end))

    def _convolve(self, layer: Convolution) -> Value:
        (source,), at = layer.sources, self._positions.at
        history, lag = self._history(source), self._lag(source, layer)
        rows = self._activated(source, layer.slope)
        # The samples that are wanted, of those that the unpadded convolution of the history has.
        at_first = history.kept * layer.stride - layer.lead
        later = at_first - lag
        start = at_first * FIRST + later * (ONE - FIRST)
        end = history.end * layer.stride - layer.lead * ONE - lag * (ONE - LAST)
        if len(layer.weight) == 1:
            return kernels.convolve_to_one(layer, rows).cut(0, at(start), at(end))
        if self._direct and layer.stride == 1:
            return kernels.convolve_directly(layer, rows, at(start), at(end))
        # The kernel works in groups of rows, each of which gives this many samples.
        size = layer.dilation * layer.stride
        group = at_first // size * FIRST + later // size * (ONE - FIRST)
        samples = kernels.convolve(layer, rows, at(group), at(end + (size - 1) * ONE, over=size))
        return samples.cut(0, at(start - group * size), at(end - group * size))

    def _activate(self, signal: ChainSignal, slope: float | None) -> Value:
        rows = self._history(signal).rows
        return rows if slope is None else rows.op("LeakyRelu", alpha=slope)

    def _remember(self, signal: ChainSignal) -> _History:
        layers = [reader for reader in self._readers[signal] if isinstance(reader, Convolution)]
        kept = max(
            [self._lag(signal, reader) for reader in self._readers[signal] if reader not in layers]
            + [math.ceil((self._lag(signal, layer) + layer.lead) / layer.stride) for layer in layers]
        )
        length, at = signal.rate * FRAMES + self._delays[signal] * (LAST - FIRST), self._positions.at
        end = kept * ONE + length
        name = f"state{len(self._states)}"
        self._states.append((kept, signal.channels))
        state = self._graph.input(name, [kept, signal.channels])
        ending = [self._zeros_after(end, signal.channels, layers)] if layers else []
        rows = state.op("Concat", self._values[signal], *ending, axis=0)
        self._next_states[f"next_{name}"] = rows.cut(0, at(length), at(end))
        return _History(rows, kept, end)

    def _zeros_after(self, end: Array, channels: int, layers: list[Convolution]) -> Value | Array:
        """The padding at a sentence's end, and enough more to fill each layer's last tile and group."""
        least = max((layer.width - 1) * layer.dilation + kernels.overrun(layer) for layer in layers)
        group = math.lcm(*(layer.dilation for layer in layers))
        zeros = np.zeros((group * (math.ceil(least / group) + 1), channels), np.float32)
        if group == 1:
            return zeros
        return self._graph.op("Slice", zeros, self._positions.at(end, modulo=group), [len(zeros)])


def _readers(result: ChainSignal) -> dict[ChainSignal, list[ChainSignal]]:
    """For each signal that the result is made from."""
    readers: dict[ChainSignal, list[ChainSignal]] = {result: []}
    waiting = [result]
    while waiting:
        reader = waiting.pop()
        for source in reader.sources:
            if source not in readers:
                waiting.append(source)
            readers.setdefault(source, []).append(reader)
    return readers


def _flops(signal: ChainSignal) -> int:
    """For each frame, counted as for direct convolution."""
    if isinstance(signal, Convolution):
        return 2 * signal.weight.size * signal.sources[0].rate
    if isinstance(signal, Operation) and signal.kind == "Gemm":
        return 2 * signal.channels * signal.sources[0].channels * signal.rate
    return 0
