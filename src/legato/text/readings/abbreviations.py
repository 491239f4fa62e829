"""Abbreviations and initials: what to say, and whether a dot after one ends the sentence."""

import re

from legato.text.boundaries import next_start, opens_sentence, word_at, word_before
from legato.text.context import LanguageContext
from legato.text.readings import foreign
from legato.text.readings.base import Reading
from legato.text.readings.numerals import ordinal, pairs
from legato.text.tape import Choices, Tape, is_han
from legato.text.vocabulary import DAY_NAMES, LABELS, MONTH_NAMES, OPENERS, table, words


def _kept(text: str) -> dict[str, str]:
    return {word: word for word in text.split()}


def _with_capitals(entries: dict[str, str]) -> dict[str, str]:
    return {key.capitalize(): value for key, value in entries.items()} | entries


_CALENDAR = {short: name for short, name in (MONTH_NAMES | DAY_NAMES).items() if short != name}
#: A name follows these.
_TITLES = _kept("Mx Messrs Mme Mlle Sra Srta Dra") | table("""Mr=Mister; Mrs=Missus; Ms=Miz; Dr=Doctor
    Drs=Doctors; Prof=Professor; St=Saint; Mt=Mount; Ft=Fort; Rev=Reverend; Fr=Father; Gen=General
    Col=Colonel; Lt=Lieutenant; Sgt=Sergeant; Capt=Captain; Cpl=Corporal; Pvt=Private; Maj=Major; Adm=Admiral
    Cmdr=Commander; Gov=Governor; Sen=Senator; Rep=Representative; Pres=President; Hon=Honorable
    Supt=Superintendent; Det=Detective; Insp=Inspector; Amb=Ambassador; Assoc=Associate; Atty=Attorney
    Msgr=Monsignor; Ofc=Officer; Brig=Brigadier; Lieut=Lieutenant; Natl=National; Sens=Senators""")
_STREETS = table("St st=Street; Dr=Drive")
#: The sentence always goes on after these.
_LEADING = _with_capitals(
    table("""e.g eg=for example; i.e ie=that is; vs=versus; cf=compare; viz=namely; approx=approximately
    incl=including; excl=excluding; esp=especially; a.k.a=also known as; w.r.t=with respect to
    attn=attention""")
) | table("v=versus; P.S=P.S; N.B=N.B")
#: These are abbreviations only before a number.
_NUMBERED = _with_capitals(
    table("""no=number; nos=numbers; fig=figure; figs=figures; vol=volume; pp=pages; pg=page; ch chap=chapter
    sec=section; art=article; eq=equation; ext=extension; apt=apartment; ste=suite; rm=room; para=paragraph
    op=opus; ref=reference; tel=telephone; ver=version; est=established; ca=circa; ep=episode; ex=example
    bldg=building; fl=floor; pt=part; sect=section; tbl=table; vols=volumes; eqn=equation; thm=theorem""")
) | table("p=page; c=circa; b=born; d=died")
#: These end the sentence if a new one clearly starts.
_TRAILING = (
    _kept("Inc inc INC Co co Corp corp CORP LTD Esq ed eds ibid Ibid min max Calif Fla Mass Penn Conn")
    | _kept("Ariz Tex Colo Mich Minn Okla Tenn Ky Va Ga Md Vt Nev Neb Kan Wis Wyo Ind")
    | table("""Jr=Junior; Sr=Senior; Ltd ltd=Limited; Bros=Brothers; Ave ave=Avenue; Blvd=Boulevard; Rd=Road
    Ln=Lane; Hwy=Highway; Univ=University; Assn=Association; Ph.D=PhD; B.Sc=BSc; M.Sc=MSc; al=al
    st=street; Pkwy=Parkway; Ct=Court; Pl=Place; Sq=Square; Expy=Expressway; Fwy=Freeway; Cir=Circle
    Inst=Institute""")
    | _with_capitals(
        table("""dept=department; govt=government; misc=miscellaneous; avg=average; est=estimated
    asst=assistant; appt=appointment; intl=international; qty=quantity; temp=temp; pkg=package
    acct=account; mgr=manager; bldg=building; mfg=manufacturing; amt=amount; doz=dozen""")
    )
    | _CALENDAR
)
#: Without a dot and a number, these are names or words.
_ALSO_WORDS = words("Jan Mar Apr Jun Sat Sun Wed Mon")

_COMPANIES = words("Inc Corp Ltd")

_UNDOTTED = table("Mr=Mister; Mrs=Missus; Ms=Miz; Dr=Doctor; vs=versus; etc=et cetera")
_SLASHED = table("""w/o=without; w/=with; N/A n/a=N.A; I/O=I.O; A/B=A.B; A/C=A.C; c/o=care of; b/c=because
    y/o=year old; km/h=kilometers per hour; m/s=meters per second""")
