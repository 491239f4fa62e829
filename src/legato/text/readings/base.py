"""What a rule found."""

from typing import NamedTuple


class Reading(NamedTuple):
    end: int
    #: Empty for something that is passed over in silence.
    spoken: str
    #: The last character is an abbreviation's dot that also ends the sentence.
    stops: bool = False
