"""Decides what a number is: a date, a time, a telephone number, a version, a range or an amount."""

import re

from legato.text.boundaries import next_start, opens_sentence, word_at
from legato.text.context import LanguageContext
from legato.text.readings.amounts import Amount, parse_amount
from legato.text.readings.base import Reading
from legato.text.readings.chinese import Chinese
from legato.text.readings.english import English
from legato.text.readings.glossary import CHARACTERS
from legato.text.readings.numerals import digit_by_digit, han_number, number, plain_number
from legato.text.readings.signs import power
from legato.text.tape import Choices, Tape, is_latin
from legato.text.vocabulary import DAY_NAMES, MONTH_NAMES, words

Wording = English | Chinese

_FIGURES = re.compile(r"[0-9.:：/-]{0,40}")
_DIGITS = re.compile(r"[0-9]{0,16}")
_END = r"(?!\d|[.:/]\d)"
_YEAR_FIRST = re.compile(r"([12]\d{3})([-/.])(0?[1-9]|1[0-2])\2(0?[1-9]|[12]\d|3[01])" + _END)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2((?:1[5-9]|20)\d\d|(?<=/)\d\d)" + _END)
_DAY_AND_MONTH = re.compile(r"(\d\d?)/(\d\d?)" + _END)
_TIME = re.compile(r"([01]?\d|2[0-4])[:：]([0-5]\d)(?:[:：]([0-5]\d)(?:\.\d+)?)?(?!\d|:\d)")
_DURATION = re.compile(r"(?:(\d{1,3}):(?=[0-5]\d:))?(\d{1,3}):([0-5]\d)(?:\.(\d{1,3}))?(?!\d|:\d)")
_HOUR = re.compile(r"(1[0-2]|0?[1-9])(?:\.([0-5]\d))?" + _END)
_RATIO = re.compile(r"\d+(?:\.\d+)?(?::\d+(?:\.\d+)?)+")
_DOTTED = re.compile(r"\d+(?:\.\d+){2,}")
_NETWORK = re.compile(r"([/:])(\d{1,5})(?!\d)")
_STANDARD = re.compile(r"(\d{3,5})[-:]((?:19|20)\d\d)(?!\d)")
_HYPHENATED = re.compile(r"\d+(?:-\d+)+" + _END)
_SLASHED = re.compile(r"\d+(?:/\d+)+")
_PHONE = re.compile(
    r"(?:1[-.])?\d{3}[-. ]\d{3}[-. ]\d{4}|\d{3} 0\d{3}"  # North America
    r"|1[3-9]\d(?:[- ]?\d{4}){2}"  # Chinese mobiles
    r"|0\d{1,4}(?:[- ]\d{3,8})+"  # With a trunk prefix
)
_CARD = re.compile(r"\d{4}(?: \d{4}){3}")
_GROUPED = re.compile(r"\d{2,6}(?: \d{2,6})+(?<=[\d ]{7})")
_NAMED = re.compile(r"[A-Za-z]$|[A-Z][A-Za-z]*-$|\b(?:gpt|utf|sha)-$")
_VERSIONED = re.compile(
    r"(?:\b(?:v|version|release|python|ios|macos|android|ubuntu|node|php|ruby|section|chapter)"
    r"|版本[号是为]*) ?$",
    re.IGNORECASE | re.ASCII,
)
_EXPONENT = re.compile(r"[-+0-9]{0,5}")
_SCIENTIFIC = re.compile(r"([1-9])(?:\.(\d+))?")
_MATHS = re.compile(r"[=+×÷^√] ?[(\w.]*$")
_ASKED = re.compile(r"(?:(?i:\b(?:what is|what['’]s|calculate|compute|work out)) |计算 ?)$")
_EXPIRY = re.compile(
    r"(?:(?i:\b(?:exp|expires|expiry|expiration|thru)(?: date)?(?: is)?[.:]? )|有效期[至到是为：: ]*)$"
)
_MONTH_AND_YEAR = re.compile(r"(0[1-9]|1[0-2])/([2-9]\d)" + _END)
_SCORED = re.compile(
    r"(?i)\b(?:won|win|lost|lose|beat|led|leads?|scores?|final|ended|record|vote)\b|(?-i:[A-Z][a-z]+) $"
)
_FACTOR_SIGNS = re.compile(r"[0-9x.–-]{0,12}")
#: The rest of `10x-20x`.
_FACTORS = re.compile(r"x[-–](\d+)(?:\.\d+)?x")
_HALF_DAYS = Choices(["am", "pm", "AM", "PM", "a.m.", "p.m.", "A.M.", "P.M.", "a.m", "p.m"])
_ORDINAL_ENDINGS = Choices(words("st nd rd th"))
_ZONES = words("Eastern Central Mountain Pacific Greenwich Beijing London Tokyo")
_RANGE_MARKS = "-–—~"


