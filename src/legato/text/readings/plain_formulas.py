"""Finds a formula that has no delimiters, such as `k^2 - 3k + 2` or `|y - 2|`, by what it is made of."""

import re

from legato.text.readings.formula_tokens import LOWERED, RAISED
from legato.text.readings.glossary import FUNCTIONS, GREEK, OPERATORS, RELATIONS
from legato.text.readings.measures import CURRENCIES, PER_CHOICES, SUFFIX_CHOICES, UNITS
from legato.text.tape import Choices, Tape, is_latin
from legato.text.vocabulary import COMMON, words

_LETTERS = re.compile(r"[A-Za-z]{0,24}")
_FIGURES = re.compile(r"[0-9]{0,20}")
#: Hyphens and slashes join all sorts of things, so they alone make no formula.
_WEAK = words("- – / :")
_INFIX = Choices(
    {sign for sign in RELATIONS | OPERATORS if sign[0] != "\\" and not sign.isalpha()}
    - words("~ → -> => ⇒ ⟹ ← ⇌ ⇄ ·")
    | {"^", "_"}
)
_PREFIXES = "√∛∠△∑∫∂"
_POSTFIXES = RAISED + LOWERED + "′″°"
_NAMES = {name for name in FUNCTIONS if name.isalpha()} - words("sec min max") | {"sqrt"}
SPACED_NAMES = words("sin cos tan ln")
CUES = words("""simplify simplifies factor factorise factorize expand combine solve evaluate differentiate
    integrate expression polynomial equation 化简 化簡 合并 因式 方程 展开""")
_NAME_CHOICES = Choices(_NAMES)
#: What may follow a letter that starts a formula, other than a space.
FOLLOWERS = frozenset(sign[0] for sign in _INFIX.strings) | frozenset(_POSTFIXES + "('′!0123456789")
OPENERS = frozenset("|-−" + _PREFIXES).union(sign for sign in GREEK if len(sign) == 1)
#: In physics a letter after a value is its unit: `t = 3s`, `U = 220V`.
_QUANTITY = re.compile(r"(?<![a-z])(?:t\d? ?= ?[sh]|m\d? ?= ?[gt]|[dhlrsL]\d? ?= ?m|= ?[VWNJL])$")
_BEFORE_FACTOR = {")", *RAISED, *GREEK}
_ASIDE = re.compile(r"\((?:[^()]|\([^()]*\))*\)")
_LONGEST = 120
_DEEPEST = 6


