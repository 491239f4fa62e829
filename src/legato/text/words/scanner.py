"""The second pass: chooses the rule for each place in the prose, and so makes words and breaks."""

import unicodedata
from collections.abc import Callable

import regex

from legato.text.boundaries import joins_name
from legato.text.readings import abbreviations, capitals, places, signs
from legato.text.readings.accounts import read_loss
from legato.text.readings.addresses import read_address
from legato.text.readings.amounts import SIGNS, VULGAR_FRACTIONS, starts_number, stranded_unit
from legato.text.readings.base import Reading
from legato.text.readings.foreign import copy_number, copy_sign
from legato.text.readings.measures import CURRENCIES
from legato.text.readings.numbers import is_english_ordinal, read_number
from legato.text.readings.numerals import plain_number, roman
from legato.text.tape import (
    CELL,
    CODE,
    FORMULA,
    LINE,
    LISTING,
    PARAGRAPH,
    Choices,
    NeedMore,
    RunPattern,
    is_han,
    is_latin,
)
from legato.text.units import Strength
from legato.text.vocabulary import DAY_NAMES, MONTH_NAMES, TERMINALS, WITH_READINGS, words
from legato.text.words.cursor import Cursor
from legato.text.words.lists import ListNumbering
from legato.text.words.notation import Notation
from legato.text.words.pronunciations import ReadingTable
from legato.text.words.punctuation import CLAUSE_MARKS, QUOTES, Punctuation

#: A longer run of letters is cut into several words.
_LONGEST_WORD = 60
_LATIN = regex.compile(rf"[\p{{Latin}}\p{{M}}ʼ]{{0,{_LONGEST_WORD}}}")
_OTHER_SCRIPT = regex.compile(rf"(?V1)[[\p{{L}}\p{{M}}\u200c]--[\p{{Latin}}\p{{Han}}]]{{0,{_LONGEST_WORD}}}")
#: With markup off, these reach the engine as they are.
_MARKUP_SIGNS = "*_#`~|<>[]\\"
_CALENDAR = DAY_NAMES.keys() | MONTH_NAMES.keys()
_NAME_BEFORE = regex.compile(r"\b(?![QH]\d)[A-Za-z]+\d+ $")
_NOT_PLAIN = abbreviations.SPECIAL | places.WORDS | {"x", "Rs"}
#: A word that was hyphenated only to fit the line. Some first halves show that the hyphen is the word's own.
_BROKEN = regex.compile(
    r"(?!(?i:well|self|non|co|re|pre|anti|semi|half|high|low|long|short|full|one|two|three|\w+ty)-)"
    r"\p{L}+[-‐] *[\r\n]\s*\p{Ll}+"
)
_HAN_CONJUNCTIONS = Choices(
    words("然后 然後 但是 可是 所以 因为 因為 如果 而且 不过 不過 于是 接着 最后 最後 同时 另外 并且 虽然")
)


