"""Says code and secrets. A letter is never a unit, and a sign is named unless it is only layout."""

import re
import unicodedata

from legato.text.readings.base import PAUSE, Reading, joined
from legato.text.readings.formula_tokens import is_word
from legato.text.readings.glossary import CHARACTERS, CODE_OPERATORS, KEYS, OPERATORS, RELATIONS, VALUES, Term
from legato.text.readings.numerals import digit_by_digit, plain_number
from legato.text.tape import is_wide

_OPERATOR = "|".join(map(re.escape, sorted(CODE_OPERATORS, key=len, reverse=True)))
_TOKEN = re.compile(
    r"(?P<number>(?<![0-9.])[0-9]{1,6}\.[0-9]{1,15}(?![0-9]|\.[0-9])|[0-9]{1,20})"
    r"|(?P<word>[A-Za-zÀ-ÖØ-öø-ӿ]{1,40}(?:['’](?:s|t|ll|re|ve|m|d)\b(?!['’]))?)"
    r"|(?P<rule>(?P<mark>[-=*#_~/])(?P=mark){3,})"
    r"|<(?=/?[A-Za-z][^<>]{0,80}>)(?P<tag>)"
    rf"|{_OPERATOR}|\S"
)
_SECRET_TOKEN = re.compile(r"[A-Z]?[a-z]{3,24}|\S")
_SIGNS = CHARACTERS | KEYS
_MATHS = VALUES | OPERATORS | RELATIONS
_INDEX = Term("[", "index", "下标")
_SHARP = Term("#", "sharp", "sharp")
_CAPITAL = Term("", "capital", "大写")
_ARITHMETIC = {"-": OPERATORS["-"], "*": OPERATORS["×"], "/": OPERATORS["÷"]}


def read_code(text: str, start: int, end: int, language: str, listing: bool = False) -> list[Reading]:
    """The words of a code span. In a `listing`, brackets, quotes and separators are layout."""
    code = text[start:end]
    # In "end it with `;`" the sign itself is the subject.
    dictated = not listing and not any(map(str.isalnum, code))
    parts: list[Reading] = []
    #: For each bracket that is open, whether it was named.
    named: list[bool] = []
    for found in _TOKEN.finditer(code):
        sign, before, after = found[0], code[: found.start()][-3:], code[found.end() : found.end() + 2]
        if found["number"]:
            said = _number(sign, language)
        elif found["word"] or sign.isalpha():
            said = sign
        elif found["rule"]:
            said = "" if listing else _spell(sign[:8], language)
        elif dictated and sign not in ("=>", "->"):
            said = _spell(sign, language)
        elif sign in "([{" or found["tag"] is not None:
            applied = before[-1:].isalnum() or before.endswith(("_", ")", "]"))
            indexes = sign == "[" and applied and after[:1] != "]"
            named.append(not (indexes or listing or sign == "<" or (sign == "(" and applied)))
            said = _INDEX.said(language) if indexes else _spell(sign, language) * named[-1]
        elif sign in ")]}" or (sign == ">" and named and not before.endswith(" ")):
            was_named = named.pop() if named else not listing
            said = _spell(sign, language) if was_named else PAUSE * (after[:1] == " " and not listing)
        else:
            said = _sign(sign, before, after, language, listing)
        parts.append(Reading(start + found.end() if said else 0, said))
    return joined(parts, start, end)


def read_secret(text: str, start: int, end: int, language: str) -> list[Reading]:
    """A password, character by character. Only a whole word in it is said as a word."""
    secret = text[start:end]
    mixed_case = secret not in (secret.lower(), secret.upper())
    parts = []
    for found in _SECRET_TOKEN.finditer(secret):
        if is_word(found[0]):
            parts.append(Reading(start + found.end(), found[0]))
            continue
        for place, character in enumerate(found[0], start + found.start() + 1):
            capital = _CAPITAL.said(language) if mixed_case and character.isupper() else ""
            said = (
                digit_by_digit(character, language)
                if character in "0123456789"
                else _spell(character, language)
            )
            parts.append(Reading(place, f"{capital} {said}".strip()))
    return joined(parts, start, end)


def _number(figures: str, language: str) -> str:
    """Most long numbers in code are ports, modes and identifiers, which are said digit by digit."""
    counts = "." in figures or len(figures) < 3 or (len(figures.rstrip("0")) < 3 and figures.endswith("00"))
    return (plain_number if counts else digit_by_digit)(figures, language)


def _sign(sign: str, before: str, after: str, language: str, listing: bool) -> str:
    if sign in "\"'“”‘’":
        return "" if sign not in (before[-1:], after[:1]) or listing else _spell(sign, language)
    ends = not after.strip() if listing else after[:1] == " "
    if (sign == "," and (ends or listing)) or (listing and ends and sign in ".:;" and before):
        return PAUSE
    if is_wide(sign[0]) and before and is_wide(before[-1]):
        return PAUSE
    if sign in CODE_OPERATORS:
        return CODE_OPERATORS[sign].said(language)
    if sign in _ARITHMETIC and _is_arithmetic(sign, before, after, listing):
        signed = language == "zh" and sign == "-" and after[:1].isdigit() and not before[-1:].isalnum()
        return "负" if signed and not before.endswith(")") else _ARITHMETIC[sign].said(language)
    if sign == "%" and before[-1:] == after[:1] == " ":
        return OPERATORS["mod"].said(language)
    if sign == "#" and before.strip() in ("C", "F"):
        return _SHARP.said(language)
    if sign == "_" and listing and before[-1:].isalnum() and after[:1].isalnum():
        return ""
    return _spell(sign, language)


def _is_arithmetic(sign: str, before: str, after: str, listing: bool) -> bool:
    left, right = before[-1:], after[:1]
    if left == right == " ":
        return not (sign == "*" and before.upper() == "CT ")  # SELECT * FROM
    if listing and not (left or right):
        return sign == "-"
    if sign == "-" and right.isdigit():
        variable = left.isalpha() and not before[-2:-1].isalnum()
        return variable or left in ("", " ", "(", ")", "[", "]", "=", ":", ",")
    return sign == "*" and (left.isalnum() or left == ")") and (right.isalnum() or right == "(")


def _spell(signs: str, language: str) -> str:
    return " ".join(filter(None, (_name(sign, language) for sign in signs)))


def _name(sign: str, language: str) -> str:
    if term := _SIGNS.get(sign) or _SIGNS.get(unicodedata.normalize("NFKC", sign)) or _MATHS.get(sign):
        return term.said(language)
    if sign.isalpha():
        return sign
    meaningful = unicodedata.category(sign) in ("Sm", "Sc", "No", "Nd")
    return unicodedata.name(sign, "").lower().removesuffix(" sign") if meaningful else ""
