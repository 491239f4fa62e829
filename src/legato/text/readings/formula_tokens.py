"""Cuts a formula, in LaTeX or in plain signs, into tokens that keep their place in the text."""

import re
from typing import NamedTuple

from legato.text.readings.glossary import ACCENTS, FUNCTIONS, OPERATORS, PREFIXES, RELATIONS, SERIES, VALUES
from legato.text.readings.measures import PER, UNITS
from legato.text.vocabulary import COMMON, words

RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿⁱˣᵀ"
LOWERED = "₀₁₂₃₄₅₆₇₈₉ₙᵢⱼₖₘₓₜ₊₋"
_LEVELLED = str.maketrans(RAISED + LOWERED, "0123456789+-nixT" + "0123456789nijkmxt+-")

FRACTIONS = words(r"\frac \dfrac \tfrac \cfrac")
BINOMIALS = words(r"\binom \dbinom \tbinom")
ROOTS = words(r"\sqrt sqrt √ ∛")
_TEXT = words(r"\text \textbf \textit \textrm \texttt \mbox \mathrm \operatorname \unit \si")
#: Layout, which has no sound.
_SILENT = _TEXT | words(r"""\left \right \middle \big \Big \bigg \Bigg \bigl \bigr \Bigl \Bigr \displaystyle
    \textstyle \limits \nolimits \mathbf \mathit \mathbb \mathcal \mathsf \mathscr \boldsymbol \bm \boxed \rm
    \bf \underline \underbrace \overbrace \nonumber \hline \ce \, \; \: \! \( \) \[ \] \
""")
_SAME = {"**": "^", r"\lvert": "|", r"\rvert": "|", r"\vert": "|", r"\lbrace": r"\{", r"\rbrace": r"\}"}
_SAME |= dict.fromkeys((r"\|", r"\lVert", r"\rVert", r"\Vert"), "‖") | {r"\quad": ";", r"\qquad": ";"}
_SAME |= {r"\lceil": "⌈", r"\rceil": "⌉", r"\lfloor": "⌊", r"\rfloor": "⌋", r"\langle": "⟨", r"\rangle": "⟩"}
_SAME |= {"（": "(", "）": ")", "，": ",", "；": ";", "：": ":", "！": "!", "？": "?"}
_NAMED = {*RELATIONS, *OPERATORS, *PREFIXES, *VALUES, *FUNCTIONS, *SERIES, *ACCENTS, *ROOTS}
#: The commands that show text to be LaTeX even with no dollar signs around it.
COMMANDS = frozenset(name for name in (*_NAMED, *FRACTIONS, *BINOMIALS, *_SILENT, *_SAME) if name[0] == "\\")

_TOKEN = re.compile(
    r"\\(?:begin|end)\{[a-zA-Z*]{1,20}\}(?:\{[lcr| ]{1,20}\})?"
    r"|(?P<layout>\\(?:color|textcolor|label|hspace|vspace|phantom)\{[^{}]{0,40}\}|\\(?:left|right)\.|\\ )"
    r"|\\mathbb ?\{?(?P<set>[RZNQC])\b\}?|\\[A-Za-z]{1,24}|\\\\(?:\[\d{1,2}[a-z]{2}\])?|\\\S"
    r"|(?P<number>[1-9][0-9]{0,2}(?:(?:,|\{,\}|\\,)[0-9]{3}(?![0-9])){1,4}(?:\.[0-9]{1,15})?"
    r"|[0-9]{0,15}\.[0-9]{1,20}|[0-9]{1,20})"
    rf"|(?P<letters>[A-Za-z]{{1,24}})|(?P<script>[{RAISED}]{{1,8}}|[{LOWERED}]{{1,8}})"
    r"|<=|>=|(?<![0-9])!=|->|=>|:=|\*\*|''|\.\.\.|\S"
)
_ARGUMENT = re.compile(r" ?\{(?:[ ~]|\\[, ])*([^{}]{0,200}?) *\}(\^\{?[23]\}?)?")
_WORD = re.compile(r"[A-Z]?(?=[a-z]*[aeiou])[a-z]{3,}")
_SHORT_WORDS = COMMON | words("pH net tax sum age avg")


class Token(NamedTuple):
    text: str
    end: int
    #: `number`, `letter`, `word`, `unit`, or "" for a sign or a command.
    kind: str = ""


def is_word(letters: str) -> bool:
    """Whether letters in a formula spell a word, and are not a product such as `mgh`."""
    return len(letters) > 3 and bool(_WORD.fullmatch(letters))


def tokenize(text: str, index: int, end: int) -> list[Token]:
    tokens: list[Token] = []
    words_until = 0
    while found := _TOKEN.search(text, index, end):
        written, index = _SAME.get(found[0], found[0]), found.end()
        if written in _TEXT and (argument := _ARGUMENT.match(text, index, end)):
            words_until = argument.end(1)
            if unit := _unit(argument, tokens):
                tokens.append(unit)
                index = unit.end
        elif found["set"]:
            tokens.append(Token("ℝℤℕℚℂ"["RZNQC".index(found["set"])], index))
        elif found["number"]:
            if tokens and tokens[-1].text in FRACTIONS and len(written) == 2 and written.isdigit():
                tokens.append(Token(written[0], index - 1, "number"))  # \frac12
                written = written[1]
            tokens.append(Token(re.sub(r"[^0-9.]", "", written), index, "number"))
        elif found["letters"]:
            tokens += _letters(written, index, whole=index <= words_until)
        elif found["script"]:
            inner = tokenize(level := written.translate(_LEVELLED), 0, len(level))
            marks = (Token("^" if written[0] in RAISED else "_", index), Token("{", index))
            tokens += [*marks, *(token._replace(end=index) for token in inner), Token("}", index)]
        elif not (
            found["layout"] or written in _SILENT or (written == "~" and "\\" in text[index : index + 1])
        ):
            tokens.append(Token("\\\\" if written.startswith("\\\\") else written, index))
    return tokens


def _letters(letters: str, end: int, whole: bool) -> list[Token]:
    if letters in _NAMED:
        return [Token(letters, end)]
    if letters[:-1] in FUNCTIONS and letters[-1] in "xABC":
        return [Token(letters[:-1], end - 1), Token(letters[-1], end, "letter")]
    chemical = (len(letters) < 3 and letters.istitle()) or not letters[1:].islower()
    if len(letters) > 1 and ((whole and not chemical) or is_word(letters) or letters in _SHORT_WORDS):
        return [Token(letters, end, "word")]
    start = end - len(letters)
    return [Token(letter, start + n, "letter") for n, letter in enumerate(letters, 1)]


def _unit(argument: re.Match[str], before: list[Token]) -> Token | None:
    r"""Only upright type after a number marks a unit: `5\,\text{m}`, but not `5m`."""
    if not any(token.kind == "number" for token in [t for t in before[-2:] if t.text != "}"][-1:]):
        return None
    end = argument.end() - len(argument[2] or "")
    for written, stop in (
        (argument[1] + re.sub("[{}]", "", argument[2] or ""), argument.end()),
        (argument[1], end),
    ):
        unit, slash, per = written.partition("/")
        if unit in UNITS and (per in PER or not slash):
            return Token(written, stop, "unit")
    return None
