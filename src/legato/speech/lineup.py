"""Decides when each passage is sent to which voice, and keeps the takes in order."""

import asyncio
from collections import deque
from collections.abc import Callable

from legato.engines.live import ClauseEngine, LiveEngine
from legato.errors import EngineFailed, Error
from legato.speech.attempt import Audience, phrase_for
from legato.speech.cast import Cast
from legato.speech.passage import Passage, Unit, speaking_time_of
from legato.speech.phrasing import Appetite, fitting_units, next_cut
from legato.speech.resources import Resources
from legato.speech.script import Script
from legato.speech.take import Stage, Take
from legato.speech.voices import Voice
from legato.speech.waiting import Tasks
from legato.text.units import SpokenWord

#: A paced stream asks for more when less than this is ahead of its listener, plus twice the voice's
#: latency. Text that is cancelled later has then cost nothing.
HORIZON = 3.0
#: Times that a sentence which broke off is taken up again.
RETRIES = 2


class Lineup:
    def __init__(
        self,
        resources: Resources,
        audience: Audience,
        cast: Cast,
        script: Script,
        changed: Callable[[], None],
        *,
        for_cache: bool = False,
        lasting: bool = False,
    ) -> None:
        """`changed` is called when there may be something new to play. `for_cache` keeps sentences whole."""
        self.takes: deque[Take] = deque()
        self._tasks = Tasks()
        self._stage = Stage(resources, audience, cast, self._tasks, self._progressed, self._is_next, lasting)
        self._script = script
        self._changed = changed
        self._for_cache = for_cache
        self._growing: Take | None = None
        self._finding: asyncio.Task[None] | None = None
        self._continuation: asyncio.Handle | None = None
        self._planned_seconds = 0.0
        self._stopped = False
        #: An exception of Legato's own, which ends the utterance.
        self.crash: Exception | None = None
        lead = cast.lead
        lead.engine.prepare(phrase_for(Passage(), lead, audience.options))

    @property
    def buffered(self) -> float:
        return sum(take.buffered for take in self.takes)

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

    def retry_whole(self, passage: Passage) -> None:
        take = Take(self._stage, passage, self._stage.cast.lead)
        take.retries = RETRIES
        self.takes.append(take)
        take.start()

    def stop(self) -> None:
        self._stopped = True
        self._tasks.cancel()
        self.takes.clear()
        self._changed()

    async def aclose(self) -> None:
        self.stop()
        await self._tasks.aclose()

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
        expected = sum(
            max(0.0, take.passage.seconds * take.asked.pace / speed - take.received)
            for take in self.takes
            if not take.done
        )
        return (self._stage.audience.reserve() or 0.0) + expected

    def _has_room(self) -> bool:
        if len(self.takes) >= max(2, self._stage.resources.settings.synthesis.in_flight):
            return False
        running = [take.voice or take.asked for take in self.takes if not take.done]
        if len(running) >= self._stage.resources.settings.synthesis.in_flight:
            return False
        if not all(voice.remote for voice in running):
            return False
        horizon = HORIZON + 2 * self._stage.cast.lead.latency
        return not self.takes or not self._stage.audience.options.paced or self._ahead() < horizon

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
            return self._skip(units, whole, voice)
        if isinstance(voice.engine, LiveEngine):
            take = self._growing = Take(self._stage, self._script.open(), voice)
        elif count := self._cut(voice, units, whole):
            take = Take(self._stage, self._script.cut(count), voice)
        else:
            return False
        self._planned_seconds += take.passage.seconds
        self.takes.append(take)
        take.start()
        return True

    def _cut(self, voice: Voice, units: list[Unit], whole: bool) -> int | None:
        engine, audience = voice.engine, self._stage.audience
        appetite = Appetite(
            engine.max_characters, voice.can_say, not voice.remote, isinstance(engine, ClauseEngine)
        )
        if whole and not appetite.by_clause:
            # Cutting by what happens to be cached would make a seed's sound depend on the past.
            repeatable = audience.options.seed is not None and not audience.hurried
            keys = [] if repeatable else self._stage.cache_keys(Passage(units), voice)
            if self._for_cache or any(key in self._stage.resources.cache for key in keys):
                return fitting_units(units, appetite)
        reserve = self._ahead() if audience.hurried else self._planned_seconds
        return next_cut(self._script.sentence, appetite, reserve, hurried=audience.hurried)

    def _voice_for(self, units: list[Unit]) -> Voice | str | None:
        """The voice for a sentence's next words; or why there is none; or None while one is loading."""
        cast = self._stage.cast
        languages = [unit.language for unit in units if isinstance(unit, SpokenWord)]
        foreign = [language for language in languages if not cast.lead.can_say(language)]
        if not foreign:
            return cast.lead
        found = cast.by_language.get(foreign[0])
        if found is None:
            self._finding = self._finding or self._tasks.start(self._find(foreign[0]))
            return None
        if isinstance(found, Voice):
            return found if found.can_say(languages[0]) else cast.lead
        return found if foreign[0] == languages[0] or 2 * len(foreign) > len(languages) else cast.lead

    async def _find(self, language: str) -> None:
        await self._stage.cast.find(language)
        self._finding = None
        self._continue()

    def _skip(self, units: list[Unit], whole: bool, reason: str) -> bool:
        """Skip a few foreign words in a sentence, or the sentence if it is mostly foreign."""
        lead = self._stage.cast.lead
        if not whole:
            return False
        words = [unit for unit in units if isinstance(unit, SpokenWord)]
        sayable = [word for word in words if lead.can_say(word.language)]
        mostly = len(sayable) * 2 < len(words) and speaking_time_of(sayable) * 2 < speaking_time_of(words)
        later = [index for index, unit in enumerate(units) if index and unit in sayable]
        take = Take(self._stage, self._script.cut(len(units) if mostly or not later else later[0]), lead)
        take.done, take.failure = True, Unsayable(reason)
        self.takes.append(take)
        self._changed()
        return True

    def _is_next(self, take: Take) -> bool:
        earlier = list(self.takes)[: self.takes.index(take)]
        return all(other.voice or other.done for other in earlier)

    def _progressed(self, take: Take) -> None:
        if take in self.takes:
            if take.voice and take.voice is not take.asked:
                self._hand_over(take, take.voice)
            if take.done and take.failure and take.voice:
                self._take_up(take, take.voice, take.failure)
        if take.done:
            self.advance()
        self._changed()

    def _hand_over(self, take: Take, winner: Voice) -> None:
        """The winner of a race keeps the rest, even what the loser has made already."""
        loser, take.asked = take.asked, winner
        self._stage.cast.replace(loser, winner)
        for index in range(self.takes.index(take) + 1, len(self.takes)):
            later = self.takes[index]
            if later.asked is loser and all(map(winner.can_say, later.passage.languages)):
                later.cancel()
                self.takes[index] = Take(self._stage, later.passage, winner)
                self.takes[index].start()
                if self._growing is later:
                    self._growing = self.takes[index]

    def _take_up(self, take: Take, voice: Voice, failure: Error) -> None:
        """Go on with a passage that broke off, with a fallback if there is one."""
        said = take.words_said or 0
        if said < len(take.passage.words):
            cast, voices = self._stage.cast, self._stage.resources.voices
            loaded = (voices.loaded(name) for name in cast.understudies(voice))
            able = (other for other in loaded if other and all(map(other.can_say, take.passage.languages)))
            successor = cast.engage(next(able, voice))
            rest = Take(self._stage, take.passage.from_word(said), successor)
            rest.retries = take.retries + 1
            self.takes.insert(self.takes.index(take) + 1, rest)
            take.passage.ending = None
            if rest.retries > RETRIES:
                rest.done, rest.failure = True, failure
            else:
                rest.start()
                if successor is not voice:
                    rest.asked = voice
                    self._hand_over(rest, successor)
        take.failure = None


class Unsayable(EngineFailed):
    """No voice knows the language, so trying again would only make noise."""
