import numpy as np
import pytest
from pypinyin.constants import PINYIN_DICT

from legato.engines.kokoro.chinese import ChineseReader
from legato.engines.kokoro.mandarin.network import PolyphoneNetwork
from legato.engines.kokoro.mandarin.polyphones import Pronouncer
from legato.engines.kokoro.mandarin.sandhi import with_sandhi
from legato.engines.kokoro.mandarin.symbols import symbols_of
from legato.engines.kokoro.phonemes import IDS, read_english
from legato.text.pinyin import numbered

NO_MISAKI = "misaki needs Python below 3.13"


@pytest.fixture(scope="module")
def chinese():
    return ChineseReader()


@pytest.fixture(scope="module")
def pronouncer():
    return Pronouncer()


def symbols(tokens):
    return "".join(token.symbol for token in tokens).strip()


def words(text, tokens):
    return [text[slice(*span)] for span in dict.fromkeys(token.word for token in tokens) if span]


def every_syllable():
    readings = {name for names in set(PINYIN_DICT.values()) for name in names.split(",")}
    return sorted({numbered(name)[:-1] + tone for name in readings for tone in "12345"})


def test_every_syllable_has_symbols_that_the_model_knows():
    assert len(every_syllable()) > 2100
    assert [name for name in every_syllable() if not set(symbols_of(name) or "?_") <= IDS.keys()] == []


def test_every_syllable_is_written_as_misaki_writes_it():
    to_ipa = pytest.importorskip("misaki.zh", reason=NO_MISAKI).ZHG2P.py2ipa
    # misaki drops the mark of a non-syllabic vowel from its finished text.
    others = {name for name in every_syllable() if symbols_of(name) != to_ipa(name).replace("\u032f", "")}
    # misaki writes yo, as in 哟, the same as wo.
    assert others == {f"yo{tone}" for tone in "12345"} and to_ipa("yo1") == to_ipa("wo1")


def test_words_and_marks_are_spaced_as_misaki_spaces_them(chinese):
    misaki = pytest.importorskip("misaki.zh", reason=NO_MISAKI)
    text = "银行的行长非常高兴，他说：女儿、同学都在重庆吃西瓜。你去吗？"
    assert symbols(chinese.read(text, "zh")) == misaki.ZHG2P()(text)[0]
    assert "".join(words(text, chinese.read(text, "zh"))) == "".join(filter(str.isalpha, text))


def test_the_network_chooses_as_its_own_package_does():
    from g2pM import G2pM

    text = "他长得很高，还背着重重的行李，为了参加朝会。"
    network, package = PolyphoneNetwork(), G2pM()
    places = [place for place, character in enumerate(text) if character in network.readings]
    chosen = [package.idx2class[best] for best in np.argmax(network.scores(text, places), axis=1)]
    expected = package(text, char_split=True)
    assert len(places) > 8 and chosen == [expected[place] for place in places]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("他[还]没[还]钱。", "hai2 huan2"),
        ("请把音量[调]低一点。", "tiao2"),
        ("你[得]走了。", "dei3"),
        ("你[得]走", "dei3"),
        ("我住在闵[行]区。", "hang2"),
        ("他[长][得]很高，跑[得]也快。", "zhang3 de5 de5"),
        ("他[得]了第一名。", "de2"),
        ("慢慢[地]走过草[地]。", "de5 di4"),
        ("我们去银[行]，[行]吗？", "hang2 xing2"),
        ("请看第三[行]代码。", "hang2"),
        ("请把书[还]给我。", "huan2"),
        ("我[只]有两[只]猫。", "zhi3 zhi1"),
        ("[为]您[重]新[种]一棵树。", "wei4 chong2 zhong4"),
        ("我睡不[着]，也吃不[了]。", "zhao2 liao3"),
        ("他在銀[行][還]錢。", "hang2 huan2"),
    ],
)
def test_a_polyphone_is_read_by_its_context(pronouncer, text, expected):
    plain = text.replace("[", "").replace("]", "")
    places = [at - 2 * count for count, at in enumerate(at for at, mark in enumerate(text) if mark == "[")]
    syllables = pronouncer.pronounce(plain).syllables
    assert " ".join(syllables[place] for place in places) == expected


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("你好", "ni2 hao3"),
        ("你，好", "ni3  hao3"),
        ("展览馆", "zhan2 lan2 guan3"),
        ("买雨伞", "mai3 yu2 san3"),
        ("不是不好", "bu2 shi4 bu4 hao3"),
        ("一样一起", "yi2 yang4 yi4 qi3"),
        ("一百一十一", "yi4 bai3 yi1 shi2 yi1"),
        ("第一次", "di4 yi1 ci4"),
        ("一九八一年一月一日", "yi1 jiu3 ba1 yi1 nian2 yi1 yue4 yi1 ri4"),
        ("统一了", "tong3 yi1 le5"),
        ("看一看", "kan4 yi5 kan4"),
        ("奶奶的朋友", "nai3 nai5 de5 peng2 you5"),
    ],
)
def test_tones_change_with_their_neighbours(pronouncer, text, said):
    assert " ".join(with_sandhi(pronouncer.pronounce(text))) == said


def test_the_users_pinyin_is_said_as_given(chinese):
    tokens = chinese.read("OK，你好。", "zh", [(3, "ni3"), (4, "hao3")])
    assert symbols(tokens).endswith("ni↓xau↓.")
    assert symbols(chinese.read("你单", "zh", [(1, "shan3")])).replace(" ", "") == "ni↗ʂa↓n"


def test_english_and_numbers_inside_chinese_are_read_too(chinese):
    text = "他用New York的25台iPhone😀，𪜀嗯。"
    tokens = chinese.read(text, "zh")
    assert words(text, tokens)[:8] == ["他", "用", "New", "York", "的", "25", "台", "iPhone"]
    assert symbols(read_english("iPhone")) in symbols(tokens)
    assert symbols(chinese.read("25", "zh")) == symbols(chinese.read("二十五", "zh"))
    assert chinese.read("I have 25.", "en") == read_english("I have 25.")


def test_every_beginning_of_a_sentence_gives_each_of_its_characters_a_sound(chinese):
    text = "你\0得\ud800把 T恤 還給\n一行人，不一"
    for end in range(len(text) + 1):
        assert words(text, chinese.read(text[:end], "zh")) == [*filter(str.isalpha, text[:end])]
