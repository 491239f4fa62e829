"""Smart Turn's weights for tests, from the PyPI package pipecat-ai, in which its makers ship them."""

import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import platformdirs
from filelock import FileLock

PACKAGE = "pipecat-ai==1.19.0"
_FILE = "pipecat/audio/turn/smart_turn/data/smart-turn-v3.2-cpu.onnx"
_UV = Path(__file__).parents[2] / "scripts" / "uv"


@cache
def model_file():
    """A file for `conversation.turn_model`. Fetched once."""
    path = Path(platformdirs.user_cache_dir("legato-tests", ensure_exists=True)) / Path(_FILE).name
    with FileLock(f"{path}.lock"):
        if not path.is_file():
            with tempfile.TemporaryDirectory(dir=path.parent) as work:
                install = ["pip", "install", "--quiet", "--no-deps", "--python", sys.executable]
                subprocess.run([_UV, *install, "--target", work, PACKAGE], check=True)
                Path(work, _FILE).rename(path)
    return str(path)
