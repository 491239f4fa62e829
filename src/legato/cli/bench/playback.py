"""What a listener would hear of one reply, worked out from when its samples arrive."""

import numpy as np

from legato.events import Pcm, Samples

#: -40 dB of full scale, in 16-bit samples.
_AUDIBLE = 328
#: At most this much silence counts as a pause. Speech that arrives later than that is a stall.
_PAUSE_SECONDS = 0.25
#: A shorter gap is not a stall, because a sound card's buffer hides it.
_TOLERANCE_SECONDS = 0.02


class SimulatedPlayback:
    """Playback starts at the first audible sample. Sending silence does not hide a delay or a stall."""

    def __init__(self, asked_at: float) -> None:
        self._asked_at = asked_at
        self.first_audio: float | None = None
        #: The length of each stall.
        self.stalls: list[float] = []
        self.seconds = 0.0
        self._sound_ends_at = asked_at
        self._silence = 0.0

    @property
    def ends_at(self) -> float:
        """When all that has arrived will have been played."""
        return self._sound_ends_at + self._silence

    def receive(self, pcm: Pcm | Samples, sample_rate: int, now: float) -> None:
        self.seconds += len(pcm) / sample_rate
        audible = np.flatnonzero((pcm >= _AUDIBLE) | (pcm <= -_AUDIBLE))
        if not len(audible):
            self._silence += len(pcm) / sample_rate
            return
        first, end = int(audible[0]), int(audible[-1]) + 1
        pause = self._silence + first / sample_rate
        starts_at = self._sound_ends_at + pause
        late = now - (self._sound_ends_at + min(pause, _PAUSE_SECONDS))
        if self.first_audio is None:
            self.first_audio, starts_at = now - self._asked_at, now
        elif late > _TOLERANCE_SECONDS:
            self.stalls.append(late)
            starts_at = max(starts_at, now)
        self._sound_ends_at = starts_at + (end - first) / sample_rate
        self._silence = (len(pcm) - end) / sample_rate
