"""Takes an echo out of the microphone, given the sound that was played, lined up with it.

WebRTC's canceller (AEC3) copes with real loudspeakers, which distort. But it mutes whatever is not louder
than the echo, and so mutes a quiet person. A linear filter therefore first subtracts as much as it can.
"""

from collections import deque
from typing import Any

import numpy as np

from legato.audio.pcm import to_pcm, to_samples
from legato.conversation.input.detection import power
from legato.conversation.turns.signals import FRAME_SAMPLES, SAMPLE_RATE
from legato.events import Pcm, Samples

#: The linear filter's length in frames: 256 ms of a room's response.
_PARTITIONS = 8
#: How much of the response may change in a frame.
_DRIFT = 0.0005
_BLOCK = SAMPLE_RATE // 100
#: The VAD hears speech at any level. What is 20 dB under the echo of the last few frames is its residue.
_RESIDUE, _RESIDUE_FRAMES = 0.01, 6
#: While the filters first learn the room they let more through, so 10 dB under is residue.
_EARLY_RESIDUE, _LEARNING_FRAMES = 0.1, 40


class EchoFilter:
    def __init__(self) -> None:
        # It belongs to the talk extra, without which this module must still import.
        import pywebrtc_audio

        self._linear = _KalmanFilter()
        self._aec3: Any = pywebrtc_audio.EchoCanceller(SAMPLE_RATE)
        # AEC3 takes blocks of 10 ms, which do not divide a frame.
        self._waiting = np.zeros((2, 0), np.float32)
        self._ready = np.zeros(_BLOCK, np.float32)
        self._removed: deque[float] = deque(maxlen=_RESIDUE_FRAMES)
        self._frames = 0

    def process(self, heard: Pcm, played: Pcm) -> tuple[Pcm, bool]:
        """One frame without its echo, and whether all that is left of it is residue."""
        reference = to_samples(played)
        rest = self._linear.subtract(to_samples(heard), reference)
        both = np.concatenate((self._waiting, (rest, reference)), axis=1, dtype=np.float32)
        whole = both.shape[1] // _BLOCK * _BLOCK
        ready = np.concatenate((self._ready, self._aec3.process(both[0, :whole], both[1, :whole])))
        self._waiting, self._ready = both[:, whole:], ready[FRAME_SAMPLES:]
        frame = to_pcm(ready[:FRAME_SAMPLES])
        self._removed.append(power(heard) - power(frame))
        self._frames += 1
        residue = _EARLY_RESIDUE if self._frames <= _LEARNING_FRAMES else _RESIDUE
        return frame, power(frame) < residue * max(self._removed)


class _KalmanFilter:
    """A partitioned frequency-domain Kalman filter. It slows its own learning while a person speaks."""

    def __init__(self) -> None:
        shape = (_PARTITIONS, FRAME_SAMPLES + 1)
        self._played = np.zeros(shape, np.complex64)
        self._response = np.zeros(shape, np.complex64)
        # A room's response dies away, so less is expected of each later part.
        self._uncertainty: Samples = (
            np.ones(shape, np.float32) / 2 ** np.arange(_PARTITIONS, dtype=np.float32)[:, None]
        )
        self._noise: Samples = np.zeros(shape[1], np.float32)
        self._previous: Samples = np.zeros(FRAME_SAMPLES, np.float32)

    def subtract(self, heard: Samples, played: Samples) -> Samples:
        self._played[1:] = self._played[:-1]
        self._played[0] = np.fft.rfft(np.concatenate((self._previous, played)))
        self._previous = played
        echo = np.fft.irfft((self._played * self._response).sum(axis=0))[FRAME_SAMPLES:]
        rest: Samples = heard - echo.astype(np.float32)
        error = np.fft.rfft(np.concatenate((np.zeros_like(rest), rest)))
        energy = np.abs(self._played) ** 2
        self._noise += (np.abs(error) ** 2 - self._noise) / 2
        gain = self._uncertainty / ((self._uncertainty * energy).sum(axis=0) + 2 * self._noise + 1e-6)
        # Only the first half of each part's taps is real; the rest would wrap around.
        step = np.fft.irfft(gain * self._played.conj() * error)[:, :FRAME_SAMPLES]
        self._response += np.fft.rfft(step, 2 * FRAME_SAMPLES)
        self._uncertainty *= (1 - _DRIFT) * (1 - gain * energy / 2)
        self._uncertainty += _DRIFT * np.abs(self._response) ** 2
        # A wrong response adds sound.
        return rest if rest @ rest < heard @ heard else heard
