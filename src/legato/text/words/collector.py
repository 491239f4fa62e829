"""Collects words and breaks, keeps their order legal, and cuts a sentence that grows too long."""

from legato.events import Span
from legato.text.context import LanguageContext
from legato.text.readings.base import Reading
from legato.text.tape import is_wide
from legato.text.units import Break, SpokenWord, Strength
from legato.text.vocabulary import CONJUNCTIONS, LEADING

# Lengths are in spoken characters. A Han character takes about as long to say as three letters.
_WIDE = 3
#: A clause this long is cut before a conjunction.
_LONG_CLAUSE = 200
#: A sentence this long is cut at a comma or before a conjunction.
_LONG = 290
#: A sentence this long is cut before any small word.
_VERY_LONG = 340
_LONGEST = 390


class UnitCollector:
    def __init__(self, context: LanguageContext) -> None:
        self.units: list[SpokenWord | Break] = []
        #: Where the last word starts in the source.
        self.last_start = -1
        self._context = context
        #: The strongest break since the last word. None may come before the first.
        self._strength: int = Strength.PARAGRAPH
        self._length = self._clause_length = 0
        self._last = ""
        self._end = 0

    @property
    def at_break(self) -> bool:
        return self._strength > 0

    @property
    def wants_cut(self) -> bool:
        return self._clause_length >= _LONG_CLAUSE or self._length >= _LONG

    @property
    def needs_cut(self) -> bool:
        return self._length >= _VERY_LONG

    def word(self, text: str, span: Span, reading: Reading, language: str, joined: bool) -> None:
        spoken = reading.spoken
        length = len(spoken) * _WIDE if language in ("zh", "ja") else len(spoken) + 1
        if self._length + length > _LONGEST or (self.wants_cut and self._is_place_to_cut(spoken)):
            self.cut()
        if (is_wide(spoken[0]) and is_wide(self._last[-1:])) or (joined and not self._strength):
            spaced = False
        else:
            spaced = self._last != ""
        self.units.append(SpokenWord(text, span, spoken, language, spaced, reading.pinyin, reading.ipa))
        self._context.words += 1
        self.last_start = span[0]
        self._length += length
        self._clause_length += length
        self._strength, self._last, self._end = 0, spoken, span[1]

    def pause(self, strength: Strength, mark: str, end: int = 0) -> None:
        if strength is Strength.CLAUSE and self._length >= _LONG:
            strength = Strength.SENTENCE
        if strength <= self._strength:
            return
        self._end = max(end, self._end)
        self.units.append(Break(strength, "" if self._strength and mark in ",，" else mark, self._end))
        self._strength = strength
        self._length += len(mark)
        self._clause_length = 0
        if strength >= Strength.SENTENCE:
            self._length = 0
            self._context.end_sentence()

    def extend(self, end: int) -> None:
        """Count a closing mark as part of the sentence."""
        if self._strength < Strength.SENTENCE:
            self._end = max(end, self._end)

    def cut(self) -> None:
        self.pause(Strength.SENTENCE, "，" if is_wide(self._last[-1:]) else ",")

    def _is_place_to_cut(self, spoken: str) -> bool:
        if self._last in LEADING or self._last in CONJUNCTIONS:
            return False
        return spoken in CONJUNCTIONS or (self.needs_cut and spoken in LEADING)
