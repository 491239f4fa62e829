"""Writes the parts that stream: the text side as short graphs, and the decoder as chains."""

from pathlib import Path

import numpy as np
import onnx

from legato.engines.kokoro import layout
from legato.engines.kokoro.convert.chains import DecoderChains
from legato.engines.kokoro.convert.graph import KokoroGraph, read_model
from legato.engines.kokoro.convert.quantize import quantized
from legato.inference.kernel.storage import save_chain

_EMBEDDED = "/encoder/bert/encoder/embedding_hidden_mapping_in/Add_output_0"
_LAYER = (
    "/encoder/bert/encoder/albert_layer_groups.0/albert_layers.0/"
    "full_layer_layer_norm{}/LayerNormalization_output_0"
)
_IDS, _STYLE = {"input_ids": "input_ids"}, {"style": "style"}
#: The inputs and the outputs of each graph.
_TEXT_SIDE = {
    layout.EMBEDDING: (_IDS, {"hidden": _EMBEDDED}),
    layout.ALBERT: (
        {"hidden": _EMBEDDED, "mask": "/encoder/bert/Where_2_output_0"},
        {"next": _LAYER.format("")},
    ),
    layout.TEXT: (_IDS, {"text": "/encoder/text_encoder/Transpose_2_output_0"}),
    layout.TIMING: (
        {"hidden": _LAYER.format(f"_{layout.ALBERT_LAYERS - 1}"), **_STYLE},
        {"manner": "/encoder/Transpose_output_0", "durations": "/encoder/predictor/ReduceSum_output_0"},
    ),
    layout.PROSODY: (
        {"manner": "/encoder/MatMul_output_0", **_STYLE},
        {"pitch": "/encoder/Reshape_output_0", "energy": "/encoder/Reshape_1_output_0"},
    ),
}
_GENERATOR = "/decoder/decoder/generator"
_SIGNAL = {
    "harmonics": f"{_GENERATOR}/m_source/l_linear/MatMul",
    "offset": f"{_GENERATOR}/m_source/l_linear/Add",
    "inverse": f"{_GENERATOR}/istft/stft/ConvTranspose",
}


def write_parts(source: Path, folder: Path, device: str) -> None:
    graph = KokoroGraph(read_model(source))
    try:
        chains = DecoderChains(graph)
        signal = {name: graph.weights(node)[0].squeeze() for name, node in _SIGNAL.items()}
        for name, (inputs, outputs) in _TEXT_SIDE.items():
            part = graph.part(inputs, outputs)
            onnx.save(quantized(part) if device == "cpu" else part, folder / name)
    except (LookupError, ValueError) as error:
        (folder / layout.REFUSAL).write_text(f"its layers are not the usual ones: {error}", encoding="utf-8")
        return
    save_chain(chains.trunk, folder / layout.TRUNK)
    save_chain(chains.generator, folder / layout.GENERATOR)
    np.savez(folder / layout.SIGNAL, allow_pickle=False, **signal)
    np.savez(folder / layout.NORMS, allow_pickle=False, **chains.norms)
