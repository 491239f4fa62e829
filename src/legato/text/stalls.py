"""Decides whether text that has stalled ends with a finished sentence."""

import re

from legato.text.readings.abbreviations import is_unfinished
from legato.text.tape import LOOK_BEHIND, Tape
from legato.text.vocabulary import TERMINALS

#: The last word, its punctuation, and any closing marks, spaces and emoji after that.
_ENDING = re.compile(rf"([!#-'*-~\xc0-\u1fff]*?)([{TERMINALS}]+)([^\w{TERMINALS}]*)\Z")
_ITEM = re.compile(r"(?:\A|[\n\f]|[:：] ?)\d{1,2}\. ?\Z")
_YEAR = re.compile(r"(?:1[5-9]|20)\d\d")
#: A whole number may get decimals, and a version or an address one more part.
_OPEN_NUMBER = re.compile(r"(?:.*[^\d.,:/-])?(?:[\d,-]+|(?:\d+\.){2}\d+|(?<=v)\d+\.\d+)")
_ADDRESS = re.compile(r"://|@|^www\.")
_OPEN_TARGET = re.compile(r"\]\(\S*\Z")
_INITIALISM = re.compile(r"(?:[A-Z]\.)+[A-Z]")
_HALF_OF_A_TIME = re.compile(r"[\d:]+[ap]")


def ends_in_stop(prose: Tape, held: str) -> bool:
    """Whether sentence punctuation comes last. In a link's target, which is not said, it does not count."""
    return not _OPEN_TARGET.match(held) and _ENDING.search(_tail(prose, held)) is not None


def looks_finished(prose: Tape, held: str, words: int) -> bool:
    """`held` is source whose markup is not yet stripped. `words` counts the sentence's words so far."""
    if held.startswith(("<", "[", "]", "&", "\\", "`", "$$")):
        return False
    tail = _tail(prose, held)
    ending = _ENDING.search(tail)
    if ending is None:
        return False
    word, marks, after = ending.groups()
    # With nothing after it yet, a dot may be in the middle of something.
    bare = not after
    if bare and _ADDRESS.search(word):
        return marks != "?" and word.endswith((".com", ".org", ".net", ".html"))
    if marks != ".":
        return marks != ".."
    if word[-1:].isdigit():
        may_go_on = bare and _OPEN_NUMBER.fullmatch(word) and not _YEAR.fullmatch(word)
        return not may_go_on and not _ITEM.search(tail)
    if _INITIALISM.fullmatch(word):
        return words > 3
    return not is_unfinished(word) and not _HALF_OF_A_TIME.fullmatch(word)


def _tail(prose: Tape, held: str) -> str:
    """The end of the text, or "" if all of it has been released."""
    if not held and prose.position == len(prose.text):
        return ""
    return prose.before(len(prose.text)) + held[-LOOK_BEHIND:].replace("_", "*")
