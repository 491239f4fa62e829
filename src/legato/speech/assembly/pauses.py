"""How long each pause is, and the breath that may end one."""

import functools

import numpy as np

from legato.config.speech import PauseSettings
from legato.events import Samples
from legato.text.units import Strength

_START = {"en": 0.120, "zh": 0.180}
#: Variance of one measured gap, in s². English gaps are the steadier.
_OBSERVATION_NOISE = {"en": 0.7 * 0.1**2, "zh": 0.1**2}
_BOUNDS = {"en": (0.08, 0.32), "zh": (0.12, 0.40)}
_MOTION = np.array([[1.0, 1.0], [0.0, 0.5]])  # drift dies away, or one odd gap would tilt all that follow
_PROCESS_NOISE = np.diag([0.015**2, 0.004**2])
#: Between two voices inside one clause.
_HANDOVER_SECONDS = 0.02

BREATH_SECONDS = 0.26
#: A sentence that takes this long gets a breath before it.
LONG_SENTENCE_SECONDS = 4.0
_BREATH_PEAK = 0.012


class Pauses:
    """One stream's pauses. A Kalman filter over length and drift follows the voice's own sentence gaps."""

    def __init__(self, settings: PauseSettings, speed: float) -> None:
        self._settings = settings
        self._speed = speed
        # The length is kept as an offset from the language's start, so that languages can alternate.
        self._state = np.zeros(2)
        self._covariance = np.diag([0.04**2, 0.005**2])

    def length(self, ending: Strength | None, language: str) -> float:
        if ending is None:
            return _HANDOVER_SECONDS
        if ending is Strength.CLAUSE:
            return self._settings.clause / self._speed
        sentence = self._settings.sentence
        if sentence is None:
            family = _family(language)
            sentence = float(np.clip(_START[family] + self._state[0], *_BOUNDS[family])) / self._speed
        return max(sentence, self._settings.paragraph / self._speed * (ending is Strength.PARAGRAPH))

    def observe(self, gap: float, language: str) -> None:
        """Take in the silence that the voice itself put between two sentences."""
        family = _family(language)
        measured = float(np.clip(gap * self._speed, *_BOUNDS[family])) - _START[family]
        state = _MOTION @ self._state
        covariance = _MOTION @ self._covariance @ _MOTION.T + _PROCESS_NOISE
        gain = covariance[:, 0] / (covariance[0, 0] + _OBSERVATION_NOISE[family])
        self._state = state + gain * (measured - state[0])
        self._covariance = covariance - np.outer(gain, covariance[0])


def _family(language: str) -> str:
    return "zh" if language == "zh" else "en"


def breath_gain(settings: PauseSettings, active_streams: int) -> float:
    """Fixed when a stream opens. Zero if breaths are off."""
    crowding = 0.8 / (1 + 0.3 * active_streams) if settings.breath_scales_with_streams else 1.0
    return settings.breath_gain * crowding if settings.breath else 0.0


@functools.lru_cache(8)
def breath(rate: int) -> Samples:
    """An intake of air: noise around the vocal tract's open resonances, swelling slowly and ending fast."""
    count = round(BREATH_SECONDS * rate)
    hertz = np.fft.rfftfreq(count, 1 / rate)
    colour = np.exp(-(((hertz - 1500) / 700) ** 2)) + 0.5 * np.exp(-(((hertz - 2800) / 900) ** 2))
    noise = np.fft.irfft(np.fft.rfft(np.random.default_rng(0).standard_normal(count)) * colour, count)
    shaped = noise * np.sin(np.pi * np.linspace(0, 1, count) ** 1.4) ** 2
    samples: Samples = (shaped * _BREATH_PEAK / np.abs(shaped).max()).astype(np.float32)
    samples.flags.writeable = False
    return samples
