"""Gets one passage said: from the cache, by its voice or by a fallback, into a bounded buffer."""

import asyncio
import bisect
import itertools
from collections import deque
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass

import numpy as np

from legato.engines.base import Sound, WordTime
from legato.engines.live import LiveEngine, Rest
from legato.errors import EngineFailed, Error
from legato.events import Pcm
from legato.speech.attempt import Attempt, Audience, Item, phrase_for
from legato.speech.cache import Recording, cache_key
from legato.speech.cast import Cast
from legato.speech.passage import Passage, speaking_time
from legato.speech.resources import Resources
from legato.speech.timeline import merge_marks
from legato.speech.trimming import AUDIBLE
from legato.speech.voices import Voice, describe
from legato.speech.waiting import Signal, Tasks

#: Seconds that a local engine works ahead of the output.
LOCAL_BUFFER = 1.0
#: A provider is read as fast as it sends, which frees its connection for others. This bounds a runaway.
REMOTE_BUFFER = 60.0
#: An estimate of how far a broken phrase got errs early: a repeated clause is better than a lost one.
_CAUTION = 0.8
_LEARNING = 0.3


@dataclass(frozen=True, slots=True)
class Stage:
    """What the takes of one utterance share."""

    resources: Resources
    audience: Audience
    cast: Cast
    tasks: Tasks
    #: Called whenever a take has news.
    progressed: Callable[["Take"], None]
    #: Whether every take before this one has found its voice.
    is_next: Callable[["Take"], bool]
    #: Keep what is made on disk.
    lasting: bool = False

    def cache_keys(self, passage: Passage, voice: Voice) -> list[str]:
        """The keys that would serve for this passage. New sound is stored under the last."""
        fingerprint = voice.engine.fingerprint_of(voice.id.name)
        if fingerprint is None or not self.resources.cache.enabled:
            return []
        phrase = phrase_for(passage, voice, self.audience.options)
        kinds = [False, True] if self.audience.hurried and isinstance(voice.engine, LiveEngine) else [False]
        return [cache_key(voice.id.engine, fingerprint, phrase, improvised=kind) for kind in kinds]


