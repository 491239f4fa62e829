"""Pinyin as people type it, and in the one spelling used inside: `huan2`, `lv4`, `de5`."""

import re
import unicodedata
from typing import NamedTuple

from legato.errors import InvalidRequest
from legato.text.tape import is_han
from legato.text.vocabulary import words

_FINALS = words("""a ai an ang ao e ei en eng er i ia ian iang iao ie in ing io iong iou o ong ou u ua uai uan
    uang uei uen ueng uo v van ve vn ê m n ng""")
_INITIAL = re.compile("(?:[zcs]h|[bpmfdtnlgkhjqxrzcs])(?=[aeiouv])|h(?=[mn])|")
_SHORT_FINALS = {"iu": "iou", "ui": "uei", "un": "uen", "ue": "ve"}
#: With no initial, a final's first vowel is spelt as a consonant.
_GLIDES = {"yu": "v", "yi": "i", "y": "i", "wu": "u", "w": "u"}

#: The combining marks of tones 1 to 4.
_MARKS = "\u0304\u0301\u030c\u0300"
_TO_DIGITS = str.maketrans(_MARKS, "1234")
_TYPED = re.compile(rf"[b-df-hj-np-tw-z]*[aeiouv{_MARKS}]+(?:(?:ng?|r)(?![aeiouv]))?[1-5]?|\S")


class Syllable(NamedTuple):
    initial: str
    #: In full, as in `uei` for the ending of `gui`, and with `v` for `ü`.
    final: str
    #: 5 is the neutral tone.
    tone: int


def split_syllable(syllable: str) -> Syllable | None:
    """The parts of a syllable such as `huan2`, or None if it is not one."""
    letters, tone = syllable[:-1], syllable[-1:]
    initial = match[0] if (match := _INITIAL.match(letters)) else ""
    final = letters[len(initial) :]
    if initial in ("j", "q", "x") and final.startswith("u"):
        final = "v" + final[1:]
    elif initial:
        final = _SHORT_FINALS.get(final, final)
    elif glide := next(filter(final.startswith, _GLIDES), None):
        final = "ong" if final == "wong" else _GLIDES[glide] + final[len(glide) :]
    elif final.startswith(("i", "u", "v")):
        return None
    return Syllable(initial, final, int(tone)) if final in _FINALS and tone in [*"12345"] else None


def numbered(syllable: str) -> str:
    """`lǜ` as `lv4`. A syllable with no tone gets the neutral one."""
    plain = _decomposed(syllable).replace("e\u0302", "ê").translate(_TO_DIGITS)
    return re.sub("[1-5]", "", plain) + ("".join(re.findall("[1-5]", plain)) or "5")


def pinyin_for(characters: str, typed: str, param: str) -> tuple[str, ...]:
    """A syllable for each of these Han characters, or nothing if `typed` is not meant as their pinyin.

    It is meant so if it shows a tone, as `huan2 qian2` and `huánqián` do, and most of it is syllables.
    """
    # A capital with a digit is a name, such as A4.
    if not all(map(is_han, characters)) or not characters or re.search(r"[A-Z]\d", typed):
        return ()
    plain = re.sub("['’-]", " ", _decomposed(typed))
    syllables = tuple(map(numbered, _TYPED.findall(plain)))
    valid = sum(split_syllable(syllable) is not None for syllable in syllables)
    toned = [word for word in plain.split() if re.search(f"[{_MARKS}]|[a-z][1-5]$", word)]
    if toned and valid == len(syllables) == len(characters):
        return syllables
    # Foreign words have accents too, so only tone numbers make it certain that this is a slip.
    if valid * 2 >= len(syllables) and re.fullmatch(r"([a-z]+[0-9] *)+", plain) and toned:
        raise InvalidRequest(
            f"{typed!r:.60} is not pinyin for {characters!r:.40}. Give one syllable for each character,"
            ' with a tone from 1 to 5, such as "huan2 qian2".',
            param=param,
        )
    return ()


def _decomposed(text: str) -> str:
    return unicodedata.normalize("NFD", text.lower()).replace("u\u0308", "v").replace("u:", "v")
