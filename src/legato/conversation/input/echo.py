"""Telling the loudspeaker from the user, by comparing the microphone with what has just been played.

Browsers cancel most of an echo; telephones and cheap speakers do not. A frame of speech is taken for an echo

- if it is no louder than recent echoes have been, relative to the loudest of what was just played; or
- if its waveform is that of something just played, which also shows how loud echoes are here.

With headphones no echo is ever heard, so the first test soon lets the quietest voice through.
"""

import math
from collections import deque

import numpy as np

from legato.conversation.turns.signals import FRAME_SAMPLES, FRAME_SECONDS, SAMPLE_RATE
from legato.events import Samples

#: How far back an echo can reach: the way to the player and back, and the room.
_DELAY_FRAMES = round(0.6 / FRAME_SECONDS)
#: How far the sound can be past the last known playhead.
_LEAD = round(0.2 * SAMPLE_RATE)
_KEPT = 2 * SAMPLE_RATE
#: The echo's amplitude relative to the reply that is assumed until it has been measured: -20 dB.
_FIRST_COUPLING = 0.1
#: How much louder than an echo the user must be: 5 dB.
_MARGIN = 1.8
_STEP = 1.5
#: The coupling is the highest of this many measurements, each over `_DELAY_FRAMES` of sound.
_MEASUREMENTS = 8
_MATCH_SAMPLES = 3 * FRAME_SAMPLES
_MATCHING = 0.7
#: Tilts the spectrum towards 2.7 kHz. Without it, any two vowels of the same pitch match.
_WHITENER = np.array([1, 2, 0, -2, -1], np.float32)
_SILENT = 1e-3


class EchoGuard:
    """Positions are samples at 16 kHz along all the replies of a connection, end to end."""

    def __init__(self) -> None:
        self._tape = np.zeros(0, np.float32)
        self._tape_start = 0
        self._ahead: deque[Samples] = deque()
        self._reply_start = 0
        self._playheads = deque([0], maxlen=_DELAY_FRAMES)
        self._microphone = np.zeros(_MATCH_SAMPLES, np.float32)
        # The assumption is the oldest of them, so the first measurement replaces it.
        self._couplings = deque([_FIRST_COUPLING] + [0.0] * (_MEASUREMENTS - 1), _MEASUREMENTS)
        self._block_frames = 0
        self._block_coupling = 0.0
        self._passed_coupling = 0.0
        self._measured = False
        self._starting_frames = 0

    @property
    def confirmed(self) -> bool:
        """Whether this microphone has been heard to pick up the replies, which at first is only assumed."""
        return self._measured and max(self._couplings) > 0

    def begin_reply(self) -> None:
        """Forget whatever of the last reply was never played."""
        self._reply_start = max(self._playheads[-1], self._tape_start)
        self._tape = self._tape[: self._reply_start - self._tape_start]
        self._ahead.clear()
        self._starting_frames = _DELAY_FRAMES
        self._passed_coupling = 0.0

    def sent(self, samples: Samples, playhead: float) -> None:
        self._ahead.append(samples)
        self._wind_to(playhead)

    def skip_to(self, playhead: float) -> None:
        """The microphone has been off: what was played meanwhile can no longer echo."""
        position = self._wind_to(playhead)
        playing = position < self._tape_start + len(self._tape)
        self._playheads.clear()
        self._playheads.append(max(self._reply_start, position - playing * _DELAY_FRAMES * FRAME_SAMPLES))

    def learn(self) -> None:
        """The sound that last passed as the user's speech has turned out to be an echo."""
        self._raise_to(self._passed_coupling)

    def is_echo(self, frame: Samples, playhead: float, *, speech: bool) -> bool:
        """Take the next frame of the microphone, heard when the reply had played for `playhead` seconds."""
        self._microphone = np.concatenate((self._microphone[FRAME_SAMPLES:], frame))
        played = self._recently_played(playhead)
        loudest = _loudest(played)
        if loudest < _SILENT:
            return False
        coupling = math.sqrt(frame @ frame / len(frame)) / loudest if speech else 0.0
        limit = _MARGIN * max(self._couplings)
        if coupling > limit:
            if _likeness(self._microphone, played) < _MATCHING:
                self._passed_coupling = max(self._passed_coupling, coupling)
                self._block_frames, self._block_coupling = 0, 0.0
                return False
            self._raise_to(coupling)
        if self._playheads[-1] > self._reply_start:
            self._measure(coupling)
        return speech

    def _wind_to(self, playhead: float) -> int:
        """Keep on the tape only the sound around this playhead, and give its position."""
        position = self._reply_start + round(playhead * SAMPLE_RATE)
        while self._ahead and self._tape_start + len(self._tape) < position + _LEAD:
            stale = min(max(0, position - _KEPT - self._tape_start), len(self._tape))
            self._tape = np.concatenate((self._tape[stale:], self._ahead.popleft()))
            self._tape_start += stale
        return min(position, self._tape_start + len(self._tape))

    def _recently_played(self, playhead: float) -> Samples:
        self._playheads.append(max(self._wind_to(playhead), self._playheads[-1]))
        first, last = (max(0, self._playheads[index] - self._tape_start) for index in (0, -1))
        # The first report of a reply's playhead comes after its first sound.
        starting = self._starting_frames > 0 and last < len(self._tape)
        self._starting_frames -= starting
        if first == last and not starting:
            return self._tape[:0]
        return self._tape[max(0, first - _MATCH_SAMPLES if first < last else first) : last + _LEAD]

    def _raise_to(self, coupling: float) -> None:
        """It rises in steps, so that a user who is once mistaken for an echo can still be heard."""
        self._couplings.append(min(coupling, max(_FIRST_COUPLING, _STEP * max(self._couplings))))

    def _measure(self, coupling: float) -> None:
        self._block_frames += 1
        self._block_coupling = max(self._block_coupling, coupling)
        if self._block_frames == _DELAY_FRAMES:
            # A quiet user under the margin must not raise the threshold for their own speech.
            self._couplings.append(min(self._block_coupling, max(self._couplings)))
            self._measured = True
            self._block_frames, self._block_coupling = 0, 0.0


def _loudest(samples: Samples) -> float:
    """The level of the loudest frame."""
    frames = samples[: len(samples) // FRAME_SAMPLES * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
    return math.sqrt(np.einsum("ij,ij->i", frames, frames).max(initial=0) / FRAME_SAMPLES)


def _likeness(heard: Samples, played: Samples) -> float:
    """The best normalised correlation, from 0 to 1, of `heard` with any stretch of `played`."""
    needle = np.convolve(heard, _WHITENER, "valid").astype(np.float64)
    # Silence in front, since the echo of a reply's first sound follows silence.
    haystack = np.convolve(np.concatenate((np.zeros(len(heard)), played)), _WHITENER, "valid")
    size = 1 << len(haystack).bit_length()
    products = np.fft.irfft(np.fft.rfft(haystack, size) * np.fft.rfft(needle, size).conj(), size)
    running = np.concatenate(([0.0], np.cumsum(haystack**2)))
    energies = np.maximum(running[len(needle) :] - running[: -len(needle)], _SILENT**2 * len(needle))
    return float(np.max(np.abs(products[: len(energies)]) / np.sqrt(energies * (needle @ needle + 1e-12))))
