"""Builds the text encoder and the duration predictor anew from a voice's weights.

The exported graph has about 5,000 nodes, mostly arithmetic on shapes and masks. This one is laid out as
[ids, channels], so that its weights are packed once for matrix products. It comes as a graph for
each layer, between which the feed-forward convolutions, six sevenths of its arithmetic, run on the kernel.
The caller checks it against the original.
"""

import itertools
import math
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import onnx

from legato.engines.piper.convert import Unsupported
from legato.engines.piper.convert.source import Array, SourceGraph, attributes
from legato.engines.piper.layout import HIDDEN
from legato.inference.graph_builder import FLOAT, INT, GraphBuilder, Value
from legato.inference.kernel import chain
from legato.inference.kernel.chain import ChainInput, ChainSignal

# The constants of VITS's splines.
_BOUND = 5.0
_SMALLEST = 1e-3


@dataclass(frozen=True, slots=True)
class _Conv:
    weight: Array
    bias: Array
    dilation: int

    def pointwise(self, x: Value) -> Value:
        return x.op("Gemm", self.weight[:, :, 0].T, self.bias)

    def depthwise(self, x: Value) -> Value:
        channels, _, width = self.weight.shape
        padding = (width - 1) * self.dilation // 2
        shape = {"group": channels, "dilations": [1, self.dilation], "pads": [0, padding, 0, padding]}
        planes = x.reshape(1, 1, -1, channels).transpose(0, 3, 1, 2)
        result = planes.op("Conv", self.weight[:, :, None], self.bias, **shape)
        return result.transpose(0, 2, 3, 1).reshape(-1, channels)


class _Weights:
    """The weights in the order in which the graph uses them. A string is an input from the speaker."""

    def __init__(self, source: SourceGraph, speaker_inputs: Mapping[str, str]) -> None:
        self._left: deque[_Conv | Array | str] = deque()
        constants = source.constants
        for node in source.upstream([source.means, source.durations]):
            if node.output[0] in constants or node.output[0] in source.of_speaker:
                continue
            if node.op_type == "Conv":
                weight, bias = (constants[name] for name in node.input[1:])
                self._left.append(_Conv(weight, bias, attributes(node).get("dilations", [1])[0]))
                continue
            for name in node.input:
                if name in speaker_inputs:
                    self._left.append(speaker_inputs[name])
                elif name in constants and constants[name].dtype == np.float32 and constants[name].size > 1:
                    self._left.append(constants[name])

    def conv(self) -> _Conv:
        if not isinstance(found := self._left.popleft(), _Conv):
            raise Unsupported("the encoder has another weight where a convolution was expected")
        return found

    def array(self) -> Array:
        if not isinstance(found := self._left.popleft(), np.ndarray):
            raise Unsupported("the encoder has a convolution where another weight was expected")
        return found

    def speaker(self) -> str | None:
        return str(self._left.popleft()) if isinstance(self._left[0], str) else None

    def convs_ahead(self) -> list[tuple[int, ...]]:
        """The shapes of the convolutions that come before any other weight."""
        shapes = []
        for item in self._left:
            if not isinstance(item, _Conv):
                break
            shapes.append(item.weight.shape)
        return shapes

    def attention_ahead(self) -> bool:
        return len(shapes := self.convs_ahead()) == 3 and len(set(shapes)) == 1


def rebuild_encoder(
    source: SourceGraph, speaker_inputs: Mapping[str, str]
) -> Iterator[tuple[onnx.ModelProto, ChainSignal | None]]:
    """Graphs to run in turn, each with the chain that its output goes through.

    Each takes its inputs by name from those of the first and all outputs so far.
    """
    weights = _Weights(source, speaker_inputs)
    embedding = weights.array()
    channels = embedding.shape[1]
    graph = GraphBuilder()
    x = graph.op("Gather", embedding * math.sqrt(channels), graph.input("input", [1, None], INT).reshape(-1))
    names = (f"{HIDDEN}{number}" for number in itertools.count())
    while weights.attention_ahead():
        name, attended = next(names), _normalize(x + _attend(x, weights), weights)
        yield graph.model({name: attended}), _feed_forward(channels, weights)
        graph = GraphBuilder()
        x = _normalize(graph.input(name, [None, channels]), weights)
    means, log_spreads = graph.ops(2, "Split", weights.conv().pointwise(x), axis=1, num_outputs=2)
    outputs = {"means": means, "log_spreads": log_spreads, "durations": _predict_durations(x, weights)}
    yield graph.model(outputs), None


def _feed_forward(channels: int, weights: _Weights) -> ChainSignal:
    x, first, second = ChainInput("x", channels), weights.conv(), weights.conv()
    hidden = chain.activate(chain.convolve(x, first.weight, first.bias), "leaky", 0.0)
    return chain.add(x, chain.convolve(hidden, second.weight, second.bias))


