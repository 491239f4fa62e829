"""A chain as a file. It is a ZIP archive, whose checksums show any damage."""

import io
import json
import zipfile
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from legato.inference.kernel.chain import (
    Array,
    ChainInput,
    ChainSignal,
    ChannelSelection,
    Convolution,
    Layer,
    in_order,
)

_TYPES = {kind.__name__: kind for kind in (ChainInput, Layer, ChannelSelection, Convolution)}


def save_chain(result: ChainSignal, path: Path) -> None:
    numbers = {signal: number for number, signal in enumerate(in_order(result))}
    arrays: dict[str, Any] = {}

    def describe(item: Any) -> dict[str, Any]:
        given = {each.name: encode(getattr(item, each.name)) for each in fields(item) if each.init}
        return {"type": type(item).__name__, "fields": given}

    def encode(value: Any) -> Any:
        if isinstance(value, ChainSignal):
            return {"signal": numbers[value]}
        if isinstance(value, np.ndarray):
            name = f"array{len(arrays)}"
            arrays[name] = value.astype(np.float32) if value.dtype.kind == "f" else value
            return {"array": name}
        if isinstance(value, tuple):
            return [encode(each) for each in value]
        if isinstance(value, np.generic):
            return value.item()
        return describe(value) if is_dataclass(value) else value

    description = json.dumps([describe(signal) for signal in numbers]).encode()
    with path.open("wb") as file:
        np.savez(file, signals=np.frombuffer(description, np.uint8), **arrays)


def load_chain(path: Path) -> ChainSignal:
    """Raises OSError if the file cannot be read, and ValueError if it is no sound chain."""
    signals: list[ChainSignal] = []

    def read(name: str) -> Array:
        # Whole, since the checksum is compared only at the end, which a damaged header could stop short of.
        array: Array = np.load(io.BytesIO(archive.read(f"{name}.npy")))
        return array

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(decode, value))
        if not isinstance(value, dict):
            return value
        if "signal" in value:
            return signals[value["signal"]]
        if "array" in value:
            return read(value["array"])
        return _TYPES[value["type"]](**{name: decode(each) for name, each in value["fields"].items()})

    try:
        with zipfile.ZipFile(path) as archive:
            for description in json.loads(read("signals").tobytes()):
                signals.append(decode(description))
        return signals[-1]
    except (OSError, MemoryError):
        raise
    except Exception as error:  # Damage can send the archive to any decompressor, each with its own errors.
        raise ValueError(f"{path.name} is damaged") from error
