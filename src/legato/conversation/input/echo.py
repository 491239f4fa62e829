"""Finds the reply's own sound in the microphone, and has it cancelled.

A canceller needs what was played, lined up with the microphone. A server knows that only to within the
network's delay, which changes with every reply and every hold. And where there is no echo, WebRTC's canceller
silences a quiet person for seconds. So the reply is first searched for in the microphone's waveform. A match
both proves that there is an echo and lines the two up. Without one, the microphone is not touched.
"""

from collections import deque

import numpy as np

from legato.audio.pcm import to_samples
from legato.conversation.input.echo_filter import EchoFilter
from legato.conversation.turns.signals import FRAME_SAMPLES, FRAME_SECONDS, SAMPLE_RATE
from legato.events import Pcm

#: How late an echo can be: the way to the player and back, its buffers, and the room.
_DELAY_FRAMES = round(1.2 / FRAME_SECONDS)
#: How far the sound can be past the last reported playhead.
_UNREPORTED = round(0.3 * SAMPLE_RATE)
#: How far a player goes on after `hold`, until it reports where it stopped.
_OVERRUN = round(0.15 * SAMPLE_RATE)
_KEPT = 4 * SAMPLE_RATE
#: The frames of the microphone that are searched for.
_MATCHED_FRAMES = 12
#: In standard deviations. People who spoke over a reply matched it with 8 at most.
_LEAST_MATCH = 9.0
#: The canceller gets the reply this much before its echo, since it looks only backwards.
_HEAD_START = round(0.024 * SAMPLE_RATE)
#: A match this near the present alignment is the same echo: a reflection, or a clock's drift.
_SAME_ECHO = round(0.016 * SAMPLE_RATE)
#: How long a room rings after the reply has stopped.
_RINGING_FRAMES = round(0.4 / FRAME_SECONDS)
#: Once this much has been played without an echo, none is expected.
_TRIAL = round(1.5 * SAMPLE_RATE)
_FADE = np.linspace(0, 1, 128, dtype=np.float32)


