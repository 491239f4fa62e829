"""Phonemes from the eSpeak NG in piper-tts, with the word that each belongs to."""

import functools
import threading
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

import piper.voice
import regex
from piper import espeakbridge
from piper.phonemize_espeak import ESPEAK_DATA_DIR
from rapidfuzz.distance import Levenshtein

from legato.errors import EngineFailed
from legato.events import Span

STRESS = frozenset("ˈˌ")
PUNCTUATION = frozenset(" .,;:!?。，、；：！？—…")

_WORD = regex.compile(r"\p{Han}\p{P}*|[^\s\p{Han}]+")
_LANGUAGE_SWITCH = regex.compile(r"\([^)]+\)")
_UNSPEAKABLE = regex.compile(r"[\p{Cc}\p{Cs}]")
# Differs between languages, and between the accents of English.
_PROBE = "water 17 bath"

# eSpeak has one voice for the whole process, which a user's own calls to piper-tts change too.
_lock: threading.Lock = getattr(piper.voice, "_ESPEAK_PHONEMIZER_LOCK", threading.Lock())


class WordPhonemes(NamedTuple):
    #: The word in the text, with any punctuation that is attached to it.
    span: Span
    #: One IPA code point each (NFD), with the marks and the space that follow the word. Maybe none.
    phonemes: tuple[str, ...]


def phonemize_words(text: str, espeak_voice: str) -> list[WordPhonemes]:
    """Read the text as a whole, and share its phonemes out among its words. Safe from any thread.

    A word is a Han character or what stands between spaces.
    """
    return share_out(text, _phonemize(text, espeak_voice), lambda word: _phonemize_word(word, espeak_voice))


def share_out(text: str, whole: Sequence[str], alone: Callable[[str], Sequence[str]]) -> list[WordPhonemes]:
    """Cut the phonemes of a whole text at its words, by comparing them with each word said alone.

    Counting spaces would not do: "for the" is read as one group, and "1234" as five.
    """
    words = list(_WORD.finditer(text))
    expected: list[str] = []
    starts = []
    for word in words:
        starts.append(len(expected))
        expected += [phoneme for phoneme in alone(word[0]) if phoneme not in STRESS]
        if expected and expected[-1] != " ":
            expected.append(" ")
    places = [place for place, phoneme in enumerate(whole) if phoneme not in STRESS]
    matches = _match(expected, [whole[place] for place in places])
    places.append(len(whole))
    cuts = [0]
    for start in starts[1:]:
        cuts.append(max(cuts[-1], _tidy(whole, places[matches[start]], cuts[-1])))
    ends = [*cuts[1:], len(whole)]
    return [
        WordPhonemes(word.span(), tuple(whole[cut:end]))
        for word, cut, end in zip(words, cuts, ends, strict=False)
    ]


def _match(expected: list[str], actual: list[str]) -> list[int]:
    """For each place in `expected`, and its end, the place in `actual`."""
    matches: list[int] = []
    for edit in Levenshtein.opcodes(expected, actual):
        matches += [min(edit.dest_start + n, edit.dest_end) for n in range(edit.src_end - edit.src_start)]
    return [*matches, len(actual)]


def _tidy(whole: Sequence[str], cut: int, previous: int) -> int:
    """Move a cut to a space close by, and keep marks with the sound that they change."""
    for near in (cut, cut + 1, cut - 1, cut - 2):
        if previous + 1 < near < len(whole) and whole[near - 1] == " ":
            return near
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
    with _lock:
        _selection().choose(voice)
        clauses = espeakbridge.get_phonemes(without_commands(text))
    parts = []
    for number, (phonemes, mark, _) in enumerate(clauses, 1):
        parts += [_LANGUAGE_SWITCH.sub("", phonemes), mark]
        # Chinese voices were trained on clauses that run together.
        if mark in (",", ":", ";") or (number < len(clauses) and (mark or voice != "cmn")):
            parts.append(" ")
    return unicodedata.normalize("NFD", "".join(parts))


class _Selection:
    """Setting the voice takes 2 ms, and checking that it is still set a hundredth of that."""

    def __init__(self) -> None:
        espeakbridge.initialize(str(ESPEAK_DATA_DIR))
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


_selection = functools.cache(_Selection)
