"""Kokoro's text side: from phoneme ids to a duration for each, and the latents of every frame."""

from collections.abc import Generator
from pathlib import Path

import numpy as np

from legato.engines.kokoro import layout
from legato.engines.streaming.model import Floats, Ints
from legato.inference import sessions
from legato.scheduling.cpus import usable_cpus

#: ALBERT knows no more positions than this.
_MOST_IDS = 512
_NO_MASK = np.zeros(1, np.float32)
#: The time that each graph takes, in that of one layer of ALBERT.
_TEXT_COST, _TIMING_COST, _PROSODY_COST = 2, 2, 7
#: All the graphs for 60 ids, so that a sentence's first words take one step.
_COST_PER_STEP = 60 * (layout.ALBERT_LAYERS + _TEXT_COST + _TIMING_COST + _PROSODY_COST)


def style_for(styles: Floats, phonemes: int) -> Floats:
    """A voice has one for each length of phrase. That of a longer one slows a short phrase by a quarter."""
    return styles[None, min(max(phonemes, 1), len(styles)) - 1]


def whole_frames(durations: Floats, speed: float) -> Floats:
    """Whole frames for each token. Most last one to three, so plain rounding would miss a speed by 10%."""
    natural: Floats = np.maximum(np.rint(durations), 1)
    if speed == 1:
        return natural
    scales = np.linspace(0.7, 1.3, 121, dtype=np.float32)[:, None] / np.float32(speed)
    choices = np.maximum(np.rint(durations * scales), 1)
    best = np.abs(choices[:, 1:].sum(axis=1) - natural[0, 1:].sum() / speed).argmin()
    return choices[best : best + 1]


class KokoroEncoder:
    """Shared by all voices and streams."""

    def __init__(self, folder: Path, device: str) -> None:
        threads = 2 if usable_cpus() >= 2 else 1
        self._embedding, self._albert, self._text, self._timing, self._prosody = (
            sessions.onnx_session(folder / name, device=device, threads=threads, arena=True)
            for name in (layout.EMBEDDING, layout.ALBERT, layout.TEXT, layout.TIMING, layout.PROSODY)
        )

    def steps(self, ids: Ints, styles: Floats, speed: float) -> Generator[tuple[Ints, Floats] | None]:
        """Yields None after each step but the last, and then the frames of each id, and the latents."""
        spent = 0

        def spend(cost: int) -> list[None]:
            """End the step first if this would make it too long."""
            nonlocal spent
            full = spent > 0 and spent + cost * len(ids) > _COST_PER_STEP
            spent = cost * len(ids) + (0 if full else spent)
            return [None] * full

        parts = []
        for part in np.array_split(ids, -(-len(ids) // _MOST_IDS)):
            (hidden,) = self._embedding.run(None, {"input_ids": part[None]})
            # Its layers share their weights. As one graph, each would hold and fetch a copy of its own.
            for _ in range(layout.ALBERT_LAYERS):
                yield from spend(1)
                (hidden,) = self._albert.run(None, {"hidden": hidden, "mask": _NO_MASK})
            parts.append(hidden)
        yield from spend(_TEXT_COST)
        (text,) = self._text.run(None, {"input_ids": ids[None]})
        yield from spend(_TIMING_COST)
        style = style_for(styles, len(ids) - 2)
        manner, durations = self._timing.run(None, {"hidden": np.hstack(parts), "style": style})
        frames = whole_frames(durations, speed)[0].astype(np.int64)
        yield from spend(_PROSODY_COST)
        contours = self._prosody.run(None, {"manner": manner.repeat(frames, axis=2), "style": style})
        yield (
            frames,
            np.hstack([text[0].T.repeat(frames, axis=0), *(each.reshape(-1, 2) for each in contours)]),
        )
