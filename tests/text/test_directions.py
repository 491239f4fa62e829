"""`ssml` and `skip` in the text stage. The examples are model-written and model-labelled."""

import random

import pytest

import legato
from legato.text.reader import TextReader
from legato.text.units import Bookmark, Silence, SpokenWord
from legato.text.words.pronunciations import lay_over
from tests.support.text import random_pieces, spoken, words


def directed(pieces, **options):
    reader = TextReader(**options)
    units = [unit for piece in pieces for unit in reader.feed(piece)] + reader.finish()
    return units, [direction.order for direction in reader.directions]


def said(text, **options):
    """What is said, and the tags that are reported, checked to be the same however the text is cut."""
    whole = directed([text], **options)
    assert directed(text, **options) == whole
    assert directed(random_pieces(text, random.Random(0)), **options) == whole
    for word in whole[0]:
        assert not isinstance(word, SpokenWord) or text[slice(*word.span)] == word.text
    return spoken(text, **options), [order.text for order in whole[1] if isinstance(order, legato.Skipped)]


def say_as(kind, content, form=""):
    return f'<say-as interpret-as="{kind}" format="{form}">{content}</say-as>'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('It has <sub alias="sodium chloride">NaCl</sub> in it.', "It has sodium chloride in it."),
        ('Add 5 <sub alias="kegs">kg</sub>. Stir.', "Add five kegs. Stir."),
        ("<sub alias='3 &amp; 4'>x</sub> is next.", "three and four is next."),
        ('Ask Dr. <sub alias="Win">Nguyen</sub>\'s nurse.', "Ask Doctor Win's nurse."),
        ('Say <phoneme alphabet="ipa" ph="təˈmɑːtəʊ">tomato</phoneme>.', "Say tomato."),
        ('他姓<phoneme alphabet="pinyin" ph="shan4">单</phoneme>。', "他姓单。"),
        (f"Your password is {say_as('characters', 'ab-12')}.", "Your password is A B dash one two."),
        (
            f"{say_as('digits', '2024')} or {say_as('cardinal', '1999')}",
            "two zero two four or one thousand nine hundred ninety-nine",
        ),
        (f"Henry the {say_as('ordinal', 'VIII')} won.", "Henry the eighth won."),
        (f"Call {say_as('telephone', '555-0100')}.", "Call five five five, zero one zero zero."),
        (f"On {say_as('date', '03/04/2025', 'dmy')}.", "On April third twenty twenty-five."),
        (f"号码是{say_as('telephone', '110')}，排{say_as('ordinal', '2')}。", "号码是幺幺零，排第二。"),
        (f"{say_as('digits', '302')}是房间号。", "三零二是房间号。"),
        ('Go.<mark name="a"/>Now run.', "Go. Now run."),
        ('Count 1<break time="1s"/>2 <break/> 3.', "Count one, two, three."),
        ('It is $5 <mark name="a"/>million.', "It is five million dollars."),
        ('<?xml version="1.0"?><speak version="1.1"><p><s>One</s><s>Two</s></p></speak>', "One Two"),
        ('<voice name="a">## A **bold** title\n- An item</voice>', "A bold title An item"),
        ('<voice name="a">Hi</voice><voice name="b">there</voice>.', "Hi, there."),
        ('Go <prosody rate="slow">very</prosody> far.', "Go very far."),
        ("If x <y then List<String> is <b>fine</b>.", spoken("If x <y then List<String> is <b>fine</b>.")),
    ],
)
def test_ssml_is_obeyed(text, expected):
    assert said(text, ssml=True) == (expected, [])


