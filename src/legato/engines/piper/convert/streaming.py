"""Rewrites a chain of convolutions so that it carries its state from one piece of input to the next.

Each convolution keeps the input that it has not used up (at first, its left padding) and runs unpadded.
It lags by its right padding, which it gets with the last piece. Where two branches meet, the earlier one
waits in a queue. Nothing is computed twice, and the result is that of the whole input at once.

Signals are laid out as [1, 1, time, channels]: joining and cutting in time are then plain copies, and
onnxruntime turns Transpose, Conv, Transpose into its fastest kernel.
"""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import NodeProto

from legato.engines.piper.convert import Unsupported
from legato.engines.piper.convert.builder import BOOL, END, Builder, Value
from legato.engines.piper.convert.source import Array, Source, attributes
from legato.engines.piper.layout import StageLayout

_TIME, _CHANNELS = 2, 3
_POINTWISE = {"LeakyRelu", "Relu", "Tanh", "Sigmoid", "Neg", "Exp"}
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}
_RELABELLING = {"Identity", "Cast", "Unsqueeze", "Squeeze", "Reshape"}


@dataclass(frozen=True, slots=True)
class _Signal:
    value: Value
    channels: int
    #: Samples for each frame of input.
    rate: int = 1
    #: How many of its own samples it lags the input by.
    delay: int = 0


def make_stateful(
    source: Source, start: str, end: str, probe: Mapping[str, Array], speaker_inputs: Mapping[str, str]
) -> tuple[onnx.ModelProto, StageLayout]:
    """`probe` has, from one run, the value of `start` and of all that the chain takes from elsewhere."""
    return _Rewriter(start, probe, speaker_inputs).rewrite(source.between(start, end), end)


