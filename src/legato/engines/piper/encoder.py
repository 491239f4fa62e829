"""Runs the derived encoder: from phoneme ids to a duration and a spread of latents for each."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from legato.engines.piper import layout
from legato.inference import sessions
from legato.inference.kernel.network import Network
from legato.inference.kernel.storage import load_chain

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Tensors = Mapping[str, NDArray[Any]]

# The encoder takes about 25 ms of one core for this many ids. More are encoded in several steps.
_IDS_PER_STEP = 300
#: Those of a first step, which is where the encoder's time counts most.
_USUAL_IDS = 40


def open_network(path: Path, usual_frames: int, device: str) -> Network:
    kernel = not path.with_name(layout.NO_KERNEL).exists()
    return Network(load_chain(path), usual_frames, device, kernel, precise=True)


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


class _EncoderPart:
    """Attention on onnxruntime, and then the convolutions that follow it, if any, on the kernel."""

    def __init__(self, path: Path, device: str) -> None:
        self._session = sessions.onnx_session(path, device=device, arena=True)
        self.inputs: list[str] = [value.name for value in self._session.get_inputs()]
        self.outputs: list[str] = [value.name for value in self._session.get_outputs()]
        self._start = None
        if self.outputs[0].startswith(layout.HIDDEN):
            feed_forward = path.with_suffix(Path(layout.FEED_FORWARD).suffix)
            self._start = open_network(feed_forward, _USUAL_IDS, device).start()

    def run(self, tensors: Tensors, urgent: bool) -> Tensors:
        results = self._session.run(self.outputs, {name: tensors[name] for name in self.inputs})
        if start := self._start:
            _, results[0] = start.network.run(start, {"x": results[0]}, last=True, urgent=urgent)
        return dict(zip(self.outputs, results, strict=True))


class EncodingJob:
    def __init__(self, graphs: list[_EncoderPart], tensors: Tensors, length: int) -> None:
        self._left = deque(graphs)
        self._tensors = dict(tensors)
        self._length = length
        self._graphs_per_step = max(1, len(graphs) * _IDS_PER_STEP // length)

    def advance(self, *, urgent: bool = False) -> EncoderOutput | None:
        """Do one step's worth. None means that there is more to do."""
        tensors = self._tensors
        for _ in range(min(self._graphs_per_step, len(self._left))):
            tensors.update(self._left.popleft().run(tensors, urgent))
        if self._left:
            return None
        means, log_spreads = (tensors[name].reshape(self._length, -1) for name in ("means", "log_spreads"))
        return EncoderOutput(means, log_spreads, tensors["durations"].reshape(-1))


class TextEncoder:
    def __init__(self, folder: Path, device: str = "cpu") -> None:
        self._graphs = [_EncoderPart(path, device) for path in layout.encoder_files(folder)]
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
