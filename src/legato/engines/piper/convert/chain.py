"""Reads the flow or the vocoder out of a voice's graph, as signals that are made from one another."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from onnx import NodeProto

from legato.engines.piper.convert import Unsupported
from legato.engines.piper.convert.source import Array, SourceGraph, attributes

_POINTWISE = {"LeakyRelu", "Relu", "Tanh", "Sigmoid", "Neg", "Exp"}
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}
_RELABELLING = {"Identity", "Cast", "Unsqueeze", "Squeeze", "Reshape"}


@dataclass(frozen=True, eq=False)
class ChainSignal:
    """Rows of [time, channels]. One without sources is the chain's input."""

    sources: tuple["ChainSignal", ...]
    channels: int
    #: Samples for each frame of input.
    rate: int = 1
    #: How many of its own samples it must lag the input by.
    delay: int = 0


@dataclass(frozen=True, slots=True)
class SpeakerVector:
    name: str
    size: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Operation(ChainSignal):
    """An ONNX operator that makes each row from the same row of its sources."""

    kind: str
    operands: tuple[Any, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, kw_only=True)
class Convolution(ChainSignal):
    """Each place of the kernel makes `stride` samples."""

    #: [stride * channels, the source's channels, width]
    weight: Array
    bias: Array
    dilation: int = 1
    stride: int = 1
    #: The samples of output before the first that the kernel makes without padding.
    lead: int = 0
    #: That of a LeakyRelu on the source.
    slope: float | None = None

    @property
    def width(self) -> int:
        return int(self.weight.shape[2])


def read_chain(
    source: SourceGraph, start: str, end: str, probe: Mapping[str, Array], speaker_inputs: Mapping[str, str]
) -> ChainSignal:
    """`probe` has, from one run, the value of `start` and of all that the chain takes from elsewhere."""
    reader = _ChainReader(start, probe, speaker_inputs)
    for node in source.between(start, end):
        reader.signals.update(zip(node.output, reader.translate(node), strict=True))
    return reader.signals[end]


class _ChainReader:
    def __init__(self, start: str, probe: Mapping[str, Array], speaker_inputs: Mapping[str, str]) -> None:
        self._probe = probe
        self._speaker_inputs = speaker_inputs
        _, channels, self._probed_frames = probe[start].shape
        self.signals = {start: ChainSignal((), channels)}

    def translate(self, node: NodeProto) -> list[ChainSignal]:
        kind = node.op_type
        if kind in _NEUTRAL:
            return [self._arithmetic(node)]
        signal = self.signals.get(node.input[0])
        if signal is None:
            raise Unsupported(f"the sound is not the first input of a {kind} node")
        if kind in _RELABELLING:
            return [signal]
        if kind in _POINTWISE:
            return [_operation(kind, [signal], **attributes(node))]
        if kind in ("Conv", "ConvTranspose"):
            return [self._convolution(node, signal)]
        if kind == "Slice":
            return [self._slice(node, signal)]
        if kind == "Split" and attributes(node).get("axis") == 1:
            size = signal.channels // len(node.output)
            return [_channels(signal, n, n + size) for n in range(0, signal.channels, size)]
        if kind == "Concat" and attributes(node)["axis"] == 1:
            parts = [self.signals[name] for name in node.input]
            return [replace(_operation(kind, parts, axis=1), channels=sum(part.channels for part in parts))]
        raise Unsupported(f"a {kind} node in the decoder")

    def _arithmetic(self, node: NodeProto) -> ChainSignal:
        kind = node.op_type
        if all(name in self.signals for name in node.input):
            return _operation(kind, [self.signals[name] for name in node.input])
        name, other = node.input if node.input[0] in self.signals else node.input[::-1]
        if name != node.input[0] and kind in ("Sub", "Div"):
            raise Unsupported(f"the sound is the second input of a {kind} node")
        signal, operand = self.signals[name], self._probe[other]
        if other in self._speaker_inputs:
            return _operation(kind, [signal], SpeakerVector(self._speaker_inputs[other], operand.size))
        # For one sentence at a time, masks are all ones.
        if (operand == _NEUTRAL[kind]).all():
            return signal
        columns = np.atleast_1d(operand)
        if (columns != columns[..., :1]).any():
            raise Unsupported("the decoder has a second input that changes with time")
        return _operation(kind, [signal], columns[..., 0].reshape(-1))

    def _slice(self, node: NodeProto, signal: ChainSignal) -> ChainSignal:
        start, end, axis, step = [*(int(self._probe[name].item()) for name in node.input[1:]), 1][:4]
        size = (1, signal.channels, self._probed_frames * signal.rate)[axis]
        if range(size)[start:end:step] == range(size):
            return signal
        if axis % 3 != 1:
            raise Unsupported("the decoder cuts its signal in time")
        return _channels(signal, start, end, step)

    def _convolution(self, node: NodeProto, signal: ChainSignal) -> ChainSignal:
        given = attributes(node)
        weight = self._probe[node.input[1]]
        transposed = node.op_type == "ConvTranspose"
        channels = weight.shape[transposed]
        bias = self._probe[node.input[2]] if len(node.input) > 2 else np.zeros(channels, np.float32)
        (stride,), (dilation,) = given.get("strides", [1]), given.get("dilations", [1])
        left, right = given.get("pads", [0, 0])
        reach = (weight.shape[2] - 1) * dilation
        plain = (dilation if transposed else stride) == 1 and left + right == reach + 1 - stride
        if given.get("group", 1) != 1 or not plain:
            raise Unsupported(f"a {node.op_type} node with unusual groups, strides or padding")
        if transposed:
            weight, bias = _phases(weight, stride), np.tile(bias, stride)
            left, right = (weight.shape[2] - 1) * stride - left, left
        elif not reach:
            return _linear(signal, weight[:, :, 0].T, bias)
        signal, weight, slope = _absorb(signal, weight)
        return Convolution(
            (signal,),
            channels,
            signal.rate * stride,
            signal.delay * stride + right,
            weight=weight,
            bias=bias,
            dilation=dilation,
            stride=stride,
            lead=left,
            slope=slope,
        )