class EchoCanceller:
    """Positions are samples at 16 kHz along all the replies of a connection, end to end."""

    def __init__(self) -> None:
        self._tape = bytearray()
        self._tape_start = self._reply_start = 0
        self._playheads = deque([0], maxlen=_DELAY_FRAMES)
        self._heard: deque[Pcm] = deque(maxlen=_MATCHED_FRAMES)
        #: The position whose echo the next frame begins with, and where that run of sound ends.
        self._cursor: int | None = None
        self._stop: int | None = None
        self._held_at: int | None = None
        self._ringing = 0
        #: The playhead when an echo was last cancelled, or 0.
        self._echoed_at = 0
        self._filter: EchoFilter | None = None

    @property
    def active(self) -> bool:
        """Whether the microphone has a proven echo in it now."""
        return self._ringing > 0

    @property
    def audible(self) -> bool:
        """Whether a reply has played so lately that it could be in the microphone."""
        return self._playheads[0] < self._playheads[-1] or self._is_starting

    @property
    def awaited(self) -> bool:
        """Whether an echo is likely to begin, so that a new sound may well be one."""
        return self._cursor is None and self.audible and self._playheads[-1] - self._echoed_at < _TRIAL

    def begin_reply(self) -> None:
        """Forget whatever of the last reply was never played."""
        self._stop = self._reply_start = self._playheads[-1]
        self._held_at = None
        del self._tape[2 * (self._reply_start - self._tape_start) :]

    def sent(self, pcm: Pcm) -> None:
        self._tape += pcm.tobytes()

    def follow(self, playhead: float, *, held: bool) -> None:
        """Note how many seconds of the reply have been played."""
        position = min(self._reply_start + round(playhead * SAMPLE_RATE), self._tape_end)
        self._playheads[-1] = position = max(position, self._playheads[-1])
        if held:
            self._held_at = position if self._held_at is None else self._held_at
            self._stop = position + _OVERRUN * (position == self._held_at)
        else:
            self._held_at = None
        if (stale := position - _KEPT - self._tape_start) > 0:
            del self._tape[: 2 * stale]
            self._tape_start += stale

    def restart(self, *, playing: bool) -> None:
        """The microphone has been off, so what it heard before says nothing about what it hears now."""
        position = self._playheads[-1]
        self._playheads.clear()
        self._playheads.extend((position - playing * _DELAY_FRAMES * FRAME_SAMPLES, position))
        self._cursor, self._ringing = None, 0
        self._heard.clear()

    def cancel(self, frame: Pcm) -> tuple[Pcm, bool]:
        """The microphone's next frame, without the echo if one has been found, and whether it is residue."""
        self._playheads.append(self._playheads[-1])
        self._heard.append(frame)
        return self._filtered(frame) if self.active else (frame, False)

    def search(self) -> list[tuple[Pcm, bool]]:
        """Look for the reply in the last frames. If it is newly found, give them again without it."""
        if len(self._heard) < 2:
            return []
        heard = np.concatenate(self._heard)
        start = max(self._playheads[0], self._playheads[-1] - _KEPT // 2) - len(heard)
        played = self._played(start, self._playheads[-1] + _UNREPORTED)
        offset, match = best_match(heard, played)
        cursor = start + offset
        if match < _LEAST_MATCH or (
            self._cursor is not None and abs(cursor + len(heard) - self._cursor) < _SAME_ECHO
        ):
            return []
        self._cursor = cursor
        if self._held_at is None and (self._stop or 0) <= cursor + len(heard):
            self._stop = None
        return [self._filtered(frame) for frame in list(self._heard)]

    @property
    def _tape_end(self) -> int:
        return self._tape_start + len(self._tape) // 2

    @property
    def _is_starting(self) -> bool:
        """The first report of a reply's playhead comes after its first sound."""
        return self._playheads[-1] == self._reply_start < self._tape_end and self._held_at is None

    def _played(self, start: int, end: int) -> Pcm:
        """This stretch of the tape, with silence where it has nothing."""
        first = min(max(start, self._tape_start), end)
        kept = self._tape[2 * max(0, first - self._tape_start) : 2 * max(0, end - self._tape_start)]
        played = np.zeros(end - start, np.int16)
        played[first - start :][: len(kept) // 2] = np.frombuffer(kept, np.int16)
        return played

    def _filtered(self, frame: Pcm) -> tuple[Pcm, bool]:
        self._filter = self._filter or EchoFilter()
        if self._cursor is None:
            self._ringing -= 1
            return self._filter.process(frame, np.zeros_like(frame))
        start, stop = self._cursor + _HEAD_START, self._tape_end if self._stop is None else self._stop
        played = self._played(start, start + len(frame))
        played[max(0, stop - start) :] = 0
        self._cursor += len(frame)
        self._ringing, self._echoed_at = _RINGING_FRAMES, self._playheads[-1]
        if self._cursor >= stop:
            # Whatever is played next will be late by another amount.
            self._cursor = None
            self._heard.clear()
        return self._filter.process(frame, played)


def best_match(heard: Pcm, played: Pcm) -> tuple[int, float]:
    """Where in `played` the start of `heard` fits best, and by how many standard deviations over chance.

    It correlates phases alone (GCC-PHAT), since otherwise any two vowels of the same pitch match.
    """
    size = 1 << (len(played) + len(heard) // 2).bit_length()
    needle = to_samples(heard)
    # A sudden edge would match every other.
    needle[: len(_FADE)] *= _FADE
    needle[-len(_FADE) :] *= _FADE[::-1]
    spectra = np.stack((np.fft.rfft(needle, size), np.fft.rfft(to_samples(played), size)))
    spectra /= np.abs(spectra) + 1e-9
    # The band that telephones and small loudspeakers carry.
    spectra[:, : size * 200 // SAMPLE_RATE] = spectra[:, size * 3800 // SAMPLE_RATE :] = 0
    products = np.fft.irfft(spectra[1] * spectra[0].conj())
    # Chance gives more where both are loud.
    powers = np.fft.rfft(np.fft.irfft(spectra) ** 2)
    variances = np.fft.irfft(powers[1] * powers[0].conj())
    matches = np.abs(products) / np.sqrt(np.maximum(variances, variances.max() / 100 + 1e-30))
    offset = int(matches[: len(played) - len(heard) + 1].argmax())
    return offset, float(matches[offset])
