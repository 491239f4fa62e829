"""Parses an amount, such as `-$1,200.50`, `3.2 million`, `1 1/2 tsp` or `50 km/h`, in any language."""

import re
import unicodedata
from dataclasses import dataclass

from legato.text.boundaries import word_at
from legato.text.readings import measures, places, recipes
from legato.text.readings.base import Reading
from legato.text.readings.measures import CURRENCIES, PER, SCALES, UNITS, Measure
from legato.text.tape import Choices, Tape, is_latin, is_wide
from legato.text.vocabulary import words

VULGAR_FRACTIONS = "¼½¾⅐⅑⅒⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"
SIGNS = "-−–+±"
#: Before these, `5K` and `5m` are thousands and millions.
COUNTED_IN_BULK = words("""people users customers views viewers followers subscribers downloads copies units
    tokens characters requests words""")

_FIGURES = re.compile(r"[0-9.,/⁄]{0,40}")
_EURO = Choices(["€", "EUR", "euro", "euros"])
_DIGITS = re.compile(r"[0-9]{0,4}")
_NUMBER = re.compile(r"([1-9]\d{0,2}(?:,\d{3})+(?!,?\d)|[1-9]\d?(?:,\d\d)+,\d{3}(?!\d)|\d*)(?:\.(\d+))?")
_COMMA_PRICE = re.compile(r"(\d{1,3}(?:\.\d{3})+|\d+),(\d\d)(?![.,]?\d)")
#: After these, `12C` is a name and not a temperature.
_PLACE = re.compile(
    r"\b(?:seat|gate|room|apt|apartment|flat|unit|suite|row|exit|floor|terminal|section|form|rule|model|bus"
    r"|route|size|boeing|flight)s?\b|[A-Z]$",
    re.IGNORECASE,
)
_COMPOUND = re.compile(r"(?:[⁰¹²³⁴-⁹]|\d(?:/|\^-?|e-?)\d+) ?$")
_ANGLE = re.compile(r"\d° ?(?:\d\d?['′’] ?)?$")
_FRACTION = re.compile(r"([1-9]\d{0,2})[/⁄]([1-9]\d{0,3})(?![\d/]|[.,]\d)")


@dataclass(slots=True)
class Amount:
    start: int
    end: int = 0
    sign: str = ""
    #: The digits before and after the point.
    whole: str = ""
    decimals: str = ""
    grouped: bool = False
    fraction: tuple[int, int] | None = None
    scale: str = ""
    #: A `+` follows, for "or more".
    plus: bool = False
    currency: Measure | None = None
    unit: Measure | None = None
    per: Measure | None = None

    @property
    def is_integer(self) -> bool:
        return not (self.decimals or self.fraction)

    @property
    def is_part(self) -> bool:
        """A fraction below one, with no whole number before it."""
        return self.fraction is not None and not self.whole and self.fraction[0] < self.fraction[1]

    @property
    def is_bare(self) -> bool:
        """Digits alone, which may be a year, a day or a code as well as a count."""
        marked = (
            self.sign or self.grouped or self.scale or self.plus or self.currency or self.unit or self.per
        )
        return self.is_integer and not marked


def is_year_and_month(first: Amount, second: Amount) -> bool:
    """Whether `2025-03` names a month: as a range of years, like `2008-09`, it would run backwards."""
    year, month = first.whole, second.whole
    return len(year) == 4 and year[:2] == "20" and len(month) == 2 and "01" <= month <= min("12", year[2:])


def starts_number(prose: Tape, index: int) -> bool:
    if prose.at(index) == ".":
        return prose.is_digit(index + 1)
    return prose.is_digit(index) or prose.is_in(VULGAR_FRACTIONS, index)


def parse_amount(prose: Tape, index: int) -> Amount | None:
    amount = Amount(index)
    if prose.is_in(SIGNS, index):
        amount.sign, index = prose.text[index], index + 1
    if symbol := prose.longest(measures.CURRENCY_CHOICES, index):
        if symbol.isalpha() and re.search("[A-Z]{3}/$", prose.before(index, 4)):
            return None  # A rate of exchange: EUR/USD 1.08.
        amount.currency, index = CURRENCIES[symbol], prose.after_space(index + len(symbol))
        if not amount.sign and prose.is_in("-−", index):
            amount.sign, index = "-", index + 1
    if not starts_number(prose, index):
        return None
    amount.end = index
    _number(prose, amount)
    _scale(prose, amount)
    _plus(prose, amount)
    _suffix(prose, amount)
    _per(prose, amount)
    return amount


