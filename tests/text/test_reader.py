"""When words are released, and what that costs."""

import gc
import sys
import tracemalloc

import pytest

import legato
from legato.text.reader import TextReader
from legato.text.units import Break, Strength
from tests.support.text import words


def test_an_ordinary_word_is_released_by_the_character_after_it():
    reader, text = TextReader(), "Sure, I can help you\nand A friend; it's well-known! Yes"
    released = [(word, n) for n, character in enumerate(text) for word in words(reader.feed(character))]
    assert [word for word, _ in released] == "Sure I can help you and A friend it's well-known".split()  # noqa: SIM905
    assert all(text[:n].endswith(word) for word, n in released)


def test_a_han_character_and_a_comma_are_released_at_once():
    reader = TextReader()
    assert [len(reader.feed(character)) for character in "你好，世界"] == [1] * 5


def test_a_number_waits_only_until_it_cannot_change():
    reader = TextReader()
    assert words(reader.feed("It is $3.2 ")) == ["It", "is"]
    assert words(reader.feed("million ")) == []
    assert words(reader.feed("or")) == ["three point two million dollars"]


@pytest.mark.parametrize(
    "text",
    [
        *(
            "It is done.",
            "Is it? ",
            'He said "go."',
            "**It is done.**",
            "Great! 🎉",
            "It is done.\n",
            "好的。",
        ),
        *("It was in 1932.", "It costs $4.99.", "It is 3. ", "Come at 5 p.m.", "Bring:\n", "- a coat\n"),
        *("The answer is no.", "Well...", "好的!", "It is up 5%!", "- a coat\nDone.", "See example.com."),
    ],
)
def test_a_stall_releases_a_finished_sentence(text):
    reader = TextReader()
    units = reader.feed(text) + reader.stalled()
    assert isinstance(units[-1], Break)
    assert units[-1].strength >= Strength.SENTENCE
    assert reader.finish() == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Pi is 3.", "14 or so."),
        ("It costs $1,200.", "50 now."),
        ("Ask Dr.", " Okafor."),
        ("Ask J.", " K. Marsh."),
        ("Warm things, e.g.", " socks."),
        ("The U.S.", " economy grew."),
        ("Come at 5 p.", "m. today."),
        ("Go to www.example.", "com now."),
        ("Half a wo", "rd."),
        ("It is 20 ", "km away."),
        ("Steps:\n1. ", "Go."),
        ("See [it](http://a.", "b) now."),
        ("<think>Hm.", " No.</think>Yes."),
    ],
)
def test_a_stall_does_not_split_what_is_unfinished(before, after):
    reader, unstalled = TextReader(), TextReader()
    units = reader.feed(before) + reader.stalled() + reader.feed(after) + reader.finish()
    assert units == unstalled.feed(before + after) + unstalled.finish()


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("The answer is 42.", "forty-two"),
        ("It costs $1,200.", "one thousand two hundred dollars"),
        ("Cups, plates and so on, etc.", "et cetera"),
        ("We chose plan B.", "B"),
        ("**It is 42.**", "forty-two"),
        ("Turn left on Elm St. ", "Street"),
        ("Use version 2.10.3.", "two point ten point three"),
        ("Is it https://example.io/a?", "example dot io slash a"),
        ("The <think> tag hides text.", "text"),
        ("答案是42.", "四十二"),
    ],
)
def test_a_long_stall_releases_whatever_ends_in_sentence_punctuation(text, last):
    reader = TextReader()
    *_, word, end = reader.feed(text) + reader.stalled() + reader.stalled(for_long=True)
    assert (word.spoken, end.strength) == (last, Strength.SENTENCE)
    assert reader.finish() == []


@pytest.mark.parametrize(
    "text", ["It is unfin", "Done. It is 4", "Pi is 3.1", "One, two,", "See [it](http://a.", "<think>Hm.", ""]
)
def test_a_long_stall_releases_no_half_of_a_word(text):
    reader = TextReader()
    reader.feed(text)
    assert reader.stalled(for_long=True) == []


def test_text_goes_on_after_a_flush():
    reader = TextReader()
    *_, last, end = reader.feed("It is 3") + reader.flush()
    assert (last.spoken, end) == ("three", Break(Strength.SENTENCE, "", 7))
    assert reader.flush() == []
    assert (reader.feed(" more ") + reader.finish())[0].span == (8, 12)


def test_split_yields_a_sentence_before_it_reads_on():
    pieces = iter(["One. T", "wo."])
    assert next(legato.split(pieces)) == legato.Sentence("One.", "One.", (0, 4))
    assert list(pieces) == ["wo."]


@pytest.mark.parametrize(
    ("text", "options"),
    [(b"Hi", {}), (None, {}), (["Hi", 3], {}), ("Hi", {"language": 3}), ("Hi", {"pronunciations": {"a": 1}})],
)
def test_bad_arguments_are_refused(text, options):
    with pytest.raises(legato.InvalidRequest):
        list(legato.split(text, **options))


def test_a_megabyte_with_no_space_loses_nothing():
    sentences = [sentence.spoken for sentence in legato.split("a" * 1_000_000)]
    assert sum(sentence.count("a") for sentence in sentences) == 1_000_000
    assert max(map(len, sentences)) <= 400


OPENINGS = [
    "```\n",
    "[",
    "[a](",
    "(",
    '"',
    "<a href=",
    "a <think>",
    "a <!--",
    "**",
    "`",
    "http://",
    "《",
    "$",
]


@pytest.mark.parametrize("opening", OPENINGS)
def test_something_unclosed_holds_back_a_bounded_amount(opening):
    released = words(TextReader().feed(opening + "word " * 1000))
    assert released.count("word") >= 999


def calls_to_read(reader, text):
    """The work done, counted in function calls so that a busy machine cannot change it."""
    calls = []
    sys.setprofile(lambda *_: calls.append(None))
    try:
        reader.feed(text)
    finally:
        sys.setprofile(None)
    return len(calls)


@pytest.mark.parametrize(
    "unit", ["1", "1 km, ", "a.", "a-", "[", "<a b=", "a <think>", "*", ". ", "\n", "好"]
)
def test_late_text_takes_no_more_work_than_early_text(unit):
    reader, piece = TextReader(), unit * (1024 // len(unit))
    calls = [calls_to_read(reader, piece) for _ in range(6)]
    assert calls[-1] <= 1.2 * max(calls[:3])


@pytest.mark.parametrize(
    ("opening", "unit"), [("<think>", "hm "), ("", "a"), ("```\n", "abcdefghijklmnopqrs ")]
)
def test_memory_does_not_grow_with_the_text(opening, unit):
    reader, piece = TextReader(), unit * (1000 // len(unit))
    reader.feed(opening)
    tracemalloc.start()
    try:
        for _ in range(60):
            reader.feed(piece)
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 50_000
