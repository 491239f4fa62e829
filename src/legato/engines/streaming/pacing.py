"""When to take the next step of a sentence, and how large. Pure: it is told the time and the reserve."""

import math
from dataclasses import dataclass

import regex

from legato.engines.base import Phrase
from legato.engines.streaming.encoded_text import ends_clause, letters
from legato.engines.streaming.latents import StepPlan
from legato.engines.streaming.sentence import SentenceSynthesis, Step

#: Words too few to start on are said all the same once the text has stood still for this long.
PATIENCE = 0.8
# On a slow machine, the second step takes up to this many times as long as the first.
_SECOND_STEP_RATIO = 3
_LETTERS_PER_SECOND = 15
_WORD = regex.compile(r"\p{Han}|[^\s\p{Han}]*[\p{L}\p{N}][^\s\p{Han}]*")


@dataclass(frozen=True, slots=True, kw_only=True)
class Pace:
    """What suits a model's costs. Steps are in frames, text is in letters, and reserves are in seconds."""

    frames_per_second: float
    smallest_step: int
    largest_step: int
    #: The first step's sound must cover the second step, which may have to wait behind others.
    first_step: int
    first_step_when_busy: int
    first_step_in_a_crowd: int
    #: The least text to start on.
    least_text: int
    #: The text that the encoder is shown before the end of the committed words.
    context: int
    #: And beyond it: at first, more for each second of reserve, and at most.
    first_horizon: int
    horizon_per_second: int
    horizon: int
    #: On a busy machine the reserve grows slowly, so a sentence starts on this many letters more.
    more_text_when_busy: int = 0
    #: Encoding is slow, so an encoding is used for as long as it will do.
    thrifty: bool = False
    #: With less reserve than this, a step uses free cores.
    urgent_reserve: float
    #: With less, and no word to go on with, an unfinished sentence says its last word and comes to rest.
    last_reserve: float
    #: With more, it waits, so that its next words are said knowing more.
    low_reserve: float
    #: With this much, the decoder's two stages take turns, and steps are longer, which is cheaper.
    leisure_reserve: float
    leisurely_step: int


@dataclass(frozen=True, slots=True)
class FeedState:
    """What a `Feed` says at one moment."""

    phrase: Phrase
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
    def __init__(self, pace: Pace, speed: float, *, seeded: bool) -> None:
        self._pace = pace
        self._speed = speed
        self._seeded = seeded
        self._text_length = 0
        self._text_time = -math.inf

    def decide(self, synthesis: SentenceSynthesis, at: FeedState) -> Step | Wait:
        if len(at.phrase.text) != self._text_length:
            self._text_length, self._text_time = len(at.phrase.text), at.now
        if at.closed:
            return self._step(synthesis, at)
        reserve = at.reserve or 0.0
        if not at.hurried:
            return Wait(None)
        if reserve > self._pace.low_reserve:
            # A little past the mark, so that a held listener's reserve is not polled without end.
            return Wait(reserve - self._pace.low_reserve + 0.02)
        if synthesis.resting:
            return self._start(synthesis, at)
        if not synthesis.starved(at.phrase.text):
            return self._step(synthesis, at)
        if reserve > self._pace.last_reserve:
            return Wait(reserve - self._pace.last_reserve + 0.02)
        return self._step(synthesis, at, last_resort=True)

    def _start(self, synthesis: SentenceSynthesis, at: FeedState) -> Step | Wait:
        fresh = at.phrase.text[synthesis.committed : synthesis.committed + self._pace.horizon]
        words = len(_WORD.findall(fresh))
        if not words:
            return Wait(None)
        if ends_clause(fresh) or (words >= 2 and letters(fresh) >= self._enough_to_start(at)):
            return self._step(synthesis, at)
        if (left := self._text_time + PATIENCE - at.now) > 0.001:
            return Wait(left)
        return self._step(synthesis, at, last_resort=True)

    def _enough_to_start(self, at: FeedState) -> float:
        """Letters whose sound outlasts the wait for two long words."""
        least = self._pace.least_text + self._pace.more_text_when_busy * at.busy
        return min(max(7 * (at.token_gap or 0) * _LETTERS_PER_SECOND * self._speed, least), 48)

    def _first_frames(self, at: FeedState) -> int:
        """Enough sound to last until the second step has made more."""
        pace = self._pace
        if at.crowded:
            return pace.first_step_in_a_crowd
        if at.busy:
            return pace.first_step_when_busy
        covering = round(_SECOND_STEP_RATIO * at.first_step_seconds * pace.frames_per_second)
        return min(max(covering, pace.first_step), pace.first_step_when_busy)

    def _step(self, synthesis: SentenceSynthesis, at: FeedState, *, last_resort: bool = False) -> Step:
        pace = self._pace
        # Rounding may differ with a step's size and threads, so for a seed neither depends on timing.
        repeatable = self._seeded and not at.hurried
        reserve = (synthesis.seconds or None) if repeatable else at.reserve
        if reserve is None:
            frames = pace.first_step_when_busy if repeatable else self._first_frames(at)
        else:
            frames = max(int(reserve * pace.frames_per_second), pace.smallest_step)
        reserve = reserve or 0.0
        urgent = reserve < pace.urgent_reserve and not repeatable
        leisurely = reserve >= pace.leisure_reserve
        limit = pace.leisurely_step if leisurely else pace.largest_step
        plan = StepPlan(min(frames, limit), limit, urgent, reserve >= pace.last_reserve, leisurely)
        horizon = pace.horizon
        if at.awaited and not repeatable:
            # The encoder's time must fit into the reserve.
            first = pace.first_horizon + pace.more_text_when_busy * at.busy
            horizon = min(int(first + pace.horizon_per_second * max(reserve, 0)), horizon)
        return Step(at.phrase, at.closed, plan, pace.context, horizon, pace.thrifty, last_resort)
