"""Numbers and abbreviations in languages that have no readings here: they reach the engine as written."""

import re

from legato.text.boundaries import next_start, opens_sentence, word_at
from legato.text.context import OTHER
from legato.text.readings.base import Reading
from legato.text.readings.measures import CURRENCIES
from legato.text.tape import Tape, is_latin
from legato.text.vocabulary import table, words

#: The sentence goes on after these.
LEADING = words("""bzw ca evtl ggf inkl Nr Str vgl sog Hr Fr Dr Prof St Abs Mio Mrd bspw zzgl Mme Mlle MM Sr
    Sra Srta Dra Ud Uds pág núm av Av Sig Dott dott ing Ing dhr mevr bijv blz np ul tzw ex env cf ул им стр
    рис см тыс млн млрд проф напр""")
#: These end it before a capital.
_TRAILING = words("usw etc ecc enz itd руб др гг г д")
_ONE_LETTER_WORDS = "яàéèy"
_GERMAN_MONTHS = words("Jan Jän Feb Mär Apr Mai Jun Jul Aug Sep Okt Nov Dez")
_GERMAN_ARTICLES = words("am im vom zum zur beim der die das dem den des ihr sein ihren seinen")
#: espeak-ng drops a hyphen before a number in most languages, and says the true minus sign in English.
_MINUS = table("""de sv da no nb pl cs ro sl sk hr id=minus; fr=moins; es pt=menos; it=meno; nl=min; ca=menys
    fi=miinus; hu=mínusz; tr=eksi; vi=âm; ru bg sr=минус; uk=мінус; el=μείον; ar=سالب; fa=منفی; he=מינוס
    hi=माइनस; ja=マイナス; ko=마이너스; th=ลบ""")
_SUM = re.compile(r"[0-9 .,()+×*/-]{0,24}")
_LONGEST = 40


def copy_number(prose: Tape, index: int, language: str) -> Reading:
    end = index + 1
    while end - index < _LONGEST and prose.at(end + prose.is_in(".,:/-–'’", end)).isdecimal():
        end += 1
    if prose.has(". ", end) and _is_ordinal(prose, index, end, language):
        return Reading(end + 1, prose.text[index : end + 1])
    while end - index < _LONGEST and _is_suffix(prose.at(end)):
        end += 1
    return Reading(end, _with_minus(prose.text[index:end], language))


def copy_sign(prose: Tape, index: int, language: str, after_number: bool) -> Reading | None:
    sign = prose.text[index]
    subtracts = sign in "-–" and after_number and prose.is_digit(prose.after_space(index + 1))
    if subtracts:  # Otherwise it is a range.
        signed = prose.before(index, 1) == " " and prose.is_digit(index + 1)
        subtracts = (
            signed or "=" in prose.before(index, 12) or prose.at(index + len(prose.run(_SUM, index))) == "="
        )
    currency = sign in "-–" and prose.before(index, 1) in " (" and prose.at(index + 1) in CURRENCIES
    if sign == "−" or subtracts or currency:
        return Reading(index + 1, _MINUS.get(language, "−"))
    return Reading(index + 1, sign) if sign in "%+=&@°×÷§±≈≠≤≥√" or sign in CURRENCIES else None


def _with_minus(number: str, language: str) -> str:
    if number[0] not in "-−–":
        return number
    return f"{_MINUS[language]} {number[1:]}" if language in _MINUS else "−" + number[1:]


def _is_suffix(character: str) -> bool:
    return character in ("%", "°") or is_latin(character) or character in CURRENCIES


def _is_ordinal(prose: Tape, start: int, dot: int, language: str) -> bool:
    """Whether a dot makes an ordinal, as in `am 3. Oktober`."""
    if dot - start > 3:
        return False
    word = word_at(prose, dot + 2)
    previous = prose.before(start, 8).rstrip().rpartition(" ")[2].lower()
    german = language in ("de", OTHER) and (word[:3] in _GERMAN_MONTHS or previous in _GERMAN_ARTICLES)
    return german or word[:1].islower()


def copy_abbreviation(prose: Tape, index: int, word: str) -> Reading | None:
    """Read `word` and the dot after it, if they are an abbreviation or an initial."""
    initial = len(word) == 1 and word not in _ONE_LETTER_WORDS
    if not (initial or word in LEADING or word in _TRAILING or "." in word):
        return None
    end = index + len(word) + 1
    start = next_start(prose, end)
    following = prose.at(start)
    if word in _TRAILING or "." in word:
        stops = opens_sentence(prose, start) or (word in _TRAILING and following.isupper())
    else:
        stops = not following or not following.isprintable()
    return Reading(end, word if stops else word + ".", stops)
