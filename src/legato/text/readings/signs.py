"""Signs such as `+`, `&` and `/`, which are words in some places and decoration in others."""

import re

from legato.text.boundaries import word_at, word_before
from legato.text.readings.amounts import starts_number
from legato.text.readings.base import Reading
from legato.text.readings.glossary import CHARACTERS, KEYS, OPERATORS, PREFIXES, RELATIONS
from legato.text.readings.glossary import GREEK as GREEK_LETTERS
from legato.text.readings.measures import CURRENCIES, PER, PER_CHOICES
from legato.text.readings.numerals import cardinal, han_cardinal, plain_number
from legato.text.tape import CELL, LINE, PARAGRAPH, VERBATIM_END, Choices, Tape, is_han, is_latin
from legato.text.vocabulary import COMMON, DAY_NAMES, MONTH_NAMES, table


def _bilingual(entries: dict[str, str]) -> dict[str, dict[str, str]]:
    return {sign: dict(zip(("en", "zh"), said.split(","), strict=True)) for sign, said in entries.items()}


#: Said wherever they stand.
_ALWAYS = _bilingual(
    table("""×=times,乘; ÷=divided by,除以; ± +/- +/−=plus or minus,正负; ≈=approximately,约等于
    ≠=does not equal,不等于; ≤=less than or equal to,小于等于; ≥=greater than or equal to,大于等于
    √=the square root of,根号; ∞=infinity,无穷大; ∑=the sum of,求和; ∫=the integral of,积分; −=minus,减
    ⁄=over,除以; §=section,第; №=number,第; ℃ °C=degrees Celsius,摄氏度; ℉ °F=degrees Fahrenheit,华氏度
    ㎡=square meters,平方米; ∅=the empty set,空集; ↑=up,上升; ↓=down,下降""")
)
_ALWAYS |= {
    sign: {"en": term.english, "zh": term.chinese}
    for sign, term in (GREEK_LETTERS | KEYS | PREFIXES | OPERATORS | RELATIONS).items()
    if sign in GREEK_LETTERS or sign in KEYS or sign in "∧∨∠⊙∀∃∂∇∴∵∪∩∈∉⊂⊆⊃⊇⊥⟂∥≡≅≌∽∝≪≫⩽⩾⇌⇔"
    if len(sign) == 1
}
#: Said between two things.
_BETWEEN = _bilingual(
    {
        "=": "equals,等于",
        "==": "equals,等于",
        "===": "equals,等于",
        "!=": "does not equal,不等于",
        "<=": "is less than or equal to,小于等于",
        ">=": "is greater than or equal to,大于等于",
        "+=": "plus equals,加等于",
        "-=": "minus equals,减等于",
        "&": "and,和",
        "&&": "and,和",
        "+": "plus,加",
        "@": "at,at",
        "%": "percent,百分之",
    }
)
_WORDS = _bilingual(
    table("""to=to,到; minus=minus,减; plus=plus,加; times=times,乘; by=by,乘; over=divided by,除以
    <=less than,小于; >=greater than,大于; is<=is less than,小于; is>=is greater than,大于; of=out of,比
    about=about,约; number=number,第; sharp=sharp,sharp; per=per,每; slash=slash,斜杠; dot=dot,点
    degrees=degrees,度; approaches=approaches,趋于; yields=yields,生成; negative=minus,负
    hashtag=hashtag,话题; 2=squared,的平方; 3=cubed,的立方; ^=to the power of,的""")
)
_VERDICTS = _bilingual(table("✅ ✔ ✓ ☑=yes,是; ❌ ✖ ✗ ✘ ✕ ❎=no,否"))
CELL_MARKS = "".join(_VERDICTS) + "⭐★☆"
_CELL_MARKS = re.compile(f"[{CELL_MARKS}]{{0,10}}")
ARROWS = Choices(["->", "-->", "=>", "→", "⇒", "➔", "➜", "⟶"])
_SIGNS = Choices([*_ALWAYS, *_BETWEEN, *ARROWS.strings, "++"])
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_POWER = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]{0,4}")
_EXPONENT = re.compile("[0-9]{0,4}")
_OPERAND = re.compile(r"(?:[\d)%²³πθ\x14]|(?<![A-Za-z'’])[b-zB-HJ-Z]|[=+] ?a) ?$")
_RATE = re.compile(r"\d[ /]?(?:[^\W\d]{1,3}|[a-z]{4,10})$")
_PRICE = re.compile(r"[$€£¥₹]\d[\d.,]* ?$")
_PATH = re.compile(r"(?:^|[\s(~.])/[\w./-]*$")

