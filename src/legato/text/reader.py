"""Turns pieces of text into spoken words and breaks, each as soon as more input cannot change it."""

import functools
from collections import deque
from collections.abc import Collection, Mapping

from legato.errors import InvalidRequest
from legato.text.directions.director import Director, check_skip
from legato.text.directions.ssml import DirectionLimits, SsmlReader
from legato.text.directions.wording import Wordings
from legato.text.markup.stripper import MarkupStripper
from legato.text.stalls import ends_in_stop, looks_finished
from legato.text.tape import Prose
from legato.text.units import Break, Direction, SpokenWord, Strength
from legato.text.words.cursor import Cursor
from legato.text.words.pronunciations import compile_pronunciations
from legato.text.words.scanner import Scanner

#: A long piece is read in slices, so that the buffers stay small.
_SLICE = 1024


class TextReader:
    """Feed it text in pieces of any size. Only `flush` and `stalled` make the output depend on the cuts."""

    def __init__(
        self,
        language: str | None = None,
        markup: bool = True,
        pronunciations: Mapping[str, str] | None = None,
        *,
        ssml: bool = False,
        skip: Collection[str] = (),
        limits: DirectionLimits | None = None,
    ) -> None:
        if not isinstance(language, str | None):
            raise InvalidRequest('language must be a code such as "en" or "zh".', param="language")
        if not isinstance(ssml, bool):
            raise InvalidRequest("ssml must be true or false.", param="ssml")
        skip = check_skip(skip)
        #: In the order of the source. Each is here before the words that follow it are released.
        self.directions: deque[Direction] = deque()
        table = compile_pronunciations(pronunciations) if pronunciations else None
        self._prose = Prose()
        self._cursor = Cursor(self._prose, language)
        self._ssml = wordings = None
        if ssml:
            wordings = Wordings(
                self._cursor, table, self._settle, functools.partial(_read_apart, pronunciations)
            )
            self._ssml = SsmlReader(
                self.directions, wordings, self._settle, markup, limits or DirectionLimits()
            )
        self._director = Director(self._ssml, skip, markup) if ssml or skip else None
        self._stripper = MarkupStripper(self._prose, markup, self._director)
        self._scanner = Scanner(self._cursor, markup, wordings or table)

    def feed(self, piece: str) -> list[SpokenWord | Break]:
        if not isinstance(piece, str):
            raise InvalidRequest(f"Text must be a string, not {type(piece).__name__}.", param="text")
        for start in range(0, len(piece), _SLICE):
            self._read(piece[start : start + _SLICE], final=False)
        return self._release()

    def flush(self) -> list[SpokenWord | Break]:
        """Release all that is held, and close the sentence. More text may follow."""
        self._read("", final=True)
        self._cursor.output.pause(Strength.SENTENCE, "", self._stripper.end)
        return self._release()

    def stalled(self, *, for_long: bool = False) -> list[SpokenWord | Break]:
        """The text has stopped coming: release the sentence if it looks finished.

        After a pause `for_long`, sentence punctuation is enough, though `42.` could have become `42.5`.
        """
        if self._director and self._director.waiting:
            # Half a tag is not words, but the sentence before it may be whole.
            if looks_finished(self._prose, "", self._cursor.context.words):
                self._settle()
            return self._release()
        held = self._stripper.held
        whole_line = self._stripper.line_looks_whole and not held.strip()
        finished = whole_line or looks_finished(self._prose, held, self._cursor.context.words)
        return self.flush() if finished or (for_long and ends_in_stop(self._prose, held)) else []

    def finish(self) -> list[SpokenWord | Break]:
        units = self.flush()
        if self._ssml:
            self._ssml.finish()
        return units

    def _settle(self) -> None:
        self._scanner.scan(final=True)

    def _read(self, piece: str, final: bool) -> None:
        self._prose.remember(piece)
        self._stripper.feed(piece, final)
        self._scanner.scan(final)
        self._prose.forget(self._stripper.offset)

    def _release(self) -> list[SpokenWord | Break]:
        output = self._cursor.output
        units, output.units = output.units, []
        return self._ssml.apply(units) if self._ssml else units


def _read_apart(pronunciations: Mapping[str, str] | None, text: str, language: str) -> str:
    reader, said, mark = TextReader(language, True, pronunciations), "", ""
    for unit in reader.feed(text) + reader.finish():
        if isinstance(unit, SpokenWord):
            said, mark = said + mark + " " * unit.spaced + unit.spoken, ""
        else:
            mark += unit.mark
    return said
