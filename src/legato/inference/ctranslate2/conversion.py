"""Converts Whisper and Llama checkpoints from safetensors to CTranslate2 in int8, without PyTorch."""

import hashlib
import importlib
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from ctranslate2 import specs
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from tokenizers import Tokenizer

from legato.errors import EngineFailed
from legato.inference.models import derived, fetch

# Raise it when the conversion changes, so that older results are not used.
_VERSION = 1
_Weights: TypeAlias = Callable[[str], NDArray[np.float32]]


def model_file(source: str, filename: str) -> Path:
    """A file of a model, which is a folder or else a Hugging Face repository."""
    folder = Path(source).expanduser()
    if not folder.is_dir():
        return fetch(source, filename)
    if not (folder / filename).is_file():
        raise EngineFailed(f"The model in {folder} has no {filename}. Copy the model's whole folder.")
    return folder / filename


def converted(source: str, data_dir: Path) -> Path:
    """A folder with the checkpoint as CTranslate2 loads it, and its tokenizer.json. Made once; blocks."""
    name, folder = source, Path(source).expanduser()
    if folder.is_dir():
        weights = model_file(source, "model.safetensors").resolve()
        stamp = f"{weights} {weights.stat().st_size} {weights.stat().st_mtime_ns}"
        name = hashlib.sha256(stamp.encode()).hexdigest()[:16]
    key = f"{name.replace('/', '--')}-int8-v{_VERSION}"
    return derived(data_dir, key, lambda target: _convert(source, target))


def _convert(source: str, target: Path) -> None:
    # This teaches NumPy bfloat16, in which many checkpoints come.
    importlib.import_module("ml_dtypes")
    try:
        config = json.loads(model_file(source, "config.json").read_bytes())
        config |= json.loads(model_file(source, "generation_config.json").read_bytes())
        describe = {"whisper": _whisper, "llama": _llama}[config["model_type"]]
        tokenizer = model_file(source, "tokenizer.json")
        with safe_open(model_file(source, "model.safetensors"), "numpy") as tensors:
            spec = describe(config, lambda name: tensors.get_tensor(f"model.{name}").astype(np.float32))
        spec.register_vocabulary(_vocabulary(tokenizer, config["vocab_size"]))
        spec.validate()
    except (KeyError, ValueError, SafetensorError) as error:
        raise EngineFailed(
            f"Cannot convert the model {source} ({type(error).__name__}: {error}). "
            "Download it again, or name one that is already in CTranslate2's format."
        ) from error
    spec.optimize("int8")
    spec.save(str(target))
    shutil.copyfile(tokenizer, target / "tokenizer.json")


def _vocabulary(path: Path, size: int) -> list[str]:
    tokenizer = Tokenizer.from_file(str(path))
    known = tokenizer.get_vocab_size()
    # One token is the empty string, by which CTranslate2 knows a multilingual Whisper.
    tokens = [tokenizer.id_to_token(index) or "" for index in range(min(known, size))]
    # Older Whisper tokenizers leave out the timestamps, which come last.
    return tokens + [f"<|{index * 0.02:.2f}|>" for index in range(size - known)]


def _whisper(config: dict[str, Any], weights: _Weights) -> Any:
    spec = specs.WhisperSpec(
        config["encoder_layers"],
        config["encoder_attention_heads"],
        config["decoder_layers"],
        config["decoder_attention_heads"],
    )
    spec.config.suppress_ids = config["suppress_tokens"]
    spec.config.suppress_ids_begin = config["begin_suppress_tokens"]
    spec.config.lang_ids = sorted(config.get("lang_to_id", {}).values())
    spec.config.alignment_heads = config.get("alignment_heads", [])
    _set_linear(spec.encoder.conv1, weights, "encoder.conv1")
    _set_linear(spec.encoder.conv2, weights, "encoder.conv2")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = weights("decoder.embed_tokens.weight")
    for name, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        stack.position_encodings.encodings = weights(f"{name}.embed_positions.weight")
        _set_norm(stack.layer_norm, weights, f"{name}.layer_norm")
        for index, layer in enumerate(stack.layer):
            at = f"{name}.layers.{index}"
            _set_attention(layer.self_attention, weights, f"{at}.self_attn", "qkv")
            if name == "decoder":
                _set_attention(layer.attention, weights, f"{at}.encoder_attn", "q", "kv")
            _set_linear(layer.ffn.linear_0, weights, f"{at}.fc1")
            _set_linear(layer.ffn.linear_1, weights, f"{at}.fc2")
            _set_norm(layer.ffn.layer_norm, weights, f"{at}.final_layer_norm")
    return spec


def _set_linear(spec: Any, weights: _Weights, name: str) -> None:
    spec.weight, spec.bias = weights(f"{name}.weight"), weights(f"{name}.bias")


def _set_norm(spec: Any, weights: _Weights, name: str) -> None:
    spec.gamma, spec.beta = weights(f"{name}.weight"), weights(f"{name}.bias")


def _set_attention(spec: Any, weights: _Weights, name: str, *groups: str) -> None:
    """Each group names the projections that CTranslate2 does as one product."""
    # Whisper's keys have no bias.
    no_bias = np.zeros_like(weights(f"{name}.q_proj.bias"))
    for linear, group in zip(spec.linear[:-1], groups, strict=True):
        linear.weight = np.concatenate([weights(f"{name}.{part}_proj.weight") for part in group])
        linear.bias = np.concatenate(
            [no_bias if part == "k" else weights(f"{name}.{part}_proj.bias") for part in group]
        )
    _set_linear(spec.linear[-1], weights, f"{name}.out_proj")
    _set_norm(spec.layer_norm, weights, f"{name}_layer_norm")


def _llama(config: dict[str, Any], weights: _Weights) -> Any:
    if not config["tie_word_embeddings"] or config.get("rope_scaling"):
        raise ValueError("only tied embeddings and plain rotary positions are supported")
    spec = specs.TransformerDecoderModelSpec.from_config(
        config["num_hidden_layers"],
        config["num_attention_heads"],
        activation=specs.Activation.SWISH,
        pre_norm=True,
        ffn_glu=True,
        rms_norm=True,
        rotary_dim=0,
        rotary_interleave=False,
        rotary_base=config["rope_theta"],
        num_heads_kv=config["num_key_value_heads"],
    )
    spec.config.layer_norm_epsilon = config["rms_norm_eps"]
    spec.config.bos_token, spec.config.eos_token = "<|im_start|>", "<|im_end|>"
    spec.config.unk_token = "<|endoftext|>"
    decoder = spec.decoder
    decoder.scale_embeddings = False
    decoder.embeddings.weight = decoder.projection.weight = weights("embed_tokens.weight")
    decoder.layer_norm.gamma = weights("norm.weight")
    for index, layer in enumerate(decoder.layer):
        at, attention = f"layers.{index}", layer.self_attention
        attention.layer_norm.gamma = weights(f"{at}.input_layernorm.weight")
        attention.linear[0].weight = np.concatenate(
            [weights(f"{at}.self_attn.{part}_proj.weight") for part in "qkv"]
        )
        attention.linear[1].weight = weights(f"{at}.self_attn.o_proj.weight")
        layer.ffn.layer_norm.gamma = weights(f"{at}.post_attention_layernorm.weight")
        layer.ffn.linear_0.weight = weights(f"{at}.mlp.gate_proj.weight")
        layer.ffn.linear_0_noact.weight = weights(f"{at}.mlp.up_proj.weight")
        layer.ffn.linear_1.weight = weights(f"{at}.mlp.down_proj.weight")
    return spec
