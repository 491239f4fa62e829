"""Tracks which language the text is in, word by word."""

import re
import unicodedata

from legato.text.tape import CELL, Tape, is_han, is_wide
from legato.text.vocabulary import COMMON, WITH_READINGS, table, words

#: The languages that use each script other than Latin, the most common first.
_SCRIPTS = {
    script: languages.split()
    for script, languages in table("""CYRILLIC=ru uk bg sr mk be kk ky mn tg; GREEK=el; ARABIC=ar fa ur ps
    HEBREW=he yi; DEVANAGARI=hi mr ne sa; BENGALI=bn as; GURMUKHI=pa; GUJARATI=gu; ORIYA=or; TAMIL=ta
    TELUGU=te; KANNADA=kn; MALAYALAM=ml; SINHALA=si; THAI=th; LAO=lo; TIBETAN=bo; MYANMAR=my; KHMER=km
    GEORGIAN=ka; ARMENIAN=hy; ETHIOPIC=am ti; HANGUL=ko; HIRAGANA KATAKANA HALFWIDTH=ja
    BOPOMOFO=zh""").items()
}
_NOT_LATIN = {code for codes in _SCRIPTS.values() for code in codes} - {"sr"}

#: One of these words shows that Latin text is not English. So do two `_DOUBTFUL` or accented words.
_FOREIGN = words("""ist und ich nicht sind eine einen wir wurde habe kostet gibt beträgt für sie je est nous
    vous une sont avec il coûte ai está tiene tengo cuesta hay una por unos sono costa è não você uma tem
    tenho custa het een zijn och är jest się""")
_DOUBTFUL = words("""der die das den dem ein es mit von zu um am im hat le la les de des du et en un au el los
    las del y que con para son di che per da em os van""")
_ENGLISH = COMMON - words("a i in an so no me do on as was also will her")

#: The code for an unidentified language, whose numbers and signs are left as written.
OTHER = "und"

_ACCENTED = re.compile("[ß-ɏ]")
_NAME = re.compile(r"[A-Za-z0-9+.%/°·:,~-]{0,24}")


class LanguageContext:
    """Follows the words as they are read. A few foreign words do not outweigh the sentence around them."""

    def __init__(self, language: str | None) -> None:
        code = re.split("[-_]", language.strip().lower())[0] if language else ""
        self._named = {"auto": "", "cmn": "zh", "yue": "zh"}.get(code, code)
        #: The language of words in Latin script.
        self.latin = self._named if self._named and self._named not in _NOT_LATIN else "en"
        #: The language of the text so far, or "" before any word.
        self.language = self._named
        #: Words and readings in this sentence so far.
        self.words = 0
        self.starts_in_lower_case = False
        self._run = self._foreign = 0
        self._in_han = self._has_han = self._has_english = self._has_kana = self._run_is_english = False

    @property
    def has_readings(self) -> bool:
        return not self.language or self.language in WITH_READINGS

    def end_sentence(self) -> None:
        self.words = self._run = 0
        self._has_han = self._has_english = self.starts_in_lower_case = False

    def saw_han(self) -> str:
        """Note a Han character, and return its language."""
        language = "ja" if self._named == "ja" or (self._has_kana and self._named != "zh") else "zh"
        self._run = self._run + 1 if self._in_han else 1
        self._in_han = True
        if self._has_han or not self._has_english or self._run > 4:
            self.language, self._has_han, self._has_english = language, True, False
        if self._run > 16:  # Japanese does not go this long without kana.
            self._has_kana = False
        return language

    def saw_latin(self, word: str) -> None:
        self._run = 1 if self._in_han else self._run + 1
        self._in_han = False
        lower = word.lower()
        self._run_is_english = lower in _ENGLISH or (self._run > 1 and self._run_is_english)
        if not self.words:
            self.starts_in_lower_case = word == lower
        is_name = word != lower and self.words > 0
        if lower in _ENGLISH:
            self._foreign = 0
        elif not is_name and not self._has_english:
            self._foreign += 2 if lower in _FOREIGN else lower in _DOUBTFUL or bool(_ACCENTED.search(lower))
        # Inside Chinese, only a whole English phrase changes the language, not a name or a term.
        if self._has_han:
            phrase = not is_name and self._run > (1 if self._run_is_english else 3)
        else:
            phrase = self._run > 3 or (lower in COMMON and word != "A" and not is_name and self._foreign < 2)
        if phrase or self.language in ("", "en", OTHER) or (not self.words and self.language != "zh"):
            self.language = self._language_of_latin()
            self._has_english = self._has_english or (phrase and self.language == "en" and not self._foreign)

    def saw_wide_mark(self) -> None:
        """Chinese punctuation ends any English phrase in a sentence that has Han in it."""
        if self._has_han or self._in_han:
            self._run = 0
            if self._has_english:
                self.language, self._has_han, self._has_english = "zh", True, False

    def _language_of_latin(self) -> str:
        if self._named:
            return "en" if self._named in WITH_READINGS else self._named
        return OTHER if self._foreign > 1 else "en"

    def saw_other(self, word: str) -> str:
        """Note a word in another script, and return its language."""
        languages = _SCRIPTS.get(re.split("[ -]", unicodedata.name(word[0], ""))[0])
        if languages is None:
            return self.latin
        language = self._named if self._named in languages else languages[0]
        if language == "ja":
            self._has_kana, self._run = True, 0
        if not (self._has_english or (self._has_han and language != "ja")):
            self.language = language
        return language

    def language_at(self, prose: Tape, index: int) -> str:
        """The language in which to read a number or sign. Looks ahead if the words so far do not tell."""
        if (self._has_han and not self._has_english) or not self.has_readings:
            return self.language
        end = index + 1 + len(prose.run(_NAME, index + 1))
        if end > index + 1 and prose.text[end - 1] == ".":
            return self.language or "en"  # What follows is the next sentence.
        if self._has_english:
            return "zh" if is_han(prose.at(end)) else self.language
        return self._language_ahead(prose, end) or self.language or "en"

    def _language_ahead(self, prose: Tape, index: int) -> str:
        """Look past a few names and figures, as in "iPhone 15 Pro Max 的价格"."""
        small_words = 0
        for _ in range(4):
            index = prose.after_space(index + prose.is_in(")）、" + CELL, index))
            character = prose.at(index)
            if is_wide(character):
                return "ja" if "\u3041" <= character <= "\u30ff" else "zh"
            if character.isalpha() and character > "\u0400":
                return OTHER
            if character.islower() and self.language != "zh":
                break
            if not (character.isalnum() or prose.is_in("+-×÷=", index)):
                break
            name = character + prose.run(_NAME, index + 1)
            small_words += character.islower()
            if name.lower() in _ENGLISH or small_words > 1:
                return "en"
            if name.endswith("."):
                break
            index += len(name)
        return ""