_MEASURED = re.compile(r"\d ?[日号月年点时分元度岁天万] ?$")

_REACTANTS = re.compile(r"(?:\+ ?\d*[A-Z][\w()²³⁺⁻]*|[A-Z][a-z]?\d?[A-Z][a-z]?\d|[⁺⁻]|\((?:aq|[slg])\)) ?$")
_SEGMENT = re.compile("(?<![A-Za-z])[A-Z]{2}$")
#: A school mark or a blood group.
_GRADE = re.compile("(?<![A-Za-z0-9])(?:AB|AA|BBB?|[A-DO])$")
_MENU = re.compile(r"(?i:settings|go to|click|tap|open|select|menu|choose|navigate)|设置|点击|打开|选择|进入")
_KEY_NAMED = re.compile(r"(?i:\b(?:press|hit|dial|then|the|a|by|with|and|or))\W$|[按以加]$")

POWERS = "^⁰¹²³⁴⁵⁶⁷⁸⁹⁻"
FIRST_CHARACTERS = frozenset("-–—~<>#/°*\\△" + POWERS).union(
    (sign[0] for sign in _SIGNS.strings), (sign for sign in CURRENCIES if len(sign) == 1)
)
GREEK = frozenset(sign for sign in _ALWAYS if sign.isalpha())


def follows_measure(prose: Tape, index: int) -> bool:
    """Whether a Chinese date or amount ends here, so that a dash is the middle of a range: `3月1日-5日`."""
    return bool(_MEASURED.search(prose.before(index, 5)))


def word_for(name: str, language: str) -> str:
    return _WORDS[name][language]


def read_sign(prose: Tape, index: int, language: str, after_number: bool) -> Reading | None:
    """Read the sign at `index` in English or Chinese. None leaves it to be a pause, or nothing."""
    sign = prose.longest(_SIGNS, index) or prose.text[index]
    end = index + len(sign)
    behind = prose.before(index, 24)
    if sign in _ALWAYS:
        stated = sign in "≤≥≈" and language == "en" and _OPERAND.search(behind)
        return Reading(end, "is " * bool(stated) + _ALWAYS[sign][language])
    if sign in ARROWS.strings:
        name = _arrow(prose, index, end, after_number)
        return Reading(end, word_for(name, language)) if name else None
    if sign in "$#*\\" and _is_mentioned(prose, sign, index, behind):
        return Reading(end, CHARACTERS[sign].said(language))
    if sign == "△":
        return Reading(end, PREFIXES[sign].said(language)) if prose.at(end).isupper() else None
    if sign == "++":
        return Reading(end, "plus plus" if language == "en" else "加加") if is_latin(behind[-1:]) else None
    if sign in _BETWEEN:
        following = prose.at(prose.after_space(end))
        stands = behind.rstrip()[-1:].isalnum() or behind.rstrip().endswith(tuple(")%²³）⁺⁻°" + VERBATIM_END))
        stands = stands or (sign == "=" and behind.endswith(" ") and prose.at(end) == " ")
        if (sign == "@" and following.isalnum()) or (stands and following not in ("=", "%")):
            return Reading(end, _BETWEEN[sign][language])
        return None
    if sign in POWERS:
        # After a longer word, a raised number is a footnote's mark.
        has_base = _OPERAND.search(behind[-4:]) or 0 < len(word_before(prose, index)) < 3
        if has_base or sign == "^":
            return _power(prose, index, language) if has_base else None
        raised = prose.run(_POWER, index).translate(_SUPERSCRIPTS)
        end = index + len(raised)
        isotope = raised.isdigit() and prose.at(end).isupper() and not is_latin(prose.at(end + 2))
        return Reading(end, plain_number(raised, language) if isotope else "")
    if sign == "-" and (flag := _flag(prose, index, behind)) and not after_number:
        return Reading(index + flag, " ".join([CHARACTERS["-"].said(language)] * flag))
    if sign == "/" and _SEGMENT.search(behind) and prose.at(end) == "/" and prose.at(end + 1).isupper():
        return Reading(end + 1, RELATIONS["∥"].said(language))
    if sign in CURRENCIES and sign != "$":
        return Reading(end, CURRENCIES[sign].chinese if language == "zh" else CURRENCIES[sign].many)
    if sign == "<" and not after_number and _is_heart(prose, index):
        return Reading(index + 2, "")
    name = _name(prose, sign, index, behind, after_number)
    if name == "per" and (symbol := prose.longest(PER_CHOICES, end)):
        said = f"per {PER[symbol].one}" if language == "en" else f"每{PER[symbol].chinese}"
        return Reading(end + len(symbol), said)
    return Reading(end, word_for(name, language)) if name else None


