"""The bytes of a text file or a pipe, as text, in whatever encoding people's editors save."""

import codecs
import re
from collections.abc import Iterable, Iterator

from legato.errors import InvalidRequest

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    ("\ufeff".encode("gb18030"), "gb18030"),
)
_DOCUMENTS = {
    b"%PDF-": "a PDF file",
    b"PK\x03\x04": "a ZIP file or a word processor's document",
    b"\xd0\xcf\x11\xe0": "a word processor's document",
    b"{\\rtf": "an RTF document",
}
_GUESSES = ("utf-8", "gb18030", "cp1252", "utf-16-le", "utf-16-be")
_PLAIN = re.compile(rb"[\t\n\v\f\r\x1a\x1b\x20-\x7e]*")
_CONTROL = re.compile(r"[\x00-\x06\x0e-\x19\x1c-\x1f]")
_UNUSUAL = re.compile(r"[^\t\n\r\x20-\x7e]")
_WESTERN_MARKS = "\xa0\xad‘’“”„–—…•€£¥¢°±×÷§©®™«»¿¡·½¼¾²³µºª"
_WESTERN_WORD = re.compile(r"[^\W\d_ºªµ²³½¼¾]+")
#: Bytes after the first doubtful one that are enough to choose by.
_SAMPLE = 1024
_HINT = "Name its encoding with --encoding, or save it as UTF-8."


def decode_chunks(chunks: Iterable[bytes], encoding: str | None = None) -> Iterator[str]:
    """Decode a stream. ASCII and UTF-8 pass at once; other encodings wait until the bytes show which it is.

    Raises `InvalidRequest` for bytes that are not text, or whose encoding cannot be told.
    """
    return _decode(chunks, _Decoder(None if encoding is None else _codec(encoding)))


def _decode(chunks: Iterable[bytes], decoder: "_Decoder") -> Iterator[str]:
    for chunk in chunks:
        yield from filter(None, decoder.feed(chunk, final=False))
    yield from filter(None, decoder.feed(b"", final=True))


def _codec(encoding: str) -> str:
    try:
        b"\0\0\0\0".decode(encoding, "ignore")
    except (LookupError, ValueError):
        raise InvalidRequest(
            f"{encoding!r} is not a text encoding. Give --encoding one such as utf-8, gb18030 or cp1252.",
            param="encoding",
        ) from None
    return codecs.lookup(encoding).name


class _Decoder:
    def __init__(self, encoding: str | None) -> None:
        self._named = encoding
        self._encoding = ""
        self._decoder: codecs.IncrementalDecoder | None = None
        self._held = b""
        #: The last plain bytes that were passed on: the start of the word that a doubtful byte is in.
        self._passed = b""
        self._line = 1

    def feed(self, chunk: bytes, final: bool) -> Iterator[str]:
        self._held += chunk
        if self._decoder is None:
            if not self._passed and not self._read_start(final):
                return
            if self._decoder is None:
                yield self._pass_plain()
                if not (self._held and self._guess(final)):
                    return
        yield self._decode_held(final)

    def _use(self, encoding: str) -> None:
        self._encoding, self._decoder = encoding, codecs.getincrementaldecoder(encoding)()

    def _read_start(self, final: bool) -> bool:
        """Look for a byte order mark or a document's signature; False if it takes more bytes to tell."""
        held = self._held
        signatures = [*(mark for mark, _ in _MARKS), *_DOCUMENTS]
        if not final and (len(held) < 2 or any(s != held and s.startswith(held) for s in signatures)):
            return False
        for signature, kind in _DOCUMENTS.items():
            if held.startswith(signature) and not self._named:
                raise InvalidRequest(
                    f"The input is {kind}, not plain text. Save it as text first.", param="text"
                )
        mark, marked = next((entry for entry in _MARKS if held.startswith(entry[0])), (b"", ""))
        if marked and (not self._named or marked.startswith(self._named.removesuffix("-sig"))):
            self._held = held[len(mark) :]
            self._use(marked)
        elif self._named:
            self._use(self._named + "-le" * (self._named in ("utf-16", "utf-32")))
        return True

    def _pass_plain(self) -> str:
        plain = _PLAIN.match(self._held)
        count = plain.end() if plain else 0
        # In UTF-16 the first characters may be made of bytes that look plain.
        if not self._passed and count < min(len(self._held), 16):
            return ""
        text, self._held = self._held[:count], self._held[count:]
        self._passed = (self._passed + text)[-16:]
        self._line += text.count(b"\n")
        return text.decode("ascii")

    def _guess(self, final: bool) -> bool:
        """Choose the encoding of the held bytes; False if it takes more of them to tell."""
        sample = self._held[:_SAMPLE]
        enough = final or len(sample) == _SAMPLE
        whole = final and len(self._held) <= _SAMPLE
        texts = {
            encoding: text
            for encoding in (_GUESSES[:3] if self._passed else _GUESSES)
            if (text := _try(self._passed + sample, encoding, whole)) is not None
        }
        if "utf-8" in texts and (enough or not texts["utf-8"].isascii()):
            if not _may_be_chinese(texts):
                self._use("utf-8")
                return True
            if not enough and len(sample) < 12:
                return False
        scores = {encoding: _likelihood(text, encoding) for encoding, text in texts.items()}
        best = max(scores, key=scores.__getitem__, default="")
        if not enough and not (best and self._is_clear(sample, scores, best)):
            return False
        if not best or scores[best] < 0.6:
            if _CONTROL.search(sample.decode("latin-1")):
                raise self._not_text()
            raise InvalidRequest(f"Cannot tell the encoding of line {self._line}. {_HINT}", param="encoding")
        self._use(best)
        return True

    def _is_clear(self, sample: bytes, scores: dict[str, float], best: str) -> bool:
        rival = max((score for encoding, score in scores.items() if encoding != best), default=0)
        return len(sample) >= 24 and scores[best] > 0.9 and rival < 0.5

    def _decode_held(self, final: bool) -> str:
        assert self._decoder is not None
        held, self._held = self._held, b""
        try:
            text = self._decoder.decode(held, final)
        except UnicodeError as error:
            good = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            line = self._line + good.decode(self._encoding, "ignore").count("\n")
            fix = "Check --encoding." if self._named else _HINT
            raise InvalidRequest(
                f"Line {line} is not valid {self._encoding}. {fix}", param="encoding"
            ) from None
        if "\0" in text:
            raise self._not_text()
        self._line += text.count("\n")
        return text

    def _not_text(self) -> InvalidRequest:
        return InvalidRequest(
            "The input is binary data, not text. If it is text, name its encoding with --encoding.",
            param="encoding",
        )


