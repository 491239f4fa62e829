"""`legato.split`: the sentences of a text, as they would be spoken."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from legato.events import Span
from legato.text.reader import TextReader
from legato.text.units import SpokenWord, Strength


@dataclass(frozen=True, slots=True)
class Sentence:
    text: str
    spoken: str
    span: Span


def split(
    text: str | Iterable[str],
    *,
    language: str | None = None,
    markup: bool = True,
    pronunciations: Mapping[str, str] | None = None,
) -> Iterator[Sentence]:
    reader = TextReader(language, markup, pronunciations)
    source = "".join(text)
    spoken, start = "", 0
    for unit in reader.feed(source) + reader.finish():
        if isinstance(unit, SpokenWord):
            start = start if spoken else unit.span[0]
            spoken += " " * unit.spaced + unit.spoken
        elif spoken:
            spoken += unit.mark
            if unit.strength >= Strength.SENTENCE:
                yield Sentence(source[start : unit.end], spoken, (start, unit.end))
                spoken = ""