class Take:
    def __init__(self, stage: Stage, passage: Passage, voice: Voice) -> None:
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
        self._room = Signal()
        self._racers: dict[asyncio.Task[None], Voice | None] = {}
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._task = self._stage.tasks.start(self._run())

    def cancel(self) -> None:
        for task in (self._task, *self._racers):
            if task and not task.cancelling():
                task.cancel()

    def unread_marks(self) -> list[WordTime]:
        marks, self._unread_marks = self._unread_marks, []
        return marks

    def pop(self) -> Sound | Rest:
        item = self.items.popleft()
        self.pulled = True
        if isinstance(item, Sound):
            self.buffered = max(0.0, self.buffered - len(item.samples) / item.sample_rate)
            self._room.notify()
        return item

    async def _run(self) -> None:
        try:
            if not await self._replay():
                await self._race()
        except Exception as error:
            self.failure = _as_error(error)
            while not self.passage.closed:
                await self._stage.audience.text_changed.wait()
            self._break_off()
        self.done = True
        self._stage.progressed(self)

    async def _replay(self) -> bool:
        keys = self._stage.cache_keys(self.passage, self.asked) if self.passage.closed else []
        recording = await self._stage.resources.cache.get(keys) if keys else None
        if not recording:
            return False
        self.voice, self._rate = self.asked, recording.sample_rate
        self._recorded = None
        self._keep(recording.marks)
        step = recording.sample_rate // 5
        for at in range(0, len(recording.pcm), step):
            self._keep(Sound(recording.pcm[at : at + step], recording.sample_rate))
        self.sound_end = _audible_span(recording.pcm, self._rate)[1]
        return True

    async def _race(self) -> None:
        """Start with the voice asked for, and add the next whenever all so far have failed or are slow."""
        loop, stage = asyncio.get_running_loop(), self._stage
        patience = stage.resources.settings.timeouts.fallback
        waiting = stage.cast.understudies(self.asked)
        self._racers[stage.tasks.start(self._perform(None))] = self.asked
        # A local engine that is silent is at work or waiting for words, and a rival would only slow it.
        due = loop.time() + patience if self.asked.remote else float("inf")
        errors: list[Error] = []
        while self._racers:
            racing = waiting and not self.voice and due < float("inf")
            timeout = max(due - loop.time(), 0.02) if racing else None
            ended, _ = await asyncio.wait(self._racers, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            for task in ended:
                voice = self._racers.pop(task)
                if task.cancelled():
                    continue
                if (error := task.exception()) is None:
                    return
                errors.append(_as_error(error))
                if voice:
                    stage.resources.health.failed(voice, errors[-1].message)
            if (
                waiting
                and not self.voice
                and (not self._racers or (loop.time() >= due and stage.is_next(self)))
            ):
                self._racers[stage.tasks.start(self._perform(waiting.pop(0)))] = None
                due = loop.time() + patience
        raise errors[-1] if self.voice else errors[0]

    async def _perform(self, understudy: str | None) -> None:
        stage, loop, task = self._stage, asyncio.get_running_loop(), asyncio.current_task()
        assert task
        voice = await stage.cast.understudy(understudy, self.passage.languages) if understudy else self.asked
        self._racers[task] = voice
        if not voice.remote:
            stage.cast.working(voice)
        began = loop.time()
        early: list[Item] = []
        async with aclosing(Attempt(stage.resources, stage.audience, voice, self.passage).items()) as items:
            async for item in items:
                if not self.voice:
                    if not isinstance(item, Sound):
                        early.append(item)
                        continue
                    voice.latency += _LEARNING * (loop.time() - began - voice.latency)
                    self._win(task, voice, early)
                self._keep(item)
                stage.progressed(self)
                while self.buffered >= (REMOTE_BUFFER if voice.remote else LOCAL_BUFFER):
                    await self._room.wait()
        stage.resources.health.succeeded(voice)
        self._learn(voice)

    def _win(self, winner: asyncio.Task[None], voice: Voice, early: list[Item]) -> None:
        self.voice = voice
        for item in early:
            self._keep(item)
        started_earlier = True
        for task, loser in self._racers.items():
            if task is winner:
                started_earlier = False
            elif task.cancel() and loser and started_earlier:
                self._stage.resources.health.failed(loser, f"{voice.id} answered first.")

    def _keep(self, item: Item) -> None:
        if isinstance(item, list):
            self._marks = merge_marks(self._marks, item)
            self._unread_marks = merge_marks(self._unread_marks, item)
            return
        self.items.append(item)
        if isinstance(item, Sound):
            self._rate = item.sample_rate
            self.buffered += len(item.samples) / self._rate
            self.received += len(item.samples) / self._rate
            if self._recorded is not None:
                self._recorded.append(np.asarray(item.samples, np.int16))
        if isinstance(item, Rest) or self.received > REMOTE_BUFFER:
            self._recorded = None

    def _learn(self, voice: Voice) -> None:
        """With the whole sound in hand: note the voice's pace, and fill the cache."""
        recorded, self._recorded = self._recorded, None
        if not recorded:
            return
        pcm = np.concatenate(recorded)
        start, self.sound_end = _audible_span(pcm, self._rate)
        pace = (self.sound_end - start) * self._stage.audience.options.speed / self.passage.seconds
        voice.pace += _LEARNING * (min(max(pace, 0.4), 2.5) - voice.pace)
        if keys := self._stage.cache_keys(self.passage, voice):
            recording = Recording(pcm, self._rate, self._marks)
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
                times = itertools.accumulate(
                    speaking_time(word.spoken) * scale for word in self.passage.words
                )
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


def _as_error(error: BaseException) -> Error:
    return error if isinstance(error, Error) else EngineFailed(describe(error))


def _audible_span(pcm: Pcm, rate: int) -> tuple[float, float]:
    audible = np.abs(pcm) > AUDIBLE * 32768
    return int(audible.argmax()) / rate, (len(pcm) - int(audible[::-1].argmax())) / rate