def _neighbours(length: Value, heads: int, window: int) -> tuple[Value, Value]:
    """[head, id, offset]: the index of each id's neighbours, and 1 where there is such a neighbour."""
    offsets = np.tile(np.arange(window) - window // 2, (heads, 1, 1))
    wanted = length.graph.op("Range", 0, length, 1).reshape(1, -1, 1) + offsets
    near = wanted.op("Clip", 0, length - 1)
    return near, near.op("Equal", wanted).op("Cast", to=FLOAT)


def _normalize(x: Value, weights: _Weights) -> Value:
    return x.op("LayerNormalization", weights.array(), weights.array(), epsilon=1e-5)


def _attend(x: Value, weights: _Weights) -> Value:
    """Self-attention, with learned keys and values for the few nearest relative positions."""
    query, key, value = weights.conv(), weights.conv(), weights.conv()
    (near_keys,), (near_values,) = weights.array(), weights.array()
    window, size = near_keys.shape
    heads = len(query.weight) // size
    scale = 1 / math.sqrt(size)
    weight = np.concatenate([query.weight * scale, key.weight, value.weight])
    bias = np.concatenate([query.bias * scale, key.bias, value.bias])
    projected = _Conv(weight, bias, 1).pointwise(x).reshape(-1, 3 * heads, size).transpose(1, 0, 2)
    queries, keys, values = x.graph.ops(3, "Split", projected, axis=0, num_outputs=3)
    near, inside = _neighbours(x.op("Shape", end=1).op("Squeeze"), heads, window)
    near_scores = (queries @ near_keys.T) * inside
    scores = queries @ keys.transpose(0, 2, 1)
    shares = scores.op("ScatterElements", near, near_scores, axis=2, reduction="add").op("Softmax")
    mixed = shares @ values + (shares.op("GatherElements", near, axis=2) * inside) @ near_values
    return weights.conv().pointwise(mixed.transpose(1, 0, 2).reshape(-1, heads * size))


def _predict_durations(x: Value, weights: _Weights) -> Value:
    """Two channels of noise go backwards through spline couplings. One comes out as the log duration."""
    graph = x.graph
    entry = weights.conv()
    context = entry.pointwise(x)
    if speaker := weights.speaker():
        context += graph.input(speaker, [len(entry.weight)])
    context = _separable_stack(context, weights)
    context = weights.conv().pointwise(context)
    noise = graph.input("duration_noise", [1, 2, None])
    moved, steering = (noise.cut(1, n, n + 1).reshape(-1, 1) for n in (0, 1))
    while weights.convs_ahead():
        hidden = _separable_stack(weights.conv().pointwise(steering) + context, weights)
        moved, steering = steering, _invert_spline(moved, hidden, weights.conv())
    shift, scale = float(weights.array().flat[0]), float(weights.array().flat[0])
    return ((steering - shift) * scale).op("Exp")


def _separable_stack(x: Value, weights: _Weights) -> Value:
    while len(ahead := weights.convs_ahead()) == 1 and ahead[0][1] == 1 and ahead[0][2] > 1:
        y = _normalize(weights.conv().depthwise(x), weights).op("Gelu")
        x += _normalize(weights.conv().pointwise(y), weights).op("Gelu")
    return x


def _invert_spline(y: Value, hidden: Value, projection: _Conv) -> Value:
    """The inverse of a rational-quadratic spline (Durkan et al., 2019), which is the identity outside."""
    parameters = projection.pointwise(hidden)
    bins, channels = (len(projection.weight) + 1) // 3, projection.weight.shape[1]
    running_sum = np.triu(np.ones((bins, bins + 1)), 1) * 2 * _BOUND

    def knots(start: int) -> Value:
        shares = (parameters.cut(1, start, start + bins) / math.sqrt(channels)).op("Softmax")
        return (shares * (1 - _SMALLEST * bins) + _SMALLEST) @ running_sum - _BOUND

    xs, ys = knots(0), knots(bins)
    slopes = (parameters.cut(1, 2 * bins).op("Softplus") + _SMALLEST).op("Pad", [0, 1, 0, 1], 1.0)
    clipped = y.op("Clip", -_BOUND, _BOUND)
    index = clipped.op("GreaterOrEqual", ys.cut(1, 1, bins)).op("Cast", to=INT).op("ReduceSum", [1])
    (x0, x1), (y0, y1), (slope0, slope1) = (
        [table.op("GatherElements", at, axis=1) for at in (index, index + 1)] for table in (xs, ys, slopes)
    )
    width, height, rise = x1 - x0, y1 - y0, clipped - y0
    secant = height / width
    bend = rise * (slope0 + slope1 - secant * 2.0)
    a, b, minus_c = bend + height * (secant - slope0), height * slope0 - bend, secant * rise
    root = minus_c * 2.0 / (b + (b * b + a * minus_c * 4.0).op("Relu").op("Sqrt"))
    return clipped.op("Equal", y).op("Where", root * width + x0, y)
