"""Takes an engine's own silence off both ends of a phrase, as the audio flows."""

import numpy as np

from legato.audio.fades import ramp
from legato.config.speech import Window
from legato.events import Pcm, Samples

#: -50 dBFS: under the softest speech sounds, and over the noise in a voice's silence.
_AUDIBLE = 98
#: A soft onset or decay is followed this far past the audible part, for as long as it is over -68 dBFS.
_FLOOR = 13
ONSET_SECONDS = 0.015
DECAY_SECONDS = 0.04
FADE_SECONDS = 0.005
#: Silence longer than this is taken as meant, which also bounds what is held.
LONGEST_HOLD = 3.0
_NOTHING: Pcm = np.empty(0, np.int16)
#: A search for the end of a sound looks at this many samples at a time, since it seldom has far to go.
_SEARCH_STEP = 4096


def audible_span(pcm: Pcm) -> tuple[int, int]:
    """From the first audible sample to just after the last; all of it if none is."""
    end = _end_over(pcm, _AUDIBLE)
    return (_start_over(pcm, _AUDIBLE), end) if end else (0, len(pcm))


def _start_over(pcm: Pcm, level: int) -> int:
    """The first sample over the level, which must be there."""
    at = 0
    while (found := _over(pcm[at : at + _SEARCH_STEP], level).find(1)) < 0:
        at += _SEARCH_STEP
    return at + found


def _end_over(pcm: Pcm, level: int) -> int:
    """Just after the last sample over the level; 0 if there is none."""
    end = len(pcm)
    if end and abs(pcm.item(-1)) > level:
        return end
    while end:
        start = max(0, end - _SEARCH_STEP)
        if found := _over(pcm[start:end], level).rfind(1) + 1:
            return start + found
        end = start
    return 0


def _over(pcm: Pcm, level: int) -> bytes:
    # Read as unsigned, since the lowest sample has no opposite.
    return (np.abs(pcm).view(np.uint16) > level).tobytes()


class Trimmer:
    """Holds quiet samples back until it knows whether they end the phrase, and fades both ends.

    The result does not depend on how the input is cut. Counts are samples of the input.
    """

    def __init__(self, rate: int, window: Window, *, opening: bool = False) -> None:
        """`opening`: the listener is waiting for this sound, so little of its inaudible onset stays."""
        self._rate = rate
        self._onset = round((FADE_SECONDS / 2 if opening else ONSET_SECONDS) * rate)
        self._ramp = ramp(window, round(FADE_SECONDS * rate))
        self._held: Pcm = _NOTHING
        self._held_from = 0
        self._audible_end = 0
        #: Samples cut from the start; None until the sound has begun.
        self.lead: int | None = None
        #: After `finish`: the silence at the end, and how much of it had already been given out.
        self.trail = 0
        self.trail_released = 0
        #: After `finish`: the inaudible samples that were kept as the end of the sound.
        self.decay = 0

    def feed(self, samples: Pcm) -> Pcm:
        received = self._held_from + len(self._held)
        self._held = np.concatenate((self._held, samples))
        if end := _end_over(samples, _AUDIBLE):
            self._audible_end = received + end
            if self.lead is None:
                self._begin(received + _start_over(samples, _AUDIBLE))
        if received + len(samples) - self._audible_end > LONGEST_HOLD * self._rate:
            self.lead = self.lead or 0
            return self.release()
        return self._give(self._audible_end - len(self._ramp))

    def release(self) -> Pcm:
        """Give up the quiet that is held, for a listener who is running dry."""
        return self._give(self._held_from + len(self._held) - len(self._ramp))

    def finish(self, keep_until: int = 0, *, abrupt: bool = False) -> Pcm:
        """The faded end. `keep_until` is where the last word is known to end, if that is a little later.

        `abrupt`: a silence of an exact length follows, so no inaudible decay stays.
        """
        total = self._held_from + len(self._held)
        if not self._audible_end:
            # Nothing was audible. It may be a very quiet voice, so all of it stays.
            self.lead, self._audible_end = 0, total
        start = max(self._audible_end, self._held_from)
        limit = self._audible_end + round(DECAY_SECONDS * self._rate)
        decay = self._held[start - self._held_from : max(0, limit - self._held_from)]
        soft = _end_over(decay, _FLOOR)
        end = start + soft if soft else self._audible_end
        if keep_until <= limit + 2 * DECAY_SECONDS * self._rate:
            end = max(end, keep_until)
        if abrupt:
            end = min(end, self._audible_end + len(self._ramp))
        self.decay = min(end, total) - self._audible_end
        self.trail = max(0, total - end)
        self.trail_released = max(0, self._held_from - end)
        last = self._give(min(total, max(end, self._held_from + len(self._ramp))))
        fading = min(len(last), len(self._ramp))
        _scale(last[len(last) - fading :], self._ramp[:fading][::-1])
        return last

    def _begin(self, first_audible: int) -> None:
        earliest = max(0, first_audible - self._onset)
        self.lead = self._held_from = earliest + _start_over(self._held[earliest : first_audible + 1], _FLOOR)
        self._held = self._held[self.lead :]

    def _give(self, until: int) -> Pcm:
        if self.lead is None or until <= self._held_from:
            return _NOTHING
        count = until - self._held_from
        given, self._held = self._held[:count], self._held[count:].copy()
        if self._held_from - self.lead < len(self._ramp):
            rising = self._ramp[self._held_from - self.lead :][:count]
            _scale(given[: len(rising)], rising)
        self._held_from = until
        return given


def _scale(pcm: Pcm, gains: Samples) -> None:
    pcm[:] = np.rint(pcm * gains)
