"""Seeded property tests: how the text is cut changes nothing, and the units are always well formed."""

import random

import pytest

import legato
from legato.text.reader import TextReader
from legato.text.units import Break, SpokenWord, Strength
from tests.support.text import CASES, random_pieces, read

TEXTS = [case["text"] for case in CASES]
FRAGMENTS = [
    *r"""the The a A I x we It Smith Henry King VIII II Dr. St. Mr U.S. e.g. etc. No. p.m. am Inc. Jan May Mon
    w/ SQL code call 0 1 2 3 5 12 05 007 30 1990 2024 555 0142 1,000 3.14 1/2 9:30 2024-01-05 13800138000 ½ ²
    ① ٣ Ⅳ st s k M km km/h in ft million USD US$ $ € ¥ % °C ° + - – — ~ = < > * ** *** _ __ ` ``` ~~ # ## | \
    \( \frac { } [ ] ]( ( ) ![ [1] [^a] & &amp; &#10; @ / ^ × . ... … ! ? , ; : " ' ’ “ ” <b> </b> <br>
    <think> </think> <!-- --> <a href= http:// www. .com a@b.org 你 好的 第 个 年 元 万 度 拨打 。 ， ！ ？ 、
    《 》 （ ） ： １ ％ の ア да г. und ist é π 😀 • -> == :) :a: 1. 2. a) ﷺ İ
    $$ \) \[ \] \sqrt \sum \text{ \begin{cases} \\ ⁺ √ ∠ H2O password 密码 Ave IV
    <tool_call> 1:02:03""".split(),  # noqa: SIM905
    *[" "] * 40,
    *["\n"] * 8,
    *(
        "\r\n",
        "\r",
        "\t",
        "\n\n",
        "\n- ",
        "  \n",
        "\0",
        "\x1e",
        "\x1f",
        "\x0c",
        "\ud83d",
        "\u200d",
        "\ufe0f\u20e3",
    ),
    *("\u0301", "\ufeff", "\xa0", "\u2028"),
]
OPTIONS = [
    {},
    {},
    {"language": "zh"},
    {"language": "de"},
    {"markup": False},
    {
        "pronunciations": {
            "SQL": "sequel",
            "the a": "one",
            "你好": "您好",
            "x": "",
            "U.S.": "America",
            "**": "stars",
        }
    },
]


def malformed(generator):
    if generator.random() < 0.3:
        text = generator.choice(TEXTS)
        for _ in range(4):
            at = generator.randrange(len(text))
            text = text[:at] + generator.choice(FRAGMENTS) + text[at + generator.randrange(3) :]
        return text
    return "".join(generator.choices(FRAGMENTS, k=generator.choice((3, 10, 40, 150))))


def assert_well_formed(units, text):
    position, strength = 0, Strength.PARAGRAPH
    for unit in units:
        if isinstance(unit, SpokenWord):
            assert position <= unit.span[0] < unit.span[1]
            assert unit.text == text[slice(*unit.span)] == unit.text.strip()
            assert unit.spoken == unit.spoken.strip() != ""
            unit.spoken.encode()
            assert not any(character < " " for character in unit.spoken)
            position, strength = unit.span[1], 0
        else:
            assert unit.strength > strength
            assert position <= unit.end <= len(text)
            position, strength = unit.end, unit.strength
    assert not units or (isinstance(units[-1], Break) and units[-1].strength >= Strength.SENTENCE)


@pytest.mark.parametrize("seed", range(15))
def test_cuts_change_nothing(seed):
    generator = random.Random(seed)
    for _ in range(50):
        text, options = malformed(generator), generator.choice(OPTIONS)
        whole = read([text], **options)
        assert_well_formed(whole, text)
        assert read(text, **options) == whole, ascii(text)
        assert read(random_pieces(text, generator), **options) == whole, ascii(text)
        for sentence in legato.split(text, **options):
            assert text[slice(*sentence.span)] == sentence.text == sentence.text.strip()
            assert len(sentence.spoken) <= 400


def test_cuts_change_nothing_in_a_text_longer_than_the_buffers():
    text = "\n".join(TEXTS)
    assert read(text) == read([text])
    assert list(legato.split(random_pieces(text, random.Random(0)))) == list(legato.split(text))


@pytest.mark.parametrize("seed", range(5))
def test_flushes_and_stalls_anywhere_leave_the_units_well_formed(seed):
    generator = random.Random(seed)
    for _ in range(60):
        text, reader, units = malformed(generator), TextReader(**generator.choice(OPTIONS)), []
        for piece in random_pieces(text, generator):
            units += reader.feed(piece)
            units += generator.choice((reader.flush, reader.stalled, reader.stalled, list))()
        assert_well_formed(units + reader.finish(), text)
