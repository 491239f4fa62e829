"""English words for a number, given what stands around it."""

import re
from dataclasses import replace

from legato.text.readings.amounts import COUNTED_IN_BULK, Amount, is_year_and_month
from legato.text.readings.base import Reading
from legato.text.readings.english_amounts import count, measured, part_of
from legato.text.readings.english_cues import NumberCues
from legato.text.readings.measures import UNITS
from legato.text.readings.numerals import MOST_DIGITS, cardinal, digits, number, ordinal, pairs
from legato.text.readings.places import street_follows
from legato.text.tape import Choices, Tape, is_latin
from legato.text.vocabulary import COMMON, MONTH_NAMES, MONTHS, words

_ORDINAL_ENDINGS = Choices(words("st nd rd th ST ND RD TH ths rds"))
_PLURAL_ENDINGS = Choices(["'s", "’s"])
_KITCHEN = Choices(f" {name}" for name in ("cup", "teaspoon", "tablespoon", "inch", "pound", "mile"))
_HALF_DAYS = Choices(words("am pm AM PM a.m p.m A.M P.M"))
_HYPHENATED_MONTHS = Choices(f"-{month}-" for month in MONTH_NAMES)
_STATUTES = Choices(words("401(k) 401k 401K 401(k)s 401ks 403(b) 403b 457(b) 501(c)"))
_TWELVES = Choices([" noon", " midnight"])
_DIGITS = re.compile(r"[0-9]{0,4}")
#: A measure before one of these describes it: "ten mile per hour winds".
_MEASURED_THINGS = Choices(
    f" {noun}"
    for noun in words("""wind winds gusts zone race sprint dash run walk hike ride trip route radius fee fine
    bill deposit budget plan gift discount file drive limit bag bottle jar tablet tablets dose battery""")
)
_IDIOMS = words("24/7 50/50 9/11 20/20 80/20")


