"""The numbers and letters of list items, also where a list runs on within a line."""

import re
from typing import NamedTuple

from legato.text.boundaries import word_before
from legato.text.readings.numerals import roman
from legato.text.tape import LINE, PARAGRAPH, Tape, is_wide
from legato.text.vocabulary import LABELS, LEADING, words

_DIGITS = re.compile(r"[0-9]{0,4}")
#: After these a number belongs to the sentence: "Go to step 2. Then ...".
_TAKE_A_NUMBER = (LABELS | LEADING) - words("and or item point question answer option")


class ListItem(NamedTuple):
    #: Digits, also for a Roman numeral, or one letter.
    label: str
    label_end: int
    #: The end of the punctuation after the label.
    end: int


class ListNumbering:
    def __init__(self) -> None:
        #: The label of the item that would come next.
        self._next = ""
        #: Whether that item may come on this line.
        self._runs_on = False

    def item_at(self, prose: Tape, index: int, letters: str, sentence_is_empty: bool) -> ListItem | None:
        """The item that `letters`, or else the digits at `index`, begin."""
        label = letters or prose.run(_DIGITS, index)
        end = label_end = index + len(label)
        value = roman(letters.upper())
        if letters != self._next and value and (value == 1 or str(value) == self._next):
            label = str(value)
        if len(label) > 3 or not prose.is_in(".)、）", end):
            return None
        if not self._may_start(prose, index, label, sentence_is_empty):
            return None
        mark = prose.text[end]
        end += 1 + (mark == "." and prose.at(end + 1) == ")")
        if prose.is_digit(end) or (mark == "." and prose.at(end) != " " and not is_wide(prose.at(end))):
            return None
        following = prose.after_space(end)
        if prose.at(following) in ("", LINE, PARAGRAPH) or (label.isalpha() and prose.is_digit(following)):
            return None
        if letters.isupper() and prose.at(following).isupper() and prose.at(following + 1) == ".":
            return None  # Initials.
        known = label.isdigit() or label == self._next or (len(label) == 1 and label in "Aabcdefgh")
        return ListItem(label, label_end, end) if known or (mark == ")" and len(label) == 1) else None

    def saw(self, label: str) -> None:
        # Once a list's second item has begun a line of its own, no item is expected in mid-line.
        self._runs_on = self._runs_on or label != self._next
        self._next = str(int(label) + 1) if label.isdigit() else chr(ord(label) + 1)

    def end_line(self) -> None:
        self._runs_on = False

    def _may_start(self, prose: Tape, index: int, label: str, sentence_is_empty: bool) -> bool:
        behind = prose.before(index, 3).rstrip(" (（")[-1:]
        if behind in LINE + PARAGRAPH + "•⁃◦‣":
            return True
        if label in ("1", "a", "A") and prose.text[index] not in "Ii":
            return sentence_is_empty or behind in ":："
        if label != self._next or not (sentence_is_empty or self._runs_on):
            return False
        apart = prose.before(index, 1) in " ；;" and word_before(prose, index).lower() not in _TAKE_A_NUMBER
        return sentence_is_empty or apart
