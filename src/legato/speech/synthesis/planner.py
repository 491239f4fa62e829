"""Decides when each passage is sent to which voice, and keeps the takes in order."""

import asyncio
import itertools
import logging
from collections import deque
from collections.abc import Callable, Iterable
from operator import attrgetter

from legato.aio import Tasks, cancel_once
from legato.engines.live import ClauseEngine, LiveEngine
from legato.errors import EngineFailed, Error
from legato.speech.passages.buffer import TextBuffer
from legato.speech.passages.passage import Passage, Unit, speaking_time_of
from legato.speech.passages.phrasing import PhraseLimits, fitting_units, next_cut
from legato.speech.synthesis.attempt import StreamStatus, phrase_for
from legato.speech.synthesis.context import SynthesisContext
from legato.speech.synthesis.job import PassageJob
from legato.speech.synthesis.resources import SharedResources
from legato.speech.synthesis.voice_choice import VoiceChoice
from legato.speech.voices.registry import Voice, describe
from legato.text.units import SpokenWord

logger = logging.getLogger("legato.speech")

#: A paced stream asks for more when less than this is ahead of its listener, plus twice the voice's
#: latency. Text that is cancelled later has then cost nothing.
HORIZON = 2.5
#: Times that a sentence which broke off is taken up again.
RETRIES = 2
_BUFFERED = attrgetter("buffered")


