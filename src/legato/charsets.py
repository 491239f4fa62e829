"""Bytes as text. chardet names the encoding; this module only keeps a pipe flowing meanwhile."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from legato.errors import InvalidRequest

UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
#: With more candidates, chardet mistakes short Western and Chinese texts for other languages.
_ENCODINGS = (*UNICODE, "gb18030", "cp1252", "big5", "cp932")
_ASCII = re.compile(rb"[\a-\r\x1a\x1b -\x7f]*")
#: How many bytes a pipe may hold back for chardet to tell the legacy encodings apart.
_SAMPLE = 256
_FIX = "Name its encoding with --encoding, or save it as UTF-8 text."


def decode_chunks(
    chunks: Iterable[bytes], encoding: str | None = None, *, among: Sequence[str] = _ENCODINGS
) -> Iterator[str]:
    """Raises `InvalidRequest` for bytes that are not text in `encoding`, or else in one of `among`."""
    try:
        if encoding is not None:
            b"\0\0\0\0".decode(encoding, "ignore")
    except (LookupError, ValueError):
        raise InvalidRequest(
            f"{encoding!r} is not a text encoding. Give --encoding one such as utf-8, gb18030 or cp1252.",
            param="encoding",
        ) from None
    return filter(None, _decode(chunks, encoding, 1) if encoding else _detect_and_decode(iter(chunks), among))


def _detect_and_decode(chunks: Iterator[bytes], among: Sequence[str]) -> Iterator[str]:
    context, held, line = b"", b"", 1
    for chunk in chunks:
        held += chunk
        # ASCII reads alike in every candidate but UTF-16, which has zero bytes, so it need not wait.
        if b"\0" not in held and (plain := _ASCII.match(held)) and plain[0]:
            yield plain[0].decode()
            # The space keeps chardet from taking a word such as "BMW" for the signature of a file format.
            context, held = b" " + (context + plain[0])[-_SAMPLE:], held[plain.end() :]
            line += plain[0].count(b"\n")
        is_enough = len(held) >= _SAMPLE or held.endswith(b"\n")
        if is_enough or (len(held) > 2 and _detect(context + held, among) in UNICODE):
            break
    if held:
        encoding = _detect(context + held, among)
        if encoding is None or encoding == "ascii":
            raise InvalidRequest(
                f"Line {line} is binary data, or in an unknown encoding. {_FIX}", param="encoding"
            )
        yield from _decode(chain([held], chunks), encoding, line)


def _detect(data: bytes, among: Sequence[str]) -> str | None:
    import chardet  # It is slow to import, and ASCII never needs it.

    found = chardet.detect(
        data, include_encodings=["ascii", *among], no_match_encoding="ascii", compat_names=False
    )
    return found["encoding"]


def _decode(chunks: Iterable[bytes], encoding: str, line: int) -> Iterator[str]:
    started = False
    try:
        for text in codecs.iterdecode(chunks, encoding):
            if "\0" in text:
                raise InvalidRequest(f"The input is binary data, not {encoding}. {_FIX}", param="encoding")
            yield text if started else text.removeprefix("\ufeff")
            started, line = True, line + text.count("\n")
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].decode(encoding, "ignore").count("\n")
        raise InvalidRequest(f"Line {line} is not valid {encoding}. {_FIX}", param="encoding") from None