class English:
    """Words for the number that starts at `index`."""

    language = "en"

    def __init__(self, prose: Tape, index: int) -> None:
        self._prose = prose
        self._cues = NumberCues(prose, index)

    def amount(self, amount: Amount) -> Reading:
        if statute := self._prose.longest(_STATUTES, amount.start):
            letter = statute[3:].lstrip("(")[0].upper() + "'s" * statute.endswith("s")
            self._prose.at(amount.start + len(statute))  # Closing markup must be known first.
            return Reading(amount.start + len(statute), f"{pairs(statute[:3])} {letter}")
        if reading := self._inflected(amount):
            return reading
        if amount.is_bare:
            return self._height(amount) or self._day(amount) or self._times(amount, self._bare(amount))
        if amount.is_part and not amount.unit and self._prose.longest(_KITCHEN, amount.end):
            said = part_of(amount, self._cues.next_word(amount.end))
            return Reading(amount.end, count(amount) if self._cues.previous == "a" else said)
        if amount.unit is UNITS["m"] and re.search(r"\dh ?$", self._cues.behind):
            amount = replace(amount, unit=UNITS["min"])
        elif amount.unit is UNITS["m"] and self._cues.next_word(amount.end) in COUNTED_IN_BULK:
            amount = replace(amount, unit=None, scale="million")
        return self._times(amount, measured(amount, self._is_attributive(amount)))

    def range(self, first: Amount, second: Amount) -> Reading:
        prose, end = self._prose, second.end
        if first.is_bare and second.is_bare and (said := self._bare_range(first, second)):
            return Reading(end, said)
        if first.unit is second.unit is UNITS["s"] and (decades := self._inflected(first)):
            return Reading(end, f"{decades.spoken} to {_plural(pairs(second.whole))}")
        if first.scale == second.scale:
            first = replace(first, scale="")
        same_measure = (first.currency, first.unit) == (second.currency, second.unit)
        if same_measure and not (first.currency and first.decimals):
            first = replace(first, currency=None, unit=None, per=None)
        # The second number of "9-11 a.m." or "3-4th" has a reading of its own.
        if prose.longest(_HALF_DAYS, prose.after_space(end)) or prose.longest(_ORDINAL_ENDINGS, end):
            return Reading(second.start, f"{measured(first)} to")
        return self._times(second, f"{measured(first)} to {measured(second, self._is_attributive(second))}")

    def difference(self, first: Amount, second: Amount) -> str:
        return f"{measured(first)} minus {measured(second)}"

    def date(self, year: str, month: int, day: int) -> str:
        said = f"{MONTHS[month - 1]} {ordinal(day)}"
        return f"{said}, {pairs(year)}" if year else said

    def short_date(self, index: int, figures: str) -> Reading | None:
        """A month and a day with a hyphen, which a leading zero tells from a range."""
        found = re.fullmatch(r"(0[1-9])-(0[1-9]|[12]\d|3[01])\.?", figures)
        if found is None or not self._cues.is_dated():
            return None
        return Reading(index + 5, self.date("", int(found[1]), int(found[2])))

    def duration(self, hours: str, minutes: str, seconds: str, decimals: str) -> str:
        spans = (number(hours), "hour"), (number(minutes), "minute"), (number(seconds, decimals), "second")
        said = [f"{size} {name}{'s' * (size != 'one')}" for size, name in spans if size != "zero"]
        return " ".join(said) or "zero seconds"

    def time(self, hour: int, minute: int, second: int, half: str) -> str:
        if minute:
            said = f"{cardinal(hour)} {'oh ' * (minute < 10)}{cardinal(minute)}"
        elif half:
            said = cardinal(hour)
        elif hour in (0, 24):
            said = "midnight"
        else:
            said = cardinal(hour) + (" hundred" if hour > 12 else " o'clock")
        said = f"{said} {half}".rstrip()
        return said + f" and {cardinal(second)} second{'s' * (second > 1)}" * bool(second)

    def after_time(self, reading: Reading) -> Reading:
        if reading.spoken.endswith("o'clock") and self._prose.has(" o'clock", reading.end):
            return Reading(reading.end + len(" o'clock"), reading.spoken)
        if reading.spoken == "twelve o'clock" and self._prose.longest(_TWELVES, reading.end):
            return Reading(reading.end, "twelve")
        if self._prose.at(reading.end) == "Z":
            return Reading(reading.end + 1, f"{reading.spoken} UTC")
        return reading

    def phone(self, groups: list[str], international: bool) -> str:
        said = ["eight hundred" if group == "800" else digits(group) for group in groups[:-1]]
        return "plus " * international + ", ".join([*said, digits(groups[-1])])

    def dotted(self, parts: list[str]) -> str:
        if len(parts) == 4:
            return " dot ".join(digits(part) if len(part) > 2 else number(part) for part in parts)
        return " point ".join(map(number, parts))

    def ratio(self, parts: list[str]) -> str:
        return (" " if self._cues.is_verse() else " to ").join(number(*part.split(".")) for part in parts)

    def series(self, parts: list[str]) -> str:
        return (" " if max(map(len, parts)) < 3 else ", ").join(map(number, parts))

    def slashed(self, parts: list[str], end: int) -> str:
        """Words for numbers with slashes between them, or "" for a fraction."""
        if len(parts) > 2 or "/".join(parts) in _IDIOMS:
            return self.series(parts)
        (top, bottom), cues = parts, self._cues
        if len(bottom) in (2, 4) and cues.is_year(top, end):
            return f"{pairs(top)} to {pairs(bottom)}"
        if len(top) < 3 and 0 < int(top) < 13 and len(bottom) == 4 and "1900" < bottom < "2100":
            return f"{MONTHS[int(top) - 1]} {pairs(bottom)}"
        if cues.previous in ("step", "page", "part", "question"):
            return f"{number(top)} of {number(bottom)}"
        if bottom in ("5", "10", "100") and int(top) <= int(bottom) and cues.next_word(end) != "of":
            rated = cues.is_rating(end) or top == bottom or (bottom != "5" and top != "1")
            return f"{number(top)} out of {number(bottom)}" if rated else ""
        return ""

    def label(self, figures: str, end: int) -> Reading:
        if self._prose.at(end) == "s" and not is_latin(self._prose.at(end + 1)) and len(figures) > 2:
            return Reading(end + 1, _plural(pairs(figures)))
        return Reading(end, pairs(figures))

    def expects_phone(self) -> bool:
        return self._cues.is_phone()

    def expects_digit_groups(self) -> bool:
        return self._cues.is_dictated()

    def expects_duration(self, hours: str | None, minutes: str, end: int) -> bool:
        return self._cues.is_duration(hours, minutes, end)

    def expects_ratio(self, end: int) -> bool:
        return self._cues.is_ratio(end)

    def expects_date(self, first: str, second: str, end: int) -> bool:
        return self._cues.is_date(first, second, end)

    def _inflected(self, amount: Amount) -> Reading | None:
        """An ordinal such as `21st`, or a plural such as `1990s`."""
        prose, figures, end = self._prose, amount.whole, amount.end
        if amount.unit is UNITS["s"] and prose.text[end - 2 : end] == "0s" and amount.is_integer:
            plural = self._cues.is_decade(figures, end)
            return Reading(end, _plural(pairs(figures)).removeprefix("one ")) if plural else None
        if amount.unit or amount.currency or amount.scale or amount.decimals or len(figures) > MOST_DIGITS:
            return None
        if ending := prose.longest(_ORDINAL_ENDINGS, end):
            said = count(amount) if amount.fraction else ordinal(int(figures)) + "s" * (len(ending) - 2)
            return Reading(end + len(ending), said)
        if amount.is_bare and prose.longest(_PLURAL_ENDINGS, end):
            return Reading(end + 2, _plural(pairs(figures)))
        return None

    def _bare(self, amount: Amount) -> str:
        prose, cues, figures, end = self._prose, self._cues, amount.whole, amount.end
        if len(figures) < 3:
            return number(figures)
        if not cues.counts(end):
            if len(figures) < 6 and cues.previous not in ("in", "since") and street_follows(prose, end):
                return pairs(figures)
            if cues.is_name(figures, end):
                return pairs(figures)
            if cues.is_code(figures, end):
                return digits(figures)
        pixels = prose.is_in("px", end) and not is_latin(prose.at(end + 1))
        if len(figures) == 4 and (pixels or re.search(r"\dx$", cues.behind)):
            return pairs(figures)
        return pairs(figures) if cues.is_year(figures, end) else number(figures)

    def _bare_range(self, first: Amount, second: Amount) -> str:
        if is_year_and_month(first, second):
            return f"{MONTHS[int(second.whole) - 1]} {pairs(first.whole)}"
        thousands = "000" in (first.whole[1:], second.whole[1:]) and first.whole < "1900"
        if len(second.whole) in (2, 4) and not thousands and self._cues.is_year(first.whole, second.end):
            return f"{pairs(first.whole)} to {pairs(second.whole)}"
        if self._cues.follows_month() and _is_day(first) and _is_day(second):
            return f"{ordinal(int(first.whole))} to {ordinal(int(second.whole))}"
        return "fifty-fifty" if first.whole == second.whole == "50" else ""

    def _is_attributive(self, amount: Amount) -> bool:
        if not (amount.unit or amount.currency):
            return False
        if "-" in self._prose.text[amount.start + 1 : amount.end]:
            return not (amount.fraction or amount.sign)
        dotted = amount.unit in (UNITS["oz"], UNITS["lb"], UNITS["ft"]) and self._prose.at(amount.end) == "."
        if self._cues.previous not in ("a", "an"):
            return bool(self._prose.longest(_MEASURED_THINGS, amount.end + dotted))
        following = self._cues.next_word(amount.end + dotted)
        return following not in COMMON | {""} and not (dotted and following.istitle())

    def _day(self, amount: Amount) -> Reading | None:
        if not _is_day(amount):
            return None
        cues, said = self._cues, ordinal(int(amount.whole))
        if cues.follows_month() and not cues.counts(amount.end):
            return Reading(amount.end, said)
        said = f"{'the ' * (cues.previous != 'the')}{said} of"
        if month := self._prose.longest(_HYPHENATED_MONTHS, amount.end):
            return Reading(amount.end + len(month), f"{said} {MONTH_NAMES[month.strip('-')]}")
        return Reading(amount.end, said) if cues.precedes_month(amount.end) else None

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
            in_sum = prose.is_in("=+-^²³", following) or "=" in self._cues.behind[-12:]
            if not (in_sum and prose.text[end] == "x") and not prose.is_digit(following):
                return Reading(end + 1, f"{said} times")
        return Reading(end, said)


def _plural(said: str) -> str:
    return said[:-1] + "ies" if said.endswith("y") else said + ("es" if said.endswith("x") else "s")


def _is_day(amount: Amount) -> bool:
    return len(amount.whole) < 3 and 0 < int(amount.whole) < 32