class _Rewriter:
    def __init__(self, start: str, probe: Mapping[str, Array], speaker_inputs: Mapping[str, str]) -> None:
        self._graph = graph = Builder()
        self._probe = probe
        self._speaker_inputs = speaker_inputs
        _, self._channels, self._probed_frames = probe[start].shape
        self._signals = {start: _Signal(graph.input("x", [1, 1, None, self._channels]), self._channels)}
        self._flags = {name: graph.input(name, [1], BOOL) for name in ("first", "last")}
        self._states: list[tuple[int, int]] = []
        self._next_states: dict[str, Value] = {}
        self._flops = 0
        self._when = functools.cache(self._choose)
        self._right_padding = functools.cache(self._zeros_when_last)

    def rewrite(self, nodes: list[NodeProto], end: str) -> tuple[onnx.ModelProto, StageLayout]:
        for node in nodes:
            self._signals.update(zip(node.output, self._translate(node), strict=True))
        result = self._signals[end]
        layout = StageLayout(self._channels, result.rate, result.delay, self._flops, self._states)
        return self._graph.model({"y": result.value, **self._next_states}), layout

    def _translate(self, node: NodeProto) -> list[_Signal]:
        kind = node.op_type
        if kind in _NEUTRAL:
            return [self._arithmetic(node)]
        signal = self._signals.get(node.input[0])
        if signal is None:
            raise Unsupported(f"the sound is not the first input of a {kind} node")
        if kind in _RELABELLING:
            return [signal]
        if kind in _POINTWISE:
            return [replace(signal, value=signal.value.op(kind, **attributes(node)))]
        if kind in ("Conv", "ConvTranspose"):
            return [self._convolution(node, signal)]
        if kind == "Slice":
            return [self._slice(node, signal)]
        if kind == "Split" and attributes(node).get("axis") == 1:
            size = signal.channels // len(node.output)
            starts = range(0, signal.channels, size)
            return [
                replace(signal, value=signal.value.cut(_CHANNELS, n, n + size), channels=size) for n in starts
            ]
        if kind == "Concat" and attributes(node)["axis"] == 1:
            parts = self._align([self._signals[name] for name in node.input])
            value = self._graph.op("Concat", *(part.value for part in parts), axis=_CHANNELS)
            return [replace(parts[0], value=value, channels=sum(part.channels for part in parts))]
        raise Unsupported(f"a {kind} node in the decoder")

    def _arithmetic(self, node: NodeProto) -> _Signal:
        kind = node.op_type
        if all(name in self._signals for name in node.input):
            left, right = self._align([self._signals[name] for name in node.input])
            return replace(left, value=left.value.op(kind, right.value))
        name, other = node.input if node.input[0] in self._signals else node.input[::-1]
        if name != node.input[0] and kind in ("Sub", "Div"):
            raise Unsupported(f"the sound is the second input of a {kind} node")
        signal, operand = self._signals[name], self._probe[other]
        if other in self._speaker_inputs:
            vector = self._graph.input(self._speaker_inputs[other], [operand.size])
            return replace(signal, value=signal.value.op(kind, vector))
        # For one sentence at a time, masks are all ones.
        if (operand == _NEUTRAL[kind]).all():
            return signal
        columns = np.atleast_1d(operand)
        if (columns != columns[..., :1]).any():
            raise Unsupported("the decoder has a second input that changes with time")
        return replace(signal, value=signal.value.op(kind, columns[..., 0].reshape(-1)))

    def _slice(self, node: NodeProto, signal: _Signal) -> _Signal:
        start, end, axis, step = [*(int(self._probe[name].item()) for name in node.input[1:]), 1][:4]
        size = (1, signal.channels, self._probed_frames * signal.rate)[axis]
        kept = range(size)[start:end:step]
        if kept == range(size):
            return signal
        if axis % 3 != 1:
            raise Unsupported("the decoder cuts its signal in time")
        return replace(signal, value=signal.value.cut(_CHANNELS, start, end, step), channels=len(kept))

    def _convolution(self, node: NodeProto, signal: _Signal) -> _Signal:
        given = attributes(node)
        weight = self._probe[node.input[1]]
        bias = self._probe[node.input[2]] if len(node.input) > 2 else None
        (stride,), (dilation,) = given.get("strides", [1]), given.get("dilations", [1])
        left, right = given.get("pads", [0, 0])
        reach = (weight.shape[2] - 1) * dilation
        if given.get("group", 1) == 1 and node.op_type == "Conv" and (stride, left + right) == (1, reach):
            value = self._convolve(signal, weight, bias, dilation, (left, right))
            return _Signal(value, len(weight), signal.rate, signal.delay + right)
        if (
            given.get("group", 1) == 1
            and node.op_type != "Conv"
            and (dilation, left + right) == (1, reach + 1 - stride)
        ):
            return self._upsample(signal, weight, bias, stride, left)
        raise Unsupported(f"a {node.op_type} node with unusual groups, strides or padding")

    def _upsample(
        self, signal: _Signal, weight: Array, bias: Array | None, stride: int, crop: int
    ) -> _Signal:
        """A transposed convolution is a short plain one that makes `stride` samples at once."""
        inputs, channels, width = weight.shape
        taps = math.ceil(width / stride)
        padded = np.pad(weight, [(0, 0), (0, 0), (0, taps * stride - width)])
        phases = padded.reshape(inputs, channels, taps, stride)[:, :, ::-1].transpose(3, 1, 0, 2)
        biases = None if bias is None else np.tile(bias, stride)
        value = self._convolve(signal, phases.reshape(-1, inputs, taps), biases, 1, (taps - 1, taps - 1))
        surplus = (taps - 1) * stride - crop
        value = value.reshape(1, 1, -1, channels)
        value = value.cut(_TIME, self._when("first", crop, 0), self._when("last", -surplus or END, END))
        return _Signal(value, channels, signal.rate * stride, signal.delay * stride + crop)

    def _convolve(
        self, signal: _Signal, weight: Array, bias: Array | None, dilation: int, padding: tuple[int, int]
    ) -> Value:
        self._flops += 2 * weight.size * signal.rate
        if weight.shape[2] == 1:
            product = signal.value @ weight[:, :, 0].T
            return product if bias is None else product + bias
        left, right = padding
        ending = self._right_padding(right, signal.channels)
        window = self._remember(signal, left, (weight.shape[2] - 1) * dilation, ending)
        parameters = [weight[:, :, None]] if bias is None else [weight[:, :, None], bias]
        planes = window.transpose(0, 3, 1, 2).op("Conv", *parameters, dilations=[1, dilation])
        return planes.transpose(0, 2, 3, 1)

    def _align(self, signals: list[_Signal]) -> list[_Signal]:
        if len({signal.rate for signal in signals}) > 1:
            raise Unsupported("signals of different rates meet")
        delay = max(signal.delay for signal in signals)
        return [signal if signal.delay == delay else self._delayed(signal, delay) for signal in signals]

    def _delayed(self, signal: _Signal, delay: int) -> _Signal:
        lag = delay - signal.delay
        queue = self._remember(signal, 0, lag)
        return replace(signal, value=queue.cut(_TIME, 0, self._when("last", END, -lag)), delay=delay)

    def _remember(self, signal: _Signal, zeros: int, keep: int, *ending: Value) -> Value:
        """The signal after its last `keep` samples of the step before, or at first after `zeros`."""
        name = f"state{len(self._states)}"
        self._states.append((zeros, signal.channels))
        state = self._graph.input(name, [1, 1, None, signal.channels])
        joined = state.op("Concat", signal.value, *ending, axis=_TIME)
        self._next_states[f"next_{name}"] = joined.cut(_TIME, -keep)
        return joined

    def _choose(self, flag: str, then: int, otherwise: int) -> Value:
        return self._flags[flag].op("Where", [then], [otherwise])

    def _zeros_when_last(self, length: int, channels: int) -> Value:
        zeros = np.zeros((1, 1, length, channels))
        return self._graph.op("Slice", zeros, [0], self._when("last", length, 0), [_TIME])
