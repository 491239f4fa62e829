"""When to take the next step of a sentence, and how large. Pure: it is told the time and the reserve."""

import math
from dataclasses import dataclass

import regex

from legato.engines.piper.encoded_text import ends_clause
from legato.engines.piper.latents import StepPlan
from legato.engines.piper.sentence import SentenceSynthesis, Step

#: With more reserve than this, an unfinished sentence waits, so that its next words are said knowing more.
LOW_RESERVE = 0.3
#: With less, and no word to go on with, it says its last word and then comes to rest.
LAST_RESERVE = 0.15
#: Words too few to start on are said all the same once the text has stood still for this long.
PATIENCE = 0.8
#: The most characters that the encoder is shown beyond the committed words.
HORIZON = 400
#: The fewest: all but their last word just cover the decoder's look-ahead.
_FIRST_HORIZON = 14

# About 15 ms of one AVX2 core.
_FLOPS_PER_STEP = 1.6e9
_SMALLEST_STEP, _LARGEST_STEP = 8, 32
# With this reserve, flow and vocoder take turns, and the vocoder's steps are longer, which is cheaper.
_LEISURE_RESERVE, _LEISURE_STRETCH = 0.5, 1.7
# 46 ms of sound covers the second step if that starts at once. Otherwise it may wait behind several others.
_FIRST_STEP, _FIRST_STEP_WHEN_BUSY, _FIRST_STEP_IN_A_CROWD = 4, 12, 22
# On a slow machine it does not: the second step takes up to this many times as long as the first.
_SECOND_STEP_RATIO = 3
_CHARACTERS_PER_SECOND = 15
_HAN = regex.compile(r"\p{Han}")
_WORD = regex.compile(r"\p{Han}|[^\s\p{Han}]*[\p{L}\p{N}][^\s\p{Han}]*")


@dataclass(frozen=True, slots=True)
class FeedState:
    """What a `Feed` says at one moment."""

    text: str
    closed: bool = True
    hurried: bool = False
    awaited: bool = False
    reserve: float | None = None
    token_gap: float | None = None
    #: Whether the next step may have to wait for other work.
    busy: bool = False
    now: float = 0.0
    #: Whether there is more of that work than a small machine has cores.
    crowded: bool = False
    #: What a first step has lately taken on an idle machine.
    first_step_seconds: float = 0.0


@dataclass(frozen=True, slots=True)
class Wait:
    """For more text, or at most this long."""

    timeout: float | None


class Pacer:
    def __init__(self, frames_per_second: float, flops_per_frame: int, speed: float, *, seeded: bool) -> None:
        self._frames_per_second = frames_per_second
        self._limit = min(max(int(_FLOPS_PER_STEP / flops_per_frame), _SMALLEST_STEP), _LARGEST_STEP)
        #: Even the smallest step is a long one, as for `high` voices.
        self._heavy = self._limit == _SMALLEST_STEP
        self._speed = speed
        self._seeded = seeded
        self._text_length = 0
        self._text_time = -math.inf

    def decide(self, synthesis: SentenceSynthesis, at: FeedState) -> Step | Wait:
        if len(at.text) != self._text_length:
            self._text_length, self._text_time = len(at.text), at.now
        if at.closed:
            return self._step(synthesis, at)
        reserve = at.reserve or 0.0
        if not at.hurried:
            return Wait(None)
        if reserve > LOW_RESERVE:
            # A little past the mark, so that a held listener's reserve is not polled without end.
            return Wait(reserve - LOW_RESERVE + 0.02)
        if synthesis.resting:
            return self._start(synthesis, at)
        if not synthesis.starved(at.text):
            return self._step(synthesis, at)
        if reserve > LAST_RESERVE:
            return Wait(reserve - LAST_RESERVE + 0.02)
        return self._step(synthesis, at, last_resort=True)

    def _start(self, synthesis: SentenceSynthesis, at: FeedState) -> Step | Wait:
        fresh = at.text[synthesis.committed : synthesis.committed + HORIZON]
        words = len(_WORD.findall(fresh))
        if not words:
            return Wait(None)
        # A Han character takes as long to say as three or four letters.
        length = len(fresh) + 2 * len(_HAN.findall(fresh))
        if ends_clause(fresh) or (words >= 2 and length >= self._enough_to_start(at.token_gap)):
            return self._step(synthesis, at)
        if (left := self._text_time + PATIENCE - at.now) > 0.001:
            return Wait(left)
        return self._step(synthesis, at, last_resort=True)

    def _enough_to_start(self, token_gap: float | None) -> float:
        """Characters whose sound outlasts the wait for two long words."""
        # A heavy voice cannot afford to decode its first words twice.
        least = 24 if self._heavy else 10
        return min(max(7 * (token_gap or 0) * _CHARACTERS_PER_SECOND * self._speed, least), 48)

    def _first_frames(self, at: FeedState) -> int:
        """Enough sound to last until the second step has made more."""
        if at.crowded:
            return _FIRST_STEP_IN_A_CROWD
        if at.busy or self._heavy:
            return _FIRST_STEP_WHEN_BUSY
        covering = round(_SECOND_STEP_RATIO * at.first_step_seconds * self._frames_per_second)
        return min(max(covering, _FIRST_STEP), _FIRST_STEP_WHEN_BUSY)

    def _step(self, synthesis: SentenceSynthesis, at: FeedState, *, last_resort: bool = False) -> Step:
        # Rounding may differ with a step's size and threads, so for a seed neither depends on timing.
        repeatable = self._seeded and not at.hurried
        reserve = (synthesis.seconds or None) if repeatable else at.reserve
        if reserve is None:
            frames = _FIRST_STEP_WHEN_BUSY if repeatable else self._first_frames(at)
        else:
            frames = max(int(reserve * self._frames_per_second), _SMALLEST_STEP)
        reserve = reserve or 0.0
        # After the first step, the other core is better left to carry that sound to the listener.
        urgent = reserve < (LOW_RESERVE if self._heavy else 0.02) and not repeatable
        leisurely = reserve >= _LEISURE_RESERVE
        limit = int(self._limit * _LEISURE_STRETCH) if leisurely else self._limit
        plan = StepPlan(min(frames, limit), limit, urgent, reserve >= LAST_RESERVE, leisurely)
        # The encoder's time must fit into the reserve: 0.2 to 0.5 ms for each character.
        head_start = at.awaited and not repeatable
        horizon = min(int(_FIRST_HORIZON + 500 * max(reserve, 0)), HORIZON) if head_start else HORIZON
        return Step(at.text, at.closed, plan, horizon, last_resort)
