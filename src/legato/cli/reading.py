"""The text that a command is given: its arguments, a file, or standard input."""

import os
import stat
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from legato.charsets import decode_chunks
from legato.cli.messages import tell
from legato.errors import InvalidRequest

_READ_BYTES = 1 << 20
_DOCUMENTS = {
    b"%PDF-": "a PDF file",
    b"PK\x03\x04": "a ZIP file or a word processor's document",
    b"\xd0\xcf\x11\xe0": "a word processor's document",
    b"{\\rtf": "an RTF document",
}


def read_text(words: Sequence[str] | None, file: Path | None, encoding: str | None) -> str | Iterator[str]:
    """An argument or a file gives one string, so that both sound the same. A pipe gives its pieces."""
    if words and file:
        raise InvalidRequest("Give the text or -f FILE, not both.")
    if words and list(words) != ["-"]:
        # Bytes that the locale cannot decode reach Python as lone surrogates.
        text = " ".join(words)
        undecoded = any("\ud800" <= character <= "\udfff" for character in text)
        return "".join(decode_chunks([os.fsencode(text)], encoding)) if undecoded else text
    descriptor, name = _open(file)
    if os.isatty(descriptor):
        tell(f"Type the text, and end it with {'Ctrl-Z and Enter' if os.name == 'nt' else 'Ctrl-D'}.")
    is_whole = stat.S_ISREG(os.fstat(descriptor).st_mode)
    chunks = _chunks(descriptor, name)
    pieces = decode_chunks(chunks if encoding else _unless_a_document(chunks), encoding)
    return "".join(pieces) if is_whole else pieces


def _open(file: Path | None) -> tuple[int, str]:
    if file is None or str(file) == "-":
        if sys.stdin is None:
            raise InvalidRequest("There is no text. Give it as an argument, with -f FILE or through a pipe.")
        return os.dup(sys.stdin.fileno()), "standard input"
    try:
        with file.open("rb", buffering=0) as opened:
            return os.dup(opened.fileno()), str(file)
    except OSError as error:
        raise InvalidRequest(f"Cannot read {file}: {error.strerror}.") from None


def _chunks(descriptor: int, name: str) -> Iterator[bytes]:
    # Unbuffered: a piece must not wait for more, and Python cannot exit while a thread is in a buffered read.
    try:
        while chunk := os.read(descriptor, _READ_BYTES):
            yield chunk
    except OSError as error:
        raise InvalidRequest(f"Cannot read {name}: {error.strerror}.") from None
    finally:
        os.close(descriptor)


def _unless_a_document(chunks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(chunks, b"")
    for signature, kind in _DOCUMENTS.items():
        if first.startswith(signature):
            raise InvalidRequest(f"The input is {kind}, not plain text. Save it as text first.", param="text")
    yield first
    yield from chunks
