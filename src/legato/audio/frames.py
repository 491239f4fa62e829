"""Mono PCM to PyAV's frames and back, without the overhead of its general conversions."""

from collections.abc import Iterable

import av
import numpy as np

from legato.events import Pcm


def to_frame(pcm: Pcm, sample_rate: int) -> av.AudioFrame:
    frame = av.AudioFrame("s16", "mono", len(pcm))
    frame.planes[0].update(pcm.tobytes())
    frame.sample_rate = sample_rate
    return frame


def from_frames(frames: Iterable[av.AudioFrame]) -> Pcm:
    joined = bytearray().join(memoryview(frame.planes[0])[: 2 * frame.samples] for frame in frames)
    return np.frombuffer(joined, np.int16)
