"""What the English words around a number show it to be: a year, a day, a code, a score or a count."""

import re

from legato.text.boundaries import word_at
from legato.text.tape import Choices, Tape
from legato.text.vocabulary import COMMON, DAY_NAMES, MONTH_NAMES, words

_WORDS = re.compile(r"[A-Za-z]+|[0-9]+|[#(©'’]")
_CLAUSE_END = re.compile(r"[\n\f\x1f;!?,]|(?<=[a-z]{5})\. ")
_STATE = re.compile(r", [A-Z]\.?[A-Z]\.?,? $")
_DATE_RANGE = re.compile(r"\b(?:[Ff]rom|[Oo]n) \d\d?/(?:[12]\d|3[01]|1) ?(?:to|and|[-–]) ?$")
_DATE = re.compile(rf"\b(?:{'|'.join(MONTH_NAMES)})\.?,? (?:[\d–-]+(?:st|nd|rd|th)?,? )?$", re.IGNORECASE)
_APPOINTMENT = re.compile(
    r"(?i)\b(?:set|scheduled|booked|planned|moved|rescheduled|appointment) (?:for|to|is) $"
)
_DATE_IS = re.compile(r"(?i)\b(?:date|deadline|birthday|anniversary|today|tomorrow) (?:is|was) $")
#: What comes just before a length of time.
_TIMED = re.compile(
    r"(?i)\b(?:(?:mile|lap|pace|split|record|pb|pr|personal best|duration|runtime|length|song|track"
    r"|clip|video)(?: time)?(?: is| was| of|:)?|lasts|lasted|took|takes"
    r"|(?:ran|swam|finished|completed|done)\b.* in|ran an?) $"
)
_RACED = re.compile(
    r"(?i)\b(?:marathon|record|duration|runtime|elapsed|remaining|timestamp|skip|jump|video)\b"
)
_CLOCK = re.compile(r"(?i)\b(?:time|clock|now|it|sunrise|sunset)\b|\d[ T]$")
_RATIOS = Choices(words("ratio ratios scale split dilution odds mix"))
_PACES = Choices(
    ["/km", "/mi", "/mile", " mile", " per mile", " per km", " pace", " min/km", " min/mi", " long"]
)

# Words before a number.
_CLOCKED = words("at by until till from to before after around between and since")
_FILLERS = words("is was are number no at us me on your in with #")
_SECRETS = words("pin otp passcode password zip postcode")
_CODES = _SECRETS | words("""code extension ext id order account serial tracking confirmation reference ticket
    invoice ending ends isbn""")
_PHONES = words("call calling ring dial dialing phone telephone tel fax hotline text")
_NAMES = words("""room flight error status http route highway interstate suite apartment apt unit boeing
    airbus rtx gtx form bus port""")
_YEARS = words("""in since from by until till year years circa c ca around of before after between during
    early late mid born died spring summer autumn fall winter the ad founded built established ( ©""")
_QUANTITIES = words("about over than nearly almost approximately roughly only least most total costs scored")
_DECADES = words("the his her their your my our early late mid and or ' ’")
_DATES = words("on by until till due from since before after dated date deadline through starting")
_RATINGS = words("rated rating score scored rate give gave")
_SCRIPTURE = words("""genesis exodus psalm psalms proverbs isaiah matthew mark luke john acts romans
    corinthians ephesians philippians hebrews james peter revelation""")
# These words after a number show that it is a count.
_COUNTED = words("""people men women children feet words years days hours minutes seconds times steps miles
    meters metres kilometers calories dollars euros pounds points pages characters tokens units items users
    square pixels ways more per yen yuan""")


