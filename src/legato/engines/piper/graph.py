"""A derived graph that runs on one core, or on more when a listener waits and they are free."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from legato.inference import sessions

Tensors = Mapping[str, NDArray[Any]]

_CORES = os.cpu_count() or 1


class Graph:
    """A session's threads are fixed, so this holds two, at the price of a second copy of the weights.

    The one for more cores may be of another graph, `urgent_path`, with the same inputs and outputs.
    """

    def __init__(self, path: Path, device: str, threads: int, urgent_path: Path | None = None) -> None:
        self._threads = threads if device == "cpu" else 1
        self._narrow = self._wide = sessions.onnx_session(path, device=device, arena=True)
        if self._threads > 1:
            self._wide = sessions.onnx_session(urgent_path or path, threads=threads, arena=True, spin=True)
        self.inputs: list[str] = [value.name for value in self._narrow.get_inputs()]
        self.outputs: list[str] = [value.name for value in self._narrow.get_outputs()]

    def run(self, tensors: Tensors, *, urgent: bool) -> list[NDArray[Any]]:
        """The outputs, in order. Tensors that are not among the inputs are ignored."""
        # With a core short, two threads took two to three times as long as one.
        session = self._wide if urgent and idle_cores() >= self._threads - 1 else self._narrow
        results: list[NDArray[Any]] = session.run(self.outputs, {name: tensors[name] for name in self.inputs})
        return results


def idle_cores() -> int:
    """The cores less the threads that want one at this instant. Only Linux says; elsewhere, assume half."""
    try:
        running = int(os.pread(_load_file(), 128, 0).split()[3].partition(b"/")[0])
    except (OSError, ValueError, IndexError, AttributeError):
        return _CORES // 2
    # A sandbox that does not count reports none, although this thread is one.
    return _CORES - running if running else _CORES // 2


@functools.cache
def _load_file() -> int:
    return os.open("/proc/loadavg", os.O_RDONLY)
