"""Chooses between a stream's own voice, the lead, and the voices for languages that it cannot say.

A sentence in another language goes whole to that language's voice, with any of the lead's words in it.
In a sentence of the lead's, the other voice says only the foreign words.
"""

from legato.speech.passages.buffer import TextBuffer
from legato.speech.passages.japanese import kana_may_follow
from legato.speech.passages.passage import Passage, Unit, speaking_time_of
from legato.speech.synthesis.context import SynthesisContext
from legato.speech.voices.registry import Voice
from legato.text.tape import is_wide
from legato.text.units import Break, SpokenWord

#: A Chinese sentence may open with an English name of this many words.
_LONGEST_NAME = 3


class VoiceChooser:
    def __init__(self, context: SynthesisContext, text: TextBuffer) -> None:
        #: The language whose voice the latest choice needs to have looked up.
        self.wanted: str | None = None
        self._failover = context.failover
        self._text = text
        #: The passages of the latest sentence.
        self._passages: list[Passage] = []
        #: The language that the stream names, and later that of its latest sentence.
        self._expected: str | None = (context.status.options.language or "")[:2].lower() or None
        # What the latest choice found, which `took` makes final.
        self._opens = True
        self._language: str | None = None
        self._visiting = False

    def choose(self, units: list[Unit], whole: bool, named: Voice | None) -> Voice | str | None:
        """The voice for a sentence's next words; or why there is none; or None to wait for a load or text."""
        lead = self._failover.lead
        self._opens, self._language, self._visiting = self._text.between_sentences, None, False
        self.wanted = None
        if named:
            return named
        first = _words(units)[0].language
        if foreign := self._first_foreign(units):
            language, sentence = foreign, self._said() + units
            opening = [word.language for word in _words(sentence)[: _LONGEST_NAME + 1]]
            expected = foreign in opening and foreign == self._latest_language()
            belongs = expected or self._belongs(sentence, foreign)
            if self._opens and not whole and first == "zh" and kana_may_follow(units):
                return None
        elif (latest := self._latest_language()) and (not self._opens or _has_wide_mark(units)):
            language, belongs = latest, True
        else:
            may_be_name = len(units) <= _LONGEST_NAME and len(units) == len(_words(units)) and not whole
            return None if latest and may_be_name else lead
        found = self._failover.by_language.get(language)
        if found is None:
            self.wanted = language
            return None if belongs or first == language else lead
        if isinstance(found, str):
            return found if first == language or self._mostly_foreign(units) else lead
        if not (belongs or first == language) or not found.can_say(first):
            return lead
        self._language, self._visiting = language if belongs else None, not belongs
        return found

    def took(self, passage: Passage) -> None:
        """The latest choice has been carried out."""
        self._passages = [passage] if self._opens else [*self._passages, passage]
        self._expected = self._language

    def keeps(self, language: str) -> bool:
        """Whether the chosen voice should go on to a word of this language, if it can."""
        if not self._visiting or not self._failover.lead.can_say(language):
            return True
        return self._language_of(self._said() + self._text.sentence()[0]) is not None

    def unsayable(self, units: list[Unit]) -> int:
        """How many units to skip: a few foreign words in a sentence, or all if it is mostly foreign."""
        if self._mostly_foreign(units):
            return len(units)
        return next((index for index, unit in enumerate(units) if self._sayable(unit)), len(units))

    def _said(self) -> list[Unit]:
        """The part of this sentence that already has a voice."""
        return [] if self._text.between_sentences else self._latest_sentence()

    def _latest_sentence(self) -> list[Unit]:
        return [unit for passage in self._passages for unit in passage.units]

    def _latest_language(self) -> str | None:
        """The foreign language of the latest sentence, unless no voice can say it."""
        language = self._expected or self._language_of(self._latest_sentence())
        if not language or self._failover.lead.can_say(language):
            return None
        return None if isinstance(self._failover.by_language.get(language), str) else language

    def _language_of(self, sentence: list[Unit]) -> str | None:
        foreign = self._first_foreign(sentence)
        return foreign if foreign and self._belongs(sentence, foreign) else None

    def _first_foreign(self, units: list[Unit]) -> str | None:
        languages = dict.fromkeys(word.language for word in _words(units))
        return next((language for language in languages if not self._failover.lead.can_say(language)), None)

    def _belongs(self, sentence: list[Unit], language: str) -> bool:
        """Whether a sentence with some words of this language is in it, as far as it has come."""
        languages = [word.language for word in _words(sentence)]
        most = languages.count(language) * 2 > len(languages)
        return languages[0] == language or most or _has_wide_mark(sentence)

    def _sayable(self, unit: Unit) -> bool:
        """Whether this is a word that the lead, or a voice that has been found, can say."""
        failover = self._failover
        return isinstance(unit, SpokenWord) and (
            failover.lead.can_say(unit.language) or isinstance(failover.by_language.get(unit.language), Voice)
        )

    def _mostly_foreign(self, units: list[Unit]) -> bool:
        """Whether a sentence is not yet begun, and would be only stray words without its foreign ones."""
        words = _words(units)
        sayable = [word for word in words if self._sayable(word)]
        return (
            self._text.between_sentences
            and len(sayable) * 2 < len(words)
            and speaking_time_of(sayable) * 2 < speaking_time_of(words)
        )


def _words(units: list[Unit]) -> list[SpokenWord]:
    return [unit for unit in units if isinstance(unit, SpokenWord)]


def _has_wide_mark(units: list[Unit]) -> bool:
    return any(isinstance(unit, Break) and is_wide(unit.mark[:1]) for unit in units)