@pytest.mark.parametrize(
    ("before", "tag", "after"),
    [
        ("One ", "<blink>", "two</blink> three."),
        ("One ", '<amazon:effect name="whispered">', "two</amazon:effect> three."),
        ("One ", '<break time="soon"/>', " two three."),
        ("One ", '<break time="-1s"/>', " two three."),
        ("One ", '<break time="1s"', " two three."),
        ("One ", '<break time="1s/>', " two three."),
        ("One ", "<break 1s/>", " two three."),
        ("One ", "<break", " two three."),
        ("One ", '<sub alias="x', " two three."),
        ("One ", '<sub alias="x">', "two three."),
        ("One ", "<sub>", "two</sub> three."),
        ("One ", f'<sub alias="{"long " * 99}">', "two</sub> three."),
        ("One ", "<mark/>", "two three."),
        ("One two", "</voice>", " three."),
        ("", '<voice name="a">', "One two three."),
        ("One ", '<prosody rate="900%">', "two</prosody> three."),
        ("One ", '<prosody rate="slow" pitch="high">', "two</prosody> three."),
        ("One ", '<say-as interpret-as="ordinal">', "two</say-as> three."),
        ("One ", '<say-as interpret-as="song">', "two</say-as> three."),
        ("One ", '<phoneme alphabet="x-sampa" ph="tu:">', "two</phoneme> three."),
        ("One ", '<phoneme ph="[[2]]">', "two</phoneme> three."),
        ("One two three. ", '<mark name="a', ""),
    ],
)
@pytest.mark.parametrize("markup", [True, False])
def test_a_bad_tag_is_reported_and_costs_no_word(before, tag, after, markup):
    assert said(before + tag + after, ssml=True, markup=markup) == ("One two three.", [tag])


@pytest.mark.parametrize(
    "text",
    [
        "Write `<break/>` there.",
        "```\n<break/>\n```",
        "<think><break/></think>Hi.",
        "Hi <!-- <break/> --> you.",
    ],
)
def test_a_tag_in_code_or_in_a_hidden_block_is_no_direction(text):
    assert directed(text, ssml=True)[1] == []
    assert spoken(text, ssml=True) == spoken(text)


def test_with_the_options_off_no_text_is_a_command():
    text = '*waves* <voice name="b">A<break time="9s"/> <mark name="m"/><sub alias="no">cat</sub></voice>'
    units, directions = directed(text)
    assert words(units) == ["waves", "A", "cat"]
    assert directions == []
    assert all(unit.manner.voice is None for unit in units if isinstance(unit, SpokenWord))


def test_breaks_and_voices_have_limits():
    _, orders = directed(
        'A <break time="8s"/><break time="1e9s"/><break time="99s"/> B <break time="9s"/>', ssml=True
    )
    assert [order.seconds for order in orders if isinstance(order, Silence)] == [8, 2, 9]
    assert "limits.break_seconds" in orders[2].reason
    units, orders = directed("".join(f'<voice name="v{n % 7}">go</voice>' for n in range(8)), ssml=True)
    voices = [unit.manner.voice for unit in units if isinstance(unit, SpokenWord)]
    assert [voice and voice.name for voice in voices] == ["v0", "v1", "v2", "v3", "v4", "v5", None, "v0"]
    assert ["limits.voices_per_text" in order.reason for order in orders] == [True]


def test_a_stall_inside_a_tag_releases_the_sentence_and_keeps_the_tag():
    reader = TextReader(ssml=True)
    units = reader.feed('Ready. <break time="1.') + reader.stalled(for_long=True)
    assert units[-1].mark == "."
    assert words(units + reader.feed('5s"/><mark name="go"/>Go') + reader.finish()) == ["Ready", "Go"]
    assert [direction.order for direction in reader.directions] == [Silence(1.5, 0), Bookmark("go")]


def test_any_soup_of_tags_keeps_its_words_however_it_is_cut():
    parts = """<break/> <break <mark_name="m"/> <voice_name="a"> </voice> <prosody_rate="fast"> </prosody>
    </sub>
    <x_y="1"> <speak> <p> </p> <sub> <sub_alias="alias">gone</sub> <voice_name="b * ** . , ! ( ) 。 5 " < >"""
    parts = [part.replace("_", " ") for part in parts.split()] + ["\n"]
    for seed in range(300):
        rng = random.Random(seed)
        text = "".join(rng.choice(parts) + rng.choice(("", " ", " cat cat ")) for _ in range(12))
        units, orders = directed([text], ssml=True, skip=["actions", "code"])
        assert directed(text, ssml=True, skip=["actions", "code"]) == (units, orders), text
        assert words(units).count("cat") == text.count("cat"), text


