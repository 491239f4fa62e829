"""Turns pieces of text into spoken words and breaks, each as soon as more input cannot change it."""

from collections.abc import Mapping

from legato.errors import InvalidRequest
from legato.text.markup.stripper import MarkupStripper
from legato.text.stalls import ends_in_stop, looks_finished
from legato.text.tape import Prose
from legato.text.units import Break, SpokenWord, Strength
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
    ) -> None:
        if not isinstance(language, str | None):
            raise InvalidRequest('language must be a code such as "en" or "zh".', param="language")
        table = compile_pronunciations(pronunciations) if pronunciations else None
        self._prose = Prose()
        self._stripper = MarkupStripper(self._prose, markup)
        self._cursor = Cursor(self._prose, language)
        self._scanner = Scanner(self._cursor, markup, table)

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
        held = self._stripper.held
        whole_line = self._stripper.line_looks_whole and not held.strip()
        finished = whole_line or looks_finished(self._prose, held, self._cursor.context.words)
        return self.flush() if finished or (for_long and ends_in_stop(self._prose, held)) else []

    def finish(self) -> list[SpokenWord | Break]:
        return self.flush()

    def _read(self, piece: str, final: bool) -> None:
        self._prose.remember(piece)
        self._stripper.feed(piece, final)
        self._scanner.scan(final)
        self._prose.forget(self._stripper.offset)

    def _release(self) -> list[SpokenWord | Break]:
        output = self._cursor.output
        units, output.units = output.units, []
        return units
