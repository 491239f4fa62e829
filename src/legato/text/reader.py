"""Turns pieces of text into spoken words and breaks."""

import re
from collections.abc import Mapping

from legato.text.units import Break, SpokenWord, Strength

_TOKEN = re.compile(
    r"([\u3400-\u9fff]|[^\W\u3400-\u9fff]+(?:['’][a-z]+)?)|([.!?。！？]+)|([,;:，、；：])|(\n\n)"
)


class TextReader:
    """Feed it text in pieces of any size; it returns each word once more input cannot change it."""

    def __init__(
        self,
        language: str | None = None,
        markup: bool = True,
        pronunciations: Mapping[str, str] | None = None,
    ) -> None:
        self._held = ""
        self._offset = 0
        self._strength: int = Strength.PARAGRAPH
        self._after_han = True

    def feed(self, piece: str) -> list[SpokenWord | Break]:
        self._held += piece
        return self._read(final=False)

    def flush(self) -> list[SpokenWord | Break]:
        units = self._read(final=True)
        if self._strength < Strength.SENTENCE:
            self._strength = Strength.SENTENCE
            units.append(Break(Strength.SENTENCE, "", self._offset))
        return units

    def stalled(self) -> list[SpokenWord | Break]:
        return self.flush() if self._held.endswith(tuple(".!?。！？")) else []

    def finish(self) -> list[SpokenWord | Break]:
        return self.flush()

    def _read(self, final: bool) -> list[SpokenWord | Break]:
        units: list[SpokenWord | Break] = []
        used = 0
        for match in _TOKEN.finditer(self._held):
            if match.end() == len(self._held) and not final:
                break
            used = match.end()
            span = (self._offset + match.start(), self._offset + used)
            if word := match[1]:
                han = "\u3400" <= word <= "\u9fff"
                spaced = self._strength < Strength.SENTENCE and not (han and self._after_han)
                units.append(SpokenWord(word, span, word, "zh" if han else "en", spaced))
                self._strength, self._after_han = 0, han
                continue
            strength = Strength.SENTENCE if match[2] else Strength.CLAUSE if match[3] else Strength.PARAGRAPH
            if strength > self._strength:
                self._strength = strength
                units.append(Break(strength, match[0].strip(), span[1]))
        self._held, self._offset = self._held[used:], self._offset + used
        return units
