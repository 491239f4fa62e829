"""Splits Mandarin into words and chooses each character's reading, as a dictionary would write it."""

from collections import Counter
from typing import NamedTuple

from legato.engines.kokoro.mandarin.grammar import TaggedWord, reading_by_grammar
from legato.engines.kokoro.mandarin.lexicon import Lexicon, Listed
from legato.engines.kokoro.mandarin.network import PolyphoneNetwork
from legato.text.tape import is_han

#: What each dictionary's vote adds to the network's log-odds: for the whole word, and for a part of it.
_WORD_VOTE, _PART_VOTE = 12, 8
#: The dictionaries write some words with these two already changed by sandhi.
_BEFORE_SANDHI = {"一": "yi1", "不": "bu4"}


class Pronounced(NamedTuple):
    #: The text in simplified characters, of the same length.
    text: str
    words: list[TaggedWord]
    #: For each character of the text. Empty where it is not Han, or has no known reading.
    syllables: list[str]
    #: The places where speech drops the tone, as at the end of 朋友.
    light: set[int]


class Pronouncer:
    """Takes about a second to make. Safe from any thread."""

    def __init__(self) -> None:
        import opencc
        import rjieba

        self._tag = rjieba.tag
        self._simplify = opencc.OpenCC("t2s").convert
        self._lexicon = Lexicon()
        self._network = PolyphoneNetwork()

    def pronounce(self, written: str) -> Pronounced:
        """The text may stop anywhere in a sentence."""
        text = self._simplified(written)
        words: list[TaggedWord] = []
        for spelling, tag in self._tag(text):
            start = words[-1].end if words else 0
            words.append(TaggedWord(start, start + len(spelling), tag))
        result = Pronounced(text, words, [""] * len(text), set())
        undecided: dict[int, Counter[str]] = {}
        for index, word in enumerate(words):
            for place in range(word.start, word.end):
                if not is_han(text[place]):
                    continue
                listed = self._lexicon.look_up(text, place, word.start, word.end)
                if listed.light:
                    result.light.add(place)
                result.syllables[place] = self._settled(result, index, place, written[place], listed)
                if not result.syllables[place] and text[place] in self._network.readings:
                    undecided[place] = Counter(listed.readings * (_WORD_VOTE if listed.whole else _PART_VOTE))
        scores = self._network.scores(text, [*undecided]) if undecided else ()
        for (place, votes), row in zip(undecided.items(), scores, strict=True):
            classes = self._network.readings[text[place]]
            result.syllables[place] = max((row[at] + votes[name], name) for name, at in classes.items())[1]
        return result

    def _simplified(self, written: str) -> str:
        # Both libraries take UTF-8, which has no lone surrogates, and OpenCC stops at a NUL.
        plain = "".join(character if character.isprintable() else " " for character in written)
        text: str = self._simplify(plain)
        return text if len(text) == len(plain) else plain

    def _settled(self, so_far: Pronounced, index: int, place: int, written: str, listed: Listed) -> str:
        """The reading of the character at `place`, in the word at `index`, unless the network must choose."""
        character = so_far.text[place]
        if character in _BEFORE_SANDHI:
            return _BEFORE_SANDHI[character]
        known = self._lexicon.readings(written) or self._lexicon.readings(character)
        polyphone = character in self._network.readings
        # Simplifying merged some characters, such as 髮 and 發, that have one reading each.
        if len(known) < 2 and (written != character or not polyphone):
            return "".join(known)
        if listed.certain:
            return listed.readings[0]
        if not (listed.whole and len(set(listed.readings)) == 1) and (
            reading := reading_by_grammar(
                so_far.text, place, so_far.words, index, in_word=bool(listed.readings)
            )
        ):
            return reading
        if polyphone:
            return ""
        return next((name for name in listed.readings if not name.endswith("5")), known[0])