def read_cell(prose: Tape, index: int, language: str) -> Reading | None:
    """A tick, a cross or a row of stars that is all there is in a table's cell."""
    marks = prose.run(_CELL_MARKS, index)
    end = index + len(marks)
    edges = prose.before(index, 1), prose.at(prose.after_space(end))
    if CELL not in edges or not all(edge in CELL + LINE + PARAGRAPH for edge in edges):
        return None
    if marks in _VERDICTS:
        return Reading(end, _VERDICTS[marks][language])
    stars = marks.count("⭐") + marks.count("★")
    said = f"{cardinal(stars)} star{'s' * (stars > 1)}" if language == "en" else f"{han_cardinal(stars)}星"
    return Reading(end, said) if stars else None


def _flag(prose: Tape, index: int, behind: str) -> int:
    """How many hyphens start an option such as `-v` or `--verbose`."""
    if not behind.endswith(" ") or behind.rstrip()[-1:] in "=+×÷(":
        return 0
    count = 1 + (prose.at(index + 1) == "-")
    if not prose.at(index + count).islower():
        return 0
    word = word_at(prose, index + count)
    return count if word not in COMMON and word not in "xy" and (count == 2 or len(word) < 4) else 0


def _arrow(prose: Tape, index: int, end: int, after_number: bool) -> str:
    """An arrow between two figures or names is "to". Between the steps of a menu it is a pause."""
    behind, following = prose.before(index), prose.at(prose.after_space(end))
    if _REACTANTS.search(behind) and (following.isupper() or following.isdigit()):
        return "yields"
    if after_number:
        return "to"
    if _OPERAND.search(behind) and (following.isdigit() or following in ("∞", "+", "-")):
        return "approaches"
    names = word_before(prose, index)[:1].isupper() and following.isupper()
    places = (
        is_han(behind.rstrip()[-1:]) and is_han(following) and re.search("[路线程班飞往乘从车票]", behind)
    )
    return "to" if (names or places) and not _MENU.search(behind) else ""


def _is_mentioned(prose: Tape, sign: str, index: int, behind: str) -> bool:
    """Whether a sign is said by its name. An asterisk or a backslash that is left here is no markup."""
    if sign != "#":
        return True
    following = prose.at(index + 1)
    if following.isalnum() and following.isascii():
        return is_latin(following) and is_latin(behind[-1:]) and is_latin(behind[-2:-1])
    return bool(_KEY_NAMED.search(behind)) or prose.is_in("键号", index + 1)


def _name(prose: Tape, sign: str, index: int, behind: str, after_number: bool) -> str:
    if sign not in "-–—~<>#/°":
        return ""
    start = prose.after_space(index + 1)
    numeric = starts_number(prose, start) or prose.at(start) in CURRENCIES
    match sign:
        case "-" | "–" | "—" | "~":
            return _dash(prose, sign, index, behind, after_number, numeric)
        case "<" | ">":
            even = behind.endswith(" ") == (start > index + 1) and prose.at(start).isalpha()
            operand = _OPERAND.search(behind) or behind.endswith(" a ")
            if numeric and not operand:
                return sign
            return f"is{sign}" if numeric or (even and (operand or len(word_at(prose, start)) == 1)) else ""
        case "#":
            if behind[-1:] in tuple("ABCDFG") and not is_latin(behind[-2:-1]):
                return "sharp"
            if behind[-1:] == " " and is_latin(prose.at(index + 1)):
                return "hashtag"
            if prose.has(" of ", index + 1):
                return "number"
            return "number" if prose.is_digit(index + 1) and not behind.endswith(("号", "number ")) else ""
        case "/":
            return _slash(prose, index, behind, after_number, numeric)
    return "degrees" if after_number else ""


def _is_heart(prose: Tape, index: int) -> bool:
    if prose.before(index, 1) != " " or prose.at(index + 1) != "3" or prose.is_in("%.0123456789", index + 2):
        return False
    if word_before(prose, index).lower() in ("i", "we"):
        return True
    return not (prose.at(prose.after_space(index + 2)).islower() or _OPERAND.search(prose.before(index, 4)))


