"""The shapes of fades."""

from functools import lru_cache
from typing import Literal

import numpy as np

from legato.events import Samples


@lru_cache(maxsize=256)
def ramp(window: Literal["hann", "blackman", "tukey"], length: int) -> Samples:
    """The rising half of a window, from 0 to 1. Reverse it to fade out. The array is shared and read-only."""
    position = np.linspace(0.0, 1.0, length)
    if window == "tukey":
        # With the usual alpha of 0.5, it rises as a Hann window does in half the time and then stays flat.
        position = np.minimum(2 * position, 1.0)
    if window == "blackman":
        curve = 0.42 - 0.5 * np.cos(np.pi * position) + 0.08 * np.cos(2 * np.pi * position)
    else:
        curve = 0.5 - 0.5 * np.cos(np.pi * position)
    gains: Samples = np.clip(curve, 0.0, 1.0).astype(np.float32)
    gains.flags.writeable = False
    return gains
