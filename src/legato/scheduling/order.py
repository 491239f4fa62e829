"""Whose step runs next."""

import heapq
import itertools
from typing import Generic, TypeVar

T = TypeVar("T")

#: A listener with less than this left goes before a newcomer: it covers a newcomer's step and then its own.
URGENT_SECONDS = 0.15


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

    def pop(self, now: float) -> T:
        urgent = bool(self._playing) and self._playing[0][0] - now < URGENT_SECONDS
        return heapq.heappop(self._starting if self._starting and not urgent else self._playing)[2]