class NumberCues:
    """The surroundings of the number that starts at `index`. Looks ahead only when it is asked to."""

    def __init__(self, prose: Tape, index: int) -> None:
        self._prose = prose
        self.behind = prose.before(index)
        self._written = _WORDS.findall(_CLAUSE_END.split(self.behind)[-1])[-5:]
        self._words = [word.lower() for word in self._written]
        #: The word before, in small letters.
        self.previous = self._words[-1] if self._words else ""
        #: The nearest word before that is not a filler: "code" in "your code is 1234".
        self._subject = next((word for word in reversed(self._words) if word not in _FILLERS), "")

    def next_word(self, end: int) -> str:
        return word_at(self._prose, end + 1) if self._prose.at(end) == " " else ""

    def precedes_month(self, end: int) -> bool:
        if not self._prose.is_in("JFMASONDjfmasond", self._prose.after_space(end)):
            return False
        word = self.next_word(end)
        year = word in ("may", "march") and self._prose.is_digit(self._prose.after_space(end + 1 + len(word)))
        return year or _is_month(word)

    def counts(self, end: int) -> bool:
        return self.next_word(end) in _COUNTED

    def is_name(self, figures: str, end: int) -> bool:
        """Whether it is said in pairs, as for a room, a flight or a house."""
        if self._subject == "code" and len(figures) == 3:
            return not {"status", "error"}.isdisjoint(self._words)
        if self._subject in _NAMES or self._words[-2:-1] == ["flight"]:
            return not figures.endswith("000")
        if self._prose.at(end) == "-" and self._prose.at(end + 1).isupper():  # Form 1099-NEC.
            return not figures.endswith("000")
        following = self.next_word(end)
        return following in ("error", "Not") or (self.previous == "at" and following.istitle())

    def is_code(self, figures: str, end: int) -> bool:
        """Whether it is said digit by digit."""
        if figures.endswith("000") or figures[1:] == "00":
            return self._subject in _SECRETS or (self._subject == "code" and len(figures) > 3)
        if self._subject in _CODES:
            return not (self._subject in ("ending", "ends") and figures.startswith("20"))
        if figures == "911":
            return not self.next_word(end).endswith("s")
        zip_code = len(figures) == 5 and _STATE.search(self.behind)
        return self.is_phone() or bool(zip_code) or len(figures) > (4 if self.previous == "#" else 8)

    def is_phone(self) -> bool:
        return self._subject in _PHONES and self.previous != "in"

    def is_year(self, figures: str, end: int) -> bool:
        if len(figures) != 4 or not "1000" < figures <= "2100" or self.previous in _QUANTITIES:
            return False
        if _DATE.search(self.behind):
            return True
        in_sum = self.behind.rstrip().endswith(tuple("=+×÷"))
        if in_sum or self._prose.is_in("x×=+", self._prose.after_space(end)) or self.counts(end):
            return False
        following = self.next_word(end)
        if following in ("AD", "BC", "BCE", "CE") or (self.previous in _YEARS and self.previous != "of"):
            return True
        if following.endswith("s") and following.islower() and following not in COMMON:
            return False
        return figures >= ("1900" if self.previous in ("is", "equals") else "1400")

    def is_decade(self, figures: str, end: int) -> bool:
        """Whether the `s` after round figures makes a plural, and is not seconds."""
        if len(figures) == 2:
            return self.previous in _DECADES
        return len(figures) == 4 or self.next_word(end) == "of"

    def is_date(self, first: str, second: str, end: int) -> bool:
        """Whether `first/second` is a month and a day, and not a fraction."""
        if "0" in (first[0], second[0]) or _DATE_RANGE.search(self.behind):
            return True
        cued = self.previous in _DATES or any(word in DAY_NAMES for word in self._written[-2:])
        simple_part = int(first) < int(second) <= 8
        cued = cued or bool(_DATE_IS.search(self.behind))
        cued = cued or (not simple_part and bool(_APPOINTMENT.search(self.behind)))
        if not cued or (first, second) in (("24", "7"), ("9", "11")):
            return False
        if simple_part and self.previous in ("by", "from"):
            return False
        return self.next_word(end) not in ("of", "cup", "inch")

    def is_dated(self) -> bool:
        return self.previous in _DATES or bool(_APPOINTMENT.search(self.behind))

    def is_dictated(self) -> bool:
        """Whether groups of digits are a telephone number or a code."""
        return self._subject in _CODES or not _PHONES.isdisjoint(self._words) or "number" in self._words[-3:]

    def is_duration(self, hours: str | None, minutes: str, end: int) -> bool:
        clause = _CLAUSE_END.split(self.behind)[-1]
        if _TIMED.search(clause) or self._prose.longest(_PACES, end):
            return True
        if hours is None:
            has_decimals = self._prose.text[end - 3] != ":"
            return has_decimals or (int(minutes) > 23 and self.previous in ("in", "mark"))
        if not 0 < int(hours) < 24 or self.previous in ("in", "of", "for") or _RACED.search(clause):
            return True
        return len(hours) == 1 and self.previous not in _CLOCKED and not _CLOCK.search(clause)

    def is_rating(self, end: int) -> bool:
        return not _RATINGS.isdisjoint(self._words) or self.next_word(end) in ("stars", "rating")

    def is_ratio(self, end: int) -> bool:
        if not {"ratio", "scale", "odds"}.isdisjoint(self._words[-3:]):
            return True
        start = self._prose.after_space(end)
        return bool(self._prose.longest(_RATIOS, start))

    def is_verse(self) -> bool:
        return self.previous in _SCRIPTURE and self._written[-1].istitle()

    def follows_month(self) -> bool:
        return bool(self._written) and _is_month(self._written[-1])


def _is_month(word: str) -> bool:
    return word.title() in MONTH_NAMES and word not in ("may", "march", "mar")
