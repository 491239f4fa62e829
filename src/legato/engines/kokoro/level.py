"""How loud a voice is made."""

import numpy as np

from legato.engines.kokoro.layout import SAMPLE_RATE
from legato.events import Samples

#: -18 dBFS over the frames that hold speech, as for Piper's voices.
SPEECH_LEVEL = 0.125
#: A sentence of a word or two can be 6 dB off its voice's level. It is brought to within 1 dB.
SHORT_FRAMES = 40
_LEEWAY = 1.12


def speech_level(samples: Samples) -> float:
    """The RMS of the 20 ms frames that are within 30 dB of the loudest."""
    frame = SAMPLE_RATE // 50
    power = np.square(np.pad(samples, (0, frame - len(samples) % frame))).reshape(-1, frame).mean(axis=1)
    return float(np.sqrt(power[power >= power.max() / 1000].mean()))


def gain_for(samples: Samples) -> float:
    """One gain for all that a voice says, so that its own stress and emphasis are kept."""
    return float(np.clip(SPEECH_LEVEL / (speech_level(samples) + 1e-9), 0.25, 4))


def correction(samples: Samples) -> float:
    """A further gain for a short sentence."""
    gain = gain_for(samples)
    return gain / min(max(gain, 1 / _LEEWAY), _LEEWAY)
