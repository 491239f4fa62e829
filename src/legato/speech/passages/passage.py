"""The words that one engine call says, and where they came from."""

from collections.abc import Iterable
from typing import TypeAlias

from legato.events import Span
from legato.text.units import PLAIN, Break, Manner, SpokenWord, Strength

Unit: TypeAlias = SpokenWord | Break

# Ordinary speaking rates: 15 letters and spaces a second, or 4.4 Han characters.
_LETTER_SECONDS = 0.066
_SYLLABLE_SECONDS = 0.225
_FIRST_SYLLABIC = "\u2e80"


def speaking_time(spoken: str) -> float:
    """A guess at the seconds that a word takes at ordinary speed."""
    if spoken.isascii():
        return (len(spoken) + 1) * _LETTER_SECONDS
    return sum(_SYLLABLE_SECONDS if letter >= _FIRST_SYLLABIC else _LETTER_SECONDS for letter in spoken)


def speaking_time_of(units: Iterable[Unit]) -> float:
    return sum(speaking_time(unit.spoken) for unit in units if isinstance(unit, SpokenWord))


class Passage:
    """Grows by words and breaks until it is closed."""

    def __init__(self, units: Iterable[Unit] = ()) -> None:
        self.units: list[Unit] = []
        self.words: list[SpokenWord] = []
        #: The text for the engine, and each word's place in it.
        self.text = ""
        self.places: list[Span] = []
        #: The user's readings of Han characters, by offset in the text.
        self.pinyin: tuple[tuple[int, str], ...] = ()
        self.ipa: tuple[tuple[Span, str], ...] = ()
        #: The index of each word that follows a break.
        self.clause_starts: list[int] = []
        #: The break after the last word. It may still grow after closing, as a blank line arrives.
        self.ending: Strength | None = None
        #: Guesses at the speaking time of each word, and of all.
        self.lengths: list[float] = []
        self.seconds = 0.0
        self.span: Span = (0, 0)
        #: The source text at `span`, once closed.
        self.source: str | None = None
        self._rest: Passage | None = None
        for unit in units:
            self.add(unit)

    @property
    def closed(self) -> bool:
        return self.source is not None

    @property
    def languages(self) -> list[str]:
        return list(dict.fromkeys(word.language for word in self.words))

    @property
    def final_break(self) -> Strength | None:
        """The `ending` of this passage's text, also if the rest of it was split off."""
        return self._rest.final_break if self._rest else self.ending

    @property
    def manner(self) -> Manner:
        return self.words[0].manner if self.words else PLAIN

    def speed(self, of_stream: float) -> float:
        return min(max(of_stream * self.manner.rate, 0.25), 4.0)

    def add(self, unit: Unit) -> None:
        if self._rest:
            self._rest.add(unit)
            return
        if isinstance(unit, Break):
            self.ending = max(unit.strength, self.ending or unit.strength)
            if self.closed:
                return
            self.text += unit.mark
            self.span = (self.span[0], max(self.span[1], unit.end))
        else:
            if self.ending:
                self.clause_starts.append(len(self.words))
            self.text += " " * (unit.spaced and bool(self.words)) + unit.spoken
            self.places.append((len(self.text) - len(unit.spoken), len(self.text)))
            if unit.pinyin:
                self.pinyin += tuple(enumerate(unit.pinyin, self.places[-1][0]))
            if unit.ipa:
                self.ipa += ((self.places[-1], unit.ipa),)
            self.span = (self.span[0] if self.words else unit.span[0], unit.span[1])
            self.words.append(unit)
            self.lengths.append(speaking_time(unit.spoken))
            self.seconds += self.lengths[-1]
            self.ending = None
        self.units.append(unit)

    def split_off(self, word_index: int) -> "Passage":
        """The rest of a closed passage, which takes over its ending."""
        assert self.source is not None
        rest = self._rest = Passage(self.units[self.units.index(self.words[word_index]) :])
        rest.source = self.source[rest.span[0] - self.span[0] :]
        rest.span = (rest.span[0], self.span[1])
        rest.ending, self.ending = self.ending, None
        return rest
