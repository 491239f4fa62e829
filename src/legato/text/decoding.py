"""The bytes of a text file or a pipe, as text, in whatever encoding people's editors save."""

import codecs
import re
from collections.abc import Iterable, Iterator

from legato.errors import InvalidRequest
from legato.text.likelihood import likelihood, may_be_chinese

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
        if not self._passed and (count < min(len(self._held), 16) or b"\0" in self._held[:_SAMPLE]):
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
        scores = {encoding: likelihood(text, encoding) for encoding, text in texts.items()}
        if "utf-8" in texts and _is_utf8(texts["utf-8"], texts.get("gb18030"), scores["utf-8"], enough):
            self._use("utf-8")
            return True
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


def _is_utf8(text: str, as_gb18030: str | None, score: float, enough: bool) -> bool:
    """Whether valid UTF-8 can be trusted yet. A live pipe must not wait past the end of a word."""
    if text.isascii():
        return enough
    if not may_be_chinese(text, as_gb18030):
        return True
    return score > 1 and (text[-1].isascii() or sum(not c.isascii() for c in text) > 5)


def _try(data: bytes, encoding: str, whole: bool) -> str | None:
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(data, whole)
    except UnicodeError:
        return None
    return None if _CONTROL.search(text) else text
