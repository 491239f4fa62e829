"""Whose step runs next."""

import heapq
import itertools
from typing import Generic, TypeVar

T = TypeVar("T")

#: A listener with less than this left goes before a newcomer: it covers a newcomer's step and then its own.
URGENT_SECONDS = 0.15
#: On a slow machine it needs more: a newcomer's first steps are long ones, and each is urgent in its turn.
_NEWCOMER_TURNS = 14


class DeadlineOrder(Generic[T]):
    """Earliest deadline first, with newcomers ahead of everyone who has reserve to spare."""

    def __init__(self) -> None:
        self._playing: list[tuple[float, int, T]] = []
        self._starting: list[tuple[float, int, T]] = []
        self._ties = itertools.count()

    def __len__(self) -> int:
        return len(self._playing) + len(self._starting)

    def add(self, job: T, deadline: float, *, starting: bool = False) -> None:
        """`deadline` is when the listener runs dry or, if it has heard nothing yet, when it arrived."""
        heapq.heappush(self._starting if starting else self._playing, (deadline, next(self._ties), job))

    def pop(self, now: float, turn: float = 0.0) -> T:
        """`turn` is the time by which each job holds up those behind it."""
        newcomer = self._starting and self._all_can_wait(
            now + max(URGENT_SECONDS, _NEWCOMER_TURNS * turn), turn
        )
        return heapq.heappop(self._starting if newcomer else self._playing)[2]

    def _all_can_wait(self, until: float, turn: float) -> bool:
        deadlines = sorted(deadline for deadline, _, _ in self._playing)
        return all(deadline >= until + place * turn for place, deadline in enumerate(deadlines))