def test_split_warns_of_a_bad_tag(caplog):
    assert spoken("Hi <blink>you</blink>.", ssml=True) == "Hi you."
    assert "Characters 3 to 10 were skipped: The tag <blink> is unknown" in caplog.text


@pytest.mark.parametrize(
    ("before", "action", "after"),
    [
        ("", "*pours two cups of tea* ", "Sit down, you look tired."),
        ("", "*waves* ", "Hello!"),
        ("", "*Sighs* ", "Fine."),
        ("", "*sighs* ", "okay, fine."),
        ("Sure! ", "*gently closes the book* ", "Good night."),
        ("Well, ", "*clears throat* ", "I suppose so."),
        ("Nice to meet you", " *smiles*", ""),
        ("**Anna:** ", "*laughs* *unsheathes her sword* ", "Come on."),
        ("I know ", "[sighs] ", "but still."),
        ("", "[happy] ", "太好了，我们出发吧！"),
        ("Yes. ", "[long pause] ", "No."),
        ("That was it ", "(laughs) ", "really."),
        ("", "（揉了揉眼睛）", "早上好呀，你起得真早。"),
        ("好吧", "（叹气）", "，我来。"),
        ("你来啦！", "*挥手*", "快进来。"),
        ("", "【开心】", "太好了。"),
    ],
)
def test_actions_are_skipped(before, action, after):
    assert said(before + action + after, skip=["actions"]) == (spoken(before + after), [])
    assert spoken(before + action + after) != spoken(before + after)


@pytest.mark.parametrize(
    "text",
    [
        "That is *really* important.",
        "*Never* do that. *Always* check. *This* works. *Yes* I do.",
        "*Waves* are caused by wind.",
        "*Smiles* cost nothing.",
        "She *smiles* a lot, and he *laughs*.",
        "It *looks* fine, but *takes too long* to load.",
        "**Sighs** and ***waves*** here.",
        "Read *Pride and Prejudice* or *Dances with Wolves*.",
        "*Prices include tax.*",
        "I feel *happy* today. *Happy* birthday!",
        "So 2 * 3 * 4 is 24.\n* waves\n* winds",
        "Boil it (takes ten minutes). (Looks like rain.) Go (if you can).",
        "Sign as [your name] [sic], see [laughs](https://example.com) and moods[happy].",
        "北京（中国的首都）很大。（详见第三章）",
        "这个词（意思是微笑）很常见。（请点头确认）",
        "这*非常*重要，他*笑*了。",
        "Use `*waves*` there.",
    ],
)
def test_emphasis_and_asides_are_not_skipped(text):
    assert said(text, skip=["actions"]) == (spoken(text), [])


@pytest.mark.parametrize("markup", [True, False])
@pytest.mark.parametrize(
    "block",
    [
        "```python\nx = 1\n\nprint('a. B')\n```",
        "  ~~~\n  ```\n  rm\n  ~~~",
        "````js title=a\n```\nx\n```\n````",
    ],
)
def test_fenced_code_is_skipped(block, markup):
    assert said(f"Run this\n{block}\nThen stop.", skip=["code"], markup=markup)[0] == "Run this Then stop."


def test_inline_code_is_not_skipped():
    assert said("Call `close` now.", skip=["code"])[0] == "Call close now."


@pytest.mark.parametrize("options", [{"skip": "code"}, {"skip": ["emoji"]}, {"skip": [[]]}, {"ssml": "yes"}])
def test_bad_options_are_refused(options):
    with pytest.raises(legato.InvalidRequest) as refusal:
        legato.split("Hi.", **options)
    assert refusal.value.param in options


def test_a_table_is_laid_over_another():
    table = lay_over({"SQL": "S Q L", "gif": "jif"}, {"sql": "sequel"})
    assert spoken("SQL gif", pronunciations=table) == "sequel jif"
