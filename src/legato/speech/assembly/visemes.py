"""Mouth shapes, from an engine's phonemes or from spelling."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable

from legato.events import Viseme

SILENCE = "sil"

# The capitals are Kokoro's symbols for diphthongs and the flap.
_BY_PHONEME = {
    symbol: name
    for name, symbols in {
        "PP": "pbmɱɓ",
        "FF": "fvɸβʋ",
        "TH": "θð",
        "DD": "tdɾʈɖT",
        "kk": "kgɡŋxɣqχcɟç",
        "CH": "ʃʒʧʤʂʐɕʑꭧʨʥ",
        "SS": "szʦʣ",
        "nn": "nlɫɭɲɳʎɬ",
        "RR": "rɹɚɝɻʁʀɽ",
        "aa": "aɑæʌɐäIW",
        "E": "eɛəɜɤɘᵊA",
        "I": "iɪjɨᵻɯ",
        "O": "oɔɒøœɵOQY",
        "U": "uʊwyɥʉʏʍ",
    }.items()
    for symbol in symbols
}
#: Stress marks and breathy sounds take the shape of what follows them; length and tone marks do not.
_ANTICIPATING = frozenset("ˈˌhɦʔ")

# Longer spellings come first. An empty shape is a silent letter.
_SPELLINGS = {
    "en": {
        "tion": "CH E nn", "sion": "CH E nn", "ture": "CH RR", "ough": "O", "eigh": "E I", "igh": "aa I",
        "tch": "CH", "dge": "CH", "ch": "CH", "sh": "CH", "th": "TH", "ph": "FF", "wh": "U", "ng": "kk",
        "qu": "kk U", "kn": "nn", "wr": "RR", "gh": "", "ce": "SS E", "ci": "SS I", "cy": "SS I",
        "ee": "I", "ea": "I", "ie": "I", "oo": "U", "ew": "U", "ue": "U", "ou": "aa U", "ow": "O U",
        "oa": "O", "oi": "O I", "oy": "O I", "au": "O", "aw": "O", "ai": "E I", "ay": "E I",
        "er": "RR", "ir": "RR", "ur": "RR", "x": "kk SS", "j": "CH", "c": "kk", "y": "I", "h": "",
    },
    "zh": {
        "zh": "CH", "ch": "CH", "sh": "CH", "ng": "kk", "ian": "I E nn", "ong": "U kk", "iu": "I O U",
        "ui": "U E I", "ao": "aa O", "j": "CH", "q": "CH", "x": "CH", "c": "SS", "h": "kk", "y": "I",
        "v": "U",
    },
}  # fmt: skip
_PATTERNS = {language: re.compile("|".join([*table, "."])) for language, table in _SPELLINGS.items()}
_VOWELS = frozenset(("aa", "E", "I", "O", "U"))
_SILENT_E = re.compile(r"(?<=[aeiouy][^aeiouy ])e\b")
_HAN = re.compile(r"([\u3400-\u9fff]+)")


def from_phonemes(phonemes: Iterable[tuple[str, float, float]]) -> list[Viseme]:
    """Visemes with the phonemes' own times."""
    visemes: list[Viseme] = []
    pending: float | None = None
    for symbol, start, end in phonemes:
        name = next((_BY_PHONEME[part] for part in reversed(symbol) if part in _BY_PHONEME), None)
        if name is None and (not visemes or pending is not None or symbol in _ANTICIPATING):
            pending = start if pending is None else pending
            continue
        start, pending = start if pending is None else pending, None
        # The stop of "tʃ" and "dʒ" is made with the lips already forward.
        if visemes and (name in (None, visemes[-1].name) or (name, visemes[-1].name) == ("CH", "DD")):
            previous = visemes.pop()
            name, start = name or previous.name, previous.start
        visemes.append(Viseme(name or SILENCE, start, end))
    return visemes


def from_spelling(spoken: str, start: float, end: float) -> list[Viseme]:
    """Visemes spread over a word's time, with vowels held the longer."""
    visemes, length = [], end - start
    for name, share_left in _shares(spoken):
        visemes.append(Viseme(name, start, start := end - share_left * length))
    return visemes


@functools.lru_cache(4096)
def _shares(spoken: str) -> tuple[tuple[str, float], ...]:
    """Each shape, and the share of the word that is left after it."""
    names = _shapes(spoken)
    ends = list(itertools.accumulate(1.7 if name in _VOWELS else 1.0 for name in names))
    return tuple((name, 1 - end / ends[-1]) for name, end in zip(names, ends, strict=True))


def _shapes(spoken: str) -> tuple[str, ...]:
    names: list[str] = []
    for index, run in enumerate(_HAN.split(spoken)):
        language = "zh" if index % 2 else "en"
        letters = pinyin(run) if index % 2 else _SILENT_E.sub("", unicodedata.normalize("NFKD", run.lower()))
        for spelling in _PATTERNS[language].findall(letters):
            for name in _SPELLINGS[language].get(spelling, _BY_PHONEME.get(spelling, "")).split():
                if names[-1:] != [name]:
                    names.append(name)
    # In other scripts the mouth at least opens and closes.
    return tuple(names) or ("DD", "aa") * max(1, len(spoken) // 2)


def pinyin(han: str) -> str:
    # Its tables take 0.2 s and 50 MB, which English does not need.
    from pypinyin import lazy_pinyin

    return " ".join(lazy_pinyin(han))
