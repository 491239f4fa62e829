"""Han characters at the start of a Japanese sentence, which pass for Chinese until its first kana comes."""

import itertools
from collections import deque
from dataclasses import replace

from legato.speech.passages.passage import Unit
from legato.text.units import Break, SpokenWord, Strength

#: Japanese has these characters too, but seldom uses them. Chinese does, to bring in a quoted word.
_CHINESE_GRAMMAR = frozenset("是叫這們很")
#: Japanese seldom opens with more Han characters than this.
_LONGEST_OPENING = 6


def relabel_kanji(units: deque[Unit]) -> None:
    """Kana comes next: give the Han characters of the unfinished sentence to Japanese.

    A Chinese sentence that only quotes a Japanese word is left as it is.
    """
    sentence = itertools.takewhile(lambda unit: not _ends_sentence(unit), reversed(units))
    words = {-back: unit for back, unit in enumerate(sentence, 1) if isinstance(unit, SpokenWord)}
    han = {place: word for place, word in words.items() if word.language == "zh"}
    if _could_be_kanji("".join(word.text for word in han.values())):
        for place, word in han.items():
            units[place] = replace(word, language="ja")


def kana_may_follow(units: list[Unit]) -> bool:
    """Whether a sentence that begins so is worth waiting for. Simplified Chinese never is."""
    text = "".join(unit.text for unit in units if isinstance(unit, SpokenWord))
    return len(text) <= _LONGEST_OPENING and _could_be_kanji(text) and not _is_in("gb2312", text)


def _could_be_kanji(text: str) -> bool:
    return _is_in("cp932", text) and _CHINESE_GRAMMAR.isdisjoint(text)


def _is_in(character_set: str, text: str) -> bool:
    return text.encode(character_set, "ignore").decode(character_set) == text


def _ends_sentence(unit: Unit) -> bool:
    return isinstance(unit, Break) and unit.strength >= Strength.SENTENCE
