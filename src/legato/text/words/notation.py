"""Hands what is not prose to its own reader: formulas, code, passwords, serial numbers and chemicals."""

import re

from legato.text.readings import identifiers, plain_formulas
from legato.text.readings.base import PAUSE, Reading
from legato.text.readings.code import read_code, read_secret
from legato.text.readings.formulas import read_formula
from legato.text.tape import CODE, FORMULA, LISTING, VERBATIM_END, Choices, is_han, is_wide
from legato.text.units import Strength
from legato.text.vocabulary import SECRET_BEFORE, SECRET_WORDS, WITH_READINGS
from legato.text.words.cursor import Cursor
from legato.text.words.pronunciations import ReadingTable

#: After one of these, a token starts.
_EDGES = " \n\f\x1f(\"“‘'「:#+→"
#: What may come after the first letters or digits of an identifier.
_JOINS = frozenset("0123456789-!#$%&*?@^(:⁺⁻²³⁴")
_CUES = SECRET_WORDS | plain_formulas.CUES
_VARIABLE = re.compile(r"(?<![A-Za-z\\{])[a-z](?![A-Za-z])")
_SUBSCRIPT = re.compile("[₀-₉]")
_POSSESSIVES = Choices(["'s", "’s"])
#: None of these follows the article.
_AFTER_LETTER = Choices(f" {word} " for word in ("is", "be", "was", "equals", "and", "or", "in", "to", "has"))
_SOLVED_FOR = re.compile(r"(?i)\b(?:solve for|solving for|find|value of|terms of|letter|variable) $")
_DIGITS = re.compile("[0-9]{0,40}")


