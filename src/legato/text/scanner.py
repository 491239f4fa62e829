"""The second pass: plain prose to spoken words and breaks."""

import re
import unicodedata
from collections.abc import Callable

import regex

from legato.text import boundaries
from legato.text.context import Context
from legato.text.output import Output
from legato.text.pronunciations import Pronunciations
from legato.text.readings import abbreviations, chinese, english, signs
from legato.text.readings.addresses import read_address
from legato.text.readings.amounts import SIGNS, VULGAR_FRACTIONS, starts_number
from legato.text.readings.base import Reading
from legato.text.readings.measures import CURRENCIES
from legato.text.readings.numbers import copy_number, read_number
from legato.text.readings.numerals import roman
from legato.text.tape import (
    CELL,
    CODE_DOT,
    LINE,
    PARAGRAPH,
    Choices,
    NeedMore,
    Prose,
    is_han,
    is_latin,
    is_wide,
)
from legato.text.units import Strength
from legato.text.vocabulary import CLOSERS, DAY_NAMES, MONTH_NAMES, TERMINALS, words

#: No word is longer than this; a longer run of letters is cut.
_LONGEST_WORD = 60
_LATIN = regex.compile(rf"[\p{{Latin}}\p{{M}}ʼ]{{0,{_LONGEST_WORD}}}")
_OTHER_SCRIPT = regex.compile(rf"(?V1)[[\p{{L}}\p{{M}}\u200c]--[\p{{Latin}}\p{{Han}}]]{{0,{_LONGEST_WORD}}}")
_HYPHENS = re.compile("-{0,8}")
_CLAUSE_MARKS = ",;:，、；：،؛"
_MARKUP_SIGNS = "*_#`~|<>[]\\"
_EMOTICONS = Choices([":)", ":-)", ":(", ":-(", ":D", ":-D", ":P", ";)", ";-)"])
_HAN_CONJUNCTIONS = Choices(
    words(
        "然后 然後 但是 可是 所以 因为 因為 如果 而且 不过 不過 于是 接着 最后 最後 同时 另外 并且 虽然 顺便"
    )
)
#: The longest title in 《》 whose punctuation does not end the sentence.
_LONGEST_TITLE = 40


