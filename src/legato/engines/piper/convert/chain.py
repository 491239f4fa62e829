"""Reads the flow or the vocoder out of a voice's graph, as a chain for the kernel."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from onnx import NodeProto

from legato.engines.piper.convert import Unsupported
from legato.engines.piper.convert.source import Array, SourceGraph, attributes
from legato.inference.kernel import chain
from legato.inference.kernel.chain import Activation, ChainInput, ChainSignal, Convolution, Layer

_ACTIVATIONS: dict[str, Activation] = {
    "LeakyRelu": "leaky",
    "Relu": "leaky",
    "Tanh": "tanh",
    "Sigmoid": "sigmoid",
}
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}
_RELABELLING = {"Identity", "Cast", "Unsqueeze", "Squeeze", "Reshape"}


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
        self.signals: dict[str, ChainSignal] = {start: ChainInput("x", channels)}

    def translate(self, node: NodeProto) -> list[ChainSignal]:
        kind, given = node.op_type, attributes(node)
        if kind in _NEUTRAL:
            return [self._arithmetic(node)]
        signal = self.signals.get(node.input[0])
        if signal is None:
            raise Unsupported(f"the sound is not the first input of a {kind} node")
        if kind in _RELABELLING:
            return [signal]
        if kind in _ACTIVATIONS:
            slope = given.get("alpha", 0.01) if kind == "LeakyRelu" else 0.0
            return [chain.activate(signal, _ACTIVATIONS[kind], slope)]
        if kind == "Neg":
            return [chain.activate(signal, scale=-1.0)]
        if kind in ("Conv", "ConvTranspose"):
            return [self._convolution(node, signal)]
        if kind == "Slice":
            return [self._slice(node, signal)]
        if kind == "Split" and given.get("axis") == 1:
            size = signal.channels // len(node.output)
            return [_channels(signal, slice(n, n + size)) for n in range(0, signal.channels, size)]
        if kind == "Concat" and given["axis"] == 1 and len(node.input) == 2:
            return [chain.concatenate(signal, self.signals[node.input[1]])]
        raise Unsupported(f"a {kind} node in the decoder")

    def _arithmetic(self, node: NodeProto) -> ChainSignal:
        kind = node.op_type
        if kind != "Div" and all(name in self.signals for name in node.input):
            first, second = (self.signals[name] for name in node.input)
            if kind == "Mul":
                return chain.multiply(first, second)
            return chain.add(first, chain.activate(second, scale=-1.0) if kind == "Sub" else second)
        name, other = node.input if node.input[0] in self.signals else node.input[::-1]
        if kind in ("Sub", "Div") and node.input[1] in self.signals:
            raise Unsupported(f"the sound is the second input of a {kind} node")
        signal, operand = self.signals[name], self._probe[other]
        if other in self._speaker_inputs:
            if kind != "Add":
                raise Unsupported(f"the speaker is an input of a {kind} node")
            return chain.activate(signal, shift=self._speaker_inputs[other])
        # For one sentence at a time, masks are all ones.
        if (operand == _NEUTRAL[kind]).all():
            return signal
        columns = np.atleast_1d(operand)
        if (columns != columns[..., :1]).any():
            raise Unsupported("the decoder has a second input that changes with time")
        vector = columns[..., 0].reshape(-1).astype(np.float64)
        if kind in ("Add", "Sub"):
            return chain.activate(signal, shift=vector if kind == "Add" else -vector)
        return chain.activate(signal, scale=vector if kind == "Mul" else 1 / vector)

    def _slice(self, node: NodeProto, signal: ChainSignal) -> ChainSignal:
        start, end, axis, step = [*(int(self._probe[name].item()) for name in node.input[1:]), 1][:4]
        size = (1, signal.channels, self._probed_frames * signal.rate)[axis]
        if range(size)[start:end:step] == range(size):
            return signal
        if axis % 3 != 1:
            raise Unsupported("the decoder cuts its signal in time")
        return _channels(signal, slice(start, end, step))

    def _convolution(self, node: NodeProto, signal: ChainSignal) -> ChainSignal:
        given = attributes(node)
        weight = self._probe[node.input[1]]
        transposed = node.op_type == "ConvTranspose"
        bias = self._probe[node.input[2]] if len(node.input) > 2 else np.zeros(weight.shape[transposed])
        (stride,), (dilation,) = given.get("strides", [1]), given.get("dilations", [1])
        left, right = given.get("pads", [0, 0])
        reach = (weight.shape[2] - 1) * dilation
        plain = (dilation if transposed else stride) == 1 and left + right == reach + 1 - stride
        if given.get("group", 1) != 1 or not plain:
            raise Unsupported(f"a {node.op_type} node with unusual groups, strides or padding")
        if transposed:
            return _absorbing(chain.upsample(signal, weight, bias, stride, left))
        if not reach:
            return _linear(signal, weight[:, :, 0], bias)
        return _absorbing(chain.convolve(signal, weight, bias, dilation, left))


def _absorbing(layer: Layer) -> Layer:
    """The convolution, with what can be moved into its weights of the operations before it."""
    convolution, source = layer.convolution, layer.source
    assert convolution
    # The vocoder's mean of its branches. A positive factor passes through a leaky ReLU.
    if isinstance(source, Layer) and source.activation == "leaky":
        mean = source.source
        if isinstance(mean, Layer) and isinstance(mean.scale, np.ndarray) and (mean.scale > 0).all():
            weight = convolution.weight * mean.scale[:, None]
            return Layer(replace(source, source=mean.source), replace(convolution, weight=weight))
    # The flow widens its input. A channel of ones carries the bias, which the padding must not have.
    if (inner := _pointwise(source)) and (narrow := source.sources[0]).channels < source.channels:
        is_last = np.arange(narrow.channels + 1) == narrow.channels
        wider = chain.select(narrow, [*range(narrow.channels), 0])
        matrix = np.column_stack([inner.weight[:, :, 0], inner.bias]).astype(np.float64)
        weight = (convolution.weight.transpose(2, 0, 1) @ matrix).transpose(1, 2, 0)
        extended = chain.activate(wider, scale=1.0 - is_last, shift=1.0 * is_last)
        return Layer(extended, replace(convolution, weight=weight))
    return layer


def _pointwise(signal: ChainSignal) -> Convolution | None:
    convolution = signal.convolution if isinstance(signal, Layer) else None
    return convolution if convolution and convolution.stride == 1 and not convolution.reach else None


def _channels(signal: ChainSignal, kept: slice) -> ChainSignal:
    if isinstance(signal, Layer) and (made_by := signal.convolution) and made_by.stride == 1:
        return Layer(signal.source, replace(made_by, weight=made_by.weight[kept], bias=made_by.bias[kept]))
    return chain.select(signal, range(signal.channels)[kept])


def _linear(signal: ChainSignal, weight: Array, bias: Array) -> ChainSignal:
    """A pointwise convolution. The flow narrows a sum of such, which makes each of them narrower."""
    if len(weight) < signal.channels and _is_linear(signal):
        if inner := _pointwise(signal):
            wide = weight.astype(np.float64)
            return _linear(signal.sources[0], wide @ inner.weight[:, :, 0], wide @ inner.bias + bias)
        first, second = signal.sources
        return chain.add(_linear(first, weight, bias), _linear(second, weight, 0 * bias))
    return chain.convolve(signal, weight[:, :, None], bias)


def _is_linear(signal: ChainSignal) -> bool:
    is_sum = isinstance(signal, Layer) and bool(signal.addends)
    return bool(_pointwise(signal)) or (is_sum and all(map(_is_linear, signal.sources)))
