"""Phonemes from the eSpeak NG in piper-tts, with the word that each belongs to."""

import bisect
import functools
import threading
import unicodedata
from collections.abc import Callable, Container, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import piper.voice
import regex
from piper import espeakbridge
from piper.phonemize_espeak import EspeakPhonemizer
from rapidfuzz.distance import Indel, Levenshtein

from legato.errors import EngineFailed
from legato.events import Span
from legato.text.heteronyms.choice import settle

STRESS = frozenset("ˈˌ")
PUNCTUATION = frozenset(" .,;:!?。，、；：！？—…")

_MARKS = "".join(PUNCTUATION)
_WORD = regex.compile(r"\p{Han}\p{P}*|[^\s\p{Han}]+")
_CLOSING_MARKS = regex.compile(r"\p{P}+")
_VOWELS = frozenset("aeiouyæøœɐɑɒɔɘəɚɛɜɝɞɤɨɪɯɵɶʉʊʌʏᵻ")
_LANGUAGE_SWITCH = regex.compile(r"\([^)]+\)")
_UNSPEAKABLE = regex.compile(r"[\p{Cc}\p{Cs}]")
# A capital in mid-sentence is the letter ("plan A is"), which eSpeak takes for the article.
_LETTER_A = regex.compile(r"(?<=[\p{L}\p{N},] )A(?= )")
# Differs between languages, and between the accents of English.
_PROBE = "water 17 bath"
#: IPA as people write it, in eSpeak's symbols. Syllables are not marked.
_TYPED = str.maketrans(
    {
        "g": "ɡ",
        "'": "ˈ",
        ":": "ː",
        "ʧ": "tʃ",
        "ʤ": "dʒ",
        "ɝ": "ɜː",
        "ɫ": "l",
    }
    | dict.fromkeys("-.‿\u0361\u035c", "")
)
#: Dictionaries put stress before the syllable, and eSpeak before its vowel.
_EARLY_STRESS = regex.compile(rf"([ˈˌ])([^ {''.join(sorted(_VOWELS))}]+)")
_BRITISH = {
    "ɔːɹ": "ɔː",
    "ɑːɹ": "ɑː",
    "ɪɹ": "iə",
    "ɛɹ": "eə",
    "ɑː": "ɒ",
    "oʊ": "əʊ",
    "ɚ": "ə",
    "ᵻ": "ɪ",
    "æ": "a",
}
_BRITISH |= {
    "dˈuː": "djˈuː",
    "duː": "djuː",
    "zˈuː": "zjˈuː",
    "ɹˈoʊd": "ɹˈɒd",
    "ɹˈɑːɡ": "ɹˈəʊɡ",
    "ɹˈɛkɚ": "ɹˈɛkɔː",
}
_AMERICAN = regex.compile("|".join(sorted(_BRITISH, key=len, reverse=True)))

#: Spans of a text, each with the IPA that the user gave for it.
GivenIpa: TypeAlias = Sequence[tuple[Span, str]]

# eSpeak has one voice for the whole process, which a user's own calls to piper-tts change too.
_lock: threading.Lock = getattr(piper.voice, "_ESPEAK_PHONEMIZER_LOCK", threading.Lock())


class WordPhonemes(NamedTuple):
    #: The word in the text, with any punctuation that is attached to it.
    span: Span
    #: One IPA code point each (NFD), with the marks and the space that follow the word. Maybe none.
    phonemes: tuple[str, ...]


def phonemize_words(
    text: str, espeak_voice: str, *, boundary: int = 0, ipa: GivenIpa = (), known: Container[str] = ()
) -> list[WordPhonemes]:
    """Read the text as a whole, and share its phonemes out among its words. Safe from any thread.

    A word is a Han character or what stands between spaces. None reaches across `boundary`.
    `ipa` is obeyed where it has a vowel and the voice has all its sounds, which are `known`.
    """
    alone = functools.partial(_phonemize_word, voice=espeak_voice)
    with _lock:
        _selection().choose(espeak_voice)
        words = share_out(text, _phonemize(text, espeak_voice), alone, boundary=boundary)
        if espeak_voice.startswith("en"):
            _correct_heteronyms(text, words, espeak_voice)
    for span, typed in ipa:
        sounds = _as_espeak(typed, espeak_voice)
        if all(sound in known or is_modifier(sound) for sound in sounds) and set(sounds) & _VOWELS:
            _overrule(words, span, sounds)
    return words


def within(ipa: GivenIpa, window: Span) -> GivenIpa:
    """Those that lie in a window of the text, counted from its start."""
    first, last = window
    return [
        ((start - first, end - first), typed) for (start, end), typed in ipa if start < last and end > first
    ]


def _as_espeak(typed: str, voice: str) -> str:
    sounds = _EARLY_STRESS.sub(r"\2\1", typed.translate(_TYPED))
    return unicodedata.normalize("NFD", sounds.replace("r", "ɹ") if voice.startswith("en") else sounds)


def _overrule(words: list[WordPhonemes], span: Span, sounds: str) -> None:
    """Give the words in `span` these sounds: one group each, and all that are left to the last."""
    places = [n for n, word in enumerate(words) if word.span[0] < span[1] and word.span[1] > span[0]]
    groups = sounds.split(" ", len(places) - 1)
    if span[0] < 0:  # The window begins inside them, at words that have been said.
        groups = sounds.split(" ")[-len(places) :]
    for count, place in enumerate(places):
        old = "".join(words[place].phonemes)
        marks = old[len(old.rstrip(_MARKS)) :]
        if count < len(groups):
            new = groups[count] + (marks or " " * (place + 1 < len(words)))
        else:
            new = marks.strip() and marks
        words[place] = WordPhonemes(words[place].span, tuple(new))


