"""Runs Kokoro's graph, a stage at a time."""

from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from legato.engines.kokoro.tensors import DURATIONS, FRAMES, WAVEFORM
from legato.engines.local import NO_SOUND, thread_count
from legato.events import Samples
from legato.inference import models, sessions

SAMPLE_RATE = 24000
FRAME_SECONDS = 600 / SAMPLE_RATE
#: Changes with the way that the stages are made.
_CONVERSION = 2
_PADDING_ID = 0


class PhraseSound(NamedTuple):
    samples: Samples
    #: When each token starts, and the last one ends.
    boundaries: NDArray[np.float64]


class KokoroModel:
    """Shared by all voices and streams."""

    def __init__(self, source: Path, digest: str, data_dir: Path, device: str) -> None:
        def build(folder: Path) -> None:
            # The onnx package is slow to import, and only the first run needs it.
            from legato.engines.kokoro.convert import write_stages

            write_stages(source, folder)

        self.digest = digest
        folder = models.derived(data_dir, f"kokoro-{digest[:16]}-{_CONVERSION}", build)
        # Without the process's shared arena, a long sentence fragments the heap by gigabytes.
        self._stages = [
            sessions.onnx_session(path, device=device, threads=thread_count(), arena=True)
            for path in sorted(folder.glob("*.onnx"))
        ]
        sessions.release_memory()
        self._inputs = [[value.name for value in stage.get_inputs()] for stage in self._stages]
        self._outputs = [[value.name for value in stage.get_outputs()] for stage in self._stages]
        self._last_use = {name: number for number, names in enumerate(self._inputs) for name in names}

    def speak(
        self, ids: Sequence[int], styles: Samples, speed: float
    ) -> Generator[Samples, None, PhraseSound]:
        """Yields no sound after each stage, and returns all of it. A voice has a style for each length."""
        values: dict[str, NDArray[Any]] = {
            "input_ids": np.array([[_PADDING_ID, *ids, _PADDING_ID]], np.int64),
            "style": styles[min(len(ids), len(styles)) - 1][None],
            "speed": np.ones(1, np.float32),
        }
        for number, stage in enumerate(self._stages):
            if number == 1:
                frames = values[FRAMES] = _frames(values[DURATIONS], speed)
            if number:
                yield NO_SOUND
            outputs = self._outputs[number]
            feed = {name: values[name] for name in self._inputs[number]}
            values.update(zip(outputs, stage.run(outputs, feed), strict=True))
            values = {name: value for name, value in values.items() if self._last_use.get(name) != number}
        return PhraseSound(
            values[WAVEFORM].ravel(), np.cumsum(frames[0, :-1], dtype=np.float64) * FRAME_SECONDS
        )


def _frames(durations: NDArray[np.float32], speed: float) -> NDArray[np.float32]:
    """Whole frames for each token. Most last one to three, so plain rounding would miss a speed by 10%."""
    natural: NDArray[np.float32] = np.maximum(np.rint(durations), 1)
    if speed == 1:
        return natural
    scales = np.linspace(0.7, 1.3, 121, dtype=np.float32)[:, None] / np.float32(speed)
    choices = np.maximum(np.rint(durations * scales), 1)
    best = np.abs(choices[:, 1:].sum(axis=1) - natural[0, 1:].sum() / speed).argmin()
    return choices[best : best + 1]