def read_number(prose: Tape, index: int, context: LanguageContext, language: str) -> Reading | None:
    """Read what starts at `index` with a digit, a sign, a currency or a bracketed area code."""
    wording = Chinese(prose, index) if language == "zh" else English(prose, index)
    if prose.is_in("+(", index):
        if reading := _spaced_phone(prose, index, wording):
            return reading
    elif prose.is_digit(index):
        figures = prose.run(_FIGURES, index)
        reading = (
            _expiry(prose, index, figures, language)
            or _date(prose, index, figures, wording)
            or wording.short_date(index, figures)
            or _duration(prose, index, figures, wording)
            or _time(prose, index, figures, wording, context)
            or _spaced_phone(prose, index, wording)
            or _compound(prose, index, figures, wording)
            or _name(prose, index, figures, wording)
            or _scientific(prose, index, figures, language)
        )
        if reading:
            return reading
    amount = parse_amount(prose, index)
    if amount is None:
        return None
    return _pair(prose, amount, wording) or wording.amount(amount)


def is_english_ordinal(prose: Tape, index: int) -> bool:
    figures = prose.run(_DIGITS, index)
    return bool(figures and prose.longest(_ORDINAL_ENDINGS, index + len(figures)))


def _expiry(prose: Tape, index: int, figures: str, language: str) -> Reading | None:
    """`09/27` is a month and a year on a card, and a month and a day on a coupon. It is said as written."""
    found = _MONTH_AND_YEAR.match(figures)
    if found is None or not _EXPIRY.search(prose.before(index)):
        return None
    said = (
        plain_number(found[1], language),
        CHARACTERS["/"].said(language),
        plain_number(found[2], language),
    )
    return Reading(index + found.end(), (" " if language == "en" else "").join(said))


def _date(prose: Tape, index: int, figures: str, wording: Wording) -> Reading | None:
    if wording.language == "zh" and "-" in figures and wording.expects_phone():
        return None
    if found := _YEAR_FIRST.match(figures):
        end = index + found.end()
        end += prose.at(end) == "T" and prose.is_digit(end + 1)
        return Reading(end, wording.date(found[1], int(found[3]), int(found[4])))
    if found := _YEAR_LAST.match(figures):
        year, first, second = found[4], int(found[1]), int(found[3])
        day_first = first > 12 or (found[2] == "." and second <= 12)
    elif (found := _DAY_AND_MONTH.match(figures)) and wording.expects_date(
        found[1], found[2], index + found.end()
    ):
        year, first, second = "", int(found[1]), int(found[2])
        day_first = first > 12
    else:
        return None
    day, month = (first, second) if day_first else (second, first)
    return (
        Reading(index + found.end(), wording.date(year, month, day))
        if 0 < month < 13 and 0 < day < 32
        else None
    )


def _duration(prose: Tape, index: int, figures: str, wording: Wording) -> Reading | None:
    """Hours, minutes and seconds, or minutes and seconds, that are a length of time and not a time of day."""
    found = _DURATION.match(figures)
    if found is None:
        return None
    end = index + found.end()
    if prose.longest(_HALF_DAYS, prose.after_space(end)) or not wording.expects_duration(
        found[1], found[2], end
    ):
        return None
    hours, minutes, seconds = (str(int(part or 0)) for part in found.groups()[:3])
    return Reading(end, wording.duration(hours, minutes, seconds, found[4] or ""))


