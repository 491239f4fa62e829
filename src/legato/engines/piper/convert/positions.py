"""Places in a step's signals. All follow from the step's size, so a few nodes work them all out at once."""

import numpy as np

from legato.engines.piper.convert.source import Array
from legato.inference.graph_builder import END, INT, GraphBuilder, Value

#: A position is a sum of multiples of the numbers in the input `step`: its frames, 1 or 0 for whether it
#: is the first and the last, and 1.
FRAMES, FIRST, LAST, ONE = np.eye(4, dtype=np.int64)


class StepPositions:
    def __init__(self, graph: GraphBuilder) -> None:
        self._graph = graph
        self._values: dict[tuple[int, ...], Value] = {}

    def at(self, position: Array, *, over: int = 1, modulo: int = END) -> Value:
        """position // over % modulo, which must not be negative, as a tensor of one number."""
        key = (*position.tolist(), over, modulo)
        return self._values.setdefault(key, Value(self._graph, f"position{len(self._values)}"))

    def write(self) -> None:
        """Add the nodes, once all positions have been asked for."""
        *multiples, over, modulo = np.array(list(self._values)).T
        numbers = ((self._graph.input("step", [4], INT) @ multiples) / over).op("Mod", modulo)
        self._graph.define(list(self._values.values()), "Split", numbers, num_outputs=len(over))
