"""The decoder's convolutions as matrix products, with about half the arithmetic of the direct way.

By Toom-Cook (Winograd's minimal filtering), a kernel of width k makes a tile of m samples from products at
m + k - 1 points, not from m * k. onnxruntime's own convolution runs near the CPU's peak, so only fewer
products can beat it. Each point more adds about 4 dB of rounding error: with 12, it is near -105 dB.
"""

import functools
import math
import operator

import numpy as np

from legato.engines.piper.convert.chain import Convolution
from legato.engines.piper.convert.source import Array
from legato.inference.graph_builder import Value

_TILE = 6
#: A wider kernel is cut into pieces, to bound the points.
_WIDEST_PIECE = 7
#: A layer with this many channels sees few rows, so reading its weights counts. They grow with the points.
_MANY_CHANNELS, _THEIR_POINTS = 192, 8
#: From this size, a matrix is worth a node of its own.
_LARGE_MATRIX = 192 * 192


def overrun(layer: Convolution) -> int:
    """At most this many rows are read beyond the last that the wanted output depends on."""
    tile, piece = _tiling(layer)
    return (tile + -layer.width % piece) * layer.dilation


def convolve(layer: Convolution, rows: Value, start: Value, end: Value) -> Value:
    """The unpadded convolution from `start` to at least `end`. Both count groups of `dilation` rows."""
    graph, (outputs, inputs, width) = rows.graph, layer.weight.shape
    tile, piece = _tiling(layer)
    points = tile + piece - 1
    to_points, kernel_to_points, from_points = _transforms(tile, piece)
    weight = np.pad(layer.weight, [(0, 0), (0, 0), (0, -width % piece)])
    # With a group to a row, a dilated convolution is a plain one.
    groups = rows.reshape(-1, layer.dilation * inputs)
    tiles = start.op("Range", end, tile)

    def product(tap: int) -> Value:
        windows = groups.op("Gather", tiles + np.arange(tap, tap + points)[:, None])
        values = graph.op("MatMul", to_points, windows.reshape(points, -1))
        return _multiply(values, np.einsum("pk,oik->pio", kernel_to_points, weight[:, :, tap : tap + piece]))

    products = functools.reduce(operator.add, map(product, range(0, width, piece)))
    samples = graph.op("MatMul", from_points, products.reshape(points, -1))
    samples = samples.reshape(tile, -1, layer.dilation * outputs).transpose(1, 0, 2)
    # Broadcasting is slow over short rows.
    biases = np.tile(layer.bias, tile * layer.dilation)
    return (samples.reshape(-1, len(biases)) + biases).reshape(-1, layer.channels)


def convolve_directly(layer: Convolution, rows: Value, start: Value, end: Value) -> Value:
    """Samples `start` to `end`, for a layer with no stride. Fewer weights and nodes suit a few rows."""
    places = start.op("Range", end, 1).reshape(-1, 1) + np.arange(layer.width) * layer.dilation
    weight = layer.weight.transpose(2, 1, 0).reshape(-1, layer.channels)
    return rows.op("Gather", places).reshape(-1, len(weight)).op("Gemm", weight, layer.bias)


def convolve_to_one(layer: Convolution, rows: Value) -> Value:
    """The unpadded convolution of all the rows, and a surplus, for a layer with one output."""
    taps = rows.graph.op("Gemm", layer.weight[0].T, rows, transB=1)
    # Read as longer rows, each tap's products start `dilation` samples later than those of the tap before.
    skewed = taps.reshape(-1).op("Pad", [0, layer.width * layer.dilation]).reshape(layer.width, -1)
    return (skewed.op("ReduceSum", [0]) + layer.bias).reshape(-1, 1)


def _tiling(layer: Convolution) -> tuple[int, int]:
    """The samples in a tile, and the width of a piece of the kernel."""
    piece = math.ceil(layer.width / math.ceil(layer.width / _WIDEST_PIECE))
    if max(layer.weight.shape[1], layer.channels) < _MANY_CHANNELS:
        return _TILE, piece
    return min(_THEIR_POINTS, 2 * piece) - piece + 1, piece


def _multiply(values: Value, weights: Array) -> Value:
    """Each point's values by that point's matrix."""
    points, inputs, outputs = weights.shape
    if inputs * outputs < _LARGE_MATRIX:
        return values.reshape(points, -1, inputs) @ weights
    # onnxruntime packs a stack of matrices anew in each run, and a single one only once.
    parts = values.graph.ops(points, "Split", values.reshape(-1, inputs), num_outputs=points)
    return values.graph.op("Concat", *map(operator.matmul, parts, weights), axis=0)


def _transforms(tile: int, width: int) -> tuple[Array, Array, Array]:
    """From a window of input to the points, from the kernel to them, and from them to a tile of output."""
    points = tile + width - 1
    # The points are tangents of even angles, which keeps the rounding error small.
    angles = np.arange(points)[:, None] * np.pi / points

    def powers(count: int) -> Array:
        table: Array = np.sin(angles) ** np.arange(count) * np.cos(angles) ** np.arange(count)[::-1]
        return table

    return np.linalg.inv(powers(points)).T, powers(width), powers(tile).T
