"""Words in capitals that an engine would misread: Roman numerals, and initialisms that look like words."""

import re

from legato.text.boundaries import next_start, opens_sentence, word_at, word_before
from legato.text.readings.base import Reading
from legato.text.readings.numerals import cardinal, han_cardinal, ordinal, roman, spelled
from legato.text.tape import Choices, Tape, is_latin
from legato.text.vocabulary import COMMON, LABELS, words

_ROYAL = re.compile(r"\b(?:King|Queen|Pope|Emperor|Tsar|Czar|Pharaoh)(?: [A-Z][a-z]+)+ $")
#: After these, `X` is a letter.
_LETTERED = words("model plan series option vitamin point question answer")
_RULERS = words("""Henry Edward George William Richard Charles James Elizabeth Mary Louis Philip Napoleon
    Alexander Nicholas Peter Catherine Frederick Wilhelm Ferdinand Paul John Benedict Pius Leo Gregory
    Ramesses Ramses Ivan Carlos Felipe Francis Constantine Darius Cleopatra Mehmed""")
_NUMBERED = LABELS | words("factor schedule nerve category episode annex psalm canto period division")
_ORDERED = Choices(
    f" {word}" for name in words("century dynasty corps olympiad") for word in (name, name.title())
)
_GRADED = Choices(words("期 级 級 型 类 類 度 代 章 卷 区 世 号 段 价 导联 部"))
_ELEMENT = re.compile(r"(?:[a-z]{3} ?|\b[A-Z][a-z]?)\($")

#: These are said letter by letter, though they could be pronounced. Engines know to spell the likes of `SQL`.
_INITIALISMS = words("""AARP ACH ADA ADHD AED AEST AGI ALS ALT AMA AMI AOV APR APY AQI ARR AST AUM AWD AWS BID
    COB COPD DOB DOE DOJ DUI EBS ECS EFT EHR EIN EKS EMR EOB EOD EOF EOL EOM EOW EOY EPS ERP ESG ESL ESR EST
    ETA ETD ETF ETL HOA IAM IBS ICU IDE IMEI INR IOU IPO IRA IRR IUD OEM OOO OTC OTP POC POS POV QID ROA ROE
    ROI SEO SLA SOP TID UAE UAT UPS URI USPS UTI UUID""")
#: These are words too, where all is in capitals.
_ALSO_WORDS = words("WHO IT US")
_SHOUTED = COMMON | words(
    "love loved get got made make stop try said knows knew cares works help join contact"
)


def read_roman(prose: Tape, index: int, word: str) -> Reading | None:
    """A Roman numeral in English, where the words around it show that it is one."""
    value, end = roman(word), index + len(word)
    if value is None or prose.is_digit(end):
        return None
    if len(word) > 1 and prose.longest(_ORDERED, end):
        return Reading(end, ordinal(value))
    if prose.before(index, 1) != " ":
        return None
    previous = word_before(prose, index)
    if prose.is_in("-'’", end) and not (prose.at(end + 1) == "s" and not is_latin(prose.at(end + 2))):
        return None
    sized = word in ("L", "XL") and previous.lower() not in ("part", "chapter", "bowl")
    lettered = len(word) == 1 and (not previous.istitle() or previous.lower() in _LETTERED)
    if previous.lower() in _NUMBERED and not sized and not lettered:
        return Reading(end, cardinal(value))
    if not previous.istitle() or previous.lower() in COMMON or value > 23:
        return None
    if _ROYAL.search(prose.before(index)) or (
        previous in _RULERS and (word != "I" or previous == "Elizabeth")
    ):
        if len(word) == 1 and prose.at(end) == "." and not opens_sentence(prose, next_start(prose, end + 1)):
            return None  # An initial, as in "John V. Smith".
        possessive = prose.is_in("'’", end)
        return Reading(end + 2 * possessive, f"the {ordinal(value)}" + "'s" * possessive)
    return None


def read_valence(prose: Tape, index: int, language: str) -> Reading | None:
    """The bracket of `copper(II)`, which makes no pause."""
    if not prose.is_in("IV", index + 1) or not _ELEMENT.search(prose.before(index + 1, 6)):
        return None
    word = word_at(prose, index + 1)
    value, end = roman(word), index + 1 + len(word)
    if value is None or value > 8 or prose.at(end) != ")" or (word == "IV" and prose.before(index, 1) == " "):
        return None
    prose.at(end + 1)  # Markup that closes after the bracket must be known first.
    return Reading(end + 1, han_cardinal(value) + "价" if language == "zh" else cardinal(value))


def read_capitals(prose: Tape, index: int, word: str, language: str) -> Reading | None:
    """What no other rule has read. Left alone, `IV` would be "roman four", and `WHO` a question."""
    end, value = index + len(word), roman(word)
    if language == "zh":
        graded = value and (prose.longest(_GRADED, prose.after_space(end)) or _starts_grades(prose, end))
        if value and (word in ("II", "III") or (graded and (value < 5 or len(word) > 1) and word != "XL")):
            return Reading(end, han_cardinal(value))
        return None
    if len(word) == 1 or prose.is_digit(end) or prose.is_in("'’", end):
        return None
    if value and "L" not in word:
        letters = word in ("IV", "VI", "XX", "XXX", "XI") and not re.search(
            r"\b[IVX]+(?:,| and| or| to|[-–/]) ?$", prose.before(index, 10)
        )
        return Reading(end, spelled(word) if letters else cardinal(value))
    if word in _ALSO_WORDS:
        previous, following = word_before(prose, index), word_at(prose, prose.after_space(end))
        shouted = any(near.isupper() and near.lower() in _SHOUTED for near in (previous, following))
        return None if shouted or not (previous or following) else Reading(end, spelled(word))
    return Reading(end, spelled(word)) if word in _INITIALISMS else None


def _starts_grades(prose: Tape, end: int) -> bool:
    """The first numeral of `I/II期`."""
    if not prose.is_in("/-~、或和至", end):
        return False
    second = word_at(prose, end + 1)
    return bool(roman(second) and prose.longest(_GRADED, end + 1 + len(second)))