class Scanner:
    def __init__(self, cursor: Cursor, markup: bool, table: ReadingTable | None) -> None:
        self._cursor, self._prose, self._context = cursor, cursor.prose, cursor.context
        self._markup = markup
        self._table = table
        self._lists = ListNumbering()
        self._notation = Notation(cursor, table)
        self._marks = marks = Punctuation(cursor)
        self._rules: dict[str, Callable[[int], None]] = {}
        for characters, rule in (
            (TERMINALS, marks.stop),
            (CLAUSE_MARKS, marks.clause),
            (QUOTES, marks.quote),
            (")）", marks.closing_bracket),
            ("(（", self._opening_bracket),
            (CELL + LINE + PARAGRAPH, self._structure),
            ("0123456789" + VULGAR_FRACTIONS, self._digit),
            (FORMULA + CODE + LISTING, self._notation.verbatim),
            (".", self._dot),
            ("!", self._exclamation),
        ):
            self._rules |= dict.fromkeys(characters, rule)

    def scan(self, final: bool) -> None:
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
            self._cursor.say(reading, self._context.saw_han() if han else self._context.latin)
        elif rule := self._rules.get(character):
            rule(index)
        elif is_han(character):
            self._han(index)
        elif not character.isalpha():
            self._sign(index)
        elif word := prose.run(_LATIN, index):
            self._latin(index, word)
        else:
            self._other_script(index)

    def _han(self, index: int) -> None:
        prose, output = self._prose, self._cursor.output
        if output.wants_cut:
            likely_ends = " 了吧呢吗后时" if output.needs_cut else " "
            if prose.before(index, 1) in likely_ends or prose.longest(_HAN_CONJUNCTIONS, index):
                output.cut()
        self._notation.saw_word(prose.before(index + 1, 2))
        self._cursor.say(Reading(index + 1, prose.text[index]), self._context.saw_han())

    def _latin(self, index: int, word: str) -> None:
        following = self._prose.at(index + len(word))
        if self._notation.at_word(index, word, following):
            return
        if self._cursor.after_number and self._unit(index):
            return
        if following != " " or word in _NOT_PLAIN or word.isupper():
            if self._more_than_a_word(index, word, following):
                return
            word = self._compound(index, word, _LATIN)
        spoken = word if word.isascii() else unicodedata.normalize("NFKC", word).replace("’", "'").strip()
        if "-" in word and _BROKEN.fullmatch(self._source(index, index + len(word))):
            spoken = spoken.replace("-", "")
        if self._table and "-" in word:
            spoken = "-".join(self._table.get(part) or part for part in spoken.split("-"))
        self._notation.saw_word(word.lower())
        self._context.saw_latin(word)
        self._cursor.say(Reading(index + len(word), spoken), self._context.latin)

    def _source(self, start: int, end: int) -> str:
        return self._prose.source((self._prose.starts[start], self._prose.ends[end - 1]))

    def _unit(self, index: int) -> bool:
        language = self._context.language
        reading = stranded_unit(self._prose, index, language) if language in WITH_READINGS else None
        if reading:
            self._cursor.say(reading, language)
        return reading is not None

    def _more_than_a_word(self, index: int, word: str, following: str) -> bool:
        """Read a word that begins a list item, a price, an address or an abbreviation."""
        prose, context = self._prose, self._context
        if following in (".", ")") and (len(word) == 1 or roman(word.upper())) and self._item(index, word):
            return True
        if (word in CURRENCIES or word + following in CURRENCIES) and self._number(index):
            return True
        if word == "x" and self._cursor.after_number and (name := signs.name_of_x(prose, index)):
            self._named_sign(index, name)
            return True
        if following and following in ".@_-+:0123456789" and self._address(index):
            return True
        reading = None
        if context.language in ("", "en"):
            reading = capitals.read_roman(prose, index, word) or places.read_place(prose, index, word)
        reading = reading or abbreviations.read_abbreviation(prose, index, word, context)
        if not reading and word.isupper() and context.has_readings:
            language = context.language_at(prose, index) if roman(word) and word != "I" else context.language
            reading = capitals.read_capitals(prose, index, word, language)
        if reading:
            context.saw_latin(word)
            self._abbreviation(reading, self._language_of(reading))
        return reading is not None

    def _abbreviation(self, reading: Reading, language: str) -> None:
        self._cursor.say(reading, language)
        if reading.stops:
            self._marks.stop_after_abbreviation()

    def _compound(self, index: int, word: str, letters: RunPattern) -> str:
        """Extend a word across hyphens and apostrophes, but not across a range such as `Monday-Friday`."""
        prose = self._prose
        while len(word) < _LONGEST_WORD and prose.is_in("-'’", end := index + len(word)):
            more = prose.run(letters, end + 1)
            if not more or (word in _CALENDAR and more in _CALENDAR):
                break
            word += prose.text[end] + more
        return word

    def _other_script(self, index: int) -> None:
        prose, context = self._prose, self._context
        word = prose.run(_OTHER_SCRIPT, index)
        if not word or (word in signs.GREEK and context.has_readings):
            self._sign(index)
            return
        dotted = "Ѐ" <= word[0] <= "ӿ" and prose.at(index + len(word)) == "."
        reading = abbreviations.read_abbreviation(prose, index, word, context) if dotted else None
        if reading is None:
            word = self._compound(index, word, _OTHER_SCRIPT)
            reading = Reading(index + len(word), unicodedata.normalize("NFC", word))
        self._abbreviation(reading, context.saw_other(word))

    def _address(self, index: int) -> bool:
        reading = read_address(self._prose, index, self._context)
        if reading:
            self._cursor.say(reading, self._language_of(reading))
        return reading is not None

    def _language_of(self, reading: Reading) -> str:
        return "zh" if any(map(is_han, reading.spoken)) else self._context.latin

    def _digit(self, index: int) -> None:
        if self._prose.is_digit(index) and (
            self._item(index, "") or self._address(index) or self._notation.at_digit(index)
        ):
            return
        if not self._number(index):
            self._prose.position += 1

    def _item(self, index: int, letters: str) -> bool:
        cursor = self._cursor
        item = self._lists.item_at(self._prose, index, letters, self._context.words == 0)
        if item is None:
            return False
        label, label_end, end = item
        language = self._context.language_at(self._prose, end - 1)
        self._lists.saw(label)
        cursor.output.pause(Strength.SENTENCE, "")
        if label.isdigit():
            cursor.say(Reading(label_end, plain_number(label, language)), language)
        else:
            cursor.say(Reading(label_end, label.upper()), self._context.latin)
        cursor.pause(end, Strength.CLAUSE, "，" if language == "zh" else ",")
        return True

    def _number(self, index: int) -> bool:
        prose = self._prose
        language = self._context.language_at(prose, index)
        if language == "zh" and is_english_ordinal(prose, index):
            language = "en"
        if language in WITH_READINGS:
            reading = read_number(prose, index, self._context, language)
        elif starts_number(prose, index + (prose.text[index] in SIGNS)):
            reading = copy_number(prose, index, language)
        else:
            reading = None
        if reading:
            if self._cursor.would_run_on and (
                language == "zh" or _NAME_BEFORE.search(prose.before(index, 6))
            ):
                self._cursor.comma(index)
            self._cursor.say_number(reading, language)
            if reading.stops:
                self._marks.stop_after_abbreviation()
        return reading is not None

    def _dot(self, index: int) -> None:
        prose = self._prose
        previous = prose.before(index, 1)
        if previous in ' \n\f(="“' and prose.is_digit(index + 1):
            self._number(index)
        elif joins_name(prose, index):
            self._named_sign(index, "dot")
        elif prose.before(index, 2) == "N°":
            prose.position += 1
        else:
            self._marks.stop(index)

    def _exclamation(self, index: int) -> None:
        rule = self._sign if self._prose.at(index + 1) == "=" else self._marks.stop
        rule(index)

    def _opening_bracket(self, index: int) -> None:
        language = self._context.language
        if language in WITH_READINGS and (valence := capitals.read_valence(self._prose, index, language)):
            self._cursor.say(valence, language)
            return
        if self._loss(index):
            return
        area_code = self._prose.text[index] == "(" and self._prose.is_digit(index + 1)
        if not (area_code and self._number(index)) and not self._notation.formula(index):
            self._marks.opening_bracket(index)

    def _loss(self, index: int) -> bool:
        language = self._context.language or "en"
        reading = read_loss(self._prose, index, language) if language in WITH_READINGS else None
        if reading:
            self._cursor.say_number(reading, language)
        return reading is not None

    def _structure(self, index: int) -> None:
        self._lists.end_line()
        self._marks.structure(index)

    def _sign(self, index: int) -> None:
        sign = self._prose.text[index]
        if self._notation.at_sign(index) or (sign in CURRENCIES and self._loss(index)):
            return
        if (sign in CURRENCIES or (sign in SIGNS and self._may_be_signed(index))) and self._number(index):
            return
        language = self._context.language
        in_cell = sign in signs.CELL_MARKS and language in WITH_READINGS
        if in_cell and (reading := signs.read_cell(self._prose, index, language)):
            self._cursor.say(reading, language)
        elif not self._markup and sign in _MARKUP_SIGNS:
            self._cursor.say(Reading(index + 1, sign), self._context.latin)
        elif sign not in signs.FIRST_CHARACTERS and sign.isnumeric():
            self._numeral(index, sign)
        elif sign not in signs.FIRST_CHARACTERS or not self._spoken_sign(index, sign):
            self._marks.other(index)

    def _may_be_signed(self, index: int) -> bool:
        """Whether a plus or minus here can belong to a number, and is not joined to what came before."""
        prose = self._prose
        previous = prose.before(index, 1)
        if self._cursor.after_number or previous in (")", "%", "-") or is_latin(previous):
            return False
        return not signs.follows_measure(prose, index) and prose.at(index + 1) != " "

    def _numeral(self, index: int, sign: str) -> None:
        """A digit of another script, a circled number or a Roman numeral in one character."""
        language = self._context.language_at(self._prose, index)
        value = unicodedata.numeric(sign)
        if sign.isdecimal() or not value.is_integer():
            self._cursor.say(copy_number(self._prose, index, language), language)
            return
        self._cursor.say(Reading(index + 1, plain_number(str(int(value)), language)), language)
        if not roman(unicodedata.normalize("NFKC", sign)):
            self._cursor.comma(index + 1)

    def _spoken_sign(self, index: int, sign: str) -> bool:
        language = self._context.language_at(self._prose, index)
        if language in WITH_READINGS:
            reading = signs.read_sign(self._prose, index, language, self._cursor.after_number)
        else:
            reading = copy_sign(self._prose, index, language, self._cursor.after_number)
        if reading:
            # A power is part of its number, so a unit may follow it.
            is_power = sign in signs.POWERS and self._cursor.after_number
            (self._cursor.say_number if is_power else self._cursor.say)(reading, language)
        return reading is not None

    def _named_sign(self, index: int, name: str) -> None:
        language = self._context.language_at(self._prose, index)
        written = "." if name == "dot" else self._prose.text[index]
        spoken = signs.word_for(name, language) if language in WITH_READINGS else written
        self._cursor.say(Reading(index + 1, spoken), language)
