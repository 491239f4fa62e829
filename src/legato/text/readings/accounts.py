"""Accountants' brackets, which make an amount negative: `($500)`. Most brackets only hold an aside."""

import re
from dataclasses import replace

from legato.text.readings.amounts import parse_amount
from legato.text.readings.base import Reading
from legato.text.readings.chinese import Chinese
from legato.text.readings.english_amounts import measured
from legato.text.readings.measures import CURRENCIES, SCALE_CHOICES, SCALES
from legato.text.tape import CELL, LINE, PARAGRAPH, Tape

#: The sentence needs a value here, so the bracket cannot be an aside.
_VALUE_DUE = re.compile(
    r"(?i:\b(?:income|earnings|profit|loss|balance|cash|flow|EPS|EBITDA|net|variance|equity|margin|total)\b"
    r"[^.!?\n(]{0,30}?(?:(?<!\bit)(?<!\bthat) (?:is|was|were|of|at|to)|:| =) $)"
    r"|(?:利润|收益|余额|现金流|净额)[^，。]{0,6}[为是：] ?$"
)
_EDGES = CELL + LINE + PARAGRAPH


def read_loss(prose: Tape, index: int, language: str) -> Reading | None:
    """Read `($500)` or `$(500)` at `index`, if it is a negative amount."""
    currency = CURRENCIES.get(prose.text[index])
    bracket = index + bool(currency)
    in_cell = prose.before(index, 2).rstrip(" ").endswith(CELL)
    if prose.at(bracket) != "(" or not (currency or in_cell or _VALUE_DUE.search(prose.before(index))):
        return None
    amount = parse_amount(prose, bracket + 1)
    if amount is None or amount.sign or prose.at(amount.end) != ")":
        return None
    amount, end = replace(amount, sign="-", currency=currency or amount.currency), amount.end + 1
    start = prose.after_space(end)
    if not (amount.currency or amount.grouped) or (
        in_cell and not currency and prose.at(start) not in _EDGES
    ):
        return None
    scale = prose.longest(SCALE_CHOICES, start)
    if scale and not amount.scale and (start == end or len(scale) > 2):
        amount, end = replace(amount, scale=SCALES[scale]), start + len(scale)
    amount.end = end
    return Chinese(prose, index).amount(amount) if language == "zh" else Reading(end, measured(amount))
