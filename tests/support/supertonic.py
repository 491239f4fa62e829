"""A stand-in for Supertonic's weights: tiny graphs with the same inputs and outputs, which hum.

Every input changes the output, so that a comparison with the `supertonic` package sees any difference.
"""

import json

import numpy as np
import onnx
import onnx.parser

SAMPLE_RATE = 44100
VOICES = ("M1", "F1")
_CHANNELS = 4
_FRAME_SIZE = 3072
_TEXT = "int64[1,T] text_ids, float[1,1,T] text_mask"

_GRAPHS = {
    "duration_predictor": f"""g ({_TEXT}, float[1,2,3] style_dp) => (float[1] duration)
        <float[1] pace = {{0.04}}, float small = {{1e-5}}> {{
            length = ReduceSum<keepdims=0>(text_mask)
            ids = Cast<to=1>(text_ids)
            total = ReduceSum<keepdims=0>(ids)
            little = Mul(total, small)
            style = ReduceMean<keepdims=0>(style_dp)
            seconds = Mul(length, pace)
            duration = Sum(seconds, little, style)
        }}""",
    "text_encoder": f"""g ({_TEXT}, float[1,2,3] style_ttl) => (float[1,1,T] text_emb) <int64 axis = {{2}}> {{
            ids = Cast<to=1>(text_ids)
            place = CumSum(text_mask, axis)
            placed = Mul(ids, place)
            style = ReduceMean<keepdims=0>(style_ttl)
            styled = Add(placed, style)
            text_emb = Sin(styled)
        }}""",
    "vector_estimator": """g (float[1,4,L] noisy_latent, float[1,1,T] text_emb, float[1,2,3] style_ttl,
            float[1,1,T] text_mask, float[1,1,L] latent_mask, float[1] current_step, float[1] total_step)
        => (float[1,4,L] denoised_latent) <float keep = {0.4}> {
            masked = Mul(text_emb, text_mask)
            text = ReduceMean<keepdims=0>(masked)
            style = ReduceMean<keepdims=0>(style_ttl)
            progress = Div(current_step, total_step)
            moved = Sum(noisy_latent, text, style, progress)
            kept = Mul(moved, keep)
            denoised_latent = Mul(kept, latent_mask)
        }""",
    "vocoder": f"""g (float[1,4,L] latent) => (float[1,S] wav_tts) <int64[2] shape = {{1, -1}}> {{
            bounded = Tanh(latent)
            waves = ConvTranspose<strides=[{_FRAME_SIZE}]>(bounded, tones)
            wav_tts = Reshape(waves, shape)
        }}""",
}


def write_model(folder):
    """Fill a folder for `engines.supertonic.model_dir`, and return it."""
    (folder / "onnx").mkdir(parents=True)
    (folder / "voice_styles").mkdir()
    cycles = 15 * np.arange(1, _CHANNELS + 1)[:, None, None]
    tones = 0.15 * np.sin(2 * np.pi * cycles * np.arange(_FRAME_SIZE) / _FRAME_SIZE).astype(np.float32)
    for name, text in _GRAPHS.items():
        model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> {text}')
        if name == "vocoder":
            model.graph.initializer.append(onnx.numpy_helper.from_array(tones, "tones"))
        onnx.save(model, folder / "onnx" / f"{name}.onnx")
    config = {
        "ae": {"sample_rate": SAMPLE_RATE, "base_chunk_size": _FRAME_SIZE // 2},
        "ttl": {"chunk_compress_factor": 2, "latent_dim": _CHANNELS // 2},
    }
    (folder / "onnx" / "tts.json").write_text(json.dumps(config))
    # Latin letters and their accents.
    indexer = [code - 32 if 32 <= code < 0x370 else -1 for code in range(65536)]
    (folder / "onnx" / "unicode_indexer.json").write_text(json.dumps(indexer))
    for number, voice in enumerate(VOICES, 1):
        style = {
            key: {"dims": [1, 2, 3], "data": [[[level * number] * 3] * 2]}
            for key, level in (("style_ttl", 0.3), ("style_dp", 0.1))
        }
        (folder / "voice_styles" / f"{voice}.json").write_text(json.dumps(style))
    return folder
