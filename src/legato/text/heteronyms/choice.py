"""Settles each heteronym from the words before it and the one after it.

A streaming engine never commits a word before it has seen the next, so this costs no waiting.
"""

import re
from typing import NamedTuple

from legato.events import Span
from legato.text.heteronyms.lexicon import CUES, HETERONYMS, Heteronym
from legato.text.vocabulary import words

_TOKEN = re.compile(r"[^\W_]+(?:'\w+)?|[-.,;:!?—…]")
_START = ("", ".", "!", "?", ":", ";")
#: The words before a heteronym that are looked at.
_REACH = 12

_MODALS = words("""will would can could shall should may might must cannot do does did don't doesn't didn't
    won't wouldn't can't couldn't shouldn't please let's i'll we'll you'll they'll he'll she'll it'll i'd we'd
    you'd they'd help helps helped kindly gonna""")
_SUBJECTS = words("i we they you")
_SINGULAR_SUBJECTS = words("he she it who which everyone nobody someone")
_ARTICLES = words("a an the my your his its our their every another whose no")
_DETERMINERS = words("this these those her any some each all both several many such other more most much")
_OBJECTS = words("me us him them it you yourself himself herself itself themselves everything anything what")
_PREPOSITIONS = words("""of in on at for with by from into about as under over without through between against
    during after before per than like via within""")
_BE = words(
    "is are was were be been being am isn't aren't wasn't i'm it's that's you're we're they're there's"
)
_HAVE = words("have has had having i've we've you've they've hasn't haven't hadn't")
_ADVERBS = words("""not never also just always often now still then even first only sometimes usually already
    ever again either further later better""")
_ADJECTIVES = words("""new old good bad great big small large high low long short last next same own second
    third best major main full free one two three four five six ten hundred thousand very too so quite rough
    sharp slight recent current strong""")
_ADJECTIVE_ENDING = re.compile(r"..(?:al|ive|ous|ic|ful|able|ible|less|ary|est|ed|ing|'s)$|^\d")
#: Before these, "to" is a preposition.
_TAKE_A_NOUN = words("""due prior according access subject related respect addition contrast compared exposed
    led lead leads leading close similar back thanks""")
_PAST = words("""yesterday ago last was were had did said wrote saw took went came sat found told once earlier
    already""")


class Choice(NamedTuple):
    span: Span
    #: The sound that it has here, and the one that it has not.
    ipa: str
    other: str


def settle(text: str) -> list[Choice]:
    """The sound of each heteronym in an English text, in American IPA."""
    tokens = list(_TOKEN.finditer(text))
    lower = [token[0].lower() for token in tokens]
    choices = []
    for index, word in enumerate(lower):
        if entry := HETERONYMS.get(word):
            before = ["", "", "", *lower[max(0, index - _REACH) : index]]
            following = lower[index + 1] if index + 1 < len(lower) else ""
            named = tokens[index][0].istitle() and before[-1] not in (*_START, ",")
            sounds = (entry.verb, entry.noun)
            is_verb = _score(word, entry, before, following, named) > 0
            choices.append(Choice(tokens[index].span(), *(sounds if is_verb else sounds[::-1])))
    return choices


def _score(word: str, entry: Heteronym, before: list[str], following: str, named: bool) -> float:
    """Over zero for the verb."""
    if word == "read":
        return _present_tense(before, following)
    score = entry.lean
    if entry.kind != "-":
        score += _from_before(before, entry.kind) + _from_next(following, entry.kind) - 2 * named
    for sign, cues in zip((-1, 1), CUES.get(word, ()), strict=False):
        found = (before[-1] in cues.before) + (following in cues.after) + (not cues.topic.isdisjoint(before))
        score += 3 * sign * found
    return score


def _without_adverbs(before: list[str]) -> list[str]:
    while before[-1] in _ADVERBS or (before[-1].endswith("ly") and before[-1] not in _MODALS):
        before = before[:-1]
    return before


def _from_before(before: list[str], kind: str) -> float:
    plain = _without_adverbs(before)
    earlier, word = plain[-2:]
    after_adverb = len(plain) < len(before)
    if word in _ARTICLES:
        return -7
    if word == "-":
        return 0 if earlier in ("re", "co") else -3
    if word in _PREPOSITIONS or word in _BE or word in _HAVE:
        return -5
    if kind == "s":
        if word in _SINGULAR_SUBJECTS or word in ("this", "that"):
            return 6 if word in _SINGULAR_SUBJECTS else 3.5
        if word in _START or word in _MODALS or word == "to":
            return -4
    elif word in _MODALS:
        return -2 if earlier in _ARTICLES else 6
    elif word in _SUBJECTS or word in ("who", "which"):
        return -3 if earlier in _BE else 2 if word == "which" else 5
    elif word == "to":
        return -1 if earlier in _TAKE_A_NOUN else 3.75
    elif word in _OBJECTS or word in _SINGULAR_SUBJECTS:
        return 5 if earlier in _MODALS or earlier in ("let", "lets", "make", "made") else 0
    elif word in _START:
        return 0.5 + after_adverb
    if word in _DETERMINERS:
        # These may be the subject themselves: "some suspect that".
        return -1 if word in ("some", "many", "both", "all") and kind == "n" else -4
    if after_adverb:
        return 0.5 if kind == "a" else 2.5
    if word in (",", "and", "or", "but", "that"):
        # A verb is often the second of two: "to save and export".
        return 2.25 if word != "," and (before[-3] == "to" or before[-3] in _MODALS) else 0.25
    if word in _ADJECTIVES or _ADJECTIVE_ENDING.search(word):
        return -3
    plural = word == "people" or (word.endswith("s") and not word.endswith(("ss", "us", "is")))
    # A verb agrees with the noun before it.
    return (-1.5 if plural else 0) if kind == "s" else (1.75 if plural else -1.5)


def _from_next(word: str, kind: str) -> float:
    if word in _ARTICLES or word in _OBJECTS or word in ("this", "these", "those", "her", "all", "any"):
        return 3.25
    if word == "of":
        return -5
    if word in _BE or word in _HAVE or word in _MODALS:
        return -3
    return -1 if word == "-" else -0.25 * (word in _START and kind != "a")


def _present_tense(before: list[str], following: str) -> float:
    """Over zero if "read" sounds like "reed"."""
    plain = _without_adverbs(before)
    earlier, word = plain[-2:]
    if word in _HAVE or word in _BE or word in ("well", "he's", "she's") or (word, earlier) == ("-", "well"):
        return -1
    if word in _MODALS or word == "to" or word in _ARTICLES or word in _ADJECTIVES or word in (*_START, "-"):
        return 1
    if earlier in _MODALS or earlier in ("let", "lets") or following == "-":
        return 1
    if earlier in _HAVE or word in _SINGULAR_SUBJECTS or following in ("by", "as") or "widely" in before[-1:]:
        return -1
    past = following in _PAST or any(each in _PAST or each.endswith("ed") for each in before)
    if word in _SUBJECTS:
        return -1 if past or (word == "i" and following in ("that", "your", "about", "somewhere")) else 1
    if word in (",", "and", "or"):
        return -1 if past and _MODALS.isdisjoint(before[-4:]) and "to" not in before[-4:] else 1
    return 1 if word.endswith("s") and not past else -1
