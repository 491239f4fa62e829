"""Says a formula. A letter is a letter, every sign has a name, and what is not understood is said as written.

It parses for itself, since each word needs its place in the source, and `x² − 1` and half a formula need
reading as much as sound LaTeX does.
"""

import re
import unicodedata

from legato.text.readings.base import PAUSE, Reading, joined
from legato.text.readings.english_amounts import fraction
from legato.text.readings.formula_tokens import BINOMIALS, FRACTIONS, ROOTS, Token, tokenize
from legato.text.readings.glossary import (
    ACCENTS,
    CHARACTERS,
    FUNCTIONS,
    OPERATORS,
    PHRASES,
    PREFIXES,
    RELATIONS,
    SERIES,
    VALUES,
    Term,
)
from legato.text.readings.measures import PER, UNITS
from legato.text.readings.numerals import digit_by_digit, plain_number
from legato.text.vocabulary import words

Words = list[Reading]

_JOINING = RELATIONS | OPERATORS
_SIGNED = {"−": "negative", "+": "positive", "±": "either"}
_CLOSERS = words(r") ] } \} ⌉ ⌋ ⟩")
_OPENERS = words(r"( [ { \{ ⌈ ⌊ ⟨")
_ENCLOSING = {"|": "abs", "‖": "norm", "⌈": "ceil", "⌊": "floor", r"\{": "set"}
#: Before a bracket these letters name a function. Any other may as well be a factor.
_FUNCTION_LETTERS = "fghFGHPEOT"
_REACTION = re.compile(r"\\ce\b|[HCNO]\}?(?:_\{?\d|[₂-₉]).{0,40}[A-Z]|[A-Z][a-z]?[A-Z].*\+")
#: Deeper brackets are named one by one.
_DEEPEST = 16


def read_formula(text: str, start: int, end: int, language: str) -> Words:
    """The words of `text[start:end]`, each with the place where its source ends."""
    return joined(_Formula(text, start, end, language).sequence(frozenset()), start, end)


