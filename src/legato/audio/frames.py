"""Arrays to PyAV's frames and back, without the overhead of its general conversions."""

from collections.abc import Iterable
from typing import TypeVar

import av
import numpy as np
from numpy.typing import NDArray

from legato.events import Pcm, Samples

_Sample = TypeVar("_Sample", np.int16, np.float32)


def to_frame(audio: Pcm | Samples, sample_rate: int) -> av.AudioFrame:
    frame = av.AudioFrame("s16" if audio.dtype == np.int16 else "flt", "mono", len(audio))
    frame.planes[0].update(audio.tobytes())
    frame.sample_rate = sample_rate
    return frame


def from_frames(frames: Iterable[av.AudioFrame], dtype: type[_Sample]) -> NDArray[_Sample]:
    """Join mono frames that have this type of sample."""
    size = np.dtype(dtype).itemsize
    joined = bytearray().join(memoryview(frame.planes[0])[: size * frame.samples] for frame in frames)
    return np.frombuffer(joined, dtype)