class Notation:
    def __init__(self, cursor: Cursor, table: ReadingTable | None) -> None:
        self._cursor, self._prose, self._context = cursor, cursor.prose, cursor.context
        self._table = table
        #: Until here, counted from the start of the prose, a password may have been announced.
        self._secret_until = self._algebra_until = 0
        #: The letters of the last few formulas, and how long they hold: `2x` after one is not "two times".
        self._variables, self._variables_until = "", 0

    def saw_word(self, word: str) -> None:
        """Note a word, in small letters, or two Han characters, that tells what may follow."""
        if word in _CUES:
            place = self._prose.dropped + self._prose.position
            if word in SECRET_WORDS:
                self._secret_until = place + 48
            else:
                self._algebra_until = place + 40

    def verbatim(self, index: int) -> None:
        """Read a formula or a piece of code that the first pass has marked."""
        prose, kind = self._prose, self._prose.text[index]
        start, end = index + 1, prose.text.index(VERBATIM_END, index)
        language = self._context.language_at(prose, end)
        prose.at(end + 1)  # Markup that closes after it must be known first.
        possessive = language == "en" and bool(prose.longest(_POSSESSIVES, end + 1))
        if kind == FORMULA:
            words = self._read_formula(start, end, language)
        elif kind == CODE and " " not in prose.text[start:end] and self._is_announced(index):
            words = read_secret(prose.text, start, end, language)
        else:
            words = read_code(prose.text, start, end, language, listing=kind == LISTING)
        if possessive and words:
            end += 2
            words[-1] = Reading(end + 1, words[-1].spoken + "'s")
        prose.position = start
        self._say(words, language)
        if kind == LISTING and prose.text[end - 1] in ",;:":
            self._cursor.comma(end)
        self._cursor.output.extend(prose.ends[end])
        prose.position = end + 1

    def at_word(self, index: int, word: str, following: str) -> bool:
        """Read the notation that starts with these letters, if any does."""
        if word == "a" and self._lone_a(index, following):
            return True
        if following == " " and (
            (len(word) == 1 and word not in "aAI") or word in plain_formulas.SPACED_NAMES
        ):
            return self.formula(index)
        if following in " ,." and word[1:].islower() and word[-1] != "x" and not self._secret_until:
            return False  # Most words.
        if word[:-1] in plain_formulas.SPACED_NAMES and self.formula(index):
            return True
        several_capitals = not word[1:].islower() and not word.isupper() and len(word) > 1
        mixed = following in _JOINS or several_capitals
        if following == "/" and word.isupper() and self._slashed_serial(index):
            return True
        if (mixed or (self._secret_until and self._is_announced(index))) and self._identifier(
            index, following
        ):
            return True
        return len(word) < 7 and following in plain_formulas.FOLLOWERS and self.formula(index)

    def _lone_a(self, index: int, following: str) -> bool:
        """Read an `a` that cannot be the article: `a + b`, "let a be", "solve for a"."""
        prose = self._prose
        operated = following == " " and prose.is_in("=+-−<>≤≥≠×÷/", index + 2)
        if operated and prose.is_in(" =", index + 3) and self.formula(index):
            return True
        if self._context.language != "en" or prose.before(index, 1) != " ":
            return False
        solved = following in ".,?:" and _SOLVED_FOR.search(prose.before(index, 16))
        if not ((solved and prose.at(index + 2) in " \n\f") or prose.longest(_AFTER_LETTER, index + 1)):
            return False
        self._say([Reading(index + 1, "a")], "en")
        return True

    def at_digit(self, index: int) -> bool:
        following = self._prose.at(index + len(self._prose.run(_DIGITS, index)))
        joins = following in _JOINS or (following.isascii() and following.isalpha())
        if following == "/" and self._slashed_serial(index):
            return True
        return self.formula(index) or (joins and self._identifier(index, following))

    def _slashed_serial(self, index: int) -> bool:
        prose, previous = self._prose, self._prose.before(index, 1)
        if not (previous in _EDGES or is_wide(previous)) or not self._context.has_readings:
            return False
        language = self._context.language_at(prose, index)
        words = identifiers.read_slashed_serial(prose, index, language) if language in WITH_READINGS else None
        if words:
            self._say(words, language)
        return bool(words)

    def at_sign(self, index: int) -> bool:
        sign = self._prose.text[index]
        if sign in "*#" or (self._secret_until and sign.isascii() and self._is_announced(index)):
            return self._identifier(index, sign)
        return sign in plain_formulas.OPENERS and self.formula(index)

    def formula(self, index: int) -> bool:
        prose, place = self._prose, self._prose.dropped + index
        if not self._context.has_readings:
            return False
        variables = self._variables if place < self._variables_until else ""
        end = plain_formulas.plain_formula(prose, index, variables, cued=place < self._algebra_until)
        if end is None:
            return False
        language = self._context.language_at(prose, end - 1)
        prose.at(end)  # Markup that closes after it must be known first.
        self._say(self._read_formula(index, end, language), language)
        prose.position = end
        return True

    def _read_formula(self, start: int, end: int, language: str) -> list[Reading]:
        prose = self._prose
        recent = self._variables if prose.dropped + start < self._variables_until else ""
        self._variables = (recent + "".join(_VARIABLE.findall(prose.text, start, end)))[-12:]
        self._variables_until = prose.dropped + end + 240
        text = prose.text
        if _SUBSCRIPT.search(prose.source((prose.starts[start], prose.ends[end - 1])) if end > start else ""):
            # The first pass has levelled them, but `log₂8` is not `log28`.
            written = (prose.source((prose.starts[n], prose.ends[n])) for n in range(start, end))
            text = text[:start] + "".join(
                old if _SUBSCRIPT.fullmatch(old) else new
                for old, new in zip(written, text[start:end], strict=True)
            )
        return read_formula(text, start, end, language)

    def _is_announced(self, index: int) -> bool:
        if self._prose.dropped + index > self._secret_until:
            self._secret_until = 0
        return bool(self._secret_until and SECRET_BEFORE.search(self._prose.before(index)))

    def _identifier(self, index: int, following: str) -> bool:
        prose = self._prose
        previous, first = prose.before(index, 1), prose.text[index]
        announced = self._is_announced(index)
        drive = following == ":" and first.isupper() and prose.text[index + 1] in ":ABCDEF"
        # An ordinary word is not kept waiting by its exclamation mark or its colon.
        if not (announced or drive) and first.isalpha() and following in "!?:":
            return False
        starts = previous in _EDGES or is_wide(previous)
        if not self._context.has_readings or not (starts or (previous.isdigit() and first.isupper())):
            return False
        language = self._context.language_at(prose, index)
        if language not in WITH_READINGS:
            return False
        words = None
        if starts:
            words = identifiers.read_keys(prose, index, language) if not first.isalpha() else None
            words = words or identifiers.read_hexadecimal(prose, index, language)
        if starts and (announced or following != "-"):
            words = words or identifiers.read_password(prose, index, language, announced)
        if first.isupper():
            words = words or identifiers.read_chemical(prose, index, language)
            words = words or identifiers.read_windows_path(prose, index, language)
        if starts and first.isalnum():
            if first.isdigit() or prose.text[index : index + 2].isupper():
                words = words or identifiers.read_slashed_serial(prose, index, language)
            words = words or identifiers.read_serial(prose, index, language)
        if not words:
            return False
        end = words[-1].end
        following = prose.at(prose.after_space(end))  # Also, markup that closes after it must be known first.
        self._say(words, language)
        if prose.text[end - 1] == "!" and following.isupper():  # The password's, or the sentence's, or both.
            self._cursor.pause(end, Strength.SENTENCE, ".")
        return True

    def _say(self, words: list[Reading], language: str) -> None:
        cursor, prose = self._cursor, self._prose
        for word in words:
            while prose.position < word.end and prose.text[prose.position] == " ":
                prose.position += 1
            if prose.position >= word.end:
                continue  # The user's own entry has covered it.
            entry = self._table.read(prose, prose.position) if self._table else None
            spoken = word.spoken.removesuffix(PAUSE)
            reading = entry if entry and entry.end >= word.end else _as_letter(word.end, spoken, language)
            cursor.say(reading, "zh" if any(map(is_han, reading.spoken)) else self._context.latin)
            if spoken != word.spoken:
                cursor.output.pause(Strength.CLAUSE, "，" if language == "zh" else ",")


def _as_letter(end: int, spoken: str, language: str) -> Reading:
    """Keep the letter A from being said as the article. Within a phrase, a hyphen does that for espeak-ng."""
    if language == "en" and spoken in ("a", "A"):
        return Reading(end, spoken, ipa="ˈeɪ")
    return Reading(end, spoken + "-" * (language == "en" and spoken.endswith((" a", " A"))))
