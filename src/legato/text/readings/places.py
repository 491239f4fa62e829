"""Street addresses: house numbers, compass points, kinds of street, and US states."""

import re

from legato.text.boundaries import word_at
from legato.text.readings.base import Reading
from legato.text.tape import Tape
from legato.text.vocabulary import OPENERS, table, words

STREETS = table("""Rd rd=Road; Ave ave Av=Avenue; Blvd blvd=Boulevard; Ln=Lane; Hwy hwy=Highway; Ct=Court
    Pkwy pkwy=Parkway; Expy Expwy=Expressway; Fwy=Freeway; Tpke=Turnpike; Pl=Place; Sq=Square; Cir=Circle
    Ter Terr=Terrace; Cres=Crescent; Trl=Trail; Plz=Plaza; Hts=Heights; Dr=Drive; St st=Street""")
_ROOMS = table("Apt=Apartment; Ste=Suite; Rm=Room; Bldg=Building; Fl=Floor")
_COMPASS = table("N=North; S=South; E=East; W=West; NE=Northeast; NW=Northwest; SE=Southeast; SW=Southwest")
_STATES = table("""AK=Alaska; AL=Alabama; AR=Arkansas; AZ=Arizona; CA=California; CO=Colorado; CT=Connecticut
    DE=Delaware; FL=Florida; GA=Georgia; HI=Hawaii; IA=Iowa; ID=Idaho; IL=Illinois; IN=Indiana; KS=Kansas
    KY=Kentucky; LA=Louisiana; MA=Massachusetts; MD=Maryland; ME=Maine; MI=Michigan; MN=Minnesota; MO=Missouri
    MS=Mississippi; MT=Montana; NC=North Carolina; ND=North Dakota; NE=Nebraska; NH=New Hampshire
    NJ=New Jersey; NM=New Mexico; NV=Nevada; NY=New York; OH=Ohio; OK=Oklahoma; OR=Oregon; PA=Pennsylvania
    RI=Rhode Island; SC=South Carolina; SD=South Dakota; TN=Tennessee; TX=Texas; UT=Utah; VA=Virginia
    VT=Vermont; WA=Washington; WI=Wisconsin; WV=West Virginia; WY=Wyoming""")
#: After a name and a comma these may be a degree, a country or a word, so they need more of an address.
_DOUBTFUL = words("AL AR CA CO CT DE GA HI ID IL IN LA MA MD ME MI MS MT ND NE OH OK OR PA SC SD VA")
_KINDS = STREETS.keys() | set(STREETS.values()) | {"Way"}
#: The words that this file may read, other than those in capitals.
WORDS = frozenset(STREETS.keys() | _ROOMS.keys())

_TOWN = re.compile(r"\b([A-Z][a-z]+), $")
_IN_TOWN = re.compile(r"(?:\b(?:in|near|to) |\d.*, )(?:[A-Z][a-z.]+ )*[A-Z][a-z]+, $")
_STREET_NAME = re.compile(r"(?:\b([A-Z][\w'’]+)|\d(?:st|nd|rd|th)) $")
_STREET_END = re.compile(rf"\b(?:{'|'.join(sorted(_KINDS))})\.? $")
_HOUSE = re.compile(r"\b\d{1,5}[A-Z]? $")
_PART = re.compile(r"[A-Za-z0-9'’]{0,20}")
_DIGITS = re.compile(r"[0-9]{0,6}")


def street_follows(prose: Tape, index: int) -> bool:
    """Whether a street's name starts after the space at `index`."""
    for count in range(5):
        if prose.at(index) != " " or not (
            prose.at(index + 1).isupper() or count or prose.is_digit(index + 1)
        ):
            return False
        part = prose.run(_PART, index + 1)
        if count and part in _KINDS:
            return True
        if not (part[:1].isupper() or re.fullmatch(r"\d+(?:st|nd|rd|th)", part)):
            return False
        index += 1 + len(part)
        index += (part in _COMPASS or part in ("St", "Mt", "Ft")) and prose.at(index) == "."
    return False


def read_place(prose: Tape, index: int, word: str) -> Reading | None:
    end, behind = index + len(word), prose.before(index)
    if word in _COMPASS:
        dotted = end + (prose.at(end) == ".")
        if _HOUSE.search(behind) and street_follows(prose, dotted):
            return Reading(dotted, _COMPASS[word])
        if len(word) == 2 and _STREET_END.search(behind):
            return Reading(end, _COMPASS[word])
    if word in _STATES and _TOWN.search(behind):
        start = prose.after_space(end + (prose.at(end) == ","))
        zip_code = len(prose.run(_DIGITS, start)) == 5
        placed = word not in _DOUBTFUL or (_IN_TOWN.search(behind) and word not in ("OK", "MD", "ID"))
        return Reading(end, _STATES[word]) if zip_code or (placed and not prose.is_in("-/'’", end)) else None
    if word not in WORDS or prose.is_in(".-'’_", end) or prose.is_digit(end):
        return None
    start = prose.after_space(end)
    if word in _ROOMS:
        return Reading(end, _ROOMS[word]) if prose.is_in("#0123456789", start) else None
    if word.lower() == "hwy" and prose.is_digit(start):
        return Reading(end, "Highway")
    name = _STREET_NAME.search(behind)
    if name is None or (name[1] or "").lower() in OPENERS:
        return None
    # These are also titles, before a name.
    titled = word in ("Dr", "St") and word_at(prose, start).istitle()
    return None if titled else Reading(end, STREETS[word])
