"""Kokoro with its real weights."""

import functools
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pytest

import legato
from legato.engines.kokoro.level import SPEECH_LEVEL, speech_level
from legato.engines.kokoro.sentence_encoder import KokoroSentenceEncoder
from tests.support import kokoro
from tests.support.whisper import transcribe, word_error_rate

RATE = 24000
ENGLISH = "I saw a ship, and a silly shark was on a sunny shore."
CHINESE = "今天天气很好，他说thank you very much。"


class Said(NamedTuple):
    samples: np.ndarray
    words: list
    outputs: list


@pytest.fixture(scope="module")
def engine():
    return kokoro.shared_engine()


@pytest.fixture(scope="module")
def say(engine):
    @functools.cache
    def say(text, voice="af_heart", **options):
        outputs = list(engine.synthesize(legato.Phrase(text, voice, engine.language_of(voice), **options)))
        samples = np.concatenate([output.samples for output in outputs if not isinstance(output, list)])
        return Said(samples, [word for out in outputs if isinstance(out, list) for word in out], outputs)

    return say


def test_whisper_understands_american_and_british_english(say):
    british = "The weather will be warm tomorrow."
    heard = transcribe(np.concatenate([say(ENGLISH).samples, say(british, "bm_george").samples]), RATE)
    assert word_error_rate(f"{ENGLISH} {british}", heard) <= 0.06


def test_whisper_understands_chinese_with_english_in_it(say):
    heard = transcribe(say(CHINESE, "zf_xiaoxiao").samples, RATE, "zh")
    assert word_error_rate("今天天气很好，他说", heard[: heard.index("说") + 1]) == 0
    # With this accent, Whisper may write "thank you" in characters that sound like it.
    assert "very much" in heard.lower()


@pytest.mark.parametrize(
    ("text", "voice", "expected"),
    [
        (ENGLISH, "af_heart", ENGLISH.replace(",", "").replace(".", "").split()),
        (CHINESE, "zf_xiaoxiao", [*"今天天气很好他说", "thank", "you", "very", "much"]),
    ],
)
def test_the_words_are_in_order_and_cover_the_sound(say, text, voice, expected):
    samples, words, _ = say(text, voice)
    assert [text[slice(*word.span)] for word in words] == expected
    assert all(before.start < before.end <= after.start for before, after in pairwise(words))
    for word in words:
        assert (word.phonemes[0][1], word.phonemes[-1][2]) == (word.start, word.end)
    loud = np.flatnonzero(np.abs(samples) > 0.01) / RATE
    assert (words[0].start, words[-1].end) == pytest.approx((loud[0], loud[-1]), abs=0.06)


def test_each_hiss_is_where_its_phoneme_says(say):
    samples, words, _ = say(ENGLISH)
    frames = samples[: len(samples) // 120 * 120].reshape(-1, 120)
    power = np.abs(np.fft.rfft(frames * np.hanning(120))) ** 2
    hissing = (power[:, 15:].sum(axis=1) > 2 * power[:, :8].sum(axis=1)) & (power.sum(axis=1) > 1e-3)
    runs = (np.flatnonzero(np.diff(hissing)) + 1).reshape(-1, 2) * 120 / RATE
    claimed = [times for word in words for symbol, *times in word.phonemes if symbol in ("s", "ʃ")]
    assert len(claimed) == 6
    assert np.abs(runs[runs[:, 1] - runs[:, 0] > 0.06] - claimed).max() < 0.05


def test_the_sound_comes_in_short_steps(say):
    sounds = [output.samples for output in say(ENGLISH).outputs if not isinstance(output, list)]
    assert len(sounds[0]) < 0.45 * RATE and np.abs(sounds[0]).max() > 0.01
    assert max(map(len, sounds)) < 0.7 * RATE


@pytest.mark.parametrize(
    ("text", "voice"),
    [
        (ENGLISH, "af_heart"),
        ("No.", "af_heart"),
        ("The weather will be warm tomorrow.", "bm_george"),
        ("No.", "bm_george"),
        (CHINESE, "zf_xiaoxiao"),
        ("好。", "zf_xiaoxiao"),
    ],
)
def test_every_sentence_is_at_the_same_level_and_starts_and_ends_in_silence(say, text, voice):
    samples = say(text, voice).samples
    assert abs(20 * np.log10(speech_level(samples) / SPEECH_LEVEL)) < 3
    assert np.abs(samples).max() < 1
    assert np.abs(samples[:24]).max() < 0.003 > np.abs(samples[-24:]).max()


@pytest.mark.parametrize("speed", [0.8, 1.25])
def test_the_speed_is_the_one_asked_for(say, speed):
    normal, changed = (say("We can walk to the station.", speed=each).words for each in (1, speed))
    assert (normal[-1].start - normal[0].end) / (changed[-1].start - changed[0].end) == pytest.approx(
        speed, 0.1
    )


def test_the_users_pinyin_is_said_also_late_in_a_sentence(engine):
    engine.load("zf_xiaoxiao")
    phrase = legato.Phrase("我们明天早上一起去公园行走", "zf_xiaoxiao", "zh", pinyin=((11, "hang2"),))
    encoder = KokoroSentenceEncoder(None, engine._loaded["zf_xiaoxiao"]._source, 1)
    words = {word.span: word for word in encoder.ids_for(phrase, (5, 13), 8, goes_on=False).words}
    assert words[11, 12].phonemes[0][0] == "x"


def test_each_voice_has_a_fingerprint_of_its_own(engine):
    for voice in ("af_heart", "bm_george"):
        engine.load(voice)
    assert len({engine.fingerprint_of("af_heart"), engine.fingerprint_of("bm_george"), None}) == 3


def test_a_stream_has_exact_times_and_visemes(engine, monkeypatch):
    text = "It costs $5."
    # The other tests still need its voices.
    monkeypatch.setattr(engine, "aclose", legato.Engine.aclose.__get__(engine))
    with legato.Speaker("own:af_heart", settings=kokoro.settings(), engines={"own": engine}) as speaker:
        events = list(speaker.stream(text))
    timings = [event for event in events if isinstance(event, legato.Timing)]
    words = {word.span: word for each in timings for word in each.words}
    assert [word.text.rstrip(".") for word in words.values()] == ["It", "costs", "$5"]
    assert not any(timing.estimated for timing in timings)
    assert {"kk", "SS", "FF"} <= {viseme.name for each in timings for viseme in each.visemes}
