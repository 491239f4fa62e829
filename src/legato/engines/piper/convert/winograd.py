"""The encoder's feed-forward layers by Winograd's F(4, 3): six products for four outputs, not twelve.

These two convolutions of width 3 are six sevenths of the encoder's arithmetic.
"""

import numpy as np

from legato.engines.piper.convert import Unsupported
from legato.engines.piper.convert.builder import Value
from legato.engines.piper.convert.source import Array

_OUTPUTS, _WIDTH = 4, 3
_INPUTS = _OUTPUTS + _WIDTH - 1
_POINTS = (0, 1, -1, 2, -0.5)


def _evaluation(terms: int) -> Array:
    """Takes a polynomial to its values at the points and at infinity."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_TO_PRODUCTS = np.linalg.inv(_evaluation(_INPUTS)).T
_FROM_PRODUCTS = _evaluation(_OUTPUTS).T


class Tiling:
    """Convolutions, padded to keep their length, of signals that are [ids, channels] for `length` ids."""

    def __init__(self, length: Value) -> None:
        # [input, tile]: the row that each input of each tile reads. Row -1 is one of zeros.
        firsts = length.graph.op("Range", 0, length, _OUTPUTS).reshape(1, -1)
        wanted = firsts + np.arange(-1, _INPUTS - 1)[:, None]
        inside = wanted.op("Clip", 0, length - 1).op("Equal", wanted)
        self._rows = inside.op("Where", wanted, -1)
        # The same for a result, which is in [output, tile] order.
        places = wanted.op("Mod", _OUTPUTS) * wanted.op("Shape", start=1) + wanted / _OUTPUTS
        self._result_rows = inside.op("Where", places, -1)
        self._in_order = (
            places.cut(0, 1, 1 + _OUTPUTS).transpose(1, 0).reshape(-1).cut(0, 0, length.reshape(1))
        )

    def feed_forward(self, x: Value, first: tuple[Array, Array], second: tuple[Array, Array]) -> Value:
        """Convolution, ReLU and convolution, each given as weight and bias."""
        hidden = _convolve(x, self._rows, *first).op("Relu")
        return _convolve(hidden, self._result_rows, *second).op("Gather", self._in_order)


def _convolve(x: Value, rows: Value, weight: Array, bias: Array) -> Value:
    graph = x.graph
    outputs, inputs, width = weight.shape
    if width != _WIDTH:
        raise Unsupported("the encoder's convolutions are not three wide")
    tiles = x.op("Concat", np.zeros((1, inputs)), axis=0).op("Gather", rows)
    spread = graph.op("MatMul", _TO_PRODUCTS, tiles.reshape(_INPUTS, -1)).reshape(-1, inputs)
    # Six products and not one batch of them: onnxruntime packs only weights of two dimensions in advance.
    parts = graph.ops(_INPUTS, "Split", spread, axis=0, num_outputs=_INPUTS)
    kernels = np.einsum("pw,oiw->pio", _evaluation(_WIDTH), weight)
    # The product at the point 1 goes once into every output, so it carries the bias.
    products = [
        part.op("Gemm", kernel, bias) if point == _POINTS.index(1) else part @ kernel
        for point, (part, kernel) in enumerate(zip(parts, kernels, strict=True))
    ]
    stacked = graph.op("Concat", *products, axis=0).reshape(_INPUTS, -1)
    return graph.op("MatMul", _FROM_PRODUCTS, stacked).reshape(-1, outputs)