def stranded_unit(prose: Tape, index: int, language: str) -> Reading | None:
    """A unit after something other than a plain number, as in `118/76 mmHg` or `10⁻⁴ mol/L`."""
    if not _COMPOUND.search(prose.before(index, 12)):
        return None
    amount = Amount(index, index)
    _suffix(prose, amount)
    if amount.unit is None:
        return None
    _per(prose, amount)
    if language == "zh":
        return Reading(amount.end, amount.unit.chinese + (f"每{amount.per.chinese}" if amount.per else ""))
    return Reading(amount.end, amount.unit.many + (f" per {amount.per.one}" if amount.per else ""))


def _number(prose: Tape, amount: Amount) -> None:
    figures = prose.run(_FIGURES, amount.end)
    # The slash in `$3/1M tokens` means "per", and is not a fraction.
    is_rate = amount.currency and prose.is_digit(amount.end)
    if not is_rate and _fraction(prose, amount, amount.end, mixed=False):
        return
    if _euros_and_cents(prose, amount, figures):
        return
    number = _NUMBER.match(figures)
    assert number is not None
    amount.whole, amount.decimals = number[1].replace(",", ""), number[2] or ""
    amount.grouped = "," in number[1]
    amount.end += number.end()
    # A space separates thousands only if the next group could not stand alone, as in `10 000`.
    while not amount.decimals and len(amount.whole) < 13 and prose.has(" 0", amount.end):
        group = prose.run(_DIGITS, amount.end + 1)
        if len(group) != 3 or not amount.whole:
            break
        amount.whole, amount.grouped, amount.end = amount.whole + group, True, amount.end + 4
    if not amount.decimals and len(amount.whole) < 3:
        joined = prose.is_in(" -", amount.end)
        _fraction(prose, amount, amount.end + joined, mixed=True)


def _euros_and_cents(prose: Tape, amount: Amount, figures: str) -> bool:
    """Euro prices keep their decimal comma in any language: `€0,50`, `1.234,56 €`."""
    found = _COMMA_PRICE.match(figures)
    if found is None:
        return False
    end = amount.end + found.end()
    if amount.currency != CURRENCIES["€"] and not prose.longest(_EURO, prose.after_space(end)):
        return False
    amount.whole, amount.decimals, amount.end = found[1].replace(".", ""), found[2], end
    return True


def _fraction(prose: Tape, amount: Amount, index: int, mixed: bool) -> bool:
    if prose.is_in(VULGAR_FRACTIONS, index):
        top, _, bottom = unicodedata.normalize("NFKC", prose.text[index]).partition("⁄")
        amount.fraction, amount.end = (int(top), int(bottom)), index + 1
    elif prose.is_digit(index) and (found := _FRACTION.match(prose.run(_FIGURES, index))):
        top, bottom = found.groups()
        if not mixed or int(top) < int(bottom) <= 16 or len(top) == len(bottom) == 1:
            amount.fraction, amount.end = (int(top), int(bottom)), index + found.end()
    return amount.fraction is not None


def _scale(prose: Tape, amount: Amount) -> None:
    start = prose.after_space(amount.end)
    written = prose.longest(measures.SCALE_CHOICES, start)
    end = start + len(written)
    if not written or (written == "千" and prose.is_in("克米瓦卡焦赫帕", end)):
        return
    if written.isascii() and len(written) < 3:
        # Without a currency, `5m` is a length, and `4K` and `7B` are said as they are written.
        counts = written in ("k", "M", "bn", "mn") or (written == "B" and bool(amount.decimals))
        counts = counts or (
            written in ("K", "B") and word_at(prose, prose.after_space(end)) in COUNTED_IN_BULK
        )
        counts = counts and not (written == "k" and _is_race(prose, amount, end))
        counts = counts and (start == amount.end or len(written) == 2)
        if prose.is_digit(end) or not (
            counts or (amount.currency and (start == amount.end or not prose.is_in("/)", end)))
        ):
            return
    amount.scale, amount.end = SCALES[written], end


