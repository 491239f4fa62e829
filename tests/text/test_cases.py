"""The cases in cases.jsonl, which are model-written and model-labelled. docs/text.md has their format."""

import json
import random
import unicodedata
from pathlib import Path

import pytest

import legato
from tests.support.text import random_pieces

CASES = [json.loads(line) for line in (Path(__file__).parent / "cases.jsonl").read_text("utf-8").splitlines()]


def comparable(text, language):
    plain = "".join(" " if unicodedata.category(c).startswith("P") else c for c in text.lower())
    return (" " if language == "en" else "").join(plain.split())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(case):
    text = case["text"]
    sentences = list(legato.split(text))
    assert list(legato.split(iter(text))) == sentences
    for seed in range(5):
        assert list(legato.split(random_pieces(text, random.Random(seed)))) == sentences

    said = " ".join(sentence.spoken for sentence in sentences)
    for part in case.get("keep_together", ()):
        assert any(part in sentence.text for sentence in sentences)
    for part in case.get("break_after", ()):
        assert text.index(part) + len(part) in [sentence.span[1] for sentence in sentences]
    for group in case.get("says", ()):
        assert any(comparable(way, case["lang"]) in comparable(said, case["lang"]) for way in group)
    for banned in case.get("never_says", ()):
        assert banned.lower() not in said.lower()
    for sentence in sentences:
        assert len(sentence.spoken) <= 400
        assert text[slice(*sentence.span)] == sentence.text
