"""What the local engines beyond Piper share."""

import difflib
import importlib.util
from collections.abc import Collection
from pathlib import Path

import numpy as np

from legato.errors import EngineFailed, UnknownVoice
from legato.events import Samples
from legato.scheduling.cpus import usable_cpus

#: Yielding this ends a step, so that a more urgent stream can have the worker.
NO_SOUND: Samples = np.zeros(0, np.float32)
NO_SOUND.flags.writeable = False

_MOST_THREADS = 4


def thread_count() -> int:
    """These models finish a whole phrase before any of it sounds, so the cores go to one step."""
    return max(1, min(_MOST_THREADS, int(usable_cpus())))


def has_module(name: str) -> bool:
    try:
        return importlib.util.find_spec(name) is not None
    except ImportError:
        return False


def missing_extra(what: str, extra: str, note: str = "") -> EngineFailed:
    return EngineFailed(
        f"{what} the {extra} extra{note}. In the checkout, run: "
        f'uv sync --extra {extra} (or pip install ".[{extra}]")'
    )


def files_by_name(folder: Path, suffix: str) -> dict[str, Path]:
    """Voice names are looked up in this and never joined to a path, so none can leave the folder."""
    return {path.stem: path for path in sorted(folder.glob(f"*{suffix}")) if path.is_file()}


def unknown_voice(engine: str, voice: str, known: Collection[str]) -> UnknownVoice:
    by_lower_case = {name.lower(): name for name in known}
    close = [by_lower_case[name] for name in difflib.get_close_matches(voice.lower(), by_lower_case, 3, 0.5)]
    hint = f"Did you mean {' or '.join(close)}?" if close else f"Use one of {', '.join([*known][:10])}."
    return UnknownVoice(f"{engine} has no voice {voice!r:.80}. {hint}", param="voice")
