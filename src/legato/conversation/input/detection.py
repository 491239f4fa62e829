"""Runs the VAD for one microphone, and rests it while the room is quiet."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np

from legato.audio.pcm import to_samples
from legato.events import Pcm

#: Silero's VAD loses sensitivity in silence: "No" scored 0.94 after one second of it, and 0.46 after twenty.
#: So it rests after this many frames under this probability, and wakes with a new state.
_REST_AFTER, _QUIET = 48, 0.2
#: A new state misses a word that begins at once, so it first hears this many frames from before.
_LEAD_IN = 8
#: A frame wakes it with twice the room's power. Over -45 dBFS every frame does, and under -72 dBFS none.
_RISE, _ALWAYS_WAKES, _NEVER_WAKES = 2.0, 10**-4.5, 10**-7.2


class ActivityDetector(Protocol):
    def feed(self, pcm: Pcm) -> list[float]: ...


class RestingDetector:
    """A frame takes Silero less time than a hop to another thread would, so it runs on the event loop."""

    def __init__(self, new_detector: Callable[[], ActivityDetector]) -> None:
        self._new_detector = new_detector
        self._detector: ActivityDetector | None = None
        self._recent: deque[Pcm] = deque(maxlen=_LEAD_IN)
        self._quiet_frames = 0
        self._room = 0.0

    def score(self, frame: Pcm) -> float:
        """The probability of speech in the next frame."""
        level = power(frame)
        if self._detector:
            (probability,) = self._detector.feed(frame)
            self._recent.append(frame)
        elif level > min(max(_RISE * self._room, _NEVER_WAKES), _ALWAYS_WAKES):
            silence = [np.zeros_like(frame)] * (_LEAD_IN - len(self._recent))
            probability = self.rescore([*silence, *self._recent, frame])[-1]
        else:
            probability = 0.0
            self._recent.append(frame)
        self._quiet_frames = 0 if probability > _QUIET else self._quiet_frames + 1
        self._room += (level - self._room) / 8
        if self._quiet_frames >= _REST_AFTER:
            self._detector = None
        return probability

    def rescore(self, frames: Iterable[Pcm]) -> list[float]:
        """Forget what was heard, and take these as the latest frames."""
        frames = list(frames)
        self._detector, self._quiet_frames = self._new_detector(), 0
        self._recent.extend(frames)
        return self._detector.feed(np.concatenate(frames))


def power(frame: Pcm) -> float:
    samples = to_samples(frame)
    return float(samples @ samples) / len(samples)