def _time(
    prose: Tape, index: int, figures: str, wording: Wording, context: LanguageContext
) -> Reading | None:
    clock = _TIME.match(figures)
    found = clock or _HOUR.match(figures)
    if found is None:
        return None
    end = index + found.end()
    start = prose.after_space(end)
    written = prose.longest(_HALF_DAYS, start)
    if not written and (clock is None or wording.expects_ratio(end)):
        return None
    seconds = int(clock[3] or 0) if clock else 0
    spoken = wording.time(int(found[1]), int(found[2] or 0), seconds, written.replace(".", "").upper())
    if not written:
        return wording.after_time(Reading(end, spoken))
    end = start + len(written)
    return Reading(end, spoken, written.endswith(".") and _time_ends_sentence(prose, end, context))


def _time_ends_sentence(prose: Tape, index: int, context: LanguageContext) -> bool:
    start = next_start(prose, index)
    if not prose.at(start).isupper():
        return opens_sentence(prose, start)
    word = word_at(prose, start)
    if word in DAY_NAMES or word in MONTH_NAMES or word in _ZONES or (word.isupper() and len(word) > 1):
        return False
    # In "At 5 a.m. Mr. Smith left", the sentence has only just begun, so the dot does not end it.
    return context.words > 1 or (opens_sentence(prose, start) and word not in ("I", "Mr", "Mrs", "Ms", "Dr"))


def _spaced_phone(prose: Tape, index: int, wording: Wording) -> Reading | None:
    """Groups of digits that are a telephone or card number by their shape."""
    international = prose.text[index] == "+"
    groups: list[str] = []
    end = position = index + international
    while len(groups) < 6:
        bracketed = prose.at(position) == "("
        group = prose.run(_DIGITS, position + bracketed)
        after = position + bracketed + len(group)
        if not group or (bracketed and prose.at(after) != ")"):
            break
        groups.append(group)
        end = after + bracketed
        position = end + prose.is_in(" -.", end)
        if position == end and not bracketed:
            break
    written, count = prose.text[index:end], sum(map(len, groups))
    if international:
        fits = 8 <= count <= 15 and written.count(".") != 1
    elif "(" in written:
        fits = 9 <= count <= 12 and len(groups) > 1 and len(groups[-1]) > 3
    else:
        fits = bool(
            _PHONE.fullmatch(written) or (_CARD.fullmatch(written) and written[:2] not in ("19", "20"))
        )
        if not fits and _GROUPED.fullmatch(written) and "000" not in groups:
            # No count starts with a zero, or has a first group of four and later ones of three.
            odd = len(groups) > 2 and (len(groups[0]) > 3 or len(groups[-1]) > 3) and len(groups[1]) < 4
            odd = odd or (
                len(groups) > 2 and all(len(g) == 4 and g[:2] not in ("19", "20") for g in groups[:3])
            )
            fits = odd or wording.expects_digit_groups()
    return Reading(end, wording.phone(groups, international)) if fits else None


def _compound(prose: Tape, index: int, figures: str, wording: Wording) -> Reading | None:
    if found := _DOTTED.match(figures):
        parts = found[0].split(".")
        said = wording.dotted(parts)
        if len(parts) == 4 and (suffix := _NETWORK.match(figures, found.end())):
            name = CHARACTERS[suffix[1]].said(wording.language)
            number_of = plain_number if suffix[1] == "/" else digit_by_digit
            return Reading(index + suffix.end(), f"{said} {name} {number_of(suffix[2], wording.language)}")
        return Reading(index + found.end(), said)
    if (found := _STANDARD.match(figures)) and re.search(
        r"(?:ISO|IEC|GB|/T|EN|IEEE) ?$", prose.before(index, 6)
    ):
        return Reading(index + found.end(), wording.phone([found[1], found[2]], False))
    if found := _RATIO.match(figures):
        return Reading(index + found.end(), wording.ratio(found[0].split(":")))
    if found := _SLASHED.match(figures):
        if spoken := wording.slashed(found[0].split("/"), index + found.end()):
            return Reading(index + found.end(), spoken)
    elif (found := _HYPHENATED.match(figures)) and not _is_sum(prose, index, index + found.end()):
        groups, end = found[0].split("-"), index + found.end()
        if len(groups) > 2 and all(len(group) < 3 for group in groups):
            return Reading(end, wording.series(groups))
        dialled = wording.expects_phone() or (prose.at(end) == "-" and prose.at(end + 1).isupper())
        if len(groups) > 2 or _is_code(groups[0], groups[1], dialled):
            return Reading(end, wording.phone(groups, False))
    return None