def _try(data: bytes, encoding: str, whole: bool) -> str | None:
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(data, whole)
    except UnicodeError:
        return None
    return None if _CONTROL.search(text) else text


def _may_be_chinese(texts: dict[str, str]) -> bool:
    """A few characters of GB18030 can be valid UTF-8 by chance, as two-byte letters that Latin text lacks."""
    unusual = _UNUSUAL.findall(texts["utf-8"])
    by_chance = all("\x80" <= character < "\u0800" for character in unusual)
    return by_chance and "gb18030" in texts and _likelihood(texts["gb18030"], "gb18030") > 0.9


def _likelihood(text: str, encoding: str) -> float:
    """The share of the characters beyond ASCII that text in this encoding usually has."""
    if encoding == "utf-8":
        return _utf8_likelihood(text)
    if encoding == "cp1252":
        return _western_likelihood(text)
    if encoding == "gb18030":
        return _chinese_likelihood(text)
    usual = sum(c < "\u0500" or "\u2000" <= c < "\u3100" or c > "\uff00" or _is_common_han(c) for c in text)
    share = usual / len(text) if text else 0
    # Any bytes decode as UTF-16, so text that does not use them in pairs must be very convincing.
    return share if share > 0.9 else 0


def _utf8_likelihood(text: str) -> float:
    """Letters of one alphabet are real; a jumble of alphabets is chance."""
    blocks = {max(ord(c) >> 7, 2) if c < "\u0180" else ord(c) >> 8 for c in _UNUSUAL.findall(text)}
    odd = any("\u0180" <= c < "\u0386" or "\u0460" <= c < "\u0490" or "\u0500" <= c < "\u0531" for c in text)
    return 1.1 if len(blocks) == 1 and not odd else 0.7


def _is_common_han(character: str) -> bool:
    """Whether it is among the commonest few thousand, simplified or traditional."""
    simplified, traditional = character.encode("gb2312", "ignore"), character.encode("big5", "ignore")
    return b"\xb0" <= simplified < b"\xd8" or b"\xa4\x40" <= traditional < b"\xc6\x80"


def _chinese_likelihood(text: str) -> float:
    score, count = 0.0, 0
    for found in _UNUSUAL.finditer(text):
        character, around = found[0], text[max(0, found.start() - 1) : found.end() + 1]
        count += 1
        # An accent or a curly quote and the letter after it decode as one stray character in a Latin word.
        stray = all(c.isascii() for c in around if c != character) and any(
            c.isalpha() for c in around if c != character
        )
        if _is_common_han(character):
            score += 0.3 if stray else 1
        elif (
            len(character.encode("gb18030")) == 4 or character in "，。、！？：；“”‘’（）《》【】…—·～￥％℃　"
        ):
            score += 1
        elif "\uff00" < character < "\uff5f" or character in "éèáàüóíú":
            score += 0.8
    return score / count if count else 0


def _western_likelihood(text: str) -> float:
    unusual = _UNUSUAL.findall(text)
    score = sum(
        found[0].isspace() or len(found[0]) < 3 or all(c in "‘’“”–—…\xa0" for c in found[0])
        for found in re.finditer(f"[{_WESTERN_MARKS}]+", text)
        for _ in found[0]
    )
    for word in _WESTERN_WORD.findall(text):
        accents = len(_UNUSUAL.findall(word))
        cased = word.islower() or word.isupper() or word[1:].islower()
        if cased and (accents * 3 <= len(word) * 2 or word in "àéèÀÉÈåíóáöÅ"):
            score += accents
    return 0.99 * score / len(unusual) if unusual else 0
