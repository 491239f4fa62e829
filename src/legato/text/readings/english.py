"""English words for a number, given what stands around it."""

import re
from dataclasses import replace

from legato.text.boundaries import word_at
from legato.text.readings.amounts import Amount
from legato.text.readings.base import Reading
from legato.text.readings.measures import UNITS
from legato.text.readings.numerals import MOST_DIGITS, cardinal, digits, ordinal, pairs
from legato.text.tape import Choices, Tape, is_latin
from legato.text.vocabulary import COMMON, DAY_NAMES, MONTH_NAMES, MONTHS, words

_SIGNS = {"+": "plus ", "±": "plus or minus ", "": ""}
_SUFFIXES = Choices(["st", "nd", "rd", "th", "ST", "ND", "RD", "TH", "s", "'s", "’s"])
_DIGITS = re.compile(r"[0-9]{0,4}")
_WORDS = re.compile(r"[A-Za-z]+|[0-9]+|[#(©'’]")
_STATE = re.compile(r", [A-Z]{2} $")

# Words before a number that show what it is.
_FILLERS = words("is was are number no at us me on your in with")
_CODES = words("""code pin otp passcode password zip postcode extension ext id order account serial tracking
    confirmation reference ticket invoice ending ends isbn""")
_PHONES = words("call calling dial dialing phone telephone tel fax text mobile cell hotline reach contact")
_NAMES = words("""room flight error status http route highway interstate suite apartment apt unit boeing airbus
    rtx gtx form bus port""")
_YEARS = words("""in since from by until till year years circa c ca around of before after between during early
    late mid born died spring summer autumn fall winter the ad founded built established ( ©""")
_QUANTITIES = words("about over than nearly almost approximately roughly only least most total costs scored")
_DECADES = words("the his her their your my our early late mid and or ' ’")
_DATES = words("on by until till due from since before after dated date deadline through starting")
# Words after a number that show that it counts.
_COUNTED = words("""people men women children feet words years days hours minutes seconds times steps miles
    meters metres kilometers calories dollars euros pounds points pages characters tokens units items users square
    pixels ways more per yen yuan""")


def number(whole: str, decimals: str = "") -> str:
    unspeakable = len(whole) > MOST_DIGITS or (len(whole) > 1 and whole[0] == "0")
    said = "" if not whole else digits(whole) if unspeakable else cardinal(int(whole))
    return f"{said} point {digits(decimals)}".lstrip() if decimals else said


def _plural(said: str) -> str:
    return said[:-1] + "ies" if said.endswith("y") else said + ("es" if said.endswith("x") else "s")


def _fraction(top: int, bottom: int, mixed: bool) -> str:
    if top >= bottom or (bottom > 20 and bottom not in (32, 64, 100, 1000)):
        return f"{cardinal(top)} over {cardinal(bottom)}"
    name = {2: "half", 4: "quarter"}.get(bottom) or ordinal(bottom).removeprefix("one ")
    if top == 1:
        return f"{'one' if not mixed else 'an' if name[0] == 'e' else 'a'} {name}"
    return f"{cardinal(top)} {name}s"


def _count(amount: Amount) -> str:
    said = number(amount.whole, amount.decimals)
    if amount.fraction:
        said += " and " * bool(said) + _fraction(*amount.fraction, mixed=bool(said))
    return " ".join(
        filter(None, (_SIGNS.get(amount.sign, "minus ") + said, amount.scale, "plus" * amount.plus))
    )


def _measured(amount: Amount, attributive: bool = False) -> str:
    """An amount with its currency or unit. Before a noun the unit is singular: "a five dollar bill"."""
    measure = amount.currency or amount.unit
    if measure is None:
        return _count(amount)
    if (
        amount.currency
        and len(amount.decimals) == 2
        and not amount.scale
        and (measure.cent or amount.decimals == "00")
    ):
        said = _price(amount, measure.cent, attributive)
    elif amount.fraction and not amount.whole:
        article = "an" if measure.one.startswith(("in", "ou", "hour")) else "a"
        said = f"half {article}" if amount.fraction == (1, 2) else f"{_count(amount)} of {article}"
        said += f" {measure.one}"
    else:
        one = attributive or (amount.whole == "1" and amount.is_integer and not amount.scale)
        said = f"{_count(amount)} {measure.one if one else measure.many}"
    return f"{said} per {amount.per.one}" if amount.per else said


