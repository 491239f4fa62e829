"""A stock voice's graph, and its landmarks. They are found by structure, since names differ by export."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

from legato.engines.piper.convert import Unsupported
from legato.inference.graph_builder import FLOAT, INT

Array = NDArray[Any]

_FOLDED: dict[str, Callable[[Array], Array]] = {"Identity": np.asarray, "Neg": np.negative, "Exp": np.exp}


def attributes(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def _only(nodes: Iterable[NodeProto], kind: str) -> NodeProto:
    found = [node for node in nodes if node.op_type == kind]
    if len(found) != 1:
        raise Unsupported(f"{len(found)} {kind} nodes where one was expected")
    return found[0]


class SourceGraph:
    """VITS: text encoder and duration predictor, then a latent for each frame, flow and vocoder."""

    def __init__(self, path: Path) -> None:
        self._model = onnx.load(path)
        graph = self._model.graph
        self.nodes: list[NodeProto] = list(graph.node)
        self.constants = self._find_constants()
        self.inputs = [value.name for value in graph.input if value.name not in self.constants]
        if not {"input", "input_lengths", "scales"} <= set(self.inputs):
            raise Unsupported(f"its inputs are {', '.join(self.inputs)}")
        self.sound: str = graph.output[0].name

        ceil = _only(self.nodes, "Ceil")
        #: Frames for each phoneme id, before they are rounded up.
        self.durations: str = ceil.input[0]
        framed = self.made_from(ceil.output)
        self.duration_noise = _only(self.upstream([self.durations]), "RandomNormalLike")
        self.latent_noise = _only((n for n in self.nodes if framed.intersection(n.input)), "RandomNormalLike")
        noisy = self.made_from(self.latent_noise.output)
        self.latent: str = self._first("Add", noisy).output[0]
        self.means, self.log_spreads = self._find_statistics(framed)
        #: Where the flow ends: the vocoder is the part that upsamples.
        self.features: str = self._first("ConvTranspose", noisy).input[0]
        of_text = self.made_from(["input", "input_lengths", "scales"], through_shapes=True)
        #: Tensors that depend on the speaker and on nothing else.
        self.of_speaker = self.made_from(["sid"]) - of_text if "sid" in self.inputs else set()

    def made_from(self, names: Iterable[str], *, through_shapes: bool = False) -> set[str]:
        """These tensors, and all whose values depend on theirs."""
        found = set(names)
        for node in self.nodes:
            if found.intersection(node.input) and (through_shapes or node.op_type != "Shape"):
                found.update(node.output)
        return found

    def upstream(self, names: Iterable[str], nodes: Sequence[NodeProto] | None = None) -> list[NodeProto]:
        """The nodes that are needed to make these tensors, in order."""
        needed = set(names)
        found = []
        for node in reversed(self.nodes if nodes is None else nodes):
            if needed.intersection(node.output):
                needed.update(name for name in node.input if name)
                found.append(node)
        return found[::-1]

    def between(self, start: str, end: str) -> list[NodeProto]:
        carrying = self.made_from([start])
        return [
            node
            for node in self.upstream([end])
            if carrying.intersection(node.input) and carrying.intersection(node.output)
        ]

    def extract(self, outputs: Sequence[str]) -> onnx.ModelProto:
        """The part that makes `outputs`. Its noise comes from the inputs `duration_noise` and `latent_noise`,
        which may be larger than needed."""
        nodes: list[NodeProto] = []
        for node in self.nodes:
            if node is self.duration_noise or node is self.latent_noise:
                nodes += _noise_from_input(node, "duration" if node is self.duration_noise else "latent")
            else:
                nodes.append(node)
        nodes = self.upstream(outputs, nodes)
        used = {name for node in nodes for name in node.input}
        original = self._model.graph
        inputs = [value for value in original.input if value.name in self.inputs] + [
            helper.make_tensor_value_info(name, FLOAT, [1, None, None])
            for name in ("duration_noise", "latent_noise")
        ]
        graph = helper.make_graph(
            nodes,
            "legato",
            [value for value in inputs if value.name in used],
            [onnx.ValueInfoProto(name=name) for name in dict.fromkeys(outputs)],
            [tensor for tensor in original.initializer if tensor.name in used],
        )
        ir_version = max(self._model.ir_version, 4)
        return helper.make_model(graph, opset_imports=self._model.opset_import, ir_version=ir_version)

    def _first(self, kind: str, tensors: set[str]) -> NodeProto:
        for node in self.nodes:
            if node.op_type == kind and tensors.intersection(node.input):
                return node
        raise Unsupported(f"no {kind} node after the noise")

    def _find_statistics(self, framed: set[str]) -> tuple[str, str]:
        """Two products with the alignment spread each id's mean and log spread over its frames."""
        nodes = [node for node in self.upstream([self.latent]) if framed.intersection(node.input)]
        spread = _only((n for n in self.upstream(_only(nodes, "Exp").input) if n in nodes), "MatMul")
        mean = _only((node for node in nodes if node is not spread), "MatMul")
        return mean.input[1], spread.input[1]

    def _find_constants(self) -> dict[str, Array]:
        constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in self._model.graph.initializer}
        for node in self.nodes:
            if node.op_type == "Constant" and "value" in (given := attributes(node)):
                constants[node.output[0]] = numpy_helper.to_array(given["value"])
            elif node.op_type in _FOLDED and node.input[0] in constants:
                constants[node.output[0]] = _FOLDED[node.op_type](constants[node.input[0]])
        return constants


def _noise_from_input(node: NodeProto, name: str) -> list[NodeProto]:
    origin = helper.make_tensor("", INT, [3], [0, 0, 0])
    return [
        helper.make_node("Constant", [], [f"{name}_origin"], value=origin),
        helper.make_node("Shape", node.input, [f"{name}_shape"]),
        helper.make_node("Slice", [f"{name}_noise", f"{name}_origin", f"{name}_shape"], node.output),
    ]


def renamed(model: onnx.ModelProto, names: Mapping[str, str]) -> onnx.ModelProto:
    """Give the model these outputs: new names for tensors that it has."""
    del model.graph.output[:]
    for new, old in names.items():
        model.graph.node.append(helper.make_node("Identity", [old], [new]))
        model.graph.output.append(onnx.ValueInfoProto(name=new))
    return model
