"""Runs a chain on onnxruntime, with plain convolutions: on CUDA, and where the kernel is missing."""

from collections.abc import Mapping

import numpy as np

from legato.inference import sessions
from legato.inference.graph_builder import INT, GraphBuilder, Value
from legato.inference.kernel.chain import Array, ChainInput, ChainSignal, ChannelSelection, Layer
from legato.inference.kernel.schedule import MOST_SOURCES, Schedule
from legato.inference.kernel.vectors import VectorTable, padded

#: What the graph is told of each signal: where each source is read from and to, and its own new rows.
_FROM, _TO, _SKIP, _END, _NEW = 0, MOST_SOURCES, *range(2 * MOST_SOURCES, 2 * MOST_SOURCES + 3)


class PortableRunner:
    def __init__(
        self, device: str, signals: list[ChainSignal], schedule: Schedule, vectors: VectorTable
    ) -> None:
        self._schedule = schedule
        self._reaches = np.array([_reach(signal) for signal in signals])
        self.state_size = int(schedule.kept @ schedule.channels)
        graph = GraphBuilder()
        state, table = graph.input("state", [None]), graph.input("vectors", [None])
        told = graph.input("rows", [len(signals), _NEW + 1], INT)
        buffers: list[Value] = []
        next_state, at = [], 0
        for number, signal in enumerate(signals):
            rows = graph.ops(_NEW + 1, "Split", told.op("Gather", number), num_outputs=_NEW + 1)
            sources = [
                buffers[source].cut(0, rows[_FROM + n], rows[_TO + n])
                for n, source in enumerate(schedule.sources[number, : len(signal.sources)])
            ]
            if isinstance(signal, ChainInput):
                made = graph.input(f"input{number}", [None, signal.channels])
            elif isinstance(signal, ChannelSelection):
                made = graph.op("Concat", *sources, axis=1).op("Gather", signal.indices, axis=1)
            elif isinstance(signal, Layer):
                made = _sum(signal, sources, rows)
                if (place := vectors.places.get(number)) is not None:
                    starts = (place + row * padded(signal.channels) for row in range(4))
                    made = _activate(signal, made, *(table.cut(0, n, n + signal.channels) for n in starts))
            buffers.append(made)
            if size := int(schedule.kept[number]) * signal.channels:
                buffers[-1] = (
                    state.cut(0, at, at + size).reshape(-1, signal.channels).op("Concat", made, axis=0)
                )
                next_state.append(buffers[-1].cut(0, rows[_NEW]).reshape(-1))
                at += size
        model = graph.model(
            {"next_state": graph.op("Concat", state.cut(0, 0, 0), *next_state, axis=0), "y": made}
        )
        self._session = sessions.onnx_session(model.SerializeToString(), device=device, arena=True)

    def run(
        self,
        state: Array,
        vectors: Array,
        inputs: Mapping[int, Array],
        step: tuple[int, int, bool],
        urgent: bool,
    ) -> tuple[Array, Array]:
        rows = self._schedule.rows(*step)
        lengths = np.repeat(rows.new[:, None], MOST_SOURCES, axis=1)
        lengths[:, 0] = rows.groups + self._reaches
        told = np.column_stack([rows.reads, rows.reads + lengths, rows.skip, rows.skip + rows.new, rows.new])
        tensors = {f"input{number}": np.asarray(given, np.float32) for number, given in inputs.items()}
        next_state, made = self._session.run(
            None, {**tensors, "state": state, "vectors": vectors, "rows": told}
        )
        return next_state, made


def _reach(signal: ChainSignal) -> int:
    return signal.convolution.reach if isinstance(signal, Layer) and signal.convolution else 0


def _sum(layer: Layer, sources: list[Value], rows: list[Value]) -> Value:
    x, *others = sources
    if convolution := layer.convolution:
        if convolution.slope != 1:
            x = x.op("LeakyRelu", alpha=convolution.slope)
        # The zeros are the padding at a sentence's end. One more keeps the input from being empty.
        zeros = np.zeros((convolution.reach + 1, layer.source.channels), np.float32)
        planes = x.op("Concat", zeros, axis=0).transpose(1, 0).op("Unsqueeze", [0])
        y = planes.op("Conv", convolution.weight, convolution.bias, dilations=[convolution.dilation])
        x = y.transpose(0, 2, 1).reshape(-1, layer.channels).cut(0, rows[_SKIP], rows[_END])
    for addend in others[: len(layer.addends)]:
        x += addend
    return x * others[-1] if layer.factor else x


def _activate(layer: Layer, x: Value, scale: Value, shift: Value, alpha: Value, inverse: Value) -> Value:
    x = x * scale + shift
    match layer.activation:
        case "leaky":
            return x.op("PRelu", alpha)
        case "tanh" | "sigmoid":
            return x.op(layer.activation.capitalize())
        case "snake":
            sine = (x * alpha).op("Sin")
            return x + sine * sine * inverse
    return x
