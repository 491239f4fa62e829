"""Mandarin to Kokoro's symbols as misaki writes them, a character at a time."""

import logging
import unicodedata
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import regex

from legato.engines.kokoro.phonemes import MARKS, PhonemeToken, read_english, tokens_of
from legato.engines.local import has_module, missing_extra

_RUN = regex.compile(
    r"(?P<han>\p{Han}+)"
    r"|(?P<english>\p{Latin}+(?:['’ -]\p{Latin}+)*)"
    r"|(?P<number>[0-9]+(?:\.[0-9]+)?)"
    r"|(?P<mark>\p{P})"
)
_PLAIN_MARKS = {"。": ".", "、": ",", "…": "…"}
_SPACE = PhonemeToken(" ")


def is_available() -> bool:
    return has_module("misaki") and has_module("jieba")


def _each_alone(characters: str) -> Any:
    """Keeps one entry for each character that has no reading. pypinyin's types leave this form out."""
    return list(characters)


class ChineseReader:
    """Takes about a second to make. Safe from any thread."""

    def __init__(self, data_dir: Path) -> None:
        try:
            with warnings.catch_warnings(action="ignore"):  # jieba's source is old enough to warn
                import jieba
                from misaki.zh import ZHG2P
        except ImportError as error:
            raise missing_extra("Kokoro's Chinese voices need", "kokoro", ", on Python below 3.13") from error
        self._symbols_of = ZHG2P.py2ipa
        jieba.setLogLevel(logging.CRITICAL)
        self._words = jieba.Tokenizer()
        # By default it loads its cache from a folder that all of the machine's users can write to.
        self._words.tmp_dir = str(data_dir)
        self._words.initialize()

    def read(self, text: str, language: str, pinyin: Iterable[tuple[int, str]] = ()) -> list[PhonemeToken]:
        """`pinyin` is the phrase's: the syllables that the user gave, by offset in the text."""
        if language == "en" and not regex.search(r"\p{Han}", text):
            return read_english(text)
        tokens: list[PhonemeToken] = []
        for run in _RUN.finditer(text):
            if run["mark"]:
                mark = _PLAIN_MARKS.get(run[0]) or unicodedata.normalize("NFKC", run[0])
                tokens += [PhonemeToken(mark)] if mark in MARKS else []
            elif run["english"]:
                tokens += [_SPACE, *read_english(run[0], offset=run.start())]
            elif run["number"]:
                tokens += [token._replace(word=token.word and run.span()) for token in self._number(run[0])]
            else:
                tokens += self._han(run[0], run.start(), dict(pinyin))
        return tokens

    def _han(self, characters: str, offset: int, given: dict[int, str]) -> list[PhonemeToken]:
        from pypinyin import Style, lazy_pinyin

        tokens = []
        # Readings depend on the word, and the model was trained with a space before each.
        for word, start, _ in self._words.tokenize(characters):
            tokens.append(_SPACE)
            syllables = lazy_pinyin(word, Style.TONE3, errors=_each_alone, neutral_tone_with_five=True)
            for place, syllable in enumerate(syllables, offset + start):
                with suppress(ValueError, KeyError, AssertionError):  # a character with no known reading
                    tokens += tokens_of(self._symbols_of(given.get(place, syllable)), (place, place + 1))
        return tokens

    def _number(self, digits: str) -> list[PhonemeToken]:
        from cn2an import an2cn

        return self._han(an2cn(digits, "low" if len(digits) <= 12 else "direct"), 0, {})