class Planner:
    def __init__(
        self,
        resources: SharedResources,
        audience: StreamStatus,
        cast: VoiceChoice,
        script: TextBuffer,
        changed: Callable[[], None],
        *,
        stream_id: str,
        for_cache: bool = False,
        lasting: bool = False,
    ) -> None:
        """`changed` is called when there may be something new to play. `for_cache` keeps sentences whole."""
        self.takes: deque[PassageJob] = deque()
        self._tasks = Tasks()
        self._stage = SynthesisContext(resources, audience, cast, self._tasks, stream_id, lasting)
        self._running: dict[PassageJob, asyncio.Task[None]] = {}
        self._script = script
        self._changed = changed
        self._for_cache = for_cache
        self._growing: PassageJob | None = None
        self._finding = False
        self._continuation: asyncio.Handle | None = None
        self._planned_seconds = 0.0
        self._stopped = False
        #: An exception of Legato's own, which ends the utterance.
        self.crash: Exception | None = None
        try:
            cast.lead.engine.prepare(phrase_for(Passage(), cast.lead, audience.options))
        except Exception as error:
            logger.warning("%s could not prepare: %s", cast.lead.id, describe(error))

    @property
    def buffered(self) -> float:
        return sum(map(_BUFFERED, self.takes), 0.0)

    @property
    def more_to_come(self) -> bool:
        return bool(self.takes) or not self._script.exhausted

    def advance(self) -> None:
        """Start whatever the text and the listener's reserve now allow."""
        if self._stopped:
            return
        self._script.new_turn()
        try:
            self._pour()
            while not self._growing and self._has_room() and self._launch():
                self._pour()
        except Exception as error:
            self.crash = error
            self.stop()
        if self._script.interrupted and not self._continuation:
            self._continuation = asyncio.get_running_loop().call_soon(self._continue)

    def retry_whole(self, passage: Passage, asked: list[Voice]) -> None:
        """One last try, by the lead or one of the voices `asked` before, if one can say all of it."""
        if voice := _first_able([self._stage.cast.lead, *asked], passage):
            self.takes.append(self._start(passage, voice, retries=RETRIES))

    def stop(self) -> None:
        self._stopped = True
        self._tasks.cancel()
        self.takes.clear()
        self._growing = None
        # Letting go of the owner frees it without the garbage collector.
        changed, self._changed = self._changed, lambda: None
        changed()

    async def aclose(self) -> None:
        self.stop()
        await self._tasks.aclose()

    def _start(self, passage: Passage, voice: Voice, *, retries: int = 0) -> PassageJob:
        take = PassageJob(self._stage, passage, voice)
        take.retries = retries
        task = self._running[take] = self._tasks.start(take.run(self._progressed, self._is_next))
        task.add_done_callback(lambda _: self._running.pop(take))
        task.add_done_callback(self._check)
        return take

    def _failed(self, passage: Passage, voice: Voice, failure: Error) -> PassageJob:
        take = PassageJob(self._stage, passage, voice)
        take.done, take.failure = True, failure
        return take

    def _check(self, task: asyncio.Task[None]) -> None:
        """A task that breaks must end the utterance, which would otherwise wait for it for ever."""
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            self.crash = error
            self.stop()

    def _continue(self) -> None:
        self._continuation = None
        self.advance()
        self._changed()

    def _pour(self) -> None:
        if (take := self._growing) and self._script.pour(take.passage, take.asked.can_say):
            self._stage.audience.text_changed.notify()
            if take.passage.closed:
                self._growing = None

    def _ahead(self) -> float:
        """Seconds between the listener and the end of all that has been asked for."""
        speed = self._stage.audience.options.speed
        ahead = self._stage.audience.reserve() or 0.0
        for take in self.takes:
            if not take.done:
                ahead += max(0.0, take.passage.seconds * take.asked.pace / speed - take.received)
        return ahead

    def _has_room(self) -> bool:
        if not self.takes:
            return True
        if (
            self._stage.audience.options.paced
            and self._ahead() >= HORIZON + 2 * self._stage.cast.lead.latency
        ):
            return False
        in_flight = self._stage.resources.settings.synthesis.in_flight
        running = [take.voice or take.asked for take in self.takes if not take.done]
        few = len(self.takes) < max(2, in_flight) and len(running) < in_flight
        return few and all(voice.remote for voice in running)

    def _launch(self) -> bool:
        """Start the next take, if its text and its voice are ready."""
        if self._script.first_word() is None:
            return False
        units, whole = self._script.sentence()
        if not whole and not self._stage.audience.hurried:
            return False
        voice = self._voice_for(units)
        if voice is None:
            return False
        if isinstance(voice, str):
            return whole and self._skip(units, voice)
        if isinstance(voice.engine, LiveEngine):
            take = self._growing = self._start(self._script.open(), voice)
        elif count := self._cut(voice, units, whole):
            take = self._start(self._script.cut(count), voice)
        else:
            return False
        self._planned_seconds += take.passage.seconds
        self.takes.append(take)
        return True

    def _cut(self, voice: Voice, units: list[Unit], whole: bool) -> int | None:
        engine, audience = voice.engine, self._stage.audience
        appetite = PhraseLimits(
            engine.max_characters, voice.can_say, not voice.remote, isinstance(engine, ClauseEngine)
        )
        reserve = self._ahead() if audience.hurried else self._planned_seconds
        count = next_cut(self._script.sentence, appetite, reserve, hurried=audience.hurried)
        if whole and not appetite.by_clause and count != (fitting := fitting_units(units, appetite)):
            # Cutting by what happens to be cached would make a seed's sound depend on the past.
            repeatable = audience.options.seed is not None and not audience.hurried
            keys = [] if repeatable else self._stage.cache_keys(Passage(units), voice)
            if self._for_cache or any(key in self._stage.resources.cache for key in keys):
                return fitting
        return count

    def _voice_for(self, units: list[Unit]) -> Voice | str | None:
        """The voice for a sentence's next words; or why there is none; or None while one is loading."""
        cast = self._stage.cast
        languages = [unit.language for unit in units if isinstance(unit, SpokenWord)]
        foreign = [language for language in languages if not cast.lead.can_say(language)]
        if not foreign:
            return cast.lead
        found = cast.by_language.get(foreign[0])
        if found is None:
            if not self._finding:
                self._finding = True
                self._tasks.start(self._find(foreign[0])).add_done_callback(self._check)
            return None
        if isinstance(found, Voice):
            return found if found.can_say(languages[0]) else cast.lead
        return found if foreign[0] == languages[0] or self._mostly_foreign(units) else cast.lead

    async def _find(self, language: str) -> None:
        await self._stage.cast.find(language)
        self._finding = False
        self.advance()
        self._changed()

    def _sayable(self, unit: Unit) -> bool:
        """Whether this is a word that the lead, or a voice that has been found, can say."""
        cast = self._stage.cast
        return isinstance(unit, SpokenWord) and (
            cast.lead.can_say(unit.language) or isinstance(cast.by_language.get(unit.language), Voice)
        )

    def _mostly_foreign(self, units: list[Unit]) -> bool:
        """Whether a sentence, of which nothing has been said, would be a few stray words."""
        words = [unit for unit in units if isinstance(unit, SpokenWord)]
        sayable = [word for word in words if self._sayable(word)]
        return (
            self._script.between_sentences
            and len(sayable) * 2 < len(words)
            and speaking_time_of(sayable) * 2 < speaking_time_of(words)
        )

    def _skip(self, units: list[Unit], reason: str) -> bool:
        """Skip a few foreign words in a sentence, or the sentence if it is mostly foreign."""
        count = len(units)
        if not self._mostly_foreign(units):
            count = next((index for index, unit in enumerate(units) if self._sayable(unit)), count)
        self.takes.append(self._failed(self._script.cut(count), self._stage.cast.lead, Unsayable(reason)))
        self._changed()
        return True

    def _is_next(self, take: PassageJob) -> bool:
        earlier = itertools.takewhile(lambda other: other is not take, self.takes)
        return all(other.voice or other.done for other in earlier)

    def _progressed(self, take: PassageJob) -> None:
        if take in self.takes:
            if take.voice and take.voice is not take.asked:
                loser, take.asked = take.asked, take.voice
                self._hand_over(take, loser, take.voice)
            if take.done and take.failure and take.voice:
                self._take_up(take, take.voice, take.failure)
        if take.done:
            self.advance()
        if take.done or not self.takes or take is self.takes[0]:
            self._changed()

    def _hand_over(self, take: PassageJob, loser: Voice, winner: Voice) -> None:
        """The winner of a race keeps the rest, even what the loser has made already."""
        heirs = [self._stage.cast.replace(loser, winner), winner]
        for index in range(self.takes.index(take) + 1, len(self.takes)):
            later = self.takes[index]
            if later.asked is loser and (heir := _first_able(heirs, later.passage)):
                if later in self._running:
                    cancel_once(self._running[later])
                self.takes[index] = self._start(later.passage, heir)
                if self._growing is later:
                    self._growing = self.takes[index]

    def _take_up(self, take: PassageJob, voice: Voice, failure: Error) -> None:
        """Go on with a passage that broke off, with a fallback if there is one."""
        take.failure, said = None, take.words_said or 0
        if said == len(take.passage.words):
            return
        cast, passage, place = self._stage.cast, take.passage.split_off(said), self.takes.index(take)
        if take.pulled:
            place += 1
        else:
            # It holds nothing now, and a later hand-over must not make its passage a second time.
            del self.takes[place]
        if take.retries >= RETRIES:
            self.takes.insert(place, self._failed(passage, voice, failure))
            return
        loaded = map(self._stage.resources.voices.loaded, cast.understudies(voice))
        successor = cast.engage(_first_able(loaded, passage) or voice)
        rest = self._start(passage, successor, retries=take.retries + 1)
        self.takes.insert(place, rest)
        if successor is not voice:
            self._hand_over(rest, voice, successor)


def _first_able(voices: Iterable[Voice | None], passage: Passage) -> Voice | None:
    return next((voice for voice in voices if voice and all(map(voice.can_say, passage.languages))), None)


class Unsayable(EngineFailed):
    """No voice knows the language, so trying again would only make noise."""
