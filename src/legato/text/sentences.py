"""`legato.split`: the sentences of a text, as they would be spoken."""

import io
import logging
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from legato.errors import InvalidRequest
from legato.events import Skipped, Span
from legato.text.reader import TextReader
from legato.text.units import Break, SpokenWord, Strength

logger = logging.getLogger("legato.text")

_SLICE = 4096
#: What comes between two sentences and belongs to neither: earlier lines, and a hidden block.
_BETWEEN = re.compile(r".*(?:[\n\r\f\u2028\u2029\ufeff]|</\w+>|-->)\s*|\s*", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Sentence:
    #: The sentence as it is written, with its markup.
    text: str
    #: What an engine is given to say.
    spoken: str
    #: Where `text` lies in all the text given.
    span: Span


def split(
    text: str | Iterable[str],
    *,
    language: str | None = None,
    markup: bool = True,
    pronunciations: Mapping[str, str] | None = None,
    ssml: bool = False,
    skip: Collection[str] = (),
) -> Iterator[Sentence]:
    """Yield each sentence of `text`, a string or its pieces, as soon as it is whole. Needs no model."""
    if isinstance(text, bytes | bytearray) or not isinstance(text, Iterable):
        raise InvalidRequest(f"Text must be a string or strings, not {type(text).__name__}.", param="text")
    pieces = (text[n : n + _SLICE] for n in range(0, len(text), _SLICE)) if isinstance(text, str) else text
    return _sentences(pieces, TextReader(language, markup, pronunciations, ssml=ssml, skip=skip))


def _sentences(pieces: Iterable[str], reader: TextReader) -> Iterator[Sentence]:
    builder = _SentenceBuilder()
    for piece in pieces:
        units = reader.feed(piece)
        _log_faults(reader)
        yield from builder.add(piece, units)
    units = reader.finish()
    _log_faults(reader)
    yield from builder.add("", units)


def _log_faults(reader: TextReader) -> None:
    while reader.directions:
        if isinstance(fault := reader.directions.popleft().order, Skipped):
            logger.warning("Characters %d to %d were skipped: %s", *fault.span, fault.reason)


class _SentenceBuilder:
    def __init__(self) -> None:
        #: The source from `_offset` on; all before `_done` is in sentences already.
        self._source = io.StringIO(newline="")
        self._offset = self._done = self._first_word = 0
        self._spoken = ""

    def add(self, piece: str, units: list[SpokenWord | Break]) -> Iterator[Sentence]:
        self._source.seek(0, io.SEEK_END)
        self._source.write(piece)
        for unit in units:
            if isinstance(unit, SpokenWord):
                if not self._spoken:
                    self._first_word = unit.span[0]
                self._spoken += " " + unit.spoken if unit.spaced and self._spoken else unit.spoken
            elif self._spoken:
                self._spoken += unit.mark
                if unit.strength >= Strength.SENTENCE:
                    yield self._close(unit.end)
        if self._done - self._offset > _SLICE:
            self._source.seek(self._done - self._offset)
            self._source, self._offset = io.StringIO(self._source.read(), newline=""), self._done

    def _close(self, end: int) -> Sentence:
        self._source.seek(self._done - self._offset)
        written = self._source.read(end - self._done)
        between = _BETWEEN.match(written, 0, self._first_word - self._done)
        skipped = between.end() if between else 0
        text, start = written[skipped:].rstrip(), self._done + skipped
        sentence = Sentence(text, self._spoken, (start, start + len(text)))
        self._done, self._spoken = end, ""
        return sentence
