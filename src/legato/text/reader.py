"""Turns pieces of text into spoken words and breaks, each as soon as more input cannot change it."""

import re
from collections.abc import Mapping

from legato.errors import InvalidRequest
from legato.text.markup import MarkupStripper
from legato.text.pronunciations import compile_pronunciations
from legato.text.readings.abbreviations import is_unfinished
from legato.text.scanner import Scanner
from legato.text.tape import Prose
from legato.text.units import Break, SpokenWord, Strength
from legato.text.vocabulary import TERMINALS

#: A long piece is read in slices, so that the buffers stay small.
_SLICE = 1024
_MAY_GO_ON = re.compile(r"(?:.*[^\d.,:])?(?:\d{1,3}(?:,\d{3})*|\d{5,}|(?:\d+\.){2}\d+|(?<=v)\d+\.\d+)")
_YEAR = re.compile(r"(?<![\d$£€])(?:1[5-9]|20)\d\d$")


class TextReader:
    """Feed it text in pieces of any size. Short of `flush` and `stalled`, the cuts change nothing."""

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
        self._scanner = Scanner(self._prose, language, markup, table)

    def feed(self, piece: str) -> list[SpokenWord | Break]:
        if not isinstance(piece, str):
            raise InvalidRequest(f"Text must be a string, not {type(piece).__name__}.", param="text")
        for start in range(0, len(piece), _SLICE):
            self._read(piece[start : start + _SLICE], final=False)
        return self._release()

    def flush(self) -> list[SpokenWord | Break]:
        """Release all that is held, and close the sentence. More text may follow."""
        self._read("", final=True)
        self._scanner.output.pause(Strength.SENTENCE, "", self._stripper.end)
        return self._release()

    def stalled(self) -> list[SpokenWord | Break]:
        """The writer has paused: release a sentence that looks finished, or nothing."""
        return self.flush() if self._looks_finished() else []

    def finish(self) -> list[SpokenWord | Break]:
        return self.flush()

    def _read(self, piece: str, final: bool) -> None:
        self._prose.remember(piece)
        self._stripper.feed(piece, final)
        self._scanner.scan(final)
        self._prose.forget(self._stripper.offset)

    def _release(self) -> list[SpokenWord | Break]:
        output = self._scanner.output
        units, output.units = output.units, []
        return units

    def _looks_finished(self) -> bool:
        held = self._stripper.held
        if held.strip("*_`~ \t\r\n"):
            return False
        if self._stripper.line_looks_whole:
            return True
        tail = self._prose.before(len(self._prose.text))
        last = tail.rstrip(" ")
        while last and not last[-1].isalnum() and last[-1] not in TERMINALS:
            last = last[:-1]
        stem = last.rstrip(TERMINALS)
        if stem == last or self._prose.position == len(self._prose.text):
            return False
        word, marks = re.split(r"[\s(\"“\x1f]|[^\x00-\u2000]", stem)[-1], last[len(stem) :]
        if marks != ".":
            return marks != ".." and not ("://" in word and tail == last)
        words_before = self._scanner.context.words
        if word[-1:].isdigit():
            if not words_before and word.isdigit() and stem.rstrip("0123456789")[-1:] in "\n\f":
                return False  # The number of a list item.
            return tail != last or bool(held) or bool(_YEAR.search(word)) or not _MAY_GO_ON.fullmatch(word)
        if tail == last and not held and ("://" in word or "@" in word or word.startswith("www.")):
            return word.endswith((".com", ".org", ".net", ".html"))
        if re.fullmatch(r"\d*[ap]", word) or is_unfinished(word):
            return False
        return not re.fullmatch(r"(?:[A-Z]\.)+[A-Z]", word) or words_before > 3
