"""Writing ONNX graphs as expressions."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

END = np.iinfo(np.int64).max
FLOAT, INT = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64


@dataclass(frozen=True, slots=True, eq=False)
class Value:
    graph: "GraphBuilder"
    name: str

    def op(self, kind: str, *others: object, **attributes: Any) -> "Value":
        return self.graph.op(kind, self, *others, **attributes)

    def cut(self, axis: int, start: "int | Value", end: "int | Value" = END) -> "Value":
        first, last = (edge if isinstance(edge, Value) else [edge] for edge in (start, end))
        return self.op("Slice", first, last, [axis])

    def reshape(self, *shape: int) -> "Value":
        return self.op("Reshape", shape)

    def transpose(self, *order: int) -> "Value":
        return self.op("Transpose", perm=order)

    def __add__(self, other: object) -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: object) -> "Value":
        return self.op("Sub", other)

    def __mul__(self, other: object) -> "Value":
        return self.op("Mul", other)

    def __truediv__(self, other: object) -> "Value":
        return self.op("Div", other)

    def __matmul__(self, other: object) -> "Value":
        return self.op("MatMul", other)


class GraphBuilder:
    """An operand that is not a Value becomes a constant: float32, or int64 if it holds integers."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: dict[str, onnx.ValueInfoProto] = {}
        self._numbers = itertools.count()

    def input(self, name: str, shape: Sequence[int | None], kind: int = FLOAT) -> Value:
        self._inputs[name] = helper.make_tensor_value_info(name, kind, shape)
        return Value(self, name)

    def op(self, kind: str, *operands: object, **attributes: Any) -> Value:
        return self.ops(1, kind, *operands, **attributes)[0]

    def ops(self, count: int, kind: str, *operands: object, **attributes: Any) -> list[Value]:
        results = [Value(self, f"{kind}{next(self._numbers)}") for _ in range(count)]
        inputs = [self._name(operand) for operand in operands]
        self._nodes.append(helper.make_node(kind, inputs, [result.name for result in results], **attributes))
        return results

    def model(self, outputs: Mapping[str, Value]) -> onnx.ModelProto:
        """The graph with these outputs, all of them floats."""
        naming = [helper.make_node("Identity", [value.name], [name]) for name, value in outputs.items()]
        results = [helper.make_tensor_value_info(name, FLOAT, None) for name in outputs]
        inputs = list(self._inputs.values())
        graph = helper.make_graph(self._nodes + naming, "legato", inputs, results, self._constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)

    def _name(self, operand: object) -> str:
        if isinstance(operand, Value):
            return operand.name
        array = np.asarray(operand)
        name = f"constant{next(self._numbers)}"
        kind = np.int64 if array.dtype.kind == "i" else np.float32
        self._constants.append(numpy_helper.from_array(array.astype(kind), name))
        return name
