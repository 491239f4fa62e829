"""Runs of letters, digits and signs that name something: passwords, serial numbers, keys and chemicals."""

import re

from legato.text.readings.base import PAUSE, Reading, joined
from legato.text.readings.code import read_code, read_secret
from legato.text.readings.formula_tokens import is_word
from legato.text.readings.glossary import CHARACTERS
from legato.text.readings.measures import UNITS
from legato.text.readings.numerals import digit_by_digit, plain_number, spelled
from legato.text.tape import Tape, is_latin
from legato.text.vocabulary import COMMON, MONTH_NAMES, table, words

_TOKEN = re.compile(r"[!-~]{0,80}")
_SERIAL = re.compile(r"[A-Za-z0-9.-]{0,80}")
_GROUPS = re.compile(r"[A-Za-z]+|[0-9]{1,2}\.[0-9]{1,2}(?![0-9])|[0-9]{1,24}|-")
_SERIAL_END = re.compile(r"--|(?<![0-9])\.|\.(?![0-9])")
_KEYPAD = re.compile(r"[0-9*#]{0,24}")
_PATH = re.compile(r"[\w\\.:$%-]{0,120}", re.ASCII)
#: A sign that a word or an amount does not have inside it.
_MIXED = re.compile(r"(?=.*[A-Za-z])(?=.*[0-9]).*[A-Za-z0-9][!#$%&*?@^]+[A-Za-z0-9].*")
_AMOUNT = re.compile(r"[A-Z]{1,2}\$[\d.,]+\w{0,2}|.*@.*\.[a-z]+|.*\^[-\d]+|.*://.*|www\..*|.*[/=].*")
_QUANTITY_WORDS = words("x X e p w k K M B C F st nd rd th am pm AM PM T Z d") | COMMON

_ELEMENT = (
    "(?:He|Li|Be|Ne|Na|Mg|Al|Si|Cl|Ar|Ca|Ti|Cr|Mn|Fe|Co|Ni|Cu|Zn|Ga|Ge|Se|Br|Kr|Rb|Sr|Zr|Mo|Pd|Ag|Cd|Sn|Sb|Xe"
    "|Ba|Pt|Au|Hg|Pb|Bi|[HBCNOFPSKIUVW])"
)
_COMPOUND = re.compile(rf"(?:{_ELEMENT}[1-9]?\d?|\((?:{_ELEMENT}\d?){{2,}}\)\d)+")
_CHEMICAL = re.compile(r"[A-Za-z0-9()]{0,40}")
_CHEMICAL_PARTS = re.compile(r"[A-Za-z]+|[0-9]+|[()]")
_CHARGE = re.compile("[²³⁴⁺⁻]{0,2}")
_STATES = {
    "en": table("aq=aqueous; s=solid; l=liquid; g=gas"),
    "zh": table("aq=溶液; s=固态; l=液态; g=气态"),
}
_STATE = re.compile(r"\((aq|s|l|g)\)")


def read_password(prose: Tape, index: int, language: str, announced: bool) -> list[Reading] | None:
    """A password is known by its mix of characters. One that is `announced` needs less of a mix."""
    token = prose.run(_TOKEN, index).rstrip(".,;:?\"')")
    if announced:
        plain = re.fullmatch(r"[A-Za-z][a-z'-]*[!*]*|[A-Z-]+!*|[\d,.:-]+(?:[-+][a-z-]*)?!?|\W*", token)
        secret = not plain and not re.fullmatch(r".*@.*\.[a-z]+|.*://.*|[A-Za-z]+[/-][A-Za-z/-]+|2FA", token)
    else:
        secret = bool(_MIXED.fullmatch(token)) and not _AMOUNT.fullmatch(token) and len(token) > 5
    return read_secret(prose.text, index, index + len(token), language) if secret else None


def read_keys(prose: Tape, index: int, language: str) -> list[Reading] | None:
    """What is pressed on a keypad: `7315#`, `*67`."""
    keys = prose.run(_KEYPAD, index)
    if not (keys.endswith("#") and len(keys) > 1) and not re.fullmatch(r"\*\d[\d#*]*|[*#]+\d+#", keys):
        return None
    # In Chinese, 3#楼 is building three.
    if is_latin(prose.at(index + len(keys))) or prose.is_in("楼栋线柴汽", index + len(keys)):
        return None
    return read_secret(prose.text, index, index + len(keys), language)


