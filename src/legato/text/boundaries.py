"""Whether a full stop, a question mark or an ellipsis ends the sentence."""

import re
from dataclasses import dataclass

from legato.text.context import LanguageContext
from legato.text.tape import CELL, LINE, PARAGRAPH, Tape, is_han, is_latin, is_wide
from legato.text.units import Strength
from legato.text.vocabulary import CLOSERS, COMMON, OPENERS, TERMINALS, table, words

_TERMINALS = re.compile(f"[{TERMINALS}]{{0,40}}")
_CLOSERS = re.compile(f"[{re.escape(CLOSERS)}]{{0,8}}")
_QUOTES = re.compile("[\"'“‘(\\[«¿¡]{0,4}")
_WORD = re.compile(r"[A-Za-zÀ-ÖØ-öø-ɏΆ-ԯḀ-ỿ]{0,24}")
_LAST_WORD = re.compile(r"[^\W\d_]*$")
_DIGITS = re.compile("[0-9]{0,2}")
_VOWEL = re.compile("[aeiouy]", re.IGNORECASE)
_BREAKS = ("", LINE, PARAGRAPH)
_SPEECH_VERBS = words("said asked replied shouted whispered cried exclaimed answered called yelled added")
_SMALLER_UNITS = table("ft=in; lb lbs=oz; hr hrs=min; min=sec")
_EXCLAIMED_NAMES = words("Yahoo Jeopardy Wham Panic Mia Yum Joomla")


@dataclass(frozen=True, slots=True)
class Boundary:
    end: int
    #: None if the marks make no pause.
    strength: Strength | None = None
    mark: str = ""


def word_at(prose: Tape, index: int) -> str:
    return prose.run(_WORD, index)


def word_before(prose: Tape, index: int) -> str:
    """The letters that end at `index`, or one space before it."""
    text = prose.before(index, 24).removesuffix(" ").rpartition(" ")[2]
    found = _LAST_WORD.search(text)
    return found[0] if found else ""


def past_closers(prose: Tape, index: int) -> int:
    return index + len(prose.run(_CLOSERS, index))


def next_start(prose: Tape, index: int) -> int:
    """Where the next word would start, past closing marks, a space and opening marks."""
    index = prose.after_space(past_closers(prose, index))
    return index + len(prose.run(_QUOTES, index))


def opens_sentence(prose: Tape, index: int) -> bool:
    """Whether a sentence clearly starts at `index`, after a dot that may belong to an abbreviation."""
    character = prose.at(index)
    if character in _BREAKS:
        return True
    if not character.isupper():
        return False
    word = word_at(prose, index)
    if len(word) == 1 and prose.is_in(".-&", index + 1):
        return False
    if word == "No" and prose.at(index + 2) == "." and prose.is_digit(prose.after_space(index + 3)):
        return False
    return word.istitle() and word.lower() in OPENERS


def judge(prose: Tape, index: int, context: LanguageContext, quoted: bool, after_number: bool) -> Boundary:
    """Judge the run of sentence punctuation at `index`. `quoted` says that a straight quote is open."""
    marks = prose.run(_TERMINALS, index)
    end = index + len(marks)
    while marks.endswith(".") and len(marks) < 8 and prose.has(" .", end) and not prose.at(end + 2).isalnum():
        marks, end = marks + ".", end + 2
    closers = prose.run(_CLOSERS, end)
    if closers[-1:] in ('"', "'") and not quoted and prose.at(end + len(closers)).isalnum():
        closers = closers[:-1]
    end += len(closers)
    if prose.is_in(TERMINALS + ",;，、；", end):
        return Boundary(end)
    if "…" in marks or ".." in marks:
        return _ellipsis(prose, index, end, marks)
    mark = next((mark for mark in "?？!！" if mark in marks), marks[0])
    if mark not in ".!?":
        if closers and prose.is_in("的地等之と", end):
            return Boundary(end, Strength.CLAUSE, "，")
        return Boundary(end, Strength.SENTENCE, mark)
    if prose.at(end) == " " and prose.is_in("»›", end + 1) and not prose.at(end + 2).isalnum():
        end, closers = end + 2, "»"
    if _ends_sentence(prose, index, end, context, bool(closers), after_number):
        return Boundary(end, Strength.SENTENCE, mark)
    return Boundary(end, Strength.CLAUSE, ",") if closers else Boundary(end)


