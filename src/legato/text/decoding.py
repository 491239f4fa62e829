"""Bytes of a text file or a pipe, as text."""

import codecs
from collections.abc import Iterable, Iterator


def decode_chunks(chunks: Iterable[bytes], encoding: str | None = None) -> Iterator[str]:
    return codecs.iterdecode(chunks, encoding or "utf-8-sig")
