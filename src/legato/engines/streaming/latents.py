"""An unbroken stretch of speech, whose latents may still be arriving.

Each frame's sound depends on the half second of latents after it. Where those are not settled, a fork of the
decoder is fed a guess at them, and gives sound only for frames that are settled. The true decoder never sees
a guess. When it catches up, it skips what the fork has said, and is blended in.
"""

from dataclasses import dataclass
from typing import Generic

import numpy as np

from legato.audio.fades import ramp
from legato.engines.streaming.model import Decoder, Floats, StateT
from legato.events import Samples

_NO_SOUND: Samples = np.zeros(0, np.float32)
_BLEND_SAMPLES = 128


@dataclass(frozen=True, slots=True)
class StepPlan:
    """The size and the manner of one step."""

    frames: int
    #: The most frames to decode, counting those that a fork has already said.
    limit: int
    #: A listener is waiting: use free cores.
    urgent: bool = False
    #: There is time to do work that later steps would do less cheaply.
    ahead: bool = False
    #: There is time even for a step that gives no sound. Long work is then split, to hold up nobody else.
    leisurely: bool = False


class LatentStream(Generic[StateT]):
    def __init__(self, decoder: Decoder[StateT], start: StateT) -> None:
        self._decoder = decoder
        self._hop = decoder.samples_per_frame
        self._latents: Floats = np.zeros((0, decoder.channels), np.float32)
        self._with_guess = self._latents
        self._true = start
        self._fork: StateT | None = None
        #: What the latest fork made beyond the samples given.
        self._spare = _NO_SOUND
        self.ended = False
        self.samples_given = 0

    @property
    def settled(self) -> Floats:
        return self._latents

    @property
    def frames(self) -> int:
        return len(self._latents)

    @property
    def finished(self) -> bool:
        return self._true.finished

    @property
    def dry(self) -> bool:
        """All the settled frames have been given as sound."""
        return self.samples_given >= self.frames * self._hop

    @property
    def guessing(self) -> bool:
        return self._fork is not None

    def shortfall(self, frames: int) -> int:
        """How many more latents the true decoder needs to give this many more frames."""
        return self.samples_given // self._hop + frames + self._decoder.lookahead - self.frames

    def extend(self, latents: Floats, guess: Floats | None) -> None:
        """Add settled latents, with a guess at what follows them, or None if nothing does."""
        self._latents = np.concatenate([self._latents, latents])
        self._fork = None
        self.ended = guess is None
        if guess is not None:
            filler = np.repeat(guess[-1:], self._decoder.lookahead + 1, axis=0)
            self._with_guess = np.concatenate([self._latents, guess, filler])

    def next(self, plan: StepPlan) -> Samples:
        """The next sound. There may be none yet, if the step went on catching up or on working ahead."""
        goal = min(self.samples_given // self._hop + plan.frames, self.frames)
        reach = self.frames if self.ended else self.frames - self._decoder.lookahead
        behind = reach - self._true.samples // self._hop
        if self._fork is None and (reach >= goal or behind >= plan.limit):
            if plan.leisurely and self._decoder.needs_flow(self._true, min(goal, reach)):
                self._true = self._decoder.stock_up(self._true, self._latents, ended=self.ended)
                return _NO_SOUND
            self._true, sound = self._decode(self._true, self._latents, min(goal, reach), plan)
            return self._give(sound, self._true.samples, self._true.samples)
        # One frame more, to blend from.
        fork, sound = self._decode(self._fork or self._true, self._with_guess, goal + 1, plan)
        if self._fork is not None and self._fork.samples > self.samples_given:
            sound, self._spare = np.concatenate([self._spare, sound]), _NO_SOUND
        self._fork = fork
        return self._give(sound, fork.samples, goal * self._hop)

    def _decode(self, state: StateT, latents: Floats, goal: int, plan: StepPlan) -> tuple[StateT, Samples]:
        until = min(goal, state.samples // self._hop + plan.limit)
        ahead = plan.ahead and latents is self._latents
        return self._decoder.decode(
            state, latents, ended=self.ended, until=until, urgent=plan.urgent, ahead=ahead
        )

    def _give(self, sound: Samples, end: int, until: int) -> Samples:
        """Of `sound`, which ends at sample `end`, the part that is new and lies before `until`."""
        if end <= self.samples_given:
            return _NO_SOUND
        new = sound[len(sound) - (end - self.samples_given) :].copy()
        if overlap := min(len(new), len(self._spare), _BLEND_SAMPLES):
            old = self._spare[:overlap]
            new[:overlap] = old + (new[:overlap] - old) * ramp("hann", overlap)
        count = min(end, until) - self.samples_given
        self.samples_given += count
        self._spare = new[count:]
        return new[:count]
