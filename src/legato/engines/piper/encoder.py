"""Runs the derived encoder: from phoneme ids to a duration and a spread of latents for each."""

from collections import deque
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from legato.engines.piper import layout
from legato.engines.piper.graph import Graph, Tensors
from legato.inference import sessions

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]

# The encoder takes about 25 ms of one core for this many ids. More are encoded in several steps.
_IDS_PER_STEP = 300


def speaker_vectors(folder: Path, speaker: int) -> Tensors:
    """What this speaker adds to the layers of the other graphs."""
    if not (folder / layout.SPEAKER).exists():
        return {}
    inputs = {"sid": np.array([speaker], np.int64)}
    session = sessions.onnx_session(folder / layout.SPEAKER)
    vectors = zip(session.get_outputs(), session.run(None, inputs), strict=True)
    return inputs | {output.name: vector.reshape(-1) for output, vector in vectors}


def latents(means: Floats, log_spreads: Floats, frames: Ints, noise: Floats) -> Floats:
    """One row for each frame: its id's mean, plus noise scaled by its id's spread."""
    spreads: Floats = np.repeat(np.exp(log_spreads), frames, axis=0)
    return np.repeat(means, frames, axis=0) + noise * spreads


@dataclass(frozen=True, slots=True, eq=False)
class EncoderOutput:
    """One row for each id."""

    means: Floats
    log_spreads: Floats
    durations: Floats

    def frames(self, length_scale: float, speed: float) -> Ints:
        """Whole frames for each id. Rounding up adds a fifth, so just dividing would miss the speed."""

        def scaled(scale: float) -> Ints:
            return np.asarray(np.ceil(self.durations * np.float32(scale)), np.int64)

        if speed == 1:
            return scaled(length_scale)
        goal = scaled(length_scale).sum() / speed
        low, high = 0.0, 4 * length_scale / speed
        for _ in range(14):
            middle = (low + high) / 2
            low, high = (middle, high) if scaled(middle).sum() < goal else (low, middle)
        return scaled(high)


class EncodingJob:
    def __init__(self, graphs: list[Graph], tensors: Tensors, length: int) -> None:
        self._left = deque(graphs)
        self._tensors = dict(tensors)
        self._length = length
        self._graphs_per_step = max(1, len(graphs) * _IDS_PER_STEP // length)

    def advance(self, *, urgent: bool = False) -> EncoderOutput | None:
        """Do one step's worth. None means that there is more to do."""
        tensors = self._tensors
        for _ in range(min(self._graphs_per_step, len(self._left))):
            graph = self._left.popleft()
            tensors.update(zip(graph.outputs, graph.run(tensors, urgent=urgent), strict=True))
        if self._left:
            return None
        means, log_spreads = (tensors[name].reshape(self._length, -1) for name in ("means", "log_spreads"))
        return EncoderOutput(means, log_spreads, tensors["durations"].reshape(-1))


class TextEncoder:
    def __init__(self, folder: Path, device: str = "cpu", threads: int = 1) -> None:
        self._graphs = [Graph(path, device, threads) for path in layout.encoder_files(folder)]
        made = {name for graph in self._graphs for name in graph.outputs}
        needed = {name for graph in self._graphs for name in graph.inputs if name.startswith(layout.HIDDEN)}
        if not needed | {"durations"} <= made:
            raise FileNotFoundError(f"A part of the encoder is missing from {folder}.")

    def start(self, ids: Ints, noise: Floats, speaker: Tensors) -> EncodingJob:
        """`noise` has two columns and a row for each id, and is already scaled."""
        tensors: Tensors = {
            "input": ids[None],
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.ones(3, np.float32),
            "duration_noise": np.ascontiguousarray(noise.T[None]),
        }
        return EncodingJob(self._graphs, {**tensors, **speaker}, len(ids))
