import json

import pytest

from legato.engines.kokoro.phonemes import IDS, pieces, read_english
from legato.inference import models


def symbols(tokens):
    return "".join(token.symbol for token in tokens).strip()


def words(text, tokens):
    return [text[slice(*span)] for span in dict.fromkeys(token.word for token in tokens) if span]


def test_the_ids_are_those_of_the_models_tokenizer():
    tokenizer = json.loads(models.fetch("onnx-community/Kokoro-82M-v1.0-ONNX", "tokenizer.json").read_bytes())
    assert tokenizer["model"]["vocab"] == IDS | {"$": 0}


def test_english_has_one_symbol_for_each_diphthong_and_affricate():
    assert symbols(read_english("Judge my choice, no water!")) == "ʤˈʌʤ mI ʧˈYs, nˈO wˈɔTəɹ!"
    assert symbols(read_english("No water.", british=True)) == "nˈQ wˈɔːtə."


def test_each_sound_knows_its_word_without_the_punctuation():
    text = '"Wait," for the dog\'s 12 toys.'
    assert words(text, read_english(text)) == ["Wait", "for", "the", "dog's", "12", "toys"]


@pytest.mark.parametrize("text", ["on and " * 90, "one more thing, " * 30, "7" * 300, "ba" * 200])
def test_long_text_is_cut_into_pieces_that_lose_no_sound(text):
    tokens = read_english(text)
    parts = list(pieces(tokens))
    assert max(map(len, parts)) <= 220
    assert [token for part in parts for token in part if token.word] == [t for t in tokens if t.word]
    if "," in text:
        assert {part[-1].symbol for part in parts} == {","}


def test_punctuation_alone_makes_no_piece():
    assert list(pieces(read_english(", ... ?"))) == []
