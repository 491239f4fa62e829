"""Whole numbers in English and Chinese words.

These few lines stand in for num2words and cn2an, which are slow to import; the tests compare the results.
"""

from legato.text.vocabulary import table

#: Longer numbers are read digit by digit.
MOST_DIGITS = 15

_ONES = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen""".split()  # noqa: SIM905
_TENS = ("", "", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_SCALES = ((10**12, "trillion"), (10**9, "billion"), (10**6, "million"), (1000, "thousand"), (100, "hundred"))
_ORDINALS = table("one=first; two=second; three=third; five=fifth; eight=eighth; nine=ninth; twelve=twelfth")
_HAN = "零一二三四五六七八九"
_HAN_SCALES = ((10**8, "亿"), (10**4, "万"), (1000, "千"), (100, "百"), (10, "十"))
_ROMAN = {
    tens + ones: 10 * t + o
    for t, tens in enumerate(("", "X", "XX", "XXX", "XL", "L", "LX"))
    for o, ones in enumerate(("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"))
}


def cardinal(number: int) -> str:
    if number < 20:
        return _ONES[number]
    if number < 100:
        return _TENS[number // 10] + (f"-{_ONES[number % 10]}" if number % 10 else "")
    size, name = next(scale for scale in _SCALES if number >= scale[0])
    count, rest = divmod(number, size)
    return f"{cardinal(count)} {name}" + (f" {cardinal(rest)}" if rest else "")


def ordinal(number: int) -> str:
    said = cardinal(number)
    last = said.replace("-", " ").rpartition(" ")[2]
    ending = _ORDINALS.get(last) or (last[:-1] + "ieth" if last.endswith("y") else last + "th")
    return said.removesuffix(last) + ending


def digits(text: str) -> str:
    return " ".join(_ONES[int(digit)] for digit in text)


def number(whole: str, decimals: str = "") -> str:
    said = "" if not whole else digits(whole) if _is_no_quantity(whole) else cardinal(int(whole))
    return f"{said} point {digits(decimals)}".lstrip() if decimals else said


def pairs(text: str) -> str:
    """As years, rooms and models are said: "nineteen oh five", "seven forty-seven"."""
    if len(text) > 4 or text[0] == "0":
        return digits(text)
    high, low = divmod(int(text), 100)
    if not high or (high % 10 == 0 and (low == 0 or (high == 20 and low < 10))):
        return cardinal(int(text))
    return f"{cardinal(high)} {'hundred' if not low else 'oh ' * (low < 10) + cardinal(low)}"


def spelled(letters: str) -> str:
    """Letters one by one. Joined by dots, an A among them is not taken for the article."""
    return letters if len(letters) == 1 else ".".join(letters.upper())


def roman(text: str) -> int | None:
    return _ROMAN.get(text) or None


def han_cardinal(number: int) -> str:
    said = _han(number)
    if said.startswith("一十"):
        return said[1:]
    return "两" + said[1:] if said[:2] in ("二百", "二千", "二万", "二亿") else said


def _han(number: int) -> str:
    if number < 10:
        return _HAN[number]
    size, name = next(scale for scale in _HAN_SCALES if number >= scale[0])
    count, rest = divmod(number, size)
    head = "两" if count == 2 and size >= 1000 else _han(count)
    return head + name + ("零" * (rest < size // 10) + _han(rest) if rest else "")


def han_digits(text: str, one: str = "一") -> str:
    return "".join(one if digit == "1" else _HAN[int(digit)] for digit in text)


def han_number(whole: str, decimals: str = "") -> str:
    said = han_digits(whole) if _is_no_quantity(whole) else han_cardinal(int(whole or "0"))
    return f"{said}点{han_digits(decimals)}" if decimals else said


def plain_number(figures: str, language: str) -> str:
    parts = figures.split(".")
    return number(*parts) if language == "en" else han_number(*parts) if language == "zh" else figures


def digit_by_digit(figures: str, language: str) -> str:
    return (
        digits(figures)
        if language == "en"
        else han_digits(figures)
        if language == "zh"
        else " ".join(figures)
    )


def _is_no_quantity(figures: str) -> bool:
    return len(figures) > MOST_DIGITS or (len(figures) > 1 and figures[0] == "0")
