"""What the text stage releases."""

import enum
from dataclasses import dataclass
from typing import NamedTuple

from legato.events import Skipped, Span


class VoiceTag(NamedTuple):
    """The voice that a `<voice>` names, and the tag as it is written."""

    name: str
    text: str
    span: Span


class Manner(NamedTuple):
    """How SSML wants a word said. Words of different manners never share an engine call."""

    voice: VoiceTag | None = None
    #: A factor on the stream's speed.
    rate: float = 1.0
    #: The number of `<break>` tags before the word.
    breaks: int = 0


PLAIN = Manner()


@dataclass(frozen=True, slots=True)
class SpokenWord:
    """A word, a Han character or a whole reading such as a price, which more input cannot change."""

    text: str
    span: Span
    #: What an engine should say, without the punctuation that follows. Never empty.
    spoken: str
    #: `zh` for Han text and Chinese readings, `en` for Latin script and English readings, and for any
    #: other script the code of its most common language (`ja`, `ko`, `ru`, `ar`, ...). If the stream
    #: names a language that uses the word's script, that language.
    language: str
    #: Whether a space goes between what was spoken before and this word.
    spaced: bool
    #: The syllable for each character of `spoken`, such as `huan2`, if the user has given them.
    pinyin: tuple[str, ...] = ()
    #: How all of `spoken` sounds, if the user has given that.
    ipa: str = ""
    manner: Manner = PLAIN


class Strength(enum.IntEnum):
    CLAUSE = 1
    SENTENCE = 2
    PARAGRAPH = 3


@dataclass(frozen=True, slots=True)
class Break:
    """The end of a clause, a sentence or a paragraph. Never comes before the first word.

    Breaks in a row only grow in strength, and one of SENTENCE or more always ends the sentence.
    """

    strength: Strength
    #: The punctuation that an engine should see here, maybe none.
    mark: str
    #: Where the source of the clause or sentence ends, with its closing marks.
    end: int


@dataclass(frozen=True, slots=True)
class Silence:
    seconds: float
    #: Where the word before it starts in the source.
    after: int


@dataclass(frozen=True, slots=True)
class Bookmark:
    name: str


class Direction(NamedTuple):
    """What is to happen when the speech reaches this offset in the source."""

    offset: int
    order: Silence | Bookmark | Skipped
