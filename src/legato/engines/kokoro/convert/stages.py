"""Cuts Kokoro's graph, with its norms over the whole phrase, into short stages that run in turn.

No sound comes before the last, but the scheduler can serve others, or stop, in between.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx
from onnx import NodeProto, helper, numpy_helper

from legato.engines.kokoro.convert.graph import read_model
from legato.engines.kokoro.layout import DURATIONS, FRAMES, WAVEFORM

#: The costliest three are a tenth of the work.
_CONVOLUTIONS_PER_STAGE = 3


def write_stages(source: Path, folder: Path) -> None:
    model = read_model(source)
    graph = model.graph
    at = [node.op_type for node in graph.node].index("Round")
    rounding = graph.node[at]
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info)}
    types |= dict.fromkeys((DURATIONS, FRAMES, WAVEFORM), onnx.TensorProto.FLOAT)
    weights = {tensor.name: tensor for tensor in graph.initializer}
    # The first stage ends with the durations, which the engine rounds to frames itself.
    first = [*graph.node[:at], helper.make_node("Identity", rounding.input, [DURATIONS])]
    rest = [
        helper.make_node("Identity", [FRAMES], rounding.output),
        *graph.node[at + 1 :],
        helper.make_node("Identity", [graph.output[0].name], [WAVEFORM]),
    ]
    needed = {DURATIONS, WAVEFORM}
    for number, stage in reversed(list(enumerate([first, *_cut(rest)]))):
        made = {name for node in stage for name in node.output}
        used = {name for node in stage for name in node.input if name} - made
        inputs, outputs = used - weights.keys(), made & needed
        needed |= inputs
        constants = {name: weights[name] for name in sorted(used & weights.keys())}
        part = helper.make_graph(
            [part for node in stage for part in _in_two_dimensions(node, constants)],
            f"stage {number}",
            [helper.make_tensor_value_info(name, types[name], None) for name in sorted(inputs)],
            [helper.make_tensor_value_info(name, types[name], None) for name in sorted(outputs)],
            list(constants.values()),
        )
        staged = helper.make_model(part, opset_imports=model.opset_import, ir_version=model.ir_version)
        onnx.save(staged, folder / f"{number:03}.onnx")


def _cut(nodes: Sequence[NodeProto]) -> Iterator[list[NodeProto]]:
    stage: list[NodeProto] = []
    convolutions = 0
    for node in nodes:
        stage.append(node)
        convolutions += node.op_type == "Conv"
        if convolutions == _CONVOLUTIONS_PER_STAGE:
            yield stage
            stage, convolutions = [], 0
    yield stage


def _in_two_dimensions(node: NodeProto, constants: dict[str, onnx.TensorProto]) -> list[NodeProto]:
    """onnxruntime has direct kernels only for 2-D convolutions. Reshapes the weights in `constants`."""
    if node.op_type != "Conv" or node.input[1] not in constants or len(constants[node.input[1]].dims) != 3:
        return [node]
    samples, weights, *bias = node.input
    name = node.output[0]
    constants[weights] = numpy_helper.from_array(
        numpy_helper.to_array(constants[weights])[:, :, None], weights
    )
    constants["height"] = helper.make_tensor("height", onnx.TensorProto.INT64, [1], [2])
    fields = {field.name: helper.get_attribute_value(field) for field in node.attribute}
    before, after = fields.get("pads", (0, 0))
    fields |= {key: [1, *fields[key]] for key in ("dilations", "kernel_shape", "strides") if key in fields}
    fields["pads"] = [0, before, 0, after]
    return [
        helper.make_node("Unsqueeze", [samples, "height"], [f"{name}/in"]),
        helper.make_node("Conv", [f"{name}/in", weights, *bias], [f"{name}/out"], **fields),
        helper.make_node("Squeeze", [f"{name}/out", "height"], [name]),
    ]
