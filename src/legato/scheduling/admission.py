"""Admits a stream only if everyone who is listening will stay fed."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from legato.errors import Overloaded

#: Cores that a stream takes outside the workers: pauses, timing, resampling, encoding and its socket.
STREAM_OVERHEAD = 0.006
#: Assumed for a voice that has not run yet: about a medium Piper voice on a modest core.
UNMEASURED_COST = 0.1
#: Seconds of speech after which a measurement counts half.
HALF_LIFE = 40.0
RETRY_SECONDS = 2.0


def full() -> Overloaded:
    return Overloaded(
        f"The server has as many listeners as it can keep fed. Try again in {RETRY_SECONDS:g} s.",
        retry_after=RETRY_SECONDS,
    )


class Admission:
    """Weighs the busy streams of local voices, by each voice's measured cost, against the cores."""

    def __init__(self, capacity: float) -> None:
        self.capacity = capacity
        self._streams: Counter[str] = Counter()
        self._measured: dict[str, tuple[float, float]] = {}
        self._reserved = 0.0
        #: Streams that hold a share, of remote voices too.
        self.busy = 0

    def observe(self, voice: str, work_seconds: float, speech_seconds: float) -> None:
        work, speech = self._measured.get(voice, (0.0, 0.0))
        kept = 0.5 ** (speech_seconds / HALF_LIFE)
        self._measured[voice] = (work * kept + work_seconds, speech * kept + speech_seconds)

    def cost(self, voice: str) -> float:
        """Cores that one listener of this voice needs."""
        work, speech = self._measured.get(voice, (0.0, 0.0))
        return (work / speech if speech else UNMEASURED_COST) + STREAM_OVERHEAD

    @property
    def load(self) -> float:
        return self._reserved + sum(self.cost(voice) * count for voice, count in self._streams.items())

    def check(self, voice: str) -> None:
        """Raise Overloaded if one more listener does not fit. A lone one always does: it harms nobody."""
        if self._streams.total() and self.load + self.cost(voice) > self.capacity:
            raise full()

    def enter(self, voice: str) -> None:
        self._streams[voice] += 1

    def leave(self, voice: str) -> None:
        self._streams -= Counter([voice])

    def forget(self, voice: str) -> None:
        self._measured.pop(voice, None)

    @contextmanager
    def reserve(self, cores: float) -> Iterator[None]:
        """Count work that does not pass through the scheduler."""
        self._reserved += cores
        try:
            yield
        finally:
            self._reserved -= cores


class Share:
    """One stream's part of the load, which counts only while it is held."""

    def __init__(self, admission: Admission, voice: str | None) -> None:
        """`voice` is None for a remote one, which needs no worker."""
        self.held = False
        self._admission = admission
        self._voice = voice

    @property
    def cores(self) -> float:
        return self._admission.cost(self._voice) if self._voice else 0.0

    def hold(self) -> None:
        if not self.held:
            self.held = True
            self._admission.busy += 1
            if self._voice:
                self._admission.enter(self._voice)

    def release(self) -> None:
        if self.held:
            self.held = False
            self._admission.busy -= 1
            if self._voice:
                self._admission.leave(self._voice)

    def use(self, voice: str) -> None:
        """From now on, count the stream at this local voice's cost."""
        held = self.held
        self.release()
        self._voice = voice
        if held:
            self.hold()
