"""Mandarin text, with any English in it, to Kokoro's symbols."""

import functools
import unicodedata
from collections.abc import Iterable

import regex

from legato.engines.kokoro.mandarin.polyphones import Pronouncer
from legato.engines.kokoro.mandarin.sandhi import with_sandhi
from legato.engines.kokoro.mandarin.symbols import symbols_of
from legato.engines.kokoro.phonemes import MARKS, PhonemeToken, read_english, tokens_of
from legato.engines.local import has_module, missing_extra
from legato.text.readings.numerals import han_number

_RUN = regex.compile(
    r"(?P<han>\p{Han}+)"
    r"|(?P<english>\p{Latin}+(?:['’ -]\p{Latin}+)*)"
    r"|(?P<number>(?P<whole>[0-9]+)(?:\.(?P<decimals>[0-9]+))?)"
    r"|(?P<mark>\p{P})"
)
_PLAIN_MARKS = {"。": ".", "、": ",", "…": "…"}
_SPACE = PhonemeToken(" ")
#: A growing sentence is read again and again.
_read_english = functools.lru_cache(maxsize=256)(read_english)


def is_available() -> bool:
    return all(map(has_module, ("g2pM", "opencc", "pypinyin_dict", "rjieba")))


class ChineseReader:
    """Takes about a second to make. Safe from any thread."""

    def __init__(self) -> None:
        try:
            self._pronouncer = Pronouncer()
        except ImportError as error:
            raise missing_extra("Kokoro's Chinese voices need", "kokoro") from error

    def read(self, text: str, language: str, pinyin: Iterable[tuple[int, str]] = ()) -> list[PhonemeToken]:
        """`pinyin` is the phrase's: the syllables that the user gave, by offset in the text.

        The text may stop anywhere. More of it can change the last few characters' tokens, and seldom others.
        """
        if language == "en" and not regex.search(r"\p{Han}", text):
            return read_english(text)
        han = self._han(text, dict(pinyin))
        tokens: list[PhonemeToken] = []
        for run in _RUN.finditer(text):
            if run["mark"]:
                mark = _PLAIN_MARKS.get(run[0]) or unicodedata.normalize("NFKC", run[0])
                tokens += [PhonemeToken(mark)] if mark in MARKS else []
            elif run["english"]:
                tokens += [_SPACE, *_read_english(run[0], offset=run.start())]
            elif run["number"]:
                number = self._han(han_number(run["whole"], run["decimals"] or ""), {})
                tokens += tokens_of("".join(number), run.span())
            else:
                for place in range(*run.span()):
                    tokens += tokens_of(han[place], (place, place + 1))
        return tokens

    def _han(self, text: str, given: dict[int, str]) -> list[str]:
        """The symbols of each character, after a space if it starts a word: the model was trained so."""
        pronounced = self._pronouncer.pronounce(text)
        for place in given.keys() & range(len(text)):
            pronounced.syllables[place] = given[place]
        symbols = [*map(symbols_of, with_sandhi(pronounced, given))]
        for word in pronounced.words:
            symbols[word.start] = " " + symbols[word.start]
        return symbols