_SLASHED_CHOICES = Choices(_SLASHED)
_JOINERS = Choices(words("- – , & and or to through"))
_DOTTED = re.compile(r"[A-Za-z.]{0,16}")
_INITIALISM = re.compile(r"(?:Ph\.D|[BM]\.Sc|[A-Za-z](?:\.[A-Za-z])+)(?![A-Za-z])")
_STREET_BEFORE = re.compile(r"(?:\d(?:st|nd|rd|th)|(?<=[a-z\d,] )[A-Z][a-z]+) $")
_ALONG_STREET = re.compile(r"\b(?:on|onto|down|along|off) (?!Mount|Port|Fort)[A-Z][a-z]+ $")
_NUMBERED_STREET = re.compile(r"\d(?:st|nd|rd|th|[A-Z]? (?:[A-Z][a-z.]* ){0,2}[A-Z][a-z]+) $")
_RANGE_BEFORE = re.compile(rf"\b(?:{'|'.join(_CALENDAR)})\.? ?(?:[-–&]|and|or|to|through) ?$")
_FIGURES = re.compile("[0-9-]{0,12}")
_DAY_AND_YEAR = re.compile(r"-(0?[1-9]|[12]\d|3[01])-(\d{4}|\d\d)")

#: Words that may be abbreviations even without a dot.
SPECIAL = frozenset(
    [*_UNDOTTED, *_CALENDAR, "St", *(name.lower() for name in _CALENDAR if name in MONTH_NAMES)]
)


def read_abbreviation(prose: Tape, index: int, word: str, context: LanguageContext) -> Reading | None:
    """Read `word`, which starts at `index`, if it begins an abbreviation."""
    end = index + len(word)
    if (
        word.title() in MONTH_NAMES
        and context.language in ("", "en")
        and (month := _month(prose, index, word))
    ):
        return month
    if prose.at(end) != ".":
        return _undotted(prose, index, word) if context.latin == "en" else None
    if len(word) <= 2 and (found := _INITIALISM.match(prose.run(_DOTTED, index))):
        word, end = found[0], index + found.end()
        if prose.at(end) != ".":
            return Reading(end, _LEADING.get(word, word))
    elif prose.at(end + 1) == "." or prose.at(end + 1).islower():
        return None
    if not context.has_readings or not word.isascii():
        return foreign.copy_abbreviation(prose, index, word)
    return _dotted(prose, index, word, context)


def _dotted(prose: Tape, index: int, word: str, context: LanguageContext) -> Reading | None:
    end = index + len(word) + 1
    if word == "No" and context.language == "zh" and prose.is_digit(prose.after_space(end)):
        return Reading(end, "第")
    if word in _LEADING and (word != "v" or word_before(prose, index).istitle()):
        return Reading(end, _LEADING[word])
    if word in _NUMBERED and prose.is_digit(prose.after_space(end)):
        return None if _is_answer(prose, index, word, context) else Reading(end, _NUMBERED[word])
    if not (word in _TITLES or word in _TRAILING or word == "etc" or len(word) == 1 or "." in word):
        return None
    start = next_start(prose, end)
    stops = opens_sentence(prose, start)
    no_name = word == "St" and not prose.at(start).isalpha() and word_before(prose, index).istitle()
    lettered = word == "St" and re.search(r"\d [A-Z] $", prose.before(index, 4))  # 1600 N St.
    no_name = no_name or bool(lettered and not prose.at(start).isupper())
    if no_name or (word == "St" and _ALONG_STREET.search(prose.before(index))):
        return Reading(end, "Street", stops or _has_subject(prose, start))
    if word in _STREETS and _is_street(prose, index, start, stops):
        return Reading(end, _STREETS[word], stops)
    if word in _TITLES:
        always = word in ("Mr", "Mrs", "Ms", "Dr", "Prof")
        titled = prose.at(start).isalpha() and (always or word_at(prose, start) in _TITLES)
        return Reading(end, _TITLES[word], stops and not titled)
    if word == "etc":
        return Reading(
            end, "et cetera", stops or (word_at(prose, start).istitle() and prose.text[start - 1] != "(")
        )
    if word in _ALSO_WORDS and not _in_date(prose, index, word, start):
        return None
    if len(word) == 1:
        return _initial(prose, index, start, stops, context)
    if word in _COMPANIES or word in _CALENDAR:
        stops = stops or (context.words > 1 and _has_subject(prose, start))
    if "." in word and context.words < 2 and word_at(prose, start) == "I":
        stops = False
    return Reading(
        end, _TRAILING.get(word, word), stops or (is_han(prose.at(start)) and context.language == "en")
    )