def _is_code(first: str, second: str, expected: bool) -> bool:
    """Whether `first-second` is a telephone number or a postcode, and not a range."""
    if len(second) < 4 or len(first) < 3:
        return expected and first == "1" and len(second) == 3  # As in 1-800-FLOWERS.
    if expected or first[0] == "0" or second[0] == "0" or len(second) < len(first):
        return True
    return (len(first), len(second)) == (3, 4) and (first == "555" or int(first) % 10 + int(second) % 10 > 0)


def _name(prose: Tape, index: int, figures: str, wording: Wording) -> Reading | None:
    """The number in a name such as `A320`, `GPT-4` or `Python 3.12`, which takes no unit."""
    behind = prose.before(index, 16)
    written = re.split("[-/:：]", figures)[0].partition("..")[0].rstrip(".")
    parts, end = written.split("."), index + len(written)
    if len(parts) == 2 and _VERSIONED.search(behind):
        return Reading(end, wording.dotted(parts))
    if len(parts) > 1 or not _NAMED.search(behind) or (behind[-2:-1].isdigit() and behind[-1] in "xhm"):
        return None
    return None if prose.at(end) == "%" else wording.label(parts[0], end)


def _scientific(prose: Tape, index: int, figures: str, language: str) -> Reading | None:
    found, end = _SCIENTIFIC.fullmatch(figures), index + len(figures)
    if found is None or prose.at(end) != "e":
        return None
    exponent = prose.run(_EXPONENT, end + 1)
    end += 1 + len(exponent)
    if not re.fullmatch(r"[-+]?\d{1,3}", exponent) or is_latin(prose.at(end)):
        return None
    base = (number if language == "en" else han_number)(found[1], found[2] or "")
    times = " times ten " if language == "en" else "乘十"
    return Reading(end, base + times + power(int(exponent), language))


def _is_sum(prose: Tape, start: int, end: int) -> bool:
    if _ASKED.search(prose.before(start, 12)) and prose.is_in("?？.。", end):
        return True
    return bool(_MATHS.search(prose.before(start, 12))) or prose.is_in("=+×÷等", prose.after_space(end))


def _pair(prose: Tape, first: Amount, wording: Wording) -> Reading | None:
    """Two amounts that are read together: a range, a score or a subtraction."""
    factors = _FACTORS.match(prose.run(_FACTOR_SIGNS, first.end)) if prose.at(first.end) == "x" else None
    mark = prose.after_space(first.end + bool(factors and int(factors[1]) > int(first.whole or 0)))
    if not prose.is_in(_RANGE_MARKS, mark):
        return None
    start = prose.after_space(mark + 1 + (prose.at(mark + 1) == prose.text[mark]))
    if prose.text[mark - 1] == " " and start == mark + 1 and prose.text[mark] != "~":
        return None  # `5 -3` is a list of two numbers.
    second = parse_amount(prose, start)
    if second is None or (prose.is_in(":：", second.end) and prose.is_digit(second.end + 1)):
        return None
    if prose.text[mark] in "-–" and _is_sum(prose, first.start, second.end):
        return Reading(second.end, wording.difference(first, second))
    if mark > first.end and first.is_bare and len(first.whole) == 4 and len(second.whole) < 4:
        return None  # In `2024 - 3 new offices` it is a dash, not a range or a minus.
    if mark > first.end and prose.text[mark] == "-" and first.is_bare and second.is_bare:
        descends = int(first.whole) > int(second.whole) and not _SCORED.search(prose.before(first.start))
        if descends and wording.language == "en" and len(second.whole) <= len(first.whole) < 4:
            return Reading(second.end, wording.difference(first, second))
    if first.currency and not second.currency and not second.unit:
        second.currency = first.currency
    return wording.range(first, second)
