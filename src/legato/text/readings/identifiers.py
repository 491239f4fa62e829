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
#: These have readings of their own: `mid-1980s`, `A100s`, `FY24-25`, `1-800-GO-2-HAUL`.
_NO_SERIAL = re.compile(
    r"(?:(?:(?=[a-z]*[aeiou])[a-z]{2,}|[A-Z][a-z]{2,}|\d+(?:s|st|nd|rd|th)?)(?:-|$))+"
    r"|[A-Z]+-?\d+s|FY[\d-]+|1-8\d\d-.*"
)
_LONG_NAME = re.compile(r"[A-Za-z]+-?\d{5,}|[a-z]{1,3}(?!19|20)\d{4}")
_SPAN = re.compile(r"([A-Z]{1,2})\d{1,2}-\1\d{1,2}")
_SLASHED = re.compile(r"[A-Za-z0-9/-]{0,60}")
_SERIAL_NAMED = re.compile(
    r"(?i:\b(?:serial|s/?n|ref|reference|id|invoice|(?:part|case|order|policy|file|model|account|claim|ticket"
    r"|tracking|batch|lot|licen[cs]e|registration|customer|serial|reference|invoice) (?:number|no|code))"
    r"\.?(?: is| was|:)? #?$)|(?:序列|[编編单單账帳型批案證证])[号號码碼][是为為：: ]*$"
)
_SLASHED_DATE = re.compile(r"\d\d?/\d\d?/(?:19|20)\d\d|(?:19|20)\d\d/\d\d?/\d\d?")
_DOSING = re.compile(r"[qQ](\d\d?)(?:-(\d\d?))?[hH]")
_RUNS = re.compile(r"[A-Za-z]+|[0-9]+|[!#$%&*?@]+")
_KEYPAD = re.compile(r"[0-9*#]{0,24}")
_HEX_SIGNS = re.compile(r"[0-9A-Fa-fx:#]{0,40}")
_HEXADECIMAL = re.compile(
    r"0x[^x:#]+|#(?=.*[A-Fa-f])[^x:#]{6}|(?:\w{1,4}:){5,7}\w{1,4}|(?=.*\d)[\w:]+::[\w:]+"
)
_PATH = re.compile(r"[\w\\.:$%-]{0,120}", re.ASCII)
#: A sign that a word or an amount does not have inside it.
_MIXED = re.compile(r"(?=.*[A-Za-z])(?=.*[0-9]).*[A-Za-z0-9][!#$%&*?@]+[A-Za-z0-9].*")
_AMOUNT = re.compile(r"[A-Z]{1,2}\$[\d.,]+\w{0,2}|.*@.*\.[a-z]+|\d+%.*|.*://.*|www\..*|.*[/=].*")
_QUANTITY_WORDS = words("x X e p w k K M B C F st nd rd th am pm AM PM T Z d") | COMMON

_ELEMENT = (
    "(?:He|Li|Be|Ne|Na|Mg|Al|Si|Cl|Ar|Ca|Ti|Cr|Mn|Fe|Co|Ni|Cu|Zn|Ga|Ge|Se|Br|Kr|Rb|Sr|Zr|Mo|Pd|Ag|Cd|Sn|Sb|Xe"
    "|Ba|Pt|Au|Hg|Pb|Bi|[HBCNOFPSKIUVW])"
)
_COMPOUND = re.compile(rf"(?:{_ELEMENT}[1-9]?\d?|\((?:{_ELEMENT}\d?){{2,}}\)\d)+")
#: Initialisms and names that only happen to be made of symbols: `CPU`, `COP28`, `CoCo`.
_NO_COMPOUND = re.compile(r"[A-Z]+|[A-Z][OUI][A-Z]+\d+|[A-Za-z]+[aeiou]")
_CHEMICAL = re.compile(r"[A-Za-z0-9()]{0,40}")
_CHEMICAL_PARTS = re.compile(r"[A-Za-z]+|[0-9]+|[()]")
_CHARGE = re.compile("[²³⁴⁺⁻]{0,2}")
_STATES = {
    "en": table("aq=aqueous; s=solid; l=liquid; g=gas"),
    "zh": table("aq=溶液; s=固态; l=液态; g=气态"),
}
_ANIONS = words("OH Cl Br HCO3 NO3")
_STATE = re.compile(r"\((aq|s|l|g)\)")


def read_password(prose: Tape, index: int, language: str, announced: bool) -> list[Reading] | None:
    """A password is known by its mix of characters. One that is `announced` needs less of a mix."""
    token = prose.run(_TOKEN, index).rstrip(".,;:?\"')")
    if announced:
        plain = re.fullmatch(r"[A-Za-z][a-z'-]*[!*]*|[A-Z-]+!*|[\d,.:-]+(?:[-+][a-z-]*)?!?|\W*", token)
        secret = not plain and not re.fullmatch(
            r".*@.*\.[a-z]+|.*://.*|[A-Za-z]+[/-][A-Za-z/-]+|2FA|e\.g|i\.e|24/7", token
        )
    else:
        secret = (
            bool(_MIXED.fullmatch(token)) and not _AMOUNT.fullmatch(token) and len(_RUNS.findall(token)) > 3
        )
    return read_secret(prose.text, index, index + len(token), language) if secret else None


