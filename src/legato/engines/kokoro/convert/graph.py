"""Kokoro's graph as it was exported."""

from collections.abc import Mapping
from pathlib import Path

import onnx
from onnx import helper, numpy_helper

from legato.engines.kokoro.layout import INPUTS
from legato.engines.streaming.model import Floats
from legato.errors import EngineFailed


def read_model(source: Path) -> onnx.ModelProto:
    fix = "Use onnx/model.onnx of onnx-community/Kokoro-82M-v1.0-ONNX."
    try:
        model = onnx.load(source)
    except Exception as error:  # protobuf's errors share no base class with onnx's.
        raise EngineFailed(f"{source} is not a usable ONNX model. {fix}") from error
    rounds = sum(node.op_type == "Round" for node in model.graph.node)
    if (
        {value.name for value in model.graph.input} != set(INPUTS)
        or rounds != 1
        or not model.graph.value_info
    ):
        raise EngineFailed(f"{source} is not the export of Kokoro that Legato reads. {fix}")
    return model


class KokoroGraph:
    """Nodes are found by their names. Another export's raise KeyError."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        self._weights = {tensor.name: tensor for tensor in model.graph.initializer}
        self._makers = {name: node for node in model.graph.node for name in node.output}
        self._nodes = {node.name: node for node in model.graph.node}

    def weights(self, node: str) -> list[Floats]:
        """The node's constant inputs, in order."""
        return [self.tensor(name) for name in self._nodes[node].input if name in self._weights]

    def tensor(self, name: str) -> Floats:
        return numpy_helper.to_array(self._weights[name])

    def attribute(self, node: str, name: str) -> int:
        """The first of a list of integers."""
        return int({field.name: field for field in self._nodes[node].attribute}[name].ints[0])

    def part(self, inputs: Mapping[str, str], outputs: Mapping[str, str]) -> onnx.ModelProto:
        """What lies between these tensors. Each is given under the name that it is to have."""
        needed: set[str] = set()
        waiting = list(outputs.values())
        while waiting:
            name = waiting.pop()
            if name and name not in needed and name not in inputs.values():
                needed.add(name)
                waiting += [] if name in self._weights else self._makers[name].input

        def declared(name: str) -> onnx.ValueInfoProto:
            kind = onnx.TensorProto.INT64 if name == "input_ids" else onnx.TensorProto.FLOAT
            return helper.make_tensor_value_info(name, kind, None)

        nodes = [
            *(helper.make_node("Identity", [new], [old]) for new, old in inputs.items() if new != old),
            *(node for node in self._model.graph.node if needed.intersection(node.output)),
            *(helper.make_node("Identity", [old], [new]) for new, old in outputs.items() if new != old),
        ]
        weights = [self._weights[name] for name in sorted(needed & self._weights.keys())]
        graph = helper.make_graph(nodes, "part", [*map(declared, inputs)], [*map(declared, outputs)], weights)
        return helper.make_model(
            graph, opset_imports=self._model.opset_import, ir_version=self._model.ir_version
        )
