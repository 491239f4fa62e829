"""Finds the voice that says a passage: the one asked for, or a fallback that answers first."""

import asyncio
from collections.abc import Awaitable, Callable

from legato.aio import cancel_once
from legato.engines.live import LiveEngine
from legato.errors import EngineFailed, Error
from legato.speech.passages.passage import Passage
from legato.speech.synthesis.context import SynthesisContext
from legato.speech.voices.registry import Voice, describe

#: How often a late passage looks whether a rival may start yet.
_RECHECK_SECONDS = 0.05

Racer = asyncio.Task[Error | None]


class Race:
    """Each voice performs on a task of its own, and calls `claim` when it has its first sound."""

    def __init__(self, stage: SynthesisContext, passage: Passage) -> None:
        self._stage = stage
        self._passage = passage
        # In order of starting. A fallback has no voice while it loads.
        self._racers: dict[Racer, Voice | None] = {}
        self._won = False

    async def run(
        self, asked: Voice, perform: Callable[[Voice], Awaitable[None]], is_next: Callable[[], bool]
    ) -> Error | None:
        """Add a voice whenever all so far have failed or are slow. Returns why it failed, if it did."""
        now, patience = asyncio.get_running_loop().time, self._stage.resources.settings.timeouts.fallback
        waiting = self._stage.cast.understudies(asked)
        errors: list[Error] = []
        self._enter(asked, perform)
        due = now() + patience
        try:
            while self._racers:
                open_to_rivals = waiting and not self._won and not self._local_at_work
                timeout = max(due - now(), _RECHECK_SECONDS) if open_to_rivals else None
                if await self._collect(timeout, errors):
                    return None
                slow = now() >= due and self._passage.closed and not self._local_at_work and is_next()
                if waiting and not self._won and (slow or not self._racers):
                    self._enter(waiting.pop(0), perform)
                    due = now() + patience
        finally:
            while self._racers:
                cancel_once(self._racers.popitem()[0])
        if not errors:
            return EngineFailed(f"{asked.id} was cancelled from inside its engine.")
        return errors[-1] if self._won else errors[0]

    def claim(self, voice: Voice) -> None:
        """The calling racer has won. Those that had a head start have lost a race; all others stop."""
        if asyncio.current_task() not in self._racers:
            raise asyncio.CancelledError  # a loser whose engine swallowed its cancellation
        self._won = started_earlier = True
        for racer, loser in list(self._racers.items()):
            if racer is asyncio.current_task():
                started_earlier = False
            elif racer.cancel():
                del self._racers[racer]
                if loser and started_earlier:
                    self._stage.blame(loser, f"{voice.id} answered first.")

    @property
    def _local_at_work(self) -> bool:
        """A local engine that is silent is at work or waiting for words, and a rival would only slow it."""
        return any(voice and not voice.remote for voice in self._racers.values())

    def _enter(self, entrant: Voice | str, perform: Callable[[Voice], Awaitable[None]]) -> None:
        racer = self._stage.tasks.start(self._compete(entrant, perform))
        self._racers[racer] = None if isinstance(entrant, str) else entrant

    async def _compete(self, voice: Voice | str, perform: Callable[[Voice], Awaitable[None]]) -> Error | None:
        try:
            if isinstance(voice, str):
                voice = await self._understudy(voice)
                self._racers[_this_racer()] = voice
            await perform(voice)
        except Exception as error:
            return error if isinstance(error, Error) else EngineFailed(describe(error))
        return None

    async def _understudy(self, name: str) -> Voice:
        """A voice that needs finished text is chosen once all the passage's languages are known."""
        while True:
            languages = self._passage.languages
            voice = await self._stage.cast.understudy(name, languages)
            while not self._passage.closed and not isinstance(voice.engine, LiveEngine):
                await self._stage.audience.text_changed.wait()
            if languages == self._passage.languages:
                return voice

    async def _collect(self, timeout: float | None, errors: list[Error]) -> bool:
        """Wait for a racer to end. Returns whether it has said the passage."""
        await asyncio.wait(self._racers, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        for racer in [racer for racer in self._racers if racer.done()]:
            voice = self._racers.pop(racer)
            if racer.cancelled():
                continue
            if (error := racer.result()) is None:
                return True
            errors.append(error)
            if voice:
                self._stage.blame(voice, error.message)
        return False


def _this_racer() -> Racer:
    task = asyncio.current_task()
    assert task
    return task