def read_keys(prose: Tape, index: int, language: str) -> list[Reading] | None:
    """What is pressed on a keypad: `7315#`, `*67`."""
    keys = prose.run(_KEYPAD, index)
    if not (keys.endswith(("#", "*")) and keys[0].isdigit()) and not re.fullmatch(
        r"\*\d[\d#*]*|[*#]+\d+#", keys
    ):
        return None
    # In Chinese, 3#楼 is building three.
    if is_latin(prose.at(index + len(keys))) or prose.is_in("楼栋线柴汽", index + len(keys)):
        return None
    return read_secret(prose.text, index, index + len(keys), language)


def read_hexadecimal(prose: Tape, index: int, language: str) -> list[Reading] | None:
    """`0x1F`, a colour, or a MAC or IPv6 address."""
    written = prose.run(_HEX_SIGNS, index).rstrip(":")
    end = index + len(written)
    if not _HEXADECIMAL.fullmatch(written) or is_latin(prose.at(end)):
        return None
    return read_secret(" " * index + written.upper(), index, end, language)


def read_windows_path(prose: Tape, index: int, language: str) -> list[Reading] | None:
    if not prose.has(":\\", index + 1):
        return None
    return read_code(prose.text, index, index + len(prose.run(_PATH, index).rstrip(".:")), language)


def read_serial(prose: Tape, index: int, language: str) -> list[Reading] | None:
    """In `k-7r42-m` or `1Z999AA1`, no hyphen is a minus or a range, and no letter a unit."""
    serial = _SERIAL_END.split(prose.run(_SERIAL, index))[0].rstrip("-")
    end = index + len(serial)
    if dosing := _DOSING.fullmatch(serial):
        hours = [plain_number(figures, language) for figures in dosing.groups() if figures]
        said = f"every {' to '.join(hours)} hours" if language == "en" else f"每{'到'.join(hours)}小时"
        return [Reading(end, said)]
    if not _is_serial(serial) or (prose.is_in(":,", end) and prose.is_digit(end + 1)):
        return None
    # Between words and in a short name a hyphen is silent: GPT-4-turbo, H-1B.
    silent = len(serial) < 7 or any(map(is_word, _GROUPS.findall(serial)))
    dash = "" if silent else CHARACTERS["-"].said(language)
    if _SPAN.fullmatch(serial):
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


def read_slashed_serial(prose: Tape, index: int, language: str) -> list[Reading] | None:
    """In `4471/22/B`, no slash divides. It is known by its name, a padded group, or its mix of groups."""
    serial = prose.run(_SLASHED, index).rstrip("/-")
    groups = serial.split("/")
    if len(groups) < 2 or len(serial) < 6 or not re.search(r"\d", serial) or _SLASHED_DATE.fullmatch(serial):
        return None
    long = [group for group in groups if group.isdigit() and len(group) > 2]
    lettered = serial.isupper() and len(groups) > 2 and any(map(str.isalpha, groups))
    shaped = any(group[0] == "0" or lettered for group in long)
    if not (shaped or _SERIAL_NAMED.search(prose.before(index))):
        return None
    parts = []
    for part in re.finditer(r"[A-Za-z]+|[0-9]{1,24}|[/-]", serial):
        written = part[0]
        if written in CHARACTERS:
            said = CHARACTERS[written].said(language)
        else:
            said = digit_by_digit(written, language) if written.isdigit() else spelled(written)
        parts.append(Reading(index + part.end(), said))
    return joined(parts, index, index + len(serial))


def _is_serial(text: str) -> bool:
    groups = _GROUPS.findall(text)
    letters = [group for group in groups if group.isalpha()]
    figures = [group for group in groups if group[0].isdigit()]
    if not (letters and figures) or "".join(groups) != text or _NO_SERIAL.fullmatch(text):
        return False
    if len(letters) + len(figures) < 3:
        return bool(_LONG_NAME.fullmatch(text))
    if any(group.title() in MONTH_NAMES for group in letters):
        return False
    if text[0].isalpha():
        return "." not in text or len(letters[0]) > 1
    measures = all(group in UNITS or group in _QUANTITY_WORDS or is_word(group) for group in letters)
    return not (measures or "." in text or (len(groups[0]) < 3 and _COMPOUND.fullmatch(text, len(groups[0]))))


def read_chemical(prose: Tape, index: int, language: str) -> list[Reading] | None:
    """A compound such as `Ca(OH)2`, or an ion such as `Cu²⁺`, whose charge is no power."""
    written = prose.run(_CHEMICAL, index)
    found = _COMPOUND.match(written)
    if found is None or written[found.end() : found.end() + 1].isalnum():
        return None
    formula, end = found[0], index + found.end()
    charge = prose.run(_CHARGE, end)
    charge = charge if charge.endswith(("⁺", "⁻")) else ""
    if not charge and formula in _ANIONS and prose.at(end) == "-" and not prose.at(end + 1).isalnum():
        charge = "⁻"
    state = _STATE.match(written, found.end())
    several = len(re.findall("[A-Z]", formula)) > 1
    if not (charge or state or (several and not _NO_COMPOUND.fullmatch(formula))):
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
