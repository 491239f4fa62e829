"""What providers are given of a user's text, and how their word times come back to it."""

import pytest

import legato
from legato.engines.remote.word_times import WordAligner
from legato.engines.remote.wording import ALIBABA_MARKUP, MINIMAX_MARKUP, without
from tests.support.providers.catalog import STAND_INS, engine_for, hear
from tests.support.providers.over_http import MiniMax
from tests.support.providers.over_sockets import CosyVoice


@pytest.mark.parametrize(
    ("markup", "text", "words"),
    [
        (MINIMAX_MARKUP, "Wait<#0.5#>now", "Wait 0.5 now"),
        (MINIMAX_MARKUP, "a <<##9##>> b", "a 9 b"),
        (MINIMAX_MARKUP, "Ha (laughs) ((sighs)) （breath）", "Ha laughs sighs breath"),
        (MINIMAX_MARKUP, "If a < b, x<5 and [y] >= 2", "If a < b, x<5 and [y] >= 2"),
        (ALIBABA_MARKUP, "Hi[breath]<|endofprompt|>there", "Hi breath endofprompt there"),
        (ALIBABA_MARKUP, '<speak><break time="9s"/>好</speak>', 'speak break time="9s"/ 好 /speak'),
        (ALIBABA_MARKUP, "An aside (so).", "An aside (so)."),
    ],
)
def test_markup_becomes_words_in_the_same_places(markup, text, words):
    plain = without(markup, text)
    assert " ".join(plain.split()) == words
    assert all(after in (before, " ") for before, after in zip(text, plain, strict=True))


@pytest.mark.parametrize("name", ["minimax", "qwen", "cosyvoice", "cosyvoice-server"])
async def test_no_markup_reaches_a_provider(name):
    marked = "(laughs)" if name == "minimax" else "[breath]"
    with STAND_INS[name]() as server:
        async with engine_for(server) as engine:
            text = f"Stop<#9#>{marked}<|endofprompt|><strong>now"
            await hear(engine, legato.Phrase(text, server.voice, instructions=text))
    (request,) = server.requests
    assert request.text.split() == ["Stop", "9", marked[1:-1], "endofprompt", "strong", "now"]
    assert "<" not in str(request.fields)


@pytest.mark.parametrize(
    "make", [MiniMax, CosyVoice, lambda: CosyVoice(restarts=True)], ids=["minimax", "cosyvoice", "restarting"]
)
async def test_word_times_point_into_the_text_as_it_was_given(make):
    text = "Go <#1#> go, don't. 你好！Go"
    with make() as server:
        async with engine_for(server) as engine:
            _, times = await hear(engine, legato.Phrase(text, server.voice, speed=0.5))
    assert [text[slice(*word.span)] for word in times] == ["Go", "1", "go", "don't", "你", "好", "Go"]
    for word in times:
        assert (word.start, word.end) == pytest.approx([offset * 0.1 for offset in word.span])


def test_a_word_that_the_provider_respelled_is_left_out():
    text = "It is 21 to one, it is."
    said = ["it", "is", "twenty", "one", "to", "one", ",", "it", "is"]
    times = WordAligner(text).update(0, [(word, at * 100, at * 100 + 90) for at, word in enumerate(said)], 0)
    assert [(text[slice(*word.span)], word.start) for word in times] == [
        ("It", 0.0),
        ("is", 0.1),
        ("to", 0.4),
        ("one", 0.5),
        ("it", 0.7),
        ("is", 0.8),
    ]


def test_times_are_given_only_when_they_change_and_never_run_backwards():
    times = WordAligner("a b")
    assert len(times.update(0, [("a", 0, 300)], 0)) == 1
    assert times.update(0, [("a", 0, 300), (" ", 300, 310)], 0) == []
    assert times.update(0, [("a", 0, 300), ("b", 250, 280)], 0)[1] == legato.WordTime((2, 3), 0.3, 0.3)
