"""Convolutions with a fraction of the arithmetic, by Toom-Cook (Winograd's minimal filtering).

A kernel of k taps makes a tile of m rows from products at m + k - 1 points, not from m * k. Larger tiles save
more, but their weights are larger, and each point adds about 4 dB of rounding error.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from legato.inference.kernel.chain import Array, Convolution

#: With 12 points the error is near -110 dB. A wide kernel is quicker with 16, where the sound allows -90 dB.
_MOST_POINTS, _MOST_FOR_WIDE, _WIDE = 12, 16, 9
#: Reading a weight from memory takes as long as this many multiplications by it.
_WEIGHT_COST = 25


@dataclass(frozen=True, slots=True)
class Tiling:
    """The taps are cut into `pieces` of `piece` each. One point is direct convolution."""

    points: int
    piece: int
    pieces: int

    @property
    def tile(self) -> int:
        return self.points - self.piece + 1


def count_tiles(rows: Array | int, tile: Array | int, dilation: Array | int) -> Array:
    whole, rest = np.divmod(rows, tile * dilation)
    return np.asarray(whole * dilation + np.minimum(rest, dilation))


def choose_tiling(convolution: Convolution, rows: int, precise: bool = False) -> Tiling:
    """The cheapest for steps of about this many rows."""
    outputs, inputs, taps = convolution.weight.shape
    most = _MOST_FOR_WIDE if taps >= _WIDE and not precise else _MOST_POINTS
    choices = [Tiling(1, 1, taps)] + [
        Tiling(points, piece, math.ceil(taps / piece))
        for piece in range(2, min(taps + 1, most))
        for points in range(4, most + 1, 2)
        if points > piece
    ]

    def cost(tiling: Tiling) -> float:
        points, tiles = tiling.points, int(count_tiles(rows, tiling.tile, convolution.dilation))
        transforms = tiling.pieces * points * (points / 2 + 5) / outputs
        transforms += (points * 4 + tiling.tile * (points / 2 + 4)) / inputs
        return float(points * tiling.pieces * (tiles + _WEIGHT_COST) + tiles * transforms)

    return min(choices, key=cost)


@functools.cache
def transforms(points: int, piece: int) -> tuple[Array, Array, Array]:
    """[pair, row] from the input, [point, tap] from the taps, and [row, pair] to the output.

    The points are the tangents of evenly spread angles, which keeps rounding small, in pairs of opposite
    sign. The second of a pair has the first one's coefficients with every other sign changed.
    """
    if points == 1:
        return np.ones((1, 1)), np.ones((1, 1)), np.ones((1, 1))
    angles = np.outer(np.arange(points // 2) + 0.5, [1, -1]).reshape(-1, 1) * np.pi / points

    def powers(count: int) -> Array:
        table: Array = np.sin(angles) ** np.arange(count) * np.cos(angles) ** np.arange(count)[::-1]
        return table

    return np.linalg.inv(powers(points)).T[::2], powers(piece), powers(points - piece + 1).T[:, ::2]


def pack(weight: Array, tiling: Tiling, out: Array) -> None:
    """Fill `out`, [panel, point, piece, input, output in the panel], from [outputs, inputs, taps]."""
    _, _, pieces, inputs, panel = out.shape
    by_tap = transforms(tiling.points, tiling.piece)[1]
    # A panel at a time, so that the copies in double precision stay small.
    for number, part in enumerate(out):
        taps = np.zeros((pieces * tiling.piece, inputs, panel))
        given = weight[number * panel : (number + 1) * panel].T
        taps[: given.shape[0], : given.shape[1]] = given
        # einsum uses no BLAS, whose threads would take the cores from whoever is listening.
        part[...] = np.einsum("pt,qtio->pqio", by_tap, taps.reshape(pieces, tiling.piece, inputs, panel))