def _has_subject(prose: Tape, start: int) -> bool:
    """Whether a capitalised word and then a lower-case one follow: a new sentence, not more of a name."""
    word = word_at(prose, start) if prose.at(start).isupper() else ""
    if not word.istitle() or prose.at(start + len(word)) != " ":
        return False
    following = word_at(prose, start + len(word) + 1)
    return following.islower() and following not in ("of", "and")


def _is_answer(prose: Tape, index: int, word: str, context: LanguageContext) -> bool:
    """Whether `no.` is the word "no", not "number": "The answer is no. 20 is too many"."""
    if word == "no":
        return word_before(prose, index) in ("is", "was", "said", "or", "say")
    start = prose.after_space(index + len(word) + 1)
    return word == "No" and not context.words and prose.is_in(".,", start + 1) and prose.is_digit(start + 2)


def _in_date(prose: Tape, index: int, word: str, start: int) -> bool:
    """Whether a short month or day is part of a date or a range, and so not a name or a word."""
    behind = prose.before(index, 12)
    if (
        prose.is_digit(start)
        or _RANGE_BEFORE.search(behind)
        or (word in MONTH_NAMES and behind[-2:-1].isdigit())
    ):
        return True
    if word in MONTH_NAMES and word_before(prose, index).lower() in ("in", "since", "until", "early", "late"):
        return True
    start = prose.after_space(start + len(prose.longest(_JOINERS, start)))
    if word in DAY_NAMES and prose.is_digit(start):
        return True
    following = word_at(prose, start) if prose.at(start).isupper() else ""
    return following in MONTH_NAMES or following in DAY_NAMES


def _is_street(prose: Tape, index: int, start: int, stops: bool) -> bool:
    behind = prose.before(index, 32)
    if _NUMBERED_STREET.search(behind):
        return True
    return bool(_STREET_BEFORE.search(behind)) and (stops or not prose.at(start).isupper())


def _initial(prose: Tape, index: int, start: int, stops: bool, context: LanguageContext) -> Reading | None:
    letter, previous = prose.text[index], word_before(prose, index)
    if letter in "zdu" and prose.at(start).isalpha() and prose.at(start + 1) == ".":
        return Reading(index + 2, letter + ".")  # German, before anything else has shown it: "z. B."
    if letter.islower() or previous.lower() in LABELS or prose.before(index, 1).isdigit():
        return None
    if letter == "I" and context.words and (not previous.istitle() or previous.lower() in OPENERS):
        return None
    if not prose.at(start).isalpha() or (is_han(prose.at(start)) and context.words):
        return None
    return Reading(index + 2, letter, stops and context.words > 0)


def _undotted(prose: Tape, index: int, word: str) -> Reading | None:
    end = index + len(word)
    if prose.at(end) == "/" and (written := prose.longest(_SLASHED_CHOICES, index)):
        return Reading(index + len(written), _SLASHED[written])
    if word not in SPECIAL or prose.is_in("'’_" if word in _CALENDAR else "-'’_", end) or prose.is_digit(end):
        return None
    if word in ("vs", "etc"):
        return None if prose.before(index, 1) == "/" else Reading(end, _UNDOTTED[word])
    start = prose.after_space(end)
    if word in _CALENDAR:
        return Reading(end, _CALENDAR[word]) if _in_date(prose, index, word, start) else None
    if word == "St" and _is_street(prose, index, start, stops=False):
        return Reading(end, "Street")
    return Reading(end, _TITLES[word]) if word in _TITLES and prose.at(start).isupper() else None


def _month(prose: Tape, index: int, word: str) -> Reading | None:
    """A month in a date such as `DEC 03`, `25 jul` or `Mar-09-2023`, in whatever case."""
    name, end = MONTH_NAMES[word.title()], index + len(word)
    if prose.at(end) == "-" and (found := _DAY_AND_YEAR.fullmatch(prose.run(_FIGURES, end))):
        return Reading(end + found.end(), f"{name} {ordinal(int(found[1]))}, {pairs(found[2])}")
    if word in MONTH_NAMES or word.title() == name or word == "mar":
        return None
    dotted = end + (prose.at(end) == ".")
    if prose.at(dotted) == " " and prose.is_digit(dotted + 1):
        return Reading(dotted, name)
    return Reading(end, name) if re.search(r"\b\d\d?(?:st|nd|rd|th)? $", prose.before(index, 6)) else None


def is_unfinished(word: str) -> bool:
    """Whether a sentence is likely to continue after this word and a dot."""
    listed = (
        word in _TITLES
        or word in _LEADING
        or word in foreign.LEADING
        or (word in MONTH_NAMES and word in _TRAILING)
    )
    return (
        listed
        or len(word) == 1
        or (word in _NUMBERED and word not in ("no", "No", "art"))
        or word in ("www", "Ph")
    )