def _correct_heteronyms(text: str, words: list[WordPhonemes], voice: str) -> None:
    """Where eSpeak chose rightly, its own sounds stay, since they are fitted to the words around them."""
    for span, right, wrong in settle(text):
        word = next(word for word in words if word.span[1] > span[0])
        if _CLOSING_MARKS.sub("", text[slice(*word.span)]) != text[slice(*span)]:
            continue  # Part of a compound, whose other sounds must stay.
        if not voice.startswith("en-us"):
            right, wrong = (_AMERICAN.sub(lambda found: _BRITISH[found[0]], each) for each in (right, wrong))
        said = "".join(word.phonemes).rstrip(_MARKS)
        if Levenshtein.distance(said, right) >= Levenshtein.distance(said, wrong):
            _overrule(words, span, right)


def share_out(
    text: str, whole: Sequence[str], alone: Callable[[str], Sequence[str]], *, boundary: int = 0
) -> list[WordPhonemes]:
    """Cut the phonemes of a whole text at its words, by comparing them with each word said alone.

    Counting spaces would not do: "for the" is read as one group, and "1234" as five.
    """
    if closing := _CLOSING_MARKS.match(text, boundary) if boundary else None:
        boundary = closing.end()
    words = [*_WORD.finditer(text, 0, boundary), *_WORD.finditer(text, boundary)]
    expected: list[str] = []
    spaces = []
    for word in words:
        expected += "".join(kind for _, kind in _outline(alone(word[0]))).strip() + " "
        spaces.append(len(expected) - 1)
    outline = _outline(whole)
    places = [*(place for place, _ in outline), len(whole)]
    cuts = [0]
    for found in _locate(spaces[:-1], expected, [kind for _, kind in outline]):
        cuts.append(max(cuts[-1], _tidy(whole, places[found])))
    ends = [*cuts[1:], len(whole)]
    return [
        WordPhonemes(word.span(), tuple(whole[cut:end]))
        for word, cut, end in zip(words, cuts, ends, strict=False)
    ]


def _outline(phonemes: Sequence[str]) -> list[tuple[int, str]]:
    """What context seldom changes: the consonants, and where the vowels are. Each with its place."""
    return [
        (place, "a" if phoneme in _VOWELS else phoneme[0])
        for place, phoneme in enumerate(phonemes)
        if phoneme not in STRESS and not is_modifier(phoneme)
    ]


def _locate(spaces: list[int], expected: list[str], actual: list[str]) -> Iterator[int]:
    """For each of these spaces in `expected`, the place in `actual` where the next word starts."""
    pairs = [(-1, -1)]
    for block in Indel.opcodes(expected, actual).as_matching_blocks():
        pairs += [(block.a + n, block.b + n) for n in range(block.size)]
    pairs.append((len(expected), len(actual)))
    for space in spaces:
        after = bisect.bisect(pairs, (space, len(actual)))
        (left, low), (right, high) = pairs[after - 1], pairs[after]
        # What matched nothing is shared in proportion to what each side was expected to have.
        before, behind = max(space - left - 1, 0), right - space - 1
        share = before / (before + behind) if before + behind else float(left != space)
        yield low + 1 + int((high - low - 1) * share)


def _tidy(whole: Sequence[str], cut: int) -> int:
    """Marks and spaces stay with the word before, and stress goes with the word after."""
    while cut < len(whole) and (whole[cut] in PUNCTUATION or is_modifier(whole[cut])):
        cut += 1
    return cut - 1 if cut > 0 and whole[cut - 1] in STRESS else cut


def is_modifier(phoneme: str) -> bool:
    """A length mark, a diacritic or a tone, which belongs to the sound before it."""
    return phoneme not in STRESS and unicodedata.category(phoneme[0]) in ("Lm", "Mn", "Sk", "Nd")


def without_commands(text: str) -> str:
    """Control characters are commands to eSpeak."""
    return _UNSPEAKABLE.sub(" ", text)


@functools.lru_cache(maxsize=4096)
def _phonemize_word(word: str, voice: str) -> str:
    return _phonemize(word, voice)


def _phonemize(text: str, voice: str) -> str:
    """The caller holds the lock, and has chosen this voice."""
    if voice.startswith("en"):
        text = _LETTER_A.sub("A-", text)
    clauses = espeakbridge.get_phonemes(without_commands(text))
    parts = []
    for number, (phonemes, mark, _) in enumerate(clauses, 1):
        parts += [_LANGUAGE_SWITCH.sub("", phonemes), mark]
        # Chinese voices were trained on clauses that run together.
        if mark in (",", ":", ";") or (number < len(clauses) and (mark or voice != "cmn")):
            parts.append(" ")
    return unicodedata.normalize("NFD", "".join(parts))


class _VoiceSelection:
    """Setting the voice takes 2 ms, and checking that it is still set a hundredth of that."""

    def __init__(self) -> None:
        # Starting eSpeak a second time frees the phoneme table that it goes on using, so this shares
        # piper-tts's one start.
        if getattr(piper.voice, "_ESPEAK_PHONEMIZER", None) is None:
            piper.voice._ESPEAK_PHONEMIZER = EspeakPhonemizer()
        self._chosen: tuple[str, object] | None = None

    def choose(self, voice: str) -> None:
        if self._chosen is not None and self._chosen == (voice, espeakbridge.get_phonemes(_PROBE)):
            return
        self._chosen = None
        try:
            espeakbridge.set_voice(voice)
        except (RuntimeError, ValueError) as error:
            raise EngineFailed(f"eSpeak has no language {voice!r}. Upgrade piper-tts.") from error
        self._chosen = (voice, espeakbridge.get_phonemes(_PROBE))


_selection = functools.cache(_VoiceSelection)
