"""A stretch of text as the voice would say it. Words that are not committed may yet be said otherwise."""

import numpy as np
import regex

from legato.engines.streaming.model import Encoding, Floats, Ints
from legato.engines.streaming.words import PhonemeIds, PhonemeWord
from legato.events import Span

#: A Han character takes as long to say as three or four letters.
_LETTERS_PER_HAN = 3
#: Each id lasts a frame or more, so this many cover the decoder's look-ahead.
_GUESSED_IDS = 48

# A "word" is cut too, in the end, so that a window's size has a bound.
_WORD_END = regex.compile(r"\S{0,200}?(?:(?=\s|$)|\p{Han}\p{P}*)|\S{200}")
_HAN = regex.compile(r"\p{Han}")
_CLAUSE_END = regex.compile(r"[.,;:!?…—。，、；：！？]\p{P}*$")


def ends_clause(text: str) -> bool:
    return _CLAUSE_END.search(text[-4:]) is not None


def letters(text: str) -> int:
    """The text's length, as that of Latin letters which take as long to say."""
    return len(text) + (_LETTERS_PER_HAN - 1) * len(_HAN.findall(text))


def window(text: str, committed: int, context: int, horizon: int, beyond: int = 0) -> Span:
    """Whole words from `context` letters before `committed` to `horizon` after it, and past `beyond`."""
    back = committed - _characters(text[max(committed - context, 0) : committed], context)
    start = min(_word_end(text, back), committed) if back > 0 else 0
    # Leaving out a short end would save less than encoding again costs.
    if letters(text[committed : committed + 2 * horizon]) <= horizon * 1.3:
        return start, len(text)
    reach = committed + _characters(text[committed : committed + horizon], horizon)
    return start, _word_end(text, max(reach, beyond + 1))


def _characters(sample: str, length: int) -> int:
    """How many characters like these make so many letters."""
    return length * len(sample) // letters(sample) if sample else 0


def _word_end(text: str, start: int) -> int:
    found = _WORD_END.match(text, start)
    return found.end() if found else len(text)


class EncodedText:
    """A word is taken to the end of its sound. What follows depends on the next word, and goes with it."""

    def __init__(self, text: str, committed: int, ids: PhonemeIds, encoding: Encoding) -> None:
        self.encoding = encoding
        #: Where the encoded text ends, and where its committed words do.
        self.end = len(text)
        self.committed = committed
        self.goes_on = ids.goes_on
        self.words = [word for word in ids.words if word.span[0] >= committed]
        said = ids.words[: len(ids.words) - len(self.words)]
        self._next_id = said[-1].sound_end if said else 0
        self._lead_in = ids.words[0].start if ids.words else 0
        self._ends_clause = ends_clause(text)
        self._offsets = np.concatenate([[0], np.cumsum(encoding.frames)])

    @property
    def settled(self) -> list[PhonemeWord]:
        """The last word may change with the next, unless a mark stands between them."""
        return self.words if self._ends_clause else self.words[:-1]

    @property
    def settled_frames(self) -> int:
        settled = self.settled
        return int(self._offsets[settled[-1].sound_end] - self._offsets[self._next_id]) if settled else 0

    def words_for(self, frames: int) -> int:
        """How many words make this many frames; at least one."""
        goal = self._offsets[self._next_id] + frames
        enough = (n for n, word in enumerate(self.words, 1) if self._offsets[word.sound_end] >= goal)
        return next(enough, len(self.words))

    def id_starts(self, first: int) -> Ints:
        """The frame at which each id starts, and the end, if the next one starts at `first`."""
        starts: Ints = self._offsets - self._offsets[self._next_id] + first
        return starts

    def take_lead_in(self) -> slice:
        """The ids of the silence with which the voice begins. The next word then follows on directly."""
        self._next_id = self.words[0].start
        return slice(0, self._lead_in)

    def take(self, count: int, *, to_end: bool) -> slice:
        """Commit this many words, and give their ids; `to_end`, also those of the closing silence."""
        taken, self.words = self.words[:count], self.words[count:]
        start = self._next_id
        if taken:
            self._next_id, self.committed = taken[-1].sound_end, taken[-1].span[1]
        if not self.words:
            self.committed = self.end
        if to_end:
            self._next_id = len(self.encoding.frames)
        return slice(start, self._next_id)

    def guess(self) -> Floats:
        """The likeliest latents after those that were taken."""
        return self.encoding.likeliest(slice(self._next_id, self._next_id + _GUESSED_IDS))
