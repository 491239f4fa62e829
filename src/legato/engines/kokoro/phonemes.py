"""Text to Kokoro's symbols, each with the word that it belongs to."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from legato.engines.espeak import GivenIpa, phonemize_words
from legato.events import Span

#: A symbol's place is its id. "_" marks the ids that are not used.
_VOCABULARY = (
    '_;:,.!?__—…"()“” \u0303ʣʥʦʨᵝꭧAI_____O_Q_ST__W_Yᵊabcdef_hijklmnopqrstuvwxyzɑɐɒæ__βɔɕç_ɖðʤə_ɚɛɜ__ɟ_ɡ______'
    "ɥ_ɨɪʝ______ɯɰŋɳɲɴø_ɸθœ__ɹ_ɾɻ_ʁɽʂʃʈʧ_ʊʋ_ʌɣɤ_χʎ___ʒʔ_______ˈˌː___ʰ_ʲ____↓_→↗↘___ᵻ"
)
IDS = {symbol: place for place, symbol in enumerate(_VOCABULARY) if symbol != "_"}
MARKS = frozenset(";:,.!?—…")
_SILENT = MARKS | frozenset(' "()“”')

# Kokoro was trained with one symbol for each diphthong and affricate, and without some of eSpeak's detail.
_ENGLISH = {
    "aɪ": "I", "aʊ": "W", "eɪ": "A", "ɔɪ": "Y", "tʃ": "ʧ", "dʒ": "ʤ", "ɚ": "əɹ", "ɚɹ": "əɹ", "r": "ɹ",
    "x": "k", "ç": "k", "ɬ": "l", "n\u0329": "ᵊn", "l\u0329": "ᵊl", "ʲ": "", "\u0303": "",
}  # fmt: skip
_RESPELLINGS = {
    "en-us": _ENGLISH | {"oʊ": "O", "o": "ɔ", "ɜː": "ɜɹ", "ɜːɹ": "ɜɹ", "ː": "", "ɾ": "T", "ʔ": "t"},
    "en": _ENGLISH | {"əʊ": "Q", "eə": "ɛː", "iə": "ɪə"},
}
_KNOWN = IDS.keys() | _ENGLISH.keys()
_SOUNDS = {
    accent: regex.compile("|".join([*sorted(table, key=len, reverse=True), "."]))
    for accent, table in _RESPELLINGS.items()
}
_IPA = {"A": "eɪ", "I": "aɪ", "W": "aʊ", "Y": "ɔɪ", "O": "oʊ", "Q": "əʊ", "T": "ɾ", "ᵊ": "ə"}
_IPA |= {"→": "˥", "↗": "˧˥", "↓": "˧˩˧", "↘": "˥˩"}
_WITHOUT_MARKS = regex.compile(r"[^\p{P}](.*[^\p{P}])?")

# A piece sounds only when all of it is made, and takes memory in proportion. A token lasts about 60 ms.
#: A longer piece is cut at punctuation, if there is any.
_LONG_PIECE = 120
#: A longer piece is cut even between two words. The model's own limit is 510.
_LONGEST_PIECE = 220
_SHORTEST_PIECE = 25


class PhonemeToken(NamedTuple):
    symbol: str
    #: The word in the text. None for spaces and punctuation.
    word: Span | None = None

    @property
    def ipa(self) -> str:
        return _IPA.get(self.symbol, self.symbol)


def tokens_of(symbols: str, word: Span | None) -> list[PhonemeToken]:
    """Symbols that Kokoro does not have are left out."""
    return [PhonemeToken(symbol, None if symbol in _SILENT else word) for symbol in symbols if symbol in IDS]


def read_english(
    text: str, *, british: bool = False, offset: int = 0, ipa: GivenIpa = ()
) -> list[PhonemeToken]:
    """`offset` is where this text starts in the one that the spans refer to."""
    accent = "en" if british else "en-us"
    table = _RESPELLINGS[accent]
    tokens = []
    for span, phonemes in phonemize_words(text, accent, ipa=ipa, known=_KNOWN):
        start, end = bare.span() if (bare := _WITHOUT_MARKS.search(text, *span)) else span
        symbols = "".join(table.get(sound, sound) for sound in _SOUNDS[accent].findall("".join(phonemes)))
        tokens += tokens_of(symbols, (offset + start, offset + end))
    return tokens


def pieces(tokens: Sequence[PhonemeToken]) -> Iterator[Sequence[PhonemeToken]]:
    """The tokens in pieces for the model, cut as near the middle as they allow. None is without a word."""
    first = next((place for place, token in enumerate(tokens) if token.word), len(tokens))
    end = len(tokens)
    while end > first and tokens[end - 1].symbol == " ":
        end -= 1
    tokens = tokens[first:end]
    places = range(_SHORTEST_PIECE, len(tokens) - _SHORTEST_PIECE)
    gaps = [place for place in places if tokens[place].symbol == " "]
    cuts = [place for place in gaps if tokens[place - 1].symbol in MARKS and len(tokens) > _LONG_PIECE]
    if not cuts and len(tokens) > _LONGEST_PIECE:
        cuts = (
            [place for place in gaps if tokens[place - 1].word != tokens[place + 1].word] or gaps or [*places]
        )
    if cuts:
        cut = min(cuts, key=lambda place: abs(2 * place - len(tokens)))
        yield from pieces(tokens[:cut])
        yield from pieces(tokens[cut:])
    elif tokens:
        yield tokens
