"""The result of a rule: what to say for a stretch of text, and where that stretch ends."""

from typing import NamedTuple


class Reading(NamedTuple):
    end: int
    #: Empty for something that is passed over in silence.
    spoken: str
    #: The last character is an abbreviation's dot that also ends the sentence.
    stops: bool = False
    #: The syllable for each character of `spoken`, if the user has given them.
    pinyin: tuple[str, ...] = ()