def read_windows_path(prose: Tape, index: int, language: str) -> list[Reading] | None:
    if not prose.has(":\\", index + 1):
        return None
    return read_code(prose.text, index, index + len(prose.run(_PATH, index).rstrip(".:")), language)


def read_serial(prose: Tape, index: int, language: str) -> list[Reading] | None:
    """In `k-7r42-m` or `1Z999AA1`, no hyphen is a minus or a range, and no letter a unit."""
    serial = _SERIAL_END.split(prose.run(_SERIAL, index))[0].rstrip("-")
    end = index + len(serial)
    groups = _GROUPS.findall(serial)
    letters = [group for group in groups if group.isalpha()]
    figures = [group for group in groups if group[0].isdigit()]
    if "".join(groups) != serial or ("." in serial and not re.match("[A-Za-z]{2}", serial)):
        return None
    if not letters or not figures or (prose.is_in(":,", end) and prose.is_digit(end + 1)):
        return None
    long_number = len(groups[-1]) > 4 or (
        len(groups[-1]) == 4 and groups[-1][:2] not in ("19", "20") and serial.islower()
    )
    if len(letters) + len(figures) < 3 and not (long_number and groups[-1].isdigit()):
        return None
    if (
        re.fullmatch(r"[A-Z]+\d+s", serial)
        or any(group.title() in MONTH_NAMES for group in letters)
        or re.match(r"1-8\d\d-", serial)
    ):
        return None
    if serial[0].isdigit() and len(groups[0]) < 3 and _COMPOUND.fullmatch(serial, len(groups[0])):
        return None  # 2H2O
    if serial[0].isdigit() and all(
        group in UNITS or group in _QUANTITY_WORDS or is_word(group) for group in letters
    ):
        return None
    # Between words a hyphen is silent, as in GPT-4-turbo.
    dash = "" if any(map(is_word, letters)) else CHARACTERS["-"].said(language)
    if re.fullmatch(r"([A-Z]{1,2})\d{1,2}-\1\d{1,2}", serial):
        dash = "to" if language == "en" else "到"
    parts = []
    for group in _GROUPS.finditer(serial):
        written = group[0]
        if written[0].isdigit():
            said = (plain_number if len(written) < 3 or "." in written else digit_by_digit)(written, language)
        elif written == "-":
            said = dash
        else:
            pronounceable = is_word(written.lower()) or (len(written) == 3 and not dash)
            said = written if pronounceable else spelled(written)
        parts.append(Reading(index + group.end(), said))
    return joined(parts, index, end)


def read_chemical(prose: Tape, index: int, language: str) -> list[Reading] | None:
    """A compound such as `Ca(OH)2`, or an ion such as `Cu²⁺`, whose charge is no power."""
    written = prose.run(_CHEMICAL, index)
    found = _COMPOUND.match(written)
    if found is None or written[found.end() : found.end() + 1].isalnum():
        return None
    formula, end = found[0], index + found.end()
    charge = prose.run(_CHARGE, end)
    charge = charge if charge.endswith(("⁺", "⁻")) else ""
    state = _STATE.match(written, found.end())
    several = len(re.findall("[A-Z]", formula)) > 1
    if not (charge or state or (several and not (formula.isalpha() and formula.isupper()))):
        return None
    if language == "zh" and re.fullmatch("[BCOP]2[BCOP]", formula):
        return [Reading(end, f"{formula[0]} to {formula[2]}")]
    parts = []
    for part in _CHEMICAL_PARTS.finditer(formula):
        said = plain_number(part[0], language) if part[0].isdigit() else spelled(part[0])
        if part[0] in "()":
            said = PAUSE * (part[0] == "(")
        elif part[0].isdigit() and formula[part.start() - 1] == ")":
            said = (
                f"taken {'twice' if said == 'two' else said + ' times'}"
                if language == "en"
                else "括号" + said
            )
        parts.append(Reading(index + part.end(), said))
    if charge:
        end += len(charge)
        size = plain_number(str("²³⁴".find(charge[0]) + 2), language)
        if language == "en":
            parts.append(
                Reading(end, f"{size} " * (len(charge) > 1) + ("plus" if "⁺" in charge else "minus"))
            )
        else:
            parts.append(Reading(end, f"{'正' if '⁺' in charge else '负'}{size}价"))
    elif state:
        end = index + state.end()
        parts.append(Reading(end, _STATES[language][state[1]]))
    return joined(parts, index, end)
