"""Finds a voice's derived graphs in the cache, or has them made."""

import os
import subprocess
import sys
from pathlib import Path

from legato.engines.piper import layout
from legato.errors import EngineFailed
from legato.inference import models
from legato.inference.kernel.library import native_kernel


def converted(model: Path, data_dir: Path) -> Path:
    """The folder for this model's content, whatever its name or place."""
    # A conversion is checked on what will run it, and the two ways round differently.
    runtime = "kernel" if native_kernel() else "onnx"
    try:
        key = f"piper{layout.VERSION}-{runtime}-{models.digest(model)[:24]}"
    except OSError as error:
        raise EngineFailed(f"Cannot read {model}: {error.strerror}.") from error
    return models.derived(data_dir, key, lambda folder: _convert(model, folder))


def _convert(model: Path, folder: Path) -> None:
    # Another process, so that the several copies of the weights that this takes go back to the system.
    command = [sys.executable, "-P", "-m", "legato.engines.piper.convert", str(model), str(folder)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(path for path in sys.path if path)}
    result = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if result.returncode:
        said = result.stderr.decode(errors="replace").strip().splitlines()
        raise EngineFailed(
            f"Could not prepare {model} ({said[-1] if said else f'exit status {result.returncode}'}). "
            "That needs 1 GB of free memory, and twice the model's size in data_dir."
        )