def _price(amount: Amount, cent: str, attributive: bool) -> str:
    whole = _measured(replace(amount, whole=amount.whole or "0", decimals="", per=None), attributive)
    count = int(amount.decimals)
    if not count:
        return whole
    cents = (
        f"{cardinal(count)} {cent if count == 1 or attributive else 'pence' if cent == 'penny' else 'cents'}"
    )
    return f"{whole} and {cents}" if amount.whole.strip("0") else _SIGNS.get(amount.sign, "minus ") + cents


class English:
    """Words for the number that starts at `index`."""

    def __init__(self, prose: Tape, index: int) -> None:
        self._prose = prose
        self._behind = prose.before(index)
        self._written = _WORDS.findall(self._behind.rpartition("\n")[2])[-5:]
        self._words = [word.lower() for word in self._written]
        adjacent = self._behind.rstrip(" -")[-1:] not in ",;:!?"
        self._previous = self._words[-1] if self._words and adjacent else ""

    def amount(self, amount: Amount) -> Reading:
        prose = self._prose
        if amount.unit is UNITS["s"] and amount.is_integer and self._is_decade(amount):
            return Reading(amount.end, _plural(pairs(amount.whole)).removeprefix("one "))
        if amount.is_integer and not (amount.unit or amount.currency or amount.scale or amount.plus):
            suffix = prose.longest(_SUFFIXES, amount.end).lower()
            if suffix in ("'s", "’s"):
                return Reading(amount.end + 2, _plural(pairs(amount.whole)))
            if len(suffix) == 2 and len(amount.whole) <= MOST_DIGITS:
                return Reading(amount.end + 2, ordinal(int(amount.whole)))
        if amount.is_bare:
            return self._height(amount) or self._day(amount) or self._times(amount, self._bare(amount))
        if amount.fraction and (suffix := prose.longest(_SUFFIXES, amount.end)):
            return Reading(amount.end + len(suffix), _count(amount))
        return self._times(amount, _measured(amount, self._is_attributive(amount)))

    def range(self, first: Amount, second: Amount) -> Reading:
        end = second.end
        if first.is_bare and second.is_bare:
            if (
                self._is_year(first.whole, end)
                and len(second.whole) in (2, 4)
                and first.whole[1:] != "000" != second.whole[1:]
            ):
                return Reading(end, f"{pairs(first.whole)} to {pairs(second.whole)}")
            if self._after_month() and _is_day(first) and _is_day(second):
                return Reading(end, f"{ordinal(int(first.whole))} to {ordinal(int(second.whole))}")
            if first.whole == second.whole == "50":
                return Reading(end, "fifty-fifty")
        if first.scale == second.scale:
            first = replace(first, scale="")
        if (first.currency, first.unit) == (second.currency, second.unit) and not (
            first.currency and first.decimals
        ):
            first = replace(first, currency=None, unit=None, per=None)
        if (
            second.is_bare
            and self._prose.is_in("apAP", self._prose.after_space(end))
            and int(second.whole) <= 12
        ):
            return Reading(second.start, f"{_measured(first)} to")  # The rest may be a time: "9-11 a.m."
        if second.is_bare and (suffix := self._prose.longest(_SUFFIXES, end)) and suffix[-1] != "s":
            return Reading(second.start, f"{_measured(first)} to")
        return self._times(second, f"{_measured(first)} to {_measured(second)}")

    def difference(self, first: Amount, second: Amount) -> str:
        return f"{_measured(first)} minus {_measured(second)}"

    def date(self, year: str, month: int, day: int) -> str:
        said = f"{MONTHS[month - 1]} {ordinal(day)}"
        return f"{said}, {pairs(year)}" if year else said

    def time(self, hour: int, minute: int, second: int, half: str) -> str:
        if minute:
            said = f"{cardinal(hour)} {'oh ' * (minute < 10)}{cardinal(minute)}"
        elif half:
            said = cardinal(hour)
        else:
            said = (
                "midnight" if hour % 24 == 0 else cardinal(hour) + (" hundred" if hour > 12 else " o'clock")
            )
        if second:
            said += f" and {cardinal(second)} second{'s' * (second > 1)}"
        return f"{said} {half}".rstrip()

    def after_time(self, reading: Reading) -> Reading:
        if reading.spoken.endswith("o'clock") and self._prose.has(" o'clock", reading.end):
            return Reading(reading.end + 8, reading.spoken)
        return reading

    def phone(self, groups: list[str], international: bool) -> str:
        said = (
            "eight hundred" if group == "800" and n < 2 else digits(group) for n, group in enumerate(groups)
        )
        return "plus " * international + ", ".join(said)

    def dotted(self, parts: list[str]) -> str:
        if len(parts) == 4:
            return " dot ".join(digits(part) if len(part) > 2 else number(part) for part in parts)
        return " point ".join(number(part) for part in parts)

    def ratio(self, parts: list[str]) -> str:
        said = [number(*part.split(".")) for part in parts]
        verse = self._previous and self._written[-1] in _SCRIPTURE
        return (" " if verse or (not self._behind.endswith((" ", "(")) and self._behind) else " to ").join(
            said
        )

    def series(self, parts: list[str]) -> str:
        return " ".join(map(number, parts))

    def slashed(self, parts: list[str], end: int) -> str:
        """Words for numbers with slashes between them, or "" for a fraction."""
        if len(parts) > 2 or parts in (["24", "7"], ["50", "50"], ["9", "11"], ["20", "20"], ["80", "20"]):
            return self.series(parts)
        top, bottom = parts
        if len(top) == 4 and len(bottom) in (2, 4) and self._is_year(top, end):
            return f"{pairs(top)} to {pairs(bottom)}"
        if (
            len(bottom) == 4
            and bottom[:2] in ("19", "20")
            and len(top) < 3
            and 0 < int(top) < 13
            and bottom != "2000"
        ):
            return f"{MONTHS[int(top) - 1]} {pairs(bottom)}"
        rated = not {"rated", "rating", "score", "scored", "rate", "give", "gave"}.isdisjoint(self._words)
        if bottom in ("5", "10", "100") and (rated or top == bottom or (bottom != "5" and top != "1")):
            if self._next_word(end) != "of":
                return f"{number(top)} out of {number(bottom)}"
        if self._previous in ("step", "page", "part", "question"):
            return f"{number(top)} of {number(bottom)}"
        return ""

    def label(self, figures: str) -> str:
        return pairs(figures)

    def expects_phone(self) -> bool:
        return self._cue() in _PHONES

    def expects_ratio(self, end: int) -> bool:
        return not {"ratio", "scale", "odds"}.isdisjoint([*self._words[-3:], self._next_word(end)])

    def expects_date(self, first: str, second: str, end: int) -> bool:
        if "0" in (first[0], second[0]):
            return True
        cued = self._previous in _DATES or (bool(self._written) and self._written[-1] in DAY_NAMES)
        if (
            not cued
            or (first, second) in (("24", "7"), ("9", "11"))
            or self._next_word(end) in ("of", "cup", "inch")
        ):
            return False
        return self._previous not in ("by", "from") or not int(first) < int(second) <= 8

    def _bare(self, amount: Amount) -> str:
        figures, cue, following = amount.whole, self._cue(), self._next_word(amount.end)
        if len(figures) < 3:
            return number(figures)
        if following not in _COUNTED:
            if cue in _NAMES and (len(figures) == 3 or figures[-3:] != "000"):
                return pairs(figures)
            if len(figures) == 3 and cue == "code" and not {"status", "error"}.isdisjoint(self._words):
                return pairs(figures)
            if cue in _CODES and not (cue in ("ending", "ends") and "20" <= figures[:2] < "21"):
                return digits(figures) if cue != "order" or figures[-2:] != "00" else number(figures)
            if (cue in _PHONES and self._previous != "in") or (
                figures == "911" and not following.endswith("s")
            ):
                return digits(figures)
            if (len(figures) > 4 and self._previous == "#") or (
                len(figures) == 5 and _STATE.search(self._behind)
            ):
                return digits(figures)
            if len(figures) > 8 and not figures.endswith("000"):
                return digits(figures)
        resolution = self._prose.at(amount.end) == "p" and not is_latin(self._prose.at(amount.end + 1))
        return pairs(figures) if resolution or self._is_year(figures, amount.end) else number(figures)

    def _is_year(self, figures: str, end: int) -> bool:
        if len(figures) != 4 or not "1000" < figures <= "2100":
            return False
        following = self._next_word(end)
        if (
            following in _COUNTED
            or self._previous in _QUANTITIES
            or self._behind.rstrip()[-1:] in tuple("=+×÷")
        ):
            return False
        if self._prose.is_in("x×=+", self._prose.after_space(end)):
            return False
        if self._previous in _YEARS or following in ("AD", "BC", "BCE", "CE") or self._after_date():
            return self._previous != "of" or figures >= "1400" or figures == "1066"
        plural = following.endswith("s") and following.islower() and following not in COMMON
        return not plural and (
            figures >= "1900" or (figures >= "1400" and self._previous not in ("is", "equals"))
        )

    def _is_decade(self, amount: Amount) -> bool:
        if not amount.whole.endswith("0") or self._prose.text[amount.end - 2] == " " or amount.per:
            return False
        return len(amount.whole) == 4 or (len(amount.whole) == 2 and self._previous in _DECADES)

    def _is_attributive(self, amount: Amount) -> bool:
        if "-" in self._prose.text[amount.start + 1 : amount.end] and not amount.fraction:
            return True
        if self._previous not in ("a", "an") or not (amount.unit or amount.currency):
            return False
        following = self._next_word(amount.end)
        return following != "" and following not in COMMON

    def _day(self, amount: Amount) -> Reading | None:
        if not _is_day(amount):
            return None
        said, following = ordinal(int(amount.whole)), self._next_word(amount.end)
        if self._after_month() and following not in _COUNTED:
            return Reading(amount.end, said)
        if following in MONTH_NAMES:
            return Reading(amount.end, f"{'the ' * (self._previous != 'the')}{said} of")
        return None

    def _height(self, amount: Amount) -> Reading | None:
        """Feet and inches, as in `5'11"`."""
        prose = self._prose
        if len(amount.whole) > 1 or not prose.is_in("'’", amount.end) or not prose.is_digit(amount.end + 1):
            return None
        inches = prose.run(_DIGITS, amount.end + 1)
        end = amount.end + 1 + len(inches)
        end += prose.is_in('"”″', end)
        prose.at(end)  # Markup that closes after the quote must be known before the word is released.
        return Reading(end, f"{number(amount.whole)} foot {number(inches)}")

    def _times(self, amount: Amount, said: str) -> Reading:
        """Add the `x` of `3x faster`."""
        prose, end = self._prose, amount.end
        if prose.is_in("x×", end) and not prose.at(end + 1).isalnum():
            following = prose.after_space(end + 1)
            algebra = prose.text[end] == "x" and (
                prose.is_in("=+-^²³", following) or "=" in self._behind[-12:]
            )
            if not algebra and not prose.is_digit(following):
                return Reading(end + 1, f"{said} times")
        return Reading(end, said)

    def _next_word(self, end: int) -> str:
        return word_at(self._prose, end + 1) if self._prose.at(end) == " " else ""

    def _cue(self) -> str:
        """The nearest word before that is not mere filling: "code" in "your code is 1234"."""
        return next((word for word in reversed(self._words) if word not in _FILLERS and word != "#"), "")

    def _after_month(self) -> bool:
        return bool(self._previous) and self._written[-1] in MONTH_NAMES

    def _after_date(self) -> bool:
        return any(word in MONTH_NAMES for word in self._written[-3:])


_SCRIPTURE = words("""Genesis Exodus Psalm Psalms Proverbs Isaiah Matthew Mark Luke John Acts Romans Corinthians
    Ephesians Philippians Hebrews James Peter Revelation""")


def _is_day(amount: Amount) -> bool:
    return len(amount.whole) < 3 and 0 < int(amount.whole) < 32