def name_of_x(prose: Tape, index: int) -> str:
    """What an `x` after a number stands for, if another number follows."""
    if not prose.is_digit(prose.after_space(index + 1)) or prose.before(index, 2).strip() == "0":
        return ""
    return "times" if prose.at(index + 1) == " " and len(prose.before(index, 4).split()[-1]) < 3 else "by"


def _dash(prose: Tape, sign: str, index: int, behind: str, after_number: bool, numeric: bool) -> str:
    start = prose.after_space(index + 1)
    last = behind.rstrip(" ")[-1:]
    if sign == "-" and not after_number and prose.has("百分之", index + 1):
        return "negative"
    if numeric and after_number and sign == "-" and behind.endswith(" ") and start == index + 1:
        return "minus"
    if numeric and ((after_number and not behind.rstrip()[-4:].isdigit()) or follows_measure(prose, index)):
        return "to"
    if numeric and behind.endswith(("UTC", "GMT")):
        return "minus"
    if sign == "-" and _GRADE.search(behind) and prose.at(index + 1) in " ,.;)，。型":
        return "negative"
    if sign == "~":
        return "about" if numeric and (not is_han(last) or last in "是为了要") else ""
    previous = word_before(prose, index - behind.endswith("."))
    if previous in DAY_NAMES or previous in MONTH_NAMES or after_number:
        following = word_at(prose, start)
        if following in DAY_NAMES or following in MONTH_NAMES or following.lower() == "present":
            return "to"
    if behind[-2:-1] in ("周", "期") and prose.is_in("周星", start):
        return "to"
    if sign == "-" and last == "=" and start == index + 1 and len(word_at(prose, start)) == 1:
        return "minus"
    operand = _OPERAND.search(behind) or behind.endswith((" a ", "(a ")) or behind == "a "
    if sign == "-" and operand and behind.endswith(" ") == (start > index + 1):
        variable = len(word_at(prose, start)) == 1 and not prose.is_in("aAI", start)
        variable = variable and not (start == index + 1 and prose.at(start).isupper())  # A 10-K.
        if variable or prose.at(start) == "(" or (numeric and (start > index + 1 or not last.isupper())):
            return "minus" if not last.isdigit() or not numeric else ""
    return ""


def _slash(prose: Tape, index: int, behind: str, after_number: bool, numeric: bool) -> str:
    following = prose.at(prose.after_space(index + 1))
    if _PRICE.search(behind) and numeric:
        return "per" if following.isdigit() else ""
    if after_number and numeric and is_latin(behind[-1:]) and is_latin(behind[-2:-1]):
        return "per"  # 5 mg/5 mL
    named = re.search(r"[A-Z]{2}-\d+$" if numeric else r"[A-Z]\d+$", behind)
    if named and (numeric or (following.isupper() and prose.is_digit(index + 2))):
        return "slash"  # AB-12/345, A100/H100
    if _OPERAND.search(behind) and (numeric or following == "("):
        return "of" if re.search(r"\d\.\d$", behind) and prose.is_in("15", index + 1) else "over"
    if not following.isalpha():
        return ""
    if (after_number and (prose.at(index + 1) != " " or behind[-1] == " ")) or _RATE.search(behind):
        return "per"
    starts_path = behind[-1:] in ("", " ", "~", ".", "(", "\n") or (
        is_han(behind[-1]) and is_latin(following)
    )
    return "slash" if prose.at(index + 1) != " " and (starts_path or _PATH.search(behind)) else ""


def _power(prose: Tape, index: int, language: str) -> Reading | None:
    if prose.text[index] == "^":
        negative = prose.at(index + 1) == "-"
        figures = prose.run(_EXPONENT, index + 1 + negative)
        end = index + 1 + negative + len(figures)
    else:
        written = prose.run(_POWER, index).translate(_SUPERSCRIPTS)
        negative, figures, end = "-" in written, written.replace("-", ""), index + len(written)
    if not figures:
        if language == "zh" and len(letter := word_at(prose, index + 1)) == 1:
            return Reading(index + 2, f"的 {letter} 次方")
        return Reading(index + 1, word_for("^", language))
    exponent = -int(figures) if negative else int(figures)
    return Reading(
        end, word_for(str(exponent), language) if exponent in (2, 3) else power(exponent, language)
    )


def power(exponent: int, language: str) -> str:
    if language == "zh":
        return f"的{'负' * (exponent < 0)}{han_cardinal(abs(exponent))}次方"
    return f"to the power of {'minus ' * (exponent < 0)}{cardinal(abs(exponent))}"