def _ellipsis(prose: Tape, index: int, end: int, marks: str) -> Boundary:
    start = next_start(prose, end)
    following = prose.at(start)
    chinese = is_han(prose.before(index, 1))
    for mark in "?？!！。":
        if mark in marks and not following.islower():
            return Boundary(end, Strength.SENTENCE, mark)
    if following in _BREAKS or (chinese and prose.text[end - 1] in CLOSERS):
        return Boundary(end, Strength.SENTENCE, "……" if chinese else "...")
    if following.isupper() and marks == "....":
        # In "ended. . . . Next", the first dot is a full stop and the rest open the next sentence.
        first_stands_alone = prose.text[index + 1] == " " and prose.before(index, 1) != " "
        return Boundary(
            index + 1 if first_stands_alone and prose.text[end - 1] == "." else end, Strength.SENTENCE, "."
        )
    if following.isupper() and not chinese and word_at(prose, start) != "I" and opens_sentence(prose, start):
        return Boundary(end, Strength.SENTENCE, "...")
    return Boundary(end, Strength.CLAUSE, "……" if chinese else "...")


def _ends_sentence(
    prose: Tape, index: int, end: int, context: LanguageContext, closed: bool, after_number: bool
) -> bool:
    following = prose.at(prose.after_space(end))
    if following == CELL:
        return prose.at(prose.after_space(end) + 1) in _BREAKS
    if after_number and following.isdigit() and _smaller_unit_follows(prose, index, end):
        return False
    if not following.islower():
        exclaimed = closed and prose.text[index] != "."
        return not (closed and following in ("—", "–")) and not (exclaimed and _names_speaker(prose, end))
    if closed:
        return False
    word = word_before(prose, index)
    if context.starts_in_lower_case or is_han(word[-1:]):
        return True
    if prose.text[index] != ".":
        return word not in _EXCLAIMED_NAMES
    if context.language != "en":
        return False
    if after_number:
        return not word  # After a unit, as in "5 ft. tall", the dot is the unit's.
    # Before a lower-case word, take a short uncommon word for an abbreviation that our lists lack.
    return word in COMMON or (len(word) > 3 and bool(_VOWEL.search(word)))


def _smaller_unit_follows(prose: Tape, index: int, end: int) -> bool:
    """Whether the dot is in the middle of one measure, as in `3 ft. 4 in.`."""
    smaller = _SMALLER_UNITS.get(word_before(prose, index))
    if smaller is None:
        return False
    start = prose.after_space(end)
    return word_at(prose, prose.after_space(start + len(prose.run(_DIGITS, start)))) == smaller


def _names_speaker(prose: Tape, index: int) -> bool:
    """Whether the words after a quotation say who spoke it, as in `"Why?" Mary asked`."""
    start = prose.after_space(index)
    name = word_at(prose, start)
    if not name.istitle() or (name != "I" and name.lower() in OPENERS):
        return False
    return word_at(prose, prose.after_space(start + len(name))) in _SPEECH_VERBS


def joins_name(prose: Tape, index: int) -> bool:
    """Whether a dot with no space after it is part of a name such as `main.py`, and not a missing space."""
    following = prose.at(index + 1)
    if not (is_latin(following) or prose.is_digit(index + 1) or following == "_"):
        return False
    previous = prose.before(index, 1)
    if is_wide(previous) or (previous and previous in CLOSERS and following.isupper()):
        return False
    if not following.isupper() or not previous.isalnum():
        return True
    word = word_at(prose, index + 1)
    if not word.istitle() or prose.is_in("(_", index + 1 + len(word)):
        return True
    return word.lower() not in OPENERS and (len(word) == 1 or word_before(prose, index)[:1].isupper())
