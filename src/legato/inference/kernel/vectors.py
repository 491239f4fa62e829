"""The scales, shifts and alphas of a chain's layers, in one array that each voice fills for itself."""

from collections.abc import Mapping

import numpy as np

from legato.inference.kernel.chain import Array, ChainSignal, Layer, Vector, require


def padded(channels: int) -> int:
    """Two vectors of AVX-512, so that the kernel never handles part of one."""
    return -(-channels // 32) * 32


class VectorTable:
    def __init__(self, signals: list[ChainSignal]) -> None:
        #: For each signal that has any: where its scale starts. Shift, alpha and 1 / alpha follow it.
        self.places: dict[int, int] = {}
        self._entries: list[tuple[int, int, list[Vector]]] = []
        self.size = 0
        for number, layer in enumerate(signals):
            if isinstance(layer, Layer) and layer.has_activation:
                given = zip((layer.scale, layer.shift, layer.alpha), (1.0, 0.0, 0.0), strict=True)
                self._entries.append((self.size, layer.channels, [b if a is None else a for a, b in given]))
                self.places[number] = self.size
                self.size += 4 * padded(layer.channels)

    def fill(self, named: Mapping[str, Array]) -> Array:
        table = np.zeros(self.size, np.float32)
        for place, channels, vectors in self._entries:
            rows = table[place : place + 4 * padded(channels)].reshape(4, -1)
            for row, vector in zip(rows, vectors, strict=False):
                require(not isinstance(vector, str) or vector in named, f"no vector for {vector}")
                row[:channels] = np.ravel(named[vector] if isinstance(vector, str) else vector)
            np.divide(1, rows[2], out=rows[3], where=rows[2] != 0)
        return table
