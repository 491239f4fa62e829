"""The readings that `<say-as>` can ask for, in English and Chinese."""

import re
import unicodedata

from legato.text.readings import numerals
from legato.text.vocabulary import table, words

_SPELLED = words("characters spell-out verbatim letters")
#: The usual rules already read these from their form.
_BY_FORM = words("time currency unit fraction address name duration measure interjection")
_KINDS = "characters, digits, cardinal, ordinal, telephone, date or time"
_SIGN_NAMES = {
    sign: names.split(",")
    for sign, names in (
        table("""-=dash,杠; _=underscore,下划线; .=dot,点; /=slash,斜杠; @=at,艾特; #=hash,井号; *=star,星号
        +=plus,加; &=ampersand,和号; %=percent,百分号; $=dollar,美元符号; !=exclamation mark,感叹号
        ?=question mark,问号; :=colon,冒号; ^=caret,脱字符; ~=tilde,波浪号; \\=backslash,反斜杠""")
        | {"=": "equals,等号"}
    ).items()
}
_MONTHS = "January February March April May June July August September October November December"
_WHOLE = re.compile(r"([-−]?)([0-9][0-9,]{0,19})(?:\.([0-9]+))?")


def say_as(content: str, kind: str, form: str, language: str) -> tuple[str, bool]:
    """What to say, and whether that is final or is still to be read by the usual rules.

    Raises ValueError, with a message for the user, if the content is not of this kind.
    """
    if kind in _SPELLED or kind == "digits":
        return _spell(content, language), True
    if kind == "telephone":
        groups = re.findall(r"\+?[^\W_]+|[#*]", content)
        said = ("，" if language == "zh" else ", ").join(_spell(group, language) for group in groups)
        return said.replace("一", "幺"), True
    if kind in ("cardinal", "number", "ordinal"):
        return _number(content, kind == "ordinal", language), True
    if kind == "date":
        return _date(content, form, language), False
    if kind in _BY_FORM:
        return content, False
    raise ValueError(f"interpret-as must be {_KINDS}.")


def _spell(content: str, language: str) -> str:
    names = []
    for character in "".join(content.split()):
        if character.isdecimal():
            names.append(numerals.plain_number(str(int(character)), language))
        elif character.isalnum() or language not in ("en", "zh"):
            names.append(character.upper())
        elif character in _SIGN_NAMES:
            names.append(_SIGN_NAMES[character][language == "zh"])
        else:
            names.append(unicodedata.name(character, "").lower())
    return re.sub(r"(?<=[一-鿿]) (?=[一-鿿])", "", " ".join(filter(None, names)))


def _number(content: str, ordinal: bool, language: str) -> str:
    roman = numerals.roman(content.upper())
    figures = str(roman) if roman else re.sub(r"(?:st|nd|rd|th|\.)$", "", content)
    if language not in ("en", "zh"):
        return figures + "." * ordinal
    found = _WHOLE.fullmatch(figures)
    if not found or (ordinal and (found[1] or found[3])):
        raise ValueError(f"{content!r:.40} is not {'a whole' if ordinal else 'a'} number.")
    whole, decimals = int(found[2].replace(",", "")), found[3] or ""
    if language == "zh":
        said = numerals.han_number(str(whole), decimals)
        return "第" + said.replace("两", "二", 1) if ordinal else "负" * bool(found[1]) + said
    return (
        numerals.ordinal(whole)
        if ordinal
        else "minus " * bool(found[1]) + numerals.number(str(whole), decimals)
    )


def _date(content: str, form: str, language: str) -> str:
    """The date in a form that leaves no doubt about which part is which."""
    if not form or language not in ("en", "zh") or not re.fullmatch(r"[0-9./ -]+", content):
        return content
    figures = re.findall("[0-9]+", content)
    order = "".join(dict.fromkeys(re.findall("[dmy]", form.lower())))
    parts = dict(zip(order, figures, strict=False))
    year, month, day = parts.get("y", ""), int(parts.get("m", 1)), int(parts.get("d", 1))
    if len(order) != len(figures) or not (1 <= month <= 12 and 1 <= day <= 31) or len(year) > 4:
        raise ValueError(f"{content!r:.40} is not a date in the format {form!r:.20}.")
    if language == "zh":
        year = year and numerals.han_digits(year) + "年"
        return year + f"{month}月" * ("m" in parts) + f"{day}日" * ("d" in parts)
    said = [_MONTHS.split()[month - 1] * ("m" in parts), numerals.ordinal(day) * ("d" in parts)]
    return " ".join(filter(None, [*said, year and numerals.pairs(year)]))
