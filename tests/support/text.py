"""Ways to drive the text stage."""

import json
from pathlib import Path

from legato.text.reader import TextReader
from legato.text.sentences import split
from legato.text.units import SpokenWord

CASES = [
    json.loads(line)
    for path in sorted((Path(__file__).parent.parent / "text").glob("*.jsonl"))
    for line in path.read_text("utf-8").splitlines()
]


def spoken(text, **options):
    return " ".join(sentence.spoken for sentence in split(text, **options))


def read(pieces, **options):
    """Every unit of a text that comes in these pieces."""
    reader = TextReader(**options)
    return [unit for piece in pieces for unit in reader.feed(piece)] + reader.finish()


def words(units):
    return [unit.spoken for unit in units if isinstance(unit, SpokenWord)]


def random_pieces(text, random):
    pieces, start = [], 0
    while start < len(text):
        size = random.choice((1, 1, 2, 3, 4, 7, 19))
        pieces.append(text[start : start + size])
        start += size
    return pieces
