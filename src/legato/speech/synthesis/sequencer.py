"""Moves the takes onto the track, strictly in order."""

from typing import cast

from legato.engines.base import Sound
from legato.engines.live import LiveEngine, Rest
from legato.errors import EngineFailed, Error
from legato.events import Pcm, Skipped
from legato.speech.assembly.assembler import Assembler
from legato.speech.assembly.timing import PassageTiming
from legato.speech.passages.passage import Passage
from legato.speech.synthesis.job import PassageJob
from legato.speech.synthesis.planner import Planner, Unsayable

#: The most text that is tried in one piece after every sentence has failed: providers take little more.
WHOLE_TEXT_CHARACTERS = 4000


class Sequencer:
    def __init__(self, lineup: Planner, track: Assembler, speed: float) -> None:
        self._lineup = lineup
        self._track = track
        self._speed = speed
        self._timeline: PassageTiming | None = None
        self._sound_end_known = False
        # Failures before any sound are held back, since the whole text may yet be said.
        self._failed: list[PassageJob] = []
        #: The passages that were joined for a last try, once that has begun.
        self._tried_whole: list[Passage] = []
        self._first_failure: Error | None = None
        self.finished = False
        #: Why nothing could be said, once finished.
        self.failure: Error | None = None
        #: Why the latest passage was lost, if an engine failed at it.
        self.broke_off: Error | None = None
        #: The engine that made the first sound.
        self.engine: str | None = None

    def step(self) -> bool:
        """Do the next thing that can be done. Returns False if there is none."""
        if self.finished:
            return False
        if self._lineup.crash:
            raise self._lineup.crash
        if not self._lineup.takes:
            return not self._lineup.more_to_come and self._conclude()
        take = self._lineup.takes[0]
        if not (take.items or take.done):
            return False
        if take.items:
            self._play(take)
        # In the same step, so that the faded end can join the last piece.
        if take.done and not take.items:
            self._lineup.takes.popleft()
            self._complete(take)
            self._lineup.advance()
            if self._lineup.more_to_come:
                self._track.pause()
        return True

    def _play(self, take: PassageJob) -> None:
        assert take.voice
        first = self.engine is None
        if self._timeline is None:
            if first:
                self.engine = take.voice.id.engine
                self._report_failures(unless=bool(self._tried_whole))
            timed_ahead = isinstance(take.voice.engine, LiveEngine)
            self._timeline = PassageTiming(
                take.passage, take.voice.pace / self._speed, timed_ahead=timed_ahead
            )
            self._track.begin(take.passage, self._timeline)
            self._sound_end_known = False
        if take.sound_end and not self._sound_end_known:
            self._timeline.expect_end(take.sound_end)
            self._sound_end_known = True
        item = take.pop(urgent=first)
        if isinstance(item, Sound):
            # Times that are here already go before the sound, wherever the provider put them.
            self._timeline.mark(take.unread_marks())
            self._track.sound(cast(Pcm, item.samples), item.sample_rate)
        elif isinstance(item, Rest):
            self._track.rest()

    def _complete(self, take: PassageJob) -> None:
        if self._timeline:
            self._timeline.mark(take.unread_marks())
            self._track.rest(last=True, word_limit=take.words_said)
            self._timeline = None
        self.broke_off = None if isinstance(take.failure, Unsayable) else take.failure
        if not take.failure:
            return
        self._first_failure = self._first_failure or take.failure
        if self.engine or isinstance(take.failure, Unsayable):
            self._skip(take)
        elif not self._tried_whole:
            self._failed.append(take)
            if sum(len(failed.passage.text) for failed in self._failed) > WHOLE_TEXT_CHARACTERS:
                self._finish()

    def _conclude(self) -> bool:
        if self._failed and not self._tried_whole:
            self._tried_whole = [take.passage for take in self._failed]
            self._lineup.retry_whole(_joined(self._tried_whole), [take.asked for take in self._failed])
        else:
            self._finish()
        return True

    def _finish(self) -> None:
        self.finished = True
        cause = self._failed[0].failure if self._failed else self._first_failure
        self._report_failures()
        if self.engine is None and cause:
            kind = Unsayable if isinstance(cause, Unsayable) else EngineFailed
            self.failure = kind(cause.message, retry_after=cause.retry_after)
            self.failure.__cause__ = cause.__cause__

    def _report_failures(self, *, unless: bool = False) -> None:
        failed, self._failed = self._failed, []
        for take in () if unless else failed:
            self._skip(take)

    def _skip(self, take: PassageJob) -> None:
        assert take.failure
        first, last = take.passage.span
        # Only the passages that were joined know their source exactly.
        for passage in self._tried_whole or [take.passage]:
            start, end = max(first, passage.span[0]), min(last, passage.span[1])
            if start < end:
                text = (passage.source or "")[start - passage.span[0] :]
                self._track.ready.append(Skipped(text, (start, end), take.failure.message))


def _joined(passages: list[Passage]) -> Passage:
    whole = Passage(unit for passage in passages for unit in passage.units)
    whole.source = ""
    return whole