class Scanner:
    def __init__(
        self, prose: Prose, language: str | None, markup: bool, table: Pronunciations | None
    ) -> None:
        self._prose = prose
        self._markup = markup
        self._table = table
        self.context = Context(language)
        self.output = Output(self.context)
        self._lists = boundaries.Lists()
        #: Where the last word and the last number ended, counted from the start of the prose.
        self._word_end = self._number_end = -2
        self._title_end = 0
        self._quoted = False
        self._rules: dict[str, Callable[[int], None]] = {}
        for characters, rule in (
            (TERMINALS, self._stop),
            (_CLAUSE_MARKS, self._clause_mark),
            (CELL + LINE + PARAGRAPH, self._structure),
            ("()（）", self._bracket),
            (CLOSERS.replace(")", "").replace("）", "") + "《“‘«", self._quote),
            ("0123456789" + VULGAR_FRACTIONS, self._digit),
            ("." + CODE_DOT, self._dot),
        ):
            self._rules |= dict.fromkeys(characters, rule)

    def scan(self, final: bool = False) -> None:
        prose = self._prose
        prose.final = final
        try:
            while prose.position < len(prose.text):
                self._step(prose.position)
        except NeedMore:
            pass
        prose.trim()

    def _step(self, index: int) -> None:
        prose = self._prose
        character = prose.text[index]
        if character == " ":
            prose.position += 1
        elif self._table and (reading := self._table.read(prose, index)):
            han = any(map(is_han, reading.spoken))
            self._say(reading, self.context.saw_han() if han else self.context.latin)
        elif rule := self._rules.get(character):
            rule(index)
        elif is_han(character):
            self._han(index)
        elif character.isalpha():
            self._letter(index)
        else:
            self._sign(index)

    def _say(self, reading: Reading, language: str, verbatim: bool = False) -> None:
        """Release the reading that starts at the present position, and go past it."""
        prose = self._prose
        start, end = prose.position, reading.end
        if reading.spoken:
            last = end - 1
            while prose.text[last] == " ":
                last -= 1
            span = (prose.starts[start], prose.ends[last])
            joined = verbatim and self._word_end == prose.dropped + start
            self.output.word(prose.source(span), span, reading.spoken, language, joined)
            self._word_end = prose.dropped + end
        prose.position = end
        if reading.stops:
            self._stop_after_abbreviation(end)

    def _stop_after_abbreviation(self, end: int) -> None:
        prose = self._prose
        while prose.is_in(CLOSERS, end):
            self._quoted ^= prose.text[end] == '"'
            end += 1
        self._pause(end, Strength.SENTENCE, ".")

    def _pause(self, end: int, strength: Strength, mark: str) -> None:
        self.output.pause(strength, mark, self._prose.ends[end - 1])
        self._prose.position = end

    def _comma(self, end: int) -> None:
        self.output.pause(Strength.CLAUSE, "，" if self.context.language in ("zh", "ja") else ",")
        self._prose.position = end

    def _after_number(self, index: int) -> bool:
        gap = self._prose.dropped + index - self._number_end
        return gap == 0 or (gap == 1 and self._prose.text[index - 1] == " ")

    def _han(self, index: int) -> None:
        prose, output = self._prose, self.output
        if output.wants_cut:
            after_particle = output.needs_cut and prose.before(index, 1) in "了吧呢吗后时"
            if after_particle or prose.before(index, 1) == " " or prose.longest(_HAN_CONJUNCTIONS, index):
                output.cut()
        self._say(Reading(index + 1, prose.text[index]), self.context.saw_han())

    def _letter(self, index: int) -> None:
        prose, context = self._prose, self.context
        word = prose.run(_LATIN, index)
        if not word:
            return self._other_script(index)
        following = prose.at(index + len(word))
        if following != " " or word in abbreviations.SPECIAL or word.isupper() or word in ("x", "Rs"):
            if self._special_word(index, word, following):
                return None
            word = self._compound(index, word, _LATIN)
        spoken = word
        if not word.isascii():
            spoken = unicodedata.normalize("NFKC", word).replace("’", "'")
        if self._table and "-" in word:
            spoken = "-".join(self._table.get(part) or part for part in spoken.split("-"))
        context.saw_latin(word)
        return self._say(Reading(index + len(word), spoken), context.latin, verbatim=self._is_foreign())

    def _special_word(self, index: int, word: str, following: str) -> bool:
        """Read a word that begins an address, a price, a list item or an abbreviation."""
        prose, context = self._prose, self.context
        if (
            len(word) == 1
            and following in (".", ")")
            and (word.islower() or following == ")")
            and self._item(index)
        ):
            return True
        if (word in CURRENCIES or word + following in CURRENCIES) and self._number(index):
            return True
        if word == "x" and self._after_number(index) and prose.is_digit(prose.after_space(index + 1)):
            return self._word_for(
                "by" if following != " " or len(prose.before(index, 3).strip()) > 2 else "times"
            )
        if following and following in ".@_-+:0123456789" and self._address(index):
            return True
        reading = abbreviations.read_roman(prose, index, word) if context.language == "en" else None
        reading = reading or abbreviations.read_abbreviation(prose, index, word, context)
        if reading:
            context.saw_latin(word)
            self._say(reading, context.latin)
        return reading is not None

    def _compound(self, index: int, word: str, letters: "regex.Pattern[str]") -> str:
        """Go on over hyphens and apostrophes."""
        prose = self._prose
        while len(word) < _LONGEST_WORD and prose.is_in("-'’", end := index + len(word)):
            more = prose.run(letters, end + 1)
            calendar = more in DAY_NAMES or more in MONTH_NAMES
            if not more or (calendar and (word in DAY_NAMES or word in MONTH_NAMES)):
                break
            word += prose.text[end] + more
        return word

    def _other_script(self, index: int) -> None:
        prose, context = self._prose, self.context
        word = prose.run(_OTHER_SCRIPT, index)
        if not word or (word in signs.GREEK and context.language in ("", "en", "zh")):
            return self._sign(index)
        reading = None
        if prose.at(index + len(word)) == "." and "Ѐ" <= word[0] <= "ӿ":
            reading = abbreviations.read_abbreviation(prose, index, word, context)
        if reading is None:
            word = self._compound(index, word, _OTHER_SCRIPT)
            plain = unicodedata.normalize("NFKC", word)
            reading = Reading(index + len(word), plain if len(plain) <= len(word) else word)
        language = context.saw_other(reading.spoken)
        return self._say(reading, language, verbatim=True)

    def _is_foreign(self) -> bool:
        return self.context.language not in ("", "en", "zh")

    def _address(self, index: int) -> bool:
        reading = read_address(self._prose, index, self.context)
        if reading:
            self._say(reading, "zh" if any(map(is_han, reading.spoken)) else self.context.latin)
        return reading is not None

    def _digit(self, index: int) -> None:
        if not (
            (self._prose.is_digit(index) and (self._item(index) or self._address(index)))
            or self._number(index)
        ):
            self._prose.position += 1

    def _item(self, index: int) -> bool:
        prose = self._prose
        item = self._lists.item_at(prose, index, self.context.words == 0)
        if item is None:
            return False
        label, end = item
        language = self.context.language_at(prose, end - 1)
        if not label.isdigit():
            spoken, language = label.upper(), self.context.latin
        else:
            spoken = (
                english.number(label)
                if language == "en"
                else chinese.number(label)
                if language == "zh"
                else label
            )
        self._lists.saw(label)
        self.output.pause(Strength.SENTENCE, "")
        self._say(Reading(index + len(label), spoken), self._tag(language))
        self._pause(end, Strength.CLAUSE, "，" if language == "zh" else ",")
        return True

    def _number(self, index: int) -> bool:
        prose = self._prose
        language = self.context.language_at(prose, index)
        if language in ("en", "zh"):
            reading = read_number(prose, index, self.context, language)
        else:
            copied = starts_number(prose, index) or (prose.text[index] in SIGNS and prose.is_digit(index + 1))
            reading = copy_number(prose, index, language) if copied else None
        if reading:
            self._say(reading, self._tag(language), verbatim=language not in ("en", "zh"))
            self._number_end = prose.dropped + reading.end
        return reading is not None

    def _tag(self, language: str) -> str:
        return self.context.latin if language == "und" else language

    def _word_for(self, name: str) -> bool:
        index = self._prose.position
        language = self.context.language_at(self._prose, index)
        if language in ("en", "zh"):
            self._say(Reading(index + 1, signs.word_for(name, language)), language)
        else:
            self._say(
                Reading(index + 1, self._prose.text[index].replace(CODE_DOT, ".")), self._tag(language), True
            )
        return True

    def _dot(self, index: int) -> None:
        prose = self._prose
        previous = prose.before(index, 1)
        if prose.text[index] == CODE_DOT:
            self._word_for("dot")
        elif (
            prose.is_digit(index + 1)
            and previous in ("", " ", LINE, PARAGRAPH, "(", "=")
            and self._number(index)
        ):
            pass
        elif boundaries.joins_name(prose, index):
            self._word_for("dot")
        elif previous == "°" and prose.is_digit(prose.after_space(index + 1)):  # The French N°.
            prose.position += 1
        else:
            self._stop(index)

    def _stop(self, index: int) -> None:
        prose = self._prose
        if prose.text[index] == "!" and prose.at(index + 1) == "=":
            return self._sign(index)
        if prose.dropped + index < self._title_end:
            return self._comma(index + 1)
        stop = boundaries.read_stop(prose, index, self.context, self._quoted, self._after_number(index))
        self._quoted ^= prose.text.count('"', index, stop.end) % 2 == 1
        if stop.strength:
            self._pause(stop.end, stop.strength, stop.mark)
        prose.position = stop.end
        return None

    def _clause_mark(self, index: int) -> None:
        prose = self._prose
        mark = prose.text[index]
        if mark in ":;" and prose.before(index, 1) == " " and (face := prose.longest(_EMOTICONS, index)):
            prose.position += len(face)
        else:
            self._pause(index + 1, Strength.CLAUSE, mark)

    def _structure(self, index: int) -> None:
        mark = self._prose.text[index]
        if mark == CELL:
            return self._comma(index + 1)
        self._lists.end_line()
        self._title_end, self._quoted = 0, False
        return self._pause(index + 1, Strength.SENTENCE if mark == LINE else Strength.PARAGRAPH, "")

    def _bracket(self, index: int) -> None:
        prose = self._prose
        if prose.text[index] in ")）":
            # Punctuation that follows makes the pause itself.
            plain = not prose.is_in(TERMINALS + _CLAUSE_MARKS + CLOSERS + "的", index + 1) and prose.at(
                index + 1
            )
            self.output.extend(prose.ends[index])
            if plain and "(" not in prose.before(index, 2):
                self._comma(index)
            prose.position = index + 1
        elif prose.has("(s)", index):
            prose.position += 3
        elif is_latin(prose.before(index, 1)) and prose.text[index] == "(":
            prose.position += 1
        elif not (prose.text[index] == "(" and prose.is_digit(index + 1) and self._number(index)):
            self._comma(index + 1)

    def _quote(self, index: int) -> None:
        prose = self._prose
        mark = prose.text[index]
        if mark in CLOSERS and prose.before(index, 1) not in ("", " ", LINE, PARAGRAPH):
            prose.at(index + 1)  # Markup that closes after the mark must be known first.
            self.output.extend(prose.ends[index])
        if mark in "《》":
            self._title_end = prose.dropped + index + _LONGEST_TITLE if mark == "《" else 0
        self._quoted ^= mark == '"'
        prose.position += 1

    def _sign(self, index: int) -> None:
        prose = self._prose
        sign, previous = prose.text[index], prose.before(index, 1)
        if sign in CURRENCIES or (sign in SIGNS and self._is_signed(index, previous)):
            if self._number(index):
                return
        if not self._markup and sign in _MARKUP_SIGNS:
            self._say(Reading(index + 1, sign), self.context.latin, verbatim=True)
        elif unicodedata.category(sign) in ("Nd", "Nl", "No") and sign not in "⁰¹²³⁴⁵⁶⁷⁸⁹":
            self._numeral(index, sign)
        elif not self._spoken_sign(index, sign):
            self._silent_sign(index, sign, previous)

    def _is_signed(self, index: int, previous: str) -> bool:
        if self._after_number(index) or previous in (")", "%", "-") or is_latin(previous):
            return False
        return not signs.follows_measure(self._prose, index) and self._prose.at(index + 1) != " "

    def _numeral(self, index: int, sign: str) -> None:
        """A digit of another script, a circled number or a Roman numeral in one character."""
        prose = self._prose
        language = self.context.language_at(prose, index)
        value = unicodedata.numeric(sign, 0.5)
        if sign.isdecimal() or language not in ("en", "zh") or not value.is_integer():
            return self._say(copy_number(prose, index, language), self._tag(language), verbatim=True)
        spoken = (chinese if language == "zh" else english).number(str(int(value)))
        self._say(Reading(index + 1, spoken), language)
        return None if roman(unicodedata.normalize("NFKC", sign)) else self._comma(index + 1)

    def _spoken_sign(self, index: int, sign: str) -> bool:
        prose = self._prose
        if sign not in signs.FIRST_CHARACTERS:
            return False
        language = self.context.language_at(prose, index)
        if language in ("en", "zh"):
            reading = signs.read_sign(prose, index, language, self._after_number(index))
        else:
            reading = Reading(index + 1, sign) if sign in "%+=&@°×÷§" or sign in CURRENCIES else None
        if reading:
            self._say(reading, self._tag(language), verbatim=language not in ("en", "zh"))
        return reading is not None

    def _silent_sign(self, index: int, sign: str, previous: str) -> None:
        """A sign that is not said may still part clauses or sentences."""
        prose = self._prose
        if arrow := prose.longest(signs.ARROWS, index):
            self._comma(index + len(arrow))
        elif sign == "-":
            count = len(prose.run(_HYPHENS, index))
            if count > 1 or (previous == " " and prose.at(index + 1) == " "):
                self._comma(index + count)
            prose.position = index + count
        elif sign in "—―" or (sign in "–>·" and previous == " ") or (sign in "/~" and is_han(previous)):
            self._comma(index + 1)
        elif sign in "•◦‣⁃":
            listed = prose.is_digit(prose.after_space(index + 1))
            self.output.pause(Strength.SENTENCE if listed else Strength.CLAUSE, "" if listed else ",")
            prose.position += 1
        else:
            if sign >= "☀" and not is_wide(sign) and not self.output.at_break and prose.at(index + 1) == " ":
                # An emoji often stands in for a full stop.
                if (
                    boundaries.opens_sentence(prose, index + 2)
                    and boundaries.word_at(prose, index + 2) != "I"
                ):
                    self._pause(index + 1, Strength.SENTENCE, "")
            prose.position = index + 1
