"""Gets one passage said: from the cache, by its voice or by a fallback, into a bounded buffer."""

import asyncio
import bisect
import itertools
from collections import deque
from collections.abc import Callable
from contextlib import aclosing
from functools import partial
from typing import cast

import numpy as np

from legato.aio import Wakeup
from legato.engines.base import Sound, WordTime
from legato.engines.live import Rest
from legato.errors import Error
from legato.events import Pcm
from legato.speech.assembly.assembler import LONGEST_PIECE
from legato.speech.assembly.timing import merge_marks
from legato.speech.assembly.trimming import audible_span
from legato.speech.cache import CachedPhrase
from legato.speech.passages.passage import Passage
from legato.speech.synthesis.attempt import Attempt, Item
from legato.speech.synthesis.context import SynthesisContext
from legato.speech.synthesis.race import Race
from legato.speech.voices.registry import Voice

#: Seconds that a local engine works ahead of the output.
LOCAL_BUFFER = 1.0
#: A provider is read as fast as it sends, which frees its connection for others. This bounds a runaway.
REMOTE_BUFFER = 60.0
#: While a paced listener is not ready for a provider's chunks, they are left to gather between reads, since
#: most of a stream's cost is per chunk. Each pause is followed by time enough to read all that has come.
_LONGEST_GATHER = 0.5
_CAUGHT_UP = 0.02
#: An estimate of how far a broken phrase got errs early: a repeated clause is better than a lost one.
_CAUTION = 0.8
_LEARNING = 0.3