class _Formula:
    def __init__(self, text: str, start: int, end: int, language: str) -> None:
        self._text, self._language = text, language
        self._tokens = tokenize(text, start, end)
        self._next = self._depth = 0
        #: The token after something that is applied to a bracket, such as `f⁻¹` or `d/dx`.
        self._function_end = -1
        #: An operand has just ended, so a minus subtracts and a bracket multiplies.
        self._after_operand = False
        #: What the signs mean inside the innermost construct, where that is not the usual.
        self._local = {"→": "yields"} if _REACTION.search(text, start, end) else {}

    def sequence(self, closers: frozenset[str], **local: str) -> Words:
        said: Words = []
        outer, self._local = self._local, self._local | local
        self._after_operand = False
        while (token := self._peek()).text:
            if token.text in closers and (self._after_operand or token.text in _CLOSERS):
                break
            said += self._item()
        self._local = outer
        return said

    def _peek(self, ahead: int = 0) -> Token:
        index = self._next + ahead
        return self._tokens[index] if 0 <= index < len(self._tokens) else Token("", 0)

    def _take(self) -> Token:
        token = self._peek()
        self._next += bool(token.text)
        return token

    def _term(self, term: Term, end: int = 0) -> Words:
        return [Reading(end, term.said(self._language))]

    def _phrase(self, name: str, end: int = 0) -> Words:
        return self._term(PHRASES[name], end)

    def _item(self) -> Words:
        token, after_operand = self._take(), self._after_operand
        self._depth += 1
        said = self._construct(token, after_operand) if self._depth <= _DEEPEST else None
        self._depth -= 1
        if said is None:
            return self._single(token, after_operand)
        self._after_operand = token.text not in SERIES and token.text not in FUNCTIONS
        return said

    def _construct(self, token: Token, after_operand: bool) -> Words | None:
        """What takes arguments or encloses something."""
        text = token.text
        if text == "{":
            self._next -= 1
            return self._argument(bare=True)
        if text in ("(", "[", "⟨"):
            return self._brackets(token, after_operand)
        if text == "|" and self._peek().text == "_":
            return []
        if text in _ENCLOSING and (text in _OPENERS or self._bar_closes(text)):
            return self._enclosed(token)
        if text in ("^", "_"):
            return self._script(token)
        if text in FRACTIONS:
            return self._fraction(after_operand)
        if text in BINOMIALS:
            return self._argument() + self._phrase("choose") + self._argument()
        if text in ROOTS:
            return self._root(token)
        if text in SERIES:
            return self._series(token)
        if text in FUNCTIONS:
            return self._function(token)
        if text in ACCENTS and text[0] == "\\":
            recurs = self._peek(1).kind == "number"
            return self._argument() + self._term(PHRASES["repeating"] if recurs else ACCENTS[text])
        return None

    def _single(self, token: Token, after_operand: bool) -> Words:
        text, end = token.text, token.end
        self._after_operand = bool(token.kind) or text in VALUES or text in _CLOSERS
        if token.kind == "number":
            return self._number(token)
        if text == r"\$" and self._peek().kind == "number":
            return self._item() + self._term(VALUES[text])
        if token.kind == "letter" and text != "d" and self._peek(-2).text == ")" and after_operand:
            return [*self._term(OPERATORS["×"]), Reading(end, text)]
        if token.kind == "unit":
            return [Reading(end, self._unit(text))]
        if term := _JOINING.get(text) or PREFIXES.get(text) or VALUES.get(text):
            signed = None if after_operand else _SIGNED.get(term.written)
            name = self._local.get(term.written) or signed
            return self._phrase(name, end) if name else self._term(term, end)
        if text in (",", "\\\\") and text in self._local:
            return [Reading(0, PAUSE * (text != ",")), *self._phrase(self._local[text], end)]
        if text.startswith(("\\begin{", "\\end{")):
            return self._environment(token)
        if text == "." and self._peek(-2).kind == "number" and self._peek().text in ACCENTS:
            return self._phrase("point", end)
        if text in (",", ";", ".", "\\\\", "。", "、") or (text == "&" and "\\\\" in self._local):
            return [Reading(0, PAUSE)]
        if text in ("&", "{", "}", '"'):
            self._after_operand = after_operand
            return []
        if text in CHARACTERS:
            return self._term(CHARACTERS[text], end)
        if len(text) == 1 and not text.isalpha():
            meaningful = unicodedata.category(text) in ("Sm", "Sc", "No", "Nd")
            return [Reading(end, unicodedata.name(text, "").lower())] if meaningful else []
        return [Reading(end, text.lstrip("\\"))]

    def _number(self, token: Token) -> Words:
        language, end = self._language, token.end
        previous = self._peek(-2)
        if previous.kind == "number" and len(previous.text) > 19:  # The rest of a very long number.
            return [Reading(end, digit_by_digit(token.text.replace(".", ""), language))]
        said = plain_number(token.text, language)
        if language == "zh" and self._peek().text in ("%", r"\%"):
            return [Reading(self._take().end, "百分之" + said)]
        return [Reading(end, said)]

    def _unit(self, written: str) -> str:
        unit, _, per = written.partition("/")
        if self._language == "zh":
            return UNITS[unit].chinese + (f"每{PER[per].chinese}" if per else "")
        if self._language != "en":
            return written
        name = UNITS[unit].one if self._peek(-2).text == "1" else UNITS[unit].many
        return name + (f" per {PER[per].one}" if per else "")

    def _environment(self, token: Token) -> Words:
        self._local = {sign: name for sign, name in self._local.items() if sign != "\\\\"}
        if token.text.startswith("\\end") or "matrix" not in token.text:
            return [Reading(0, PAUSE)]
        self._local["\\\\"] = "row"
        return self._phrase("determinant" if "vmatrix" in token.text else "matrix", token.end)

    def _inside(self, closers: frozenset[str] = _CLOSERS, **local: str) -> tuple[Words, list[Token], Token]:
        """The words and tokens up to a closing bracket, and that bracket."""
        start = self._next
        said = self.sequence(closers, **local)
        return said, self._tokens[start : self._next], self._take()

    def _grouped(self, said: Words, tokens: list[Token]) -> Words:
        """Let the listener hear where a sum or a product starts and ends."""
        depth = 0
        for token in tokens[1:] if tokens and tokens[0].text in OPERATORS else tokens:
            depth += (token.text in _OPENERS) - (token.text in _CLOSERS)
            if not depth and token.text in _JOINING:
                return self._phrase("quantity") + said + self._phrase("unquantity")
        return said

    def _argument(self, bare: bool = False, **local: str) -> Words:
        """One token, or a group. Unless it is `bare`, a group's extent can be heard."""
        opener = self._peek().text
        if opener in ("{", "("):
            self._take()
            said, tokens, _ = self._inside(frozenset("}") if opener == "{" else _CLOSERS, **local)
            return said if bare else self._grouped(said, tokens)
        if not opener or opener in _CLOSERS:
            return []
        self._after_operand = False
        signed = opener in ("-", "−") and self._peek(1).kind
        return self._item() + (self._item() if signed else [])

    def _peek_argument(self) -> str:
        """The next argument as it is written, if it is short."""
        if self._peek().text != "{":
            return self._peek().text
        texts = [self._peek(n).text for n in range(1, 5)]
        return "".join(texts[: texts.index("}")]) if "}" in texts else ""

    def _skip_argument(self) -> int:
        token = self._take()
        if token.text == "{":
            while token.text not in ("}", ""):
                token = self._take()
        return token.end

    def _brackets(self, opener: Token, after_operand: bool) -> Words:
        base = self._peek(-2)
        applied = base.text in ("'", "''", "′", "″", "’") or (
            base.kind == "letter" and base.text in _FUNCTION_LETTERS
        )
        applied = applied or self._function_end == self._next - 1
        said, tokens, closer = self._inside(_CLOSERS, **{",": "comma"})
        listed = any(token.text == "," for token in tokens)
        applied = applied and not (self._peek().text == "^" and base.text.isupper())  # P(1 + r)ⁿ
        # `v(t)` is a function, and `a(b + c)` a product.
        if applied or (base.kind in ("letter", "word") and (len(tokens) == 1 or listed)):
            grouped = self._grouped(said, tokens)
            return self._phrase("of", opener.end) + grouped + [Reading(closer.end, "")]
        times = self._term(OPERATORS["×"]) if after_operand and not listed and base.kind != "word" else []
        if listed and (opener.text, closer.text) != ("(", ")"):  # An interval, whose brackets matter.
            first, last = (CHARACTERS.get(token.text) for token in (opener, closer))
            return (
                (self._term(first, opener.end) if first else []) + said + (self._term(last) if last else [])
            )
        if listed:
            return [*said, Reading(closer.end, PAUSE)]
        if self._peek().text == "^" and len(tokens) > 1:  # (-2)² is not -2².
            return (
                times + self._phrase("quantity", opener.end) + said + self._phrase("unquantity", closer.end)
            )
        return times + self._grouped(said, tokens) + [Reading(closer.end, "")]

    def _bar_closes(self, bar: str) -> bool:
        """Whether a second bar follows within the same brackets."""
        depth = 0
        for token in self._tokens[self._next : self._next + 200]:
            depth += (token.text in _OPENERS) - (token.text in _CLOSERS)
            if depth < 0 or (token.text == bar and not depth):
                return not depth
        return False

    def _enclosed(self, opener: Token) -> Words:
        name = _ENCLOSING[opener.text]
        local = {"|": "where", ":": "where"} if name == "set" else {}
        said, tokens, closer = self._inside(_CLOSERS | {opener.text}, **local)
        if name != "set" and self._language == "zh" and self._peek(-len(tokens) - 3).text in OPERATORS:
            said = self._grouped(said, tokens)
        pause = [Reading(0, PAUSE * (len(tokens) > 1))]
        return self._phrase(name, opener.end) + said + self._phrase("un" + name, closer.end) + pause

    def _script(self, mark: Token) -> Words:
        base = self._peek(-2)
        if (
            base.text in ("]", "|") and mark.text == "_"
        ):  # The bounds of an integral that has been worked out.
            self._next -= 1
            return self._phrase("evaluated", mark.end) + self._bounds("at")
        if mark.text == "^":
            said = self._power(mark)
        else:
            counts_atoms = base.text[:1].isalpha() and self._local.get("→") == "yields"
            said = self._phrase("sub", mark.end) * (not counts_atoms) + self._argument()
        if (
            base.text in ("C", "A")
            and mark.text == "_"
            and self._peek().text == "^"
            and self._language == "zh"
        ):
            self._take()  # Combinations and permutations, whose upper number is no power.
            said += [Reading(0, PAUSE), *self._argument()]
        if base.text in ("f", "g", "h"):
            self._function_end = self._next
        return said

    def _power(self, caret: Token) -> Words:
        written, base = self._peek_argument(), self._peek(-2)
        name = {"2": "squared", "3": "cubed", "*": "star", r"\top": "transpose"}.get(written)
        if base.text.isupper() or base.text in ("f", "g") or base.text in FUNCTIONS:
            name = {"T": "transpose", "-1": "inverse"}.get(written, name)
        if name:
            return self._phrase(name, self._skip_argument())
        if written in (r"\circ", r"\prime", "°"):
            return self._term(VALUES["'" if written == r"\prime" else "°"], self._skip_argument())
        if re.fullmatch(r"\d?[-+−]", written) and (self._peek().text == "{" or not self._peek(1).kind):
            sign = self._phrase("positive" if "+" in written else "negative", self._skip_argument())
            return [
                Reading(0, plain_number(written[:-1], self._language) if written[1:] else ""),
                *sign,
            ]  # A charge.
        start = self._next
        said = self._phrase("power", caret.end) + self._argument() + self._phrase("unpower")
        return [*said, Reading(0, PAUSE * (self._next - start > 3 and self._language == "en"))]

    def _fraction(self, after_operand: bool) -> Words:
        mixed = after_operand and self._peek(-2).kind == "number" and self._peek(-3).text not in ("^", "_")
        start, upper = self._next, self._peek_argument()
        top, lower = self._argument(), self._peek_argument()
        bottom = self._argument()
        end, size = self._peek(-1).end, self._next - start
        numeric = all(re.fullmatch("[1-9][0-9]{0,3}", part) for part in (upper, lower))
        link = self._term(OPERATORS["×"]) if after_operand else []
        if mixed and numeric:
            link = self._term(Term("+", "and", "又"))
        if numeric and self._language == "en":
            said = [Reading(end, fraction(int(upper), int(lower), mixed))]
        elif self._language == "zh" and sum(len(word.spoken) for word in top + bottom) < 40:
            said = [*bottom, Reading(0, "分之"), *top]
        else:
            whole = self._language == "en" and bool(top) and top[-1].spoken == PAUSE
            said = top + (self._phrase("all") if whole else self._term(OPERATORS["/"])) + bottom
        if upper in ("d", r"\partial") and self._peek().text in ("(", "["):
            self._function_end = self._next
            return said
        if self._peek().text == "^":
            return link + self._phrase("quantity") + said + self._phrase("unquantity")
        goes_on = self._peek().text not in RELATIONS and (size > 6 or not numeric)
        return [*link, *said, Reading(0, PAUSE * goes_on)]

    def _root(self, token: Token) -> Words:
        said = self._phrase("root3" if token.text == "∛" else "root", token.end)
        if self._peek().text == "[":
            self._take()
            index, tokens, closer = self._inside()
            said = self._phrase("index", token.end) + index + self._phrase("unindex", closer.end)
            if [part.text for part in tokens] == ["3"]:
                said = self._phrase("root3", closer.end)
        said += self._argument()
        return [*said, Reading(0, PAUSE * bool(self._peek().kind or self._peek().text in OPERATORS))]

    def _series(self, token: Token) -> Words:
        series = SERIES[token.text]
        bounds = self._bounds("as" if series.written == "lim" else "under")
        return self._term(series, token.end) + bounds + self._phrase("then")

    def _bounds(self, lone: str) -> Words:
        """`lone` is the phrase for a lower bound with no upper one."""
        bounds: dict[str, Words] = {}
        while (mark := self._peek().text) in ("_", "^") and mark not in bounds:
            self._take()
            bounds[mark] = self._argument(bare=True, **{"→": "approaches"})
        said = self._phrase("from" if "^" in bounds else lone) + bounds["_"] if "_" in bounds else []
        return said + (self._phrase("to") + bounds["^"] if "^" in bounds else [])

    def _function(self, token: Token) -> Words:
        said = self._term(FUNCTIONS[token.text], token.end)
        if self._peek().text == "^":
            said += self._power(self._take())
        if self._peek().text == "_":
            is_log = token.text.endswith("log")
            said += self._phrase("base" if is_log else "under", self._take().end) + self._argument(bare=True)
            said += self._phrase("unbase") * is_log + self._phrase("of")
        elif self._peek().text == "(":
            said += self._phrase("of")
        return said
