"""Word and lip times for one passage: the engine's where it gives them, else estimates."""

import bisect
import itertools
from dataclasses import replace
from typing import NamedTuple

from legato.engines.base import WordTime
from legato.events import Timing, Viseme, Word
from legato.speech.assembly import visemes
from legato.speech.passages.passage import Passage

#: The gap that an estimate leaves at a comma, at ordinary speed.
_COMMA_SECONDS = 0.2
#: Every word keeps a start of its own, since a correction is told from what it replaces by its start.
_SHORTEST = 0.001
#: The last moment of a passage closes the mouth.
_CLOSING_SECONDS = 0.02
_SHORTEST_SILENCE = 0.04


class _WordSlot(NamedTuple):
    start: float
    end: float
    exact: bool
    phonemes: tuple[tuple[str, float, float], ...] = ()


class PassageTiming:
    """Works in the engine's time, from its first sample, and gives events in the stream's time."""

    def __init__(self, passage: Passage, pace: float, *, timed_ahead: bool) -> None:
        """`pace` scales guesses at speaking time. `timed_ahead`: the engine times words before they sound."""
        self._passage = passage
        self._pace = pace
        self._timed_ahead = timed_ahead
        self._marks: list[WordTime] = []
        self._anchors: list[tuple[float, float]] = []
        self._end: float | None = None
        self._expected_end: float | None = None
        self._word_limit: int | None = None
        self._told: list[tuple[Word, bool]] = []
        self._stale = True

    @property
    def marked_end(self) -> float:
        return self._marks[-1].end if self._marks else 0.0

    @property
    def first_word(self) -> Word | None:
        return self._told[0][0] if self._told else None

    def start_of(self, offset: int) -> float | None:
        """When the word at or after this offset in the source starts, if that has been told."""
        return next((word.start for word, _ in self._told if word.span[1] > offset), None)

    def restart(self, false_start: Word) -> None:
        """The passage broke off and is said again: its first word covers both, so none is listed twice."""
        self._told = [(false_start, False)]

    def mark(self, marks: list[WordTime]) -> None:
        if marks:
            self._marks = merge_marks(self._marks, marks)
            self._stale = True

    def anchor(self, engine_time: float, stream_time: float) -> None:
        """The sound starts, or starts again after a wait, at this pair of times."""
        self._anchors.append((engine_time, stream_time))
        self._stale = True

    def expect_end(self, engine_time: float) -> None:
        """The audible sound will end about here, which improves the estimates."""
        self._expected_end, self._stale = engine_time, True

    def end_at(self, engine_time: float, word_limit: int | None = None) -> None:
        """The sound ends here; if it broke off, it holds only the first `word_limit` words."""
        if (engine_time, word_limit) != (self._end, self._word_limit):
            self._end, self._word_limit, self._stale = engine_time, word_limit, True

    def news(self) -> list[Timing]:
        """Whatever has changed since the last call, with exact words and estimates in separate events."""
        if not self._stale or not self._anchors:
            return []
        self._stale = False
        slots = self._slots()
        words = self._words(slots)
        first = self._first_change(words)
        if first is None:
            return []
        self._told[first:] = words[first:]
        timings = []
        for exact, run in itertools.groupby(words[first:], key=lambda told: told[1]):
            fresh = [word for word, _ in run]
            shapes = self._visemes(fresh, slots[first : first + len(fresh)], first)
            first += len(fresh)
            if self._passage.closed and first == len(self._passage.words):
                last = shapes.pop()
                closing = max(last.end - _CLOSING_SECONDS, (last.start + last.end) / 2)
                shapes += [replace(last, end=closing), Viseme(visemes.SILENCE, closing, last.end)]
            timings.append(Timing(tuple(fresh), tuple(shapes), not exact))
        return timings

    def _first_change(self, words: list[tuple[Word, bool]]) -> int | None:
        told = self._told
        same = next(
            (index for index, pair in enumerate(zip(words, told, strict=False)) if not _alike(*pair)),
            min(len(words), len(told)),
        )
        if not words or same == len(words) == len(told):
            return None
        first = min(same, len(words) - 1)
        # A correction starts where its first word did: later, the old word would stay; sooner, it would
        # overlap what stays.
        while 0 < first < len(told) and words[first][0].start != told[first][0].start:
            first -= 1
        return first

    def _slots(self) -> list[_WordSlot]:
        known = self._marked_slots()[: self._word_limit]
        if self._timed_ahead and self._marks and self._end is None:
            while known and known[-1] is None:
                known.pop()
        slots: list[_WordSlot] = []
        for index, slot in enumerate(known):
            if slot:
                slots += self._estimates(slots, index, slot.start)
                slots.append(slot)
        return slots + self._estimates(slots, len(known), self._end or self._expected_end)

    def _marked_slots(self) -> list[_WordSlot | None]:
        """Each word's time from the marks that overlap it. A mark over several words is shared out."""
        places = self._passage.places
        ends = [end for _, end in places]
        slots: list[_WordSlot | None] = [None] * len(places)
        for mark in self._marks:
            first = last = bisect.bisect_right(ends, mark.span[0])
            while last < len(places) and places[last][0] < mark.span[1]:
                last += 1
            share = (mark.end - mark.start) / max(1, last - first)
            for index in range(first, last):
                start = mark.start + (index - first) * share
                phonemes = mark.phonemes if last - first == 1 else ()
                before = slots[index] or _WordSlot(start, start, True)
                slots[index] = _WordSlot(before.start, start + share, True, before.phonemes + phonemes)
        return slots

    def _estimates(self, before: list[_WordSlot], until_word: int, end: float | None) -> list[_WordSlot]:
        """Guesses for the words after `before`, fitted to `end` if that is known."""
        indices = range(len(before), until_word)
        if not indices:
            return []
        lengths = self._passage.lengths[len(before) : until_word]
        gaps = [_COMMA_SECONDS * (index in self._passage.clause_starts) for index in indices]
        at = before[-1].end if before else self._anchors[0][0]
        scale = self._pace if end is None else max(0.0, end - at) / (sum(lengths) + sum(gaps))
        slots = []
        for length, gap in zip(lengths, gaps, strict=True):
            start, at = at + gap * scale, at + (gap + length) * scale
            slots.append(_WordSlot(start, at, False))
        return slots

    def _words(self, slots: list[_WordSlot]) -> list[tuple[Word, bool]]:
        words = []
        at = self._anchors[0][1]
        limit = float("inf") if self._end is None else self._in_stream(self._end)
        for index, (word, slot) in enumerate(zip(self._passage.words, slots, strict=False)):
            room = limit - (len(slots) - index) * _SHORTEST
            start = max(at, min(self._in_stream(slot.start + 1e-6) - 1e-6, room))
            at = max(start + _SHORTEST, min(self._in_stream(slot.end - 1e-6) + 1e-6, room + _SHORTEST))
            words.append((Word(word.text, word.span, start, at), slot.exact))
        # The first start cannot move later: nothing could replace the word that was told there.
        if words and self._told and words[0][0].start > self._told[0][0].start:
            words[0] = (replace(words[0][0], start=self._told[0][0].start), words[0][1])
        return words

    def _in_stream(self, engine_time: float) -> float:
        for anchor in reversed(self._anchors):
            if anchor[0] <= engine_time:
                break
        return anchor[1] + engine_time - anchor[0]

    def _visemes(self, words: list[Word], slots: list[_WordSlot], first: int) -> list[Viseme]:
        shapes: list[Viseme] = []
        for index, (word, slot) in enumerate(zip(words, slots, strict=True), first):
            if shapes and word.start - shapes[-1].end >= _SHORTEST_SILENCE:
                shapes.append(Viseme(visemes.SILENCE, shapes[-1].end, word.start))
            own = []
            for shape in visemes.from_phonemes(slot.phonemes) if slot.phonemes else ():
                start = max(word.start, self._in_stream(shape.start))
                end = min(word.end, self._in_stream(shape.end - 1e-6) + 1e-6)
                if end > start:
                    own.append(Viseme(shape.name, start, end))
            shapes += own or visemes.from_spelling(self._passage.words[index].spoken, word.start, word.end)
        return shapes


def merge_marks(earlier: list[WordTime], later: list[WordTime]) -> list[WordTime]:
    if not later:
        return earlier
    return [mark for mark in earlier if mark.span[0] < later[0].span[0]] + later


def _alike(new: tuple[Word, bool], told: tuple[Word, bool]) -> bool:
    """Near enough to need no correction. An estimate may be a little off, but never run past its sound."""
    slack = 1e-4 if new[1] else 0.02
    late, longer = new[0].start - told[0].start, new[0].end - told[0].end
    return new[1] == told[1] and abs(late) <= slack and -1e-4 <= longer <= slack