def _is_race(prose: Tape, amount: Amount, end: int) -> bool:
    if amount.whole not in ("5", "10") or amount.currency:
        return False
    following = word_at(prose, prose.after_space(end))
    return following in ("run", "race", "walk") or (not following and prose.before(amount.start, 3) == " a ")


def _plus(prose: Tape, amount: Amount) -> None:
    if prose.at(amount.end) == "+":
        following = prose.at(amount.end + 1)
        if is_wide(following) or not (
            following.isalnum() or following in ("(", "$") or prose.has("/-", amount.end + 1)
        ):
            amount.plus, amount.end = True, amount.end + 1


def _suffix(prose: Tape, amount: Amount) -> None:
    if prose.is_in("′'’″\"”", amount.end) and _ANGLE.search(prose.before(amount.start, 10)):
        amount.unit = measures.ARC_MINUTE if prose.text[amount.end] in "′'’" else UNITS["s"]
        amount.end += 1
        return
    start = amount.end + prose.is_in(" -", amount.end)
    few = len(amount.whole) < 2 and not (amount.currency or amount.scale or amount.sign)
    if few and prose.at(start) in recipes.MEASURES:
        amount.unit = recipes.kitchen_measure(prose, amount.start, start)
        if amount.unit:
            amount.end = start + 1 + (prose.at(start + 1) == ".")
            return
    symbol = prose.longest(measures.SUFFIX_CHOICES, start)
    end = start + len(symbol)
    if symbol in CURRENCIES:
        # In `5 $10 bills` the sign belongs to the next number.
        if not prose.is_digit(end) and not (amount.currency and len(symbol) == 1):
            amount.currency, amount.end = CURRENCIES[symbol], end
    elif symbol and not amount.currency and _is_unit(prose, amount, symbol, start, end):
        amount.unit, amount.end = UNITS[symbol], end
    elif _is_temperature(prose, amount):
        amount.unit, amount.end = UNITS["°" + prose.text[amount.end]], amount.end + 1


def _is_temperature(prose: Tape, amount: Amount) -> bool:
    """Whether a `C` or an `F` follows that has lost its degree sign: `25C`, but not `seat 12C` or `3C`."""
    if not prose.is_in("CF", amount.end) or amount.currency or amount.scale:
        return False
    following, behind = prose.at(amount.end + 1), prose.before(amount.start, 32)
    if is_latin(following) or following.isdigit() or _PLACE.search(behind):
        return False
    if any(map(is_wide, behind + following)):
        return bool(re.search("[温溫][^，。、；]*$", behind))
    return bool(amount.sign) or 1 < len(amount.whole) < 4


def _is_unit(prose: Tape, amount: Amount, symbol: str, start: int, end: int) -> bool:
    if not symbol[-1].isalnum():
        return symbol != "%" or start == amount.end or not prose.is_digit(prose.after_space(end))
    following = prose.at(end)
    if following in ("'", "’", "&") or (prose.is_digit(end) and symbol not in ("h", "m", "min", "ft")):
        return False
    if symbol == "bps":
        return len(amount.whole) < 4  # Otherwise bits per second.
    if symbol in ("s", "s²") and (symbol != "s" or prose.is_in("¹²", end)):
        return False  # An electron shell.
    if len(symbol) == 1 and prose.is_in("-.", end) and is_latin(prose.at(end + 1)):
        return False
    if symbol == "in":
        if (
            start == amount.end
            or following in (")", ",")
            or (following == "." and prose.is_in(",;)", end + 1))
        ):
            return True
        if following == "." and re.search(r"\d ?[x×] ?$", prose.before(amount.start, 4)):
            return True
        word = word_at(prose, prose.after_space(end + (following == ".")))
        return word in ("x", "long", "wide", "tall", "deep", "thick") or (following == "." and word.islower())
    if symbol in ("W", "N") and start > amount.end:  # 940 W Olmeda Ave
        return not any(places.street_follows(prose, at) for at in (end + (following == "."), amount.end))
    return True


def _per(prose: Tape, amount: Amount) -> None:
    if not (amount.unit or amount.currency) or prose.at(amount.end) != "/":
        return
    if symbol := prose.longest(measures.PER_CHOICES, amount.end + 1):
        amount.per, amount.end = PER[symbol], amount.end + 1 + len(symbol)
