"""Marks that are not said: the breaks that they make, and the quotes and titles that they open."""

import re

from legato.text import boundaries
from legato.text.readings.base import Reading
from legato.text.readings.measures import CURRENCIES
from legato.text.readings.signs import ARROWS
from legato.text.tape import CELL, LINE, PARAGRAPH, Choices, is_han, is_latin, is_wide
from legato.text.units import Strength
from legato.text.vocabulary import CLOSERS, COMMON, TERMINALS, words
from legato.text.words.cursor import Cursor

CLAUSE_MARKS = ",;:，、；：،؛"
QUOTES = CLOSERS.replace(")", "").replace("）", "") + "《“‘«"

_HYPHENS = re.compile("-{0,8}")
_LENGTH = re.compile(r"(?:(?<!\d)\d{1,3}|\.\d+|[½¼¾])$")
_EXTENTS = words("long wide tall deep thick high apart away x")
_OPEN_QUOTE = re.compile(r"(?<!\w)['‘][^'’]*$")
_EMOTICONS = Choices([":)", ":-)", ":(", ":-(", ":D", ":-D", ":P", ";)", ";-)"])
#: The longest title in 《》 whose punctuation does not end the sentence.
_LONGEST_TITLE = 40


class Punctuation:
    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._prose = cursor.prose
        self._title_end = 0
        #: A straight quote is open, so the next one closes.
        self._quoted = False

    def stop(self, index: int) -> None:
        cursor, prose = self._cursor, self._prose
        if prose.dropped + index < self._title_end:
            cursor.comma(index + 1)
            return
        stop = boundaries.judge(prose, index, cursor.context, self._quoted, cursor.after_number)
        self._pass_quotes(index, stop.end)
        if stop.strength:
            cursor.pause(stop.end, stop.strength, stop.mark)
        prose.position = stop.end

    def stop_after_abbreviation(self) -> None:
        """End the sentence at the dot that was just read. The rule that read it has seen what follows."""
        start = self._prose.position
        end = boundaries.past_closers(self._prose, start)
        self._pass_quotes(start, end)
        self._cursor.pause(end, Strength.SENTENCE, ".")

    def clause(self, index: int) -> None:
        prose = self._prose
        if prose.before(index, 1) == " " and (face := prose.longest(_EMOTICONS, index)):
            prose.position += len(face)
        else:
            if is_wide(prose.text[index]):
                self._cursor.context.saw_wide_mark()
            self._cursor.pause(index + 1, Strength.CLAUSE, prose.text[index])

    def structure(self, index: int) -> None:
        mark = self._prose.text[index]
        if mark == CELL:
            self._cursor.comma(index + 1)
        else:
            self._title_end, self._quoted = 0, False
            self._cursor.pause(index + 1, Strength.SENTENCE if mark == LINE else Strength.PARAGRAPH, "")

    def opening_bracket(self, index: int) -> None:
        prose = self._prose
        if prose.has("(s)", index):
            prose.position += 3
        elif prose.text[index] == "(" and is_latin(prose.before(index, 1)):
            prose.position += 1
        else:
            self._cursor.comma(index + 1)

    def closing_bracket(self, index: int) -> None:
        prose = self._prose
        # Punctuation that follows makes the pause itself, and `f(x)` has none.
        pauses = prose.at(index + 1) not in TERMINALS + CLAUSE_MARKS + CLOSERS + LINE + PARAGRAPH + "的"
        self._cursor.output.extend(prose.ends[index])
        if pauses and "(" not in prose.before(index, 2):
            self._cursor.comma(index + 1)
        prose.position = index + 1

    def quote(self, index: int) -> None:
        prose = self._prose
        mark = prose.text[index]
        if self._cursor.after_number and _LENGTH.search(prose.before(index, 6)):
            if mark == '"' and not self._quoted:
                return self._length(index, "inch", "inches")
            if (
                mark in "'’"
                and not _OPEN_QUOTE.search(prose.before(index))
                and not prose.at(index + 1).isalnum()
            ):
                return self._length(index, "foot", "feet")
        if mark in CLOSERS and prose.before(index, 1) not in ("", " ", LINE, PARAGRAPH):
            prose.at(index + 1)  # Markup that closes after the mark must be known first.
            self._cursor.output.extend(prose.ends[index])
        if mark in "《》":
            self._title_end = prose.dropped + index + _LONGEST_TITLE if mark == "《" else 0
        self._pass_quotes(index, index + 1)
        prose.position += 1

    def other(self, index: int) -> None:
        """A dash, an arrow, a bullet or an emoji may separate clauses or sentences. Others are skipped."""
        cursor, prose = self._cursor, self._prose
        sign, previous = prose.text[index], prose.before(index, 1)
        end = index + 1
        if arrow := prose.longest(ARROWS, index):
            cursor.comma(end := index + len(arrow))
        elif sign == "-":
            end = index + len(prose.run(_HYPHENS, index))
            is_flag = previous == " " and prose.at(end).isalpha()
            if (end > index + 1 and not is_flag) or previous == prose.at(end) == " ":
                cursor.comma(end)
        elif self._parts_clauses(sign, previous, end):
            cursor.comma(end)
        elif sign in "•◦‣⁃":
            if prose.is_digit(prose.after_space(end)):
                cursor.output.pause(Strength.SENTENCE, "")
            cursor.comma(end)
        elif sign >= "☀" and not is_wide(sign) and self._emoji_ends_sentence(end):
            cursor.pause(end, Strength.SENTENCE, "")
        prose.position = end

    def _parts_clauses(self, sign: str, previous: str, end: int) -> bool:
        if sign == "/" and self._cursor.after_number:
            return self._prose.at(self._prose.after_space(end)) in CURRENCIES
        return sign in "—―" or (sign in "–>·" and previous == " ") or (sign in "/~" and is_han(previous))

    def _length(self, index: int, one: str, many: str) -> None:
        """A quote after a number, with none open, is the sign for feet or inches."""
        prose, language = self._prose, self._cursor.context.language
        following = boundaries.word_at(prose, prose.after_space(index + 1))
        before_noun = following and following not in COMMON and following not in _EXTENTS
        spoken = {"en": one if before_noun else many}.get(language, "")
        self._cursor.say_number(Reading(index + 1, spoken), language)

    def _emoji_ends_sentence(self, end: int) -> bool:
        prose = self._prose
        if self._cursor.output.at_break or prose.at(end) != " ":
            return False
        return boundaries.opens_sentence(prose, end + 1) and boundaries.word_at(prose, end + 1) != "I"

    def _pass_quotes(self, start: int, end: int) -> None:
        self._quoted ^= self._prose.text.count('"', start, end) % 2 == 1
