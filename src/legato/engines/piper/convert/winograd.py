"""The encoder's feed-forward layers by Winograd's F(2, 3): four products for two outputs, not six.

These two convolutions of width 3 are six sevenths of the encoder's arithmetic. Larger tiles were hardly
faster, since their weights are larger too, and put 4 dB more rounding error into the sound.
"""

import numpy as np

from legato.engines.piper.convert import Unsupported
from legato.engines.piper.convert.source import Array
from legato.inference.graph_builder import END, Value

Layer = tuple[Array, Array]


def feed_forward(x: Value, first: Layer, second: Layer) -> Value:
    """Convolution, ReLU and convolution over [ids, channels], each given as weight and bias."""
    length = x.op("Shape", end=1)
    even, odd = _convolve(x.cut(0, 0, END, 2), x.cut(0, 1, END, 2), *first)
    # If the length is odd, the last pair has only its first half.
    even, odd = _convolve(even.op("Relu"), odd.cut(0, 0, length / 2).op("Relu"), *second)
    return even.op("Concat", odd, axis=1).reshape(-1, len(second[0])).cut(0, 0, length)


def _convolve(even: Value, odd: Value, weight: Array, bias: Array) -> tuple[Value, Value]:
    """From the even and the odd rows of the input, padded with zeros, to those of the output."""
    if weight.shape[2] != 3:
        raise Unsupported("the encoder's convolutions are not three wide")
    left, middle, right = weight.astype(np.float64).transpose(2, 1, 0)
    zeros = np.zeros((1, weight.shape[1]))
    pairs = even.op("Shape", end=1)
    padded = even.graph.op("Concat", zeros, odd, zeros, axis=0)
    before, odd = padded.cut(0, 0, pairs), padded.cut(0, 1, pairs + 1)
    after = even.cut(0, 1).op("Concat", zeros, axis=0)

    common = (even + odd).op("Gemm", (left + middle + right) / 2, bias)
    opposed = (odd - even) @ ((left - middle + right) / 2)
    return (before - odd) @ left + (common + opposed), (after - even) @ right + (common - opposed)
