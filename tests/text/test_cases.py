"""The cases in the .jsonl files, which are model-written and model-labelled. docs/text.md has the format."""

import random
import unicodedata

import pytest

import legato
from tests.support.text import CASES, random_pieces


def comparable(text, language):
    plain = "".join(" " if unicodedata.category(c).startswith("P") else c for c in text.lower())
    return (" " if language == "en" else "").join(plain.split())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(case):
    text, options = case["text"], case.get("options", {})
    sentences = list(legato.split(text, **options))
    assert list(legato.split(iter(text), **options)) == sentences
    for seed in range(5):
        assert list(legato.split(random_pieces(text, random.Random(seed)), **options)) == sentences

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