class PassageJob:
    def __init__(self, stage: SynthesisContext, passage: Passage, voice: Voice) -> None:
        self.passage = passage
        #: The voice asked for, and the one that answered.
        self.asked = voice
        self.voice: Voice | None = None
        self.items: deque[Sound | Rest] = deque()
        self.buffered = self.received = 0.0
        self.pulled = self.done = False
        #: Where the audible sound ends, once all of it is here.
        self.sound_end: float | None = None
        #: If it failed: why, and how many words were said before that.
        self.failure: Error | None = None
        self.words_said: int | None = None
        #: Failed attempts at this text, before this take.
        self.retries = 0
        self._stage = stage
        self._marks: list[WordTime] = []
        self._unread_marks: list[WordTime] = []
        self._recorded: list[Pcm] | None = []
        self._rate = 0
        self._room, self._emptied = Wakeup(), Wakeup()

    async def run(
        self, progressed: Callable[["PassageJob"], None], is_next: Callable[["PassageJob"], bool]
    ) -> None:
        """`progressed` is told of all news. `is_next`: whether every earlier take has found its voice."""
        if not await self._replay():
            race = Race(self._stage, self.passage)
            perform = partial(self._perform, race, progressed)
            self.failure = await race.run(self.asked, perform, partial(is_next, self))
        if self.failure:
            while not self.passage.closed:
                await self._stage.audience.text_changed.wait()
            self._break_off()
        self.done = True
        progressed(self)

    def unread_marks(self) -> list[WordTime]:
        marks, self._unread_marks = self._unread_marks, []
        return marks

    def pop(self, *, urgent: bool) -> Sound | Rest:
        """Unless `urgent`, sounds that are waiting leave as one: most of the cost downstream is per piece."""
        item = self.items.popleft()
        if isinstance(item, Sound):
            if self.items and not urgent:
                item = self._join_waiting(item)
            self.buffered = max(0.0, self.buffered - len(item.samples) / item.sample_rate)
            self._room.notify()
        if not self.items:
            self._emptied.notify()
        self.pulled = True
        return item

    def _join_waiting(self, first: Sound) -> Sound:
        parts, room = [first.samples], round(LONGEST_PIECE * self._rate) - len(first.samples)
        while self.items and isinstance(sound := self.items[0], Sound) and len(sound.samples) <= room:
            parts.append(sound.samples)
            room -= len(sound.samples)
            self.items.popleft()
        return Sound(np.concatenate(parts, dtype=np.int16), self._rate) if len(parts) > 1 else first

    async def _replay(self) -> bool:
        keys = self._stage.cache_keys(self.passage, self.asked) if self.passage.closed else []
        recording = await self._stage.resources.cache.get(keys) if keys else None
        if not recording:
            return False
        self.voice, self._rate = self.asked, recording.sample_rate
        self._recorded = None
        self._keep(recording.marks)
        step = round(LONGEST_PIECE * recording.sample_rate)
        for at in range(0, len(recording.pcm), step):
            self._keep(Sound(recording.pcm[at : at + step], recording.sample_rate))
        self.sound_end = audible_span(recording.pcm)[1] / self._rate
        return True

    async def _perform(self, race: Race, progressed: Callable[["PassageJob"], None], voice: Voice) -> None:
        stage, now = self._stage, asyncio.get_running_loop().time
        if not voice.remote:
            stage.cast.working(voice)
        began, won = now(), False
        may_gather, gathered_at = voice.remote and stage.audience.options.paced, began
        unkept: list[Item] = []
        async with aclosing(Attempt(stage.resources, stage.audience, voice, self.passage).items()) as items:
            async for item in items:
                unkept.append(item)
                if not won:
                    if not isinstance(item, Sound):
                        continue
                    race.claim(voice)
                    self.voice, won = voice, True
                    voice.latency += _LEARNING * (now() - began - voice.latency)
                backed_up = bool(self.items)
                while unkept:
                    self._keep(unkept.pop(0))
                progressed(self)
                while self.buffered >= (REMOTE_BUFFER if voice.remote else LOCAL_BUFFER):
                    await self._room.wait()
                if may_gather and backed_up and now() - gathered_at > _CAUGHT_UP and self._listener_is_safe():
                    await self._emptied.wait(_LONGEST_GATHER)
                    gathered_at = now()
        stage.resources.health.succeeded(voice)
        self._learn(voice)

    def _listener_is_safe(self) -> bool:
        """An engine may work only while it is awaited, so none is left waiting while the reserve is low."""
        return (self._stage.audience.reserve() or 0.0) > 3 * _LONGEST_GATHER

    def _keep(self, item: Item) -> None:
        if isinstance(item, list):
            self._marks = merge_marks(self._marks, item)
            self._unread_marks = merge_marks(self._unread_marks, item)
            return
        self.items.append(item)
        if isinstance(item, Sound):
            self._rate = item.sample_rate
            seconds = len(item.samples) / self._rate
            self.buffered += seconds
            self.received += seconds
            if self._recorded is not None:
                self._recorded.append(cast(Pcm, item.samples))
        if isinstance(item, Rest) or self.received > REMOTE_BUFFER:
            self._recorded = None

    def _learn(self, voice: Voice) -> None:
        """With the whole sound in hand: note the voice's pace, and fill the cache."""
        recorded, self._recorded = self._recorded, None
        if not recorded:
            return
        pcm = np.concatenate(recorded)
        start, self.sound_end = (at / self._rate for at in audible_span(pcm))
        pace = (self.sound_end - start) * self._stage.audience.options.speed / self.passage.seconds
        voice.pace += _LEARNING * (min(max(pace, 0.4), 2.5) - voice.pace)
        if keys := self._stage.cache_keys(self.passage, voice):
            recording = CachedPhrase(pcm, self._rate, self._marks)
            self._stage.resources.cache.put(keys[-1], recording, lasting=self._stage.lasting)

    def _break_off(self) -> None:
        """Find where to go on from: the start if none was heard, else a known word's end, else the clause."""
        self._recorded, self.words_said, end = None, 0, 0.0
        if self.pulled and self.voice:
            heard = self.received - self.buffered
            whole = [mark for mark in self._marks if mark.end <= self.received]
            if whole:
                ends = [place[1] for place in self.passage.places]
                self.words_said, end = bisect.bisect_right(ends, whole[-1].span[1]), whole[-1].end
            else:
                scale = self.voice.pace / self._stage.audience.options.speed
                times = itertools.accumulate(length * scale for length in self.passage.lengths)
                reached = bisect.bisect_right(list(times), self.received * _CAUTION)
                self.words_said = max((at for at in self.passage.clause_starts if at <= reached), default=0)
                end = self.received if self.words_said else heard
        self._drop_after(end)

    def _drop_after(self, end: float) -> None:
        kept: deque[Sound | Rest] = deque()
        at, self.buffered = self.received - self.buffered, 0.0
        for item in self.items if self.pulled else ():
            if isinstance(item, Sound):
                item = Sound(item.samples[: max(0, round((end - at) * self._rate))], self._rate)
                at += len(item.samples) / self._rate
                self.buffered += len(item.samples) / self._rate
            if not isinstance(item, Sound) or len(item.samples):
                kept.append(item)
        self.items, self.received = kept, at
