import json

import pytest

from legato.engines.kokoro.chinese import ChineseReader
from legato.engines.kokoro.phonemes import IDS, pieces, read_english
from legato.inference import models


@pytest.fixture(scope="module")
def chinese(tmp_path_factory):
    pytest.importorskip("misaki", reason="misaki needs Python below 3.13")
    return ChineseReader(tmp_path_factory.mktemp("data") / "new")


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


def test_chinese_is_read_as_misaki_reads_it(chinese):
    from misaki.zh import ZHG2P

    text = "银行的行长很高兴，他说：女儿、儿子都在重庆吃西瓜。你去吗？"
    assert symbols(chinese.read(text, "zh")) == ZHG2P()(text)[0]
    assert "".join(words(text, chinese.read(text, "zh"))) == "".join(filter(str.isalpha, text))


def test_english_and_numbers_inside_chinese_are_read_too(chinese):
    text = "他用New York的25台iPhone😀，𪜀嗯。"
    tokens = chinese.read(text, "zh")
    assert words(text, tokens)[:8] == ["他", "用", "New", "York", "的", "25", "台", "iPhone"]
    assert symbols(read_english("iPhone")) in symbols(tokens)
    assert symbols(chinese.read("25", "zh")) == symbols(chinese.read("二十五", "zh"))
    assert chinese.read("I have 25.", "en") == read_english("I have 25.")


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