class _Scan:
    """Goes along operands and operators for as long as they alternate."""

    def __init__(self, prose: Tape, index: int, variables: str, cued: bool) -> None:
        self.prose, self.start, self.index = prose, index, index
        self._variables, self._cued = variables, cued
        #: Brackets and bars that are open.
        self.open = ""
        #: It has a sign that only maths uses, and something that the rules for amounts would misread.
        self.operator = self.algebra = False
        self._lettered = self._bare = self._joined = False

    def operand(self) -> bool:
        prose = self.prose
        while prose.is_in("(|-−" + _PREFIXES, self.index) and self.index - self.start < _LONGEST:
            if len(self.open) > _DEEPEST:
                return False
            sign = prose.text[self.index]
            self.open += sign * (sign in "(|")
            self.operator |= sign in "|" + _PREFIXES
            self.algebra |= sign in "|" + _PREFIXES or (sign == "(" and self.index > self.start)
            self.index += 1
        start = self.index
        if not self._number():
            return False
        letters = prose.run(_LETTERS, self.index)
        if name := self._function(letters):
            self.index += len(name)
            self.index = prose.after_space(self.index + (prose.at(self.index) == "²"))
            self.operator = self.algebra = True
            return self.operand()
        if prose.at(self.index) in GREEK or prose.at(self.index) == "∞":
            self.index, self.algebra = self.index + 1, True
        elif not letters:
            self._bare = True
        elif not self._letters(letters, start):
            return False
        self.algebra |= self._lettered and self._bare and "=" in prose.text[self.start : start]
        return self.index > start

    def _function(self, letters: str) -> str:
        """The name of a function that these letters start with. "Sin" and "log" are also words."""
        prose, end = self.prose, self.index + len(letters)
        if letters[:-1] in _NAMES and letters[-1] in "xABC":
            return letters[:-1]
        if letters not in _NAMES:
            return ""
        if self.operator or prose.is_in("(²0123456789", end):
            return letters
        start = prose.after_space(end)
        lettered = prose.is_in("xyABC", start) and not is_latin(prose.at(start + 1))
        return letters if lettered or prose.at(start) in GREEK or prose.is_digit(start) else ""

    def _letters(self, letters: str, start: int) -> bool:
        counted, previous = self.index > start, self.prose.before(start, 1)
        derivative = previous == "/" and letters in ("dx", "dy", "dt")
        if not derivative and not self._is_product(letters, counted, previous):
            return False
        self.index += len(letters)
        self._lettered = True
        if not self._multiplies(letters):
            known = counted and letters in self._variables and len(letters) == 1
            amount = counted and (letters in UNITS or letters in "kKMB")
            self.algebra |= known or self._cued or not amount
            self.operator |= known or derivative
        return self._number()

    def _multiplies(self, letters: str) -> bool:
        """The `x` of `3x4`."""
        return letters == "x" and self.prose.is_digit(self.index)

    def _number(self) -> bool:
        """Pass a number. False if it is an amount, a time or the like, which has a reading of its own."""
        prose, start = self.prose, self.index
        end = start + len(prose.run(_FIGURES, start))
        if end == start:
            return True
        if prose.at(end) == "." and prose.is_digit(end + 1):
            end += 1 + len(prose.run(_FIGURES, end + 1))
        if prose.is_in(".:," if not self.open else ".:", end) and prose.is_digit(end + 1):
            return False
        after = prose.after_space(end)
        unit = prose.longest(SUFFIX_CHOICES, after)
        variable = len(unit) == 1 and is_latin(unit) and after == end and not prose.has("/s", end + 1)
        if variable and _QUANTITY.search(prose.before(start, 6) + unit):
            variable = bool(prose.longest(_INFIX, prose.after_space(end + 1)))
        if unit and not variable and unit not in ("in", "°"):
            return False
        self.index = end
        return True

    def _is_product(self, letters: str, counted: bool, previous: str) -> bool:
        if len(letters) == 1:
            is_word = letters in "aAI" and not counted and self.prose.at(self.index + 1) == " "
            return not (is_word and is_latin(self.prose.at(self.index + 2)))
        if letters.isupper():  # A segment or an angle.
            return len(letters) < 4 and (
                previous in ("∠", "△") or self.prose.is_in("⊥∥", self.index + len(letters))
            )
        if (
            len(letters) > 3
            or not letters.islower()
            or letters in COMMON
            or letters in ("st", "nd", "rd", "th", "pm")
        ):
            return False
        if not counted and len(letters) == 3 and re.search("[aeiouy]", letters[1:]):
            return False
        differential = letters in ("dx", "dy", "dv") and self.prose.has("/d", self.index + 2)
        return counted or self.operator or differential or self.prose.is_in("^²³", self.index + len(letters))

    def postfixes(self) -> None:
        prose = self.prose
        while (sign := prose.at(self.index)) and self.index - self.start < _LONGEST:
            if self.open and sign == {"(": ")", "|": "|"}[self.open[-1]]:
                self.open = self.open[:-1]
            elif sign in _POSTFIXES:
                self.operator |= sign != "°"
                self.algebra |= prose.text[self.index - 1] == ")"
            elif (sign == "!" and self._is_factorial()) or (
                sign in "'’" and prose.is_in("('", self.index + 1)
            ):
                self.operator = self.algebra = True
            else:
                return
            self.index += 1

    def _is_factorial(self) -> bool:
        prose, following = self.prose, self.prose.after_space(self.index + 1)
        if prose.is_in(",.，。", self.index + 1) and prose.at(self.index + 2) != ".":
            return True
        if prose.at(self.index + 1) == "=":
            return prose.text[self.index - 1].isdigit()
        return prose.is_in("=/×÷+" + ")(" * bool(self.open), following) or prose.at(self.index + 1) == "("

    def joint(self) -> bool:
        """Pass what joins one operand to the next."""
        prose = self.prose
        if prose.is_in("(√", self.index) or (
            prose.text[self.index - 1] in _BEFORE_FACTOR
            and (is_latin(prose.at(self.index)) or prose.at(self.index) in GREEK)
        ):
            if prose.has("(s)", self.index):
                return False
            self.operator |= prose.text[self.index - 1] in "fgOP" or prose.text[self.index] == "√"
            self.operator |= self._joined and prose.text[self.index - 1] == ")"  # Not so 2(b)(1).
            return True
        if self.open[-1:] == "(" and prose.at(self.index) == ",":
            self.index = prose.after_space(self.index + 1)
            return True
        start = prose.after_space(self.index)
        sign = prose.longest(_INFIX, start)
        if not sign or (
            sign == "/" and prose.text[start - 1] in RAISED and prose.longest(PER_CHOICES, start + 1)
        ):
            function = start > self.index and self.operator and prose.longest(_NAME_CHOICES, start)
            self.index = start
            return bool(function)
        self.algebra |= prose.text[self.index - 1] == ")" and sign not in _WEAK
        end = prose.after_space(start + len(sign))
        if sign in _WEAK and ((start > self.index) != (end > start + 1) or (sign == ":" and end > start + 1)):
            return False
        self.operator |= sign not in _WEAK and sign != "_"
        self.operator |= sign in _WEAK and self._is_operator(start, end)
        self.index, self._joined = end, True
        return True

    def _is_operator(self, start: int, end: int) -> bool:
        """Whether a hyphen or a slash is shown to be an operator by the term before it."""
        prose = self.prose
        before = prose.text[self.start : self.index]
        if re.fullmatch("[-−][a-z]", before) and prose.text[start] == "/":
            return True
        if prose.text[start] != "-" or not (self.algebra and before[-1].islower()):
            return False
        if start > self.index or self._cued:
            return True
        # 2x-3y, but not the range 10x-20x.
        factors = before[-1] == "x" and prose.at(end + len(prose.run(_FIGURES, end))) == "x"
        return bool(re.fullmatch(r"\d+[abcnxyz]", before)) and not factors


def plain_formula(prose: Tape, index: int, variables: str, cued: bool) -> int | None:
    """Where the formula that starts at `index` ends, if one does.

    `variables` are the letters of recent formulas. `cued` says that a word such as "simplify" is near.
    """
    previous = prose.before(index, 1)
    if (
        (previous.isalnum() and previous.isascii())
        or previous in ("'", "’", "/", "-", "_")
        or previous in CURRENCIES
    ):
        return None
    scan, end = _Scan(prose, index, variables, cued), None
    while scan.index - index < _LONGEST and scan.operand():
        scan.postfixes()
        if is_latin(prose.at(scan.index)) and prose.text[scan.index - 1].isalnum():
            break
        if scan.operator and scan.algebra and not scan.open:
            end = scan.index
        if not scan.joint():
            break
    # A formula that is all in brackets is an aside, and starts inside them.
    return None if end and _ASIDE.fullmatch(prose.text, index, end) else end