def _operation(kind: str, sources: list[ChainSignal], *operands: object, **given: Any) -> Operation:
    if len({signal.rate for signal in sources}) > 1:
        raise Unsupported("signals of different rates meet")
    shape = max(signal.channels for signal in sources), sources[0].rate, max(each.delay for each in sources)
    return Operation(tuple(sources), *shape, kind=kind, operands=operands, attributes=given)


def _absorb(signal: ChainSignal, weight: Array) -> tuple[ChainSignal, Array, float | None]:
    """The source, weight and slope of a convolution that does the operations before it too."""
    slope = None
    if isinstance(signal, Operation) and signal.kind == "LeakyRelu":
        slope, signal = signal.attributes.get("alpha", 0.01), signal.sources[0]
    if not isinstance(signal, Operation) or not signal.operands:
        return signal, weight, slope
    (source,), operand = signal.sources, signal.operands[0]
    # The vocoder's mean of its branches. A positive factor passes through a LeakyRelu.
    if signal.kind == "Div" and isinstance(operand, np.ndarray) and (operand > 0).all():
        return source, weight / operand[:, None], slope
    # The flow widens its input. A channel of ones carries the bias, which the padding must not have.
    if signal.kind == "Gemm" and slope is None and source.channels < signal.channels:
        extended = replace(_operation("Pad", [source], [0, 0, 0, 1], 1.0), channels=source.channels + 1)
        return extended, np.vstack(signal.operands, dtype=np.float64) @ weight, None
    return signal, weight, slope


def _channels(signal: ChainSignal, start: int, end: int, step: int = 1) -> ChainSignal:
    kept = slice(start, end, step)
    if isinstance(signal, Operation) and signal.kind == "Gemm":
        weight, bias = signal.operands
        return _linear(signal.sources[0], weight[:, kept], bias[kept])
    sliced = _operation("Slice", [signal], [start], [end], [1], [step])
    return replace(sliced, channels=len(range(signal.channels)[kept]))


def _linear(signal: ChainSignal, weight: Array, bias: Array) -> ChainSignal:
    """signal @ weight + bias. The flow narrows a sum of such products, which makes each of them narrower."""
    if isinstance(signal, Operation) and weight.shape[1] < len(weight) and _is_linear(signal):
        if signal.kind == "Gemm":
            inner, inner_bias = (operand.astype(np.float64) for operand in signal.operands)
            return _linear(signal.sources[0], inner @ weight, inner_bias @ weight + bias)
        first, second = signal.sources
        return _operation("Add", [_linear(first, weight, bias), _linear(second, weight, 0 * bias)])
    return replace(_operation("Gemm", [signal], weight, bias), channels=len(bias))


def _is_linear(signal: ChainSignal) -> bool:
    if not isinstance(signal, Operation):
        return False
    is_sum = signal.kind == "Add" and not signal.operands
    return signal.kind == "Gemm" or (is_sum and all(map(_is_linear, signal.sources)))


def _phases(weight: Array, stride: int) -> Array:
    """A transposed convolution is a short plain one that makes `stride` samples at once."""
    inputs, channels, width = weight.shape
    taps = math.ceil(width / stride)
    padded = np.pad(weight, [(0, 0), (0, 0), (0, taps * stride - width)])
    phases = padded.reshape(inputs, channels, taps, stride)[:, :, ::-1].transpose(3, 1, 0, 2)
    return phases.reshape(-1, inputs, taps)
