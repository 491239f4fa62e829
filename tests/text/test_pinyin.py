import pytest

from legato.errors import InvalidRequest
from legato.speech.passages.passage import Passage
from legato.text.pinyin import pinyin_for
from legato.text.reader import TextReader


@pytest.mark.parametrize(
    ("characters", "typed", "syllables"),
    [
        ("还钱", "huan2 qian2", "huan2 qian2"),
        ("还钱", "huan2qian2", "huan2 qian2"),
        ("还钱", "Huánqián", "huan2 qian2"),
        ("方案", "fāng'àn", "fang1 an4"),
        ("反感", "fǎngǎn", "fan3 gan3"),
        ("绿的", "lǜ de", "lv4 de5"),
        ("女儿", "nu:3 er2", "nv3 er2"),
        ("纸", "A4", ""),
        ("音频", "mp3", ""),
        ("咖啡", "café au lait", ""),
        ("重庆", "Chongqing", ""),
        ("重庆", "崇庆", ""),
        ("Mi", "mi3", ""),
    ],
)
def test_pinyin_is_told_from_other_text(characters, typed, syllables):
    assert pinyin_for(characters, typed, "pronunciations") == tuple(syllables.split())


@pytest.mark.parametrize("typed", ["huan2", "huan2 qian2 le5", "huan2 qxan2", "huan2 qian7"])
def test_a_slip_in_pinyin_is_an_error(typed):
    with pytest.raises(InvalidRequest, match="one syllable for each character"):
        TextReader(pronunciations={"还钱": typed})


def test_a_passage_keeps_the_characters_and_the_place_of_each_syllable():
    reader = TextReader(pronunciations={"单老师": "shàn lǎoshī"})
    units = [unit for piece in "**2**位单老师。" for unit in reader.feed(piece)] + reader.finish()
    passage = Passage(units)
    assert passage.text == "两位单老师。"
    assert passage.pinyin == ((2, "shan4"), (3, "lao3"), (4, "shi1"))
