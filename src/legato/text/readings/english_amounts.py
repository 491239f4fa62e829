"""English words for an amount that is known to be a quantity."""

from dataclasses import replace

from legato.text.readings.amounts import Amount
from legato.text.readings.measures import Measure
from legato.text.readings.numerals import cardinal, number, ordinal

_SIGNS = {"": "", "+": "plus ", "±": "plus or minus "}


def count(amount: Amount) -> str:
    said = number(amount.whole, amount.decimals)
    if amount.fraction:
        said += " and " * bool(said) + fraction(*amount.fraction, mixed=bool(said))
    parts = (_SIGNS.get(amount.sign, "minus ") + said, amount.scale, "plus" * amount.plus)
    return " ".join(filter(None, parts))


def measured(amount: Amount, attributive: bool = False) -> str:
    """An amount with its currency or unit. Before a noun the unit is singular: "a five dollar bill"."""
    measure = amount.currency or amount.unit
    if measure is None:
        return count(amount)
    has_cents = amount.currency and len(amount.decimals) == 2 and not amount.scale
    if has_cents and (measure.cent or amount.decimals == "00"):
        said = _price(amount, measure, attributive)
    elif amount.is_part:
        said = f"{part_of(amount, measure.one)} {measure.one}"
    else:
        one = attributive or (amount.whole == "1" and amount.is_integer and not amount.scale)
        said = f"{count(amount)} {measure.one if one else measure.many}"
    return f"{said} per {amount.per.one}" if amount.per else said


def part_of(amount: Amount, noun: str) -> str:
    """A fraction as it is said before `noun`: "half a", "three quarters of an"."""
    article = "an" if noun.startswith(("in", "ou", "hour")) else "a"
    return f"half {article}" if amount.fraction == (1, 2) else f"{count(amount)} of {article}"


def fraction(top: int, bottom: int, mixed: bool) -> str:
    if top >= bottom or (bottom > 20 and bottom not in (32, 64, 100, 1000)):
        return f"{cardinal(top)} over {cardinal(bottom)}"
    name = {2: "half", 4: "quarter"}.get(bottom) or ordinal(bottom).removeprefix("one ")
    if top > 1:
        return f"{cardinal(top)} {name}s"
    article = "an" if name.startswith("e") else "a"
    return f"{article if mixed else 'one'} {name}"


def _price(amount: Amount, currency: Measure, attributive: bool) -> str:
    whole = measured(replace(amount, whole=amount.whole or "0", decimals="", per=None), attributive)
    cents = int(amount.decimals)
    if not cents:
        return whole
    plural = "pence" if currency.cent == "penny" else "cents"
    change = f"{cardinal(cents)} {currency.cent if cents == 1 or attributive else plural}"
    return f"{whole} and {change}" if amount.whole.strip("0") else _SIGNS.get(amount.sign, "minus ") + change
