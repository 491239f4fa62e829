"""Lays passages end to end: trimmed speech, placed pauses, and the timing of both."""

import itertools
from collections import deque
from typing import Literal, TypeAlias

import numpy as np

from legato.audio.pcm import to_pcm
from legato.config.speech import PauseSettings
from legato.events import Mark, Metadata, Pcm, Skipped, Word
from legato.speech.assembly.pauses import LONG_SENTENCE_SECONDS, Pauses, breath
from legato.speech.assembly.timing import PassageTiming
from legato.speech.assembly.trimming import Trimmer
from legato.speech.passages.passage import Passage
from legato.text.units import Bookmark, Direction, Silence, Strength

#: The most in one event: the grain of pacing, and of work between two turns of the event loop.
LONGEST_PIECE = 0.4
#: The rate of a silence that comes before any sound.
_SILENCE_RATE = 24000


Kind: TypeAlias = Literal["speech", "pause"]


class AssembledAudio:
    __slots__ = ("kind", "rate", "samples", "seconds")

    def __init__(self, samples: Pcm, rate: int, kind: Kind) -> None:
        self.samples = samples
        self.rate = rate
        self.kind = kind
        self.seconds = len(samples) / rate


class Assembler:
    """Positions are counts of samples at the engine's rate, so timing cannot drift from the sound."""

    def __init__(
        self, settings: PauseSettings, speed: float, breath_gain: float, directions: deque[Direction]
    ) -> None:
        #: What is ready to leave, in order.
        self.ready: deque[AssembledAudio | Metadata] = deque()
        #: Seconds of silence since the last speech; None in the midst of speech and before any.
        self.silence: float | None = None
        self._window = settings.window
        self._pauses = Pauses(settings, speed)
        self._breath_gain = breath_gain
        self._rate = self._count = 0
        self._earlier_rates_seconds = 0.0
        self._previous: Passage | None = None
        self._previous_trail = self._sound_end = 0.0
        self._current: tuple[Passage, PassageTiming] | None = None
        self._trimmer: Trimmer | None = None
        # In the passage's own samples: those received, and where the trimmer started.
        self._received = self._trimmer_from = 0
        self._anchored = False
        self._false_start: Word | None = None
        self._directions = directions
        #: Seconds that breaks have asked for since the last speech. They replace the usual pause.
        self._asked: float | None = None
        #: Seconds at the end of the last speech that cannot be heard, and so count towards a break.
        self._decay = 0.0

    @property
    def position(self) -> float:
        return self._earlier_rates_seconds + (self._count / self._rate if self._rate else 0.0)

    def begin(self, passage: Passage, timing: PassageTiming) -> None:
        self._current = passage, timing
        self._received = 0
        if self._false_start and self._false_start.span == passage.words[0].span:
            timing.restart(self._false_start)
        self._false_start = None

    def sound(self, pcm: Pcm, rate: int) -> None:
        if self._trimmer is None:
            if not self._received:
                self._lead_in()
                self._set_rate(rate)
            self._trimmer = Trimmer(
                self._rate, self._window, opening=not self.position or self._asked is not None
            )
            self._trimmer_from = self._received
            self._anchored = False
        self._received += len(pcm)
        self._speak(self._trimmer.feed(pcm))

    def release(self) -> None:
        """Let go of the quiet that may or may not turn out to end the passage."""
        if self._trimmer:
            self._speak(self._trimmer.release())

    def rest(self, *, last: bool = False, word_limit: int | None = None) -> None:
        """Fade out between two words or, if `last`, at the passage's end."""
        assert self._current
        passage, timing = self._current
        # A Timing cannot withdraw words, only replace them, so even a false start keeps one.
        kept_words = None if word_limit is None else max(1, word_limit)
        if trimmer := self._trimmer:
            abrupt = last and self._break_follows(passage)
            tail = trimmer.finish(round(timing.marked_end * self._rate) - self._trimmer_from, abrupt=abrupt)
            self._decay = trimmer.decay / self._rate
            self._sound_end = (self._received - trimmer.trail) / self._rate
            if last:
                timing.end_at(self._sound_end, kept_words)
            self._speak(tail)
            self._previous_trail = trimmer.trail / self._rate
            self.silence = trimmer.trail_released / self._rate
            self._trimmer = None
        elif last and self._received:
            timing.end_at(self._sound_end, kept_words)
            self.ready += timing.news()
        if last:
            self._previous = passage if self._received else self._previous
            self._false_start = timing.first_word if word_limit == 0 else None
            self._current = None

    def follow_directions(self, until: float) -> bool:
        """Between passages, follow those before this offset in the source. Returns whether there were any."""
        count = len(self._before(until))
        for _ in range(count):
            self._follow(self._directions.popleft())
        return count > 0

    def pause(self, next_word: float) -> None:
        """Place the pause that the last passage's ending calls for, less any silence already there.

        A break before the offset `next_word` takes its place.
        """
        if not (previous := self._previous):
            return
        self._follow_breaks(next_word)
        if self._asked is None:
            self.lengthen_silence(self._pauses.length(previous.ending, previous.words[-1].language))

    def lengthen_silence(self, seconds: float) -> None:
        if self.silence is not None and (count := round((seconds - self.silence) * self._rate)) > 0:
            self._add(np.zeros(count, np.int16), "pause")
            self.silence += count / self._rate

    def _lead_in(self) -> None:
        assert self._current
        first_word = self._current[0].span[0]
        self._follow_breaks(first_word)
        self.pause(first_word)
        if (
            self._asked is None
            and self._breath_gain
            and self._after_sentence
            and self._current[0].seconds >= LONG_SENTENCE_SECONDS
        ):
            self._add(to_pcm(breath(self._rate) * np.float32(self._breath_gain)), "pause")

    def _before(self, offset: float) -> list[Direction]:
        return list(itertools.takewhile(lambda direction: direction.offset < offset, self._directions))

    def _follow_breaks(self, next_word: float) -> None:
        """Marks after the last break wait for their word."""
        if breaks := [each.offset for each in self._before(next_word) if isinstance(each.order, Silence)]:
            self.follow_directions(breaks[-1] + 1)

    def _break_follows(self, passage: Passage) -> bool:
        silence = next((each.order for each in self._directions if isinstance(each.order, Silence)), None)
        return silence is not None and silence.after <= passage.words[-1].span[0]

    def _follow(self, direction: Direction) -> None:
        order = direction.order
        if isinstance(order, Silence):
            self._set_rate(self._rate or _SILENCE_RATE)
            self._asked, self.silence = (self._asked or 0.0) + order.seconds, self.silence or 0.0
            self.lengthen_silence(self._asked - self._decay)
        else:
            self.ready.append(Mark(order.name, self.position) if isinstance(order, Bookmark) else order)

    def _mark_words(self, timing: PassageTiming, seconds: float) -> None:
        """Give out the marks in the next `seconds` of speech. Until then, a word's time may still improve."""
        while self._directions and not isinstance(order := self._directions[0].order, Silence):
            start = timing.start_of(self._directions[0].offset)
            if start is None or start > self.position + seconds:
                return
            self._directions.popleft()
            self.ready.append(
                order if isinstance(order, Skipped) else Mark(order.name, max(start, self.position))
            )

    @property
    def _after_sentence(self) -> bool:
        return bool(self._previous and self._previous.ending and self._previous.ending >= Strength.SENTENCE)

    def _set_rate(self, rate: int) -> None:
        if rate != self._rate:
            self._earlier_rates_seconds, self._rate, self._count = self.position, rate, 0

    def _speak(self, samples: Pcm) -> None:
        assert self._current and self._trimmer
        passage, timing = self._current
        if len(samples) and not self._anchored:
            lead = (self._trimmer_from + (self._trimmer.lead or 0)) / self._rate
            timing.anchor(lead, self.position)
            self._anchored, self.silence, self._asked = True, None, None
            # A mark before the first word is at the sound's onset, which is surer than that word's time.
            self.follow_directions(passage.span[0])
            if self._after_sentence and not self._trimmer_from:
                self._pauses.observe(self._previous_trail + lead, passage.words[0].language)
        if (
            self.ready
            and isinstance(last := self.ready[-1], AssembledAudio)
            and self._continues(last, samples)
        ):
            self.ready.pop()
            self._count -= len(last.samples)
            samples = np.concatenate((last.samples, samples))
        if self._anchored:
            self.ready += timing.news()
            self._mark_words(timing, len(samples) / self._rate)
        self._add(samples, "speech")

    def _continues(self, piece: AssembledAudio, samples: Pcm) -> bool:
        return piece.kind == "speech" and piece.rate == self._rate and len(samples) > 0

    def _add(self, samples: Pcm, kind: Kind) -> None:
        if count := len(samples):
            pieces = -(-count // round(LONGEST_PIECE * self._rate))
            size = -(-count // pieces)
            for at in range(0, count, size):
                self.ready.append(AssembledAudio(samples[at : at + size], self._rate, kind))
            self._count += count
