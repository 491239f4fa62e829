"""Kokoro with its real weights."""

import functools
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pytest

import legato
from legato.engines.catalog import create_engine
from legato.engines.kokoro import phonemes
from legato.engines.kokoro.files import KokoroFiles
from legato.engines.kokoro.model import KokoroModel
from legato.inference import sessions
from tests.support.kokoro import voices_dir
from tests.support.sound import snr
from tests.support.whisper import transcribe, word_error_rate

RATE = 24000
ENGLISH = "I saw a ship, and a silly shark was on a sunny shore."
CHINESE = "今天天气很好，他说thank you very much。"


class Said(NamedTuple):
    samples: np.ndarray
    words: list
    outputs: list


@pytest.fixture(scope="module")
def settings():
    return legato.Settings(engines={"kokoro": {"voices_dir": voices_dir()}}, cache={"enabled": False})


@pytest.fixture(scope="module")
def engine(settings):
    return create_engine("kokoro", settings)


@pytest.fixture(scope="module")
def say(engine):
    @functools.cache
    def say(text, voice="af_heart", **options):
        outputs = list(engine.synthesize(legato.Phrase(text, voice, engine.language_of(voice), **options)))
        samples = np.concatenate([output for output in outputs if not isinstance(output, list)])
        return Said(samples, [word for out in outputs if isinstance(out, list) for word in out], outputs)

    return say


def level(samples):
    """dBFS, over the louder half of the frames."""
    power = np.square(samples[: len(samples) // 480 * 480]).reshape(-1, 480).mean(axis=1)
    return 10 * np.log10(power[power >= np.median(power)].mean())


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


def test_the_work_comes_in_short_steps_and_the_times_before_the_sound(say):
    *steps, words, sound = say(ENGLISH).outputs
    assert len(steps) > 20
    assert not any(map(len, steps))
    assert isinstance(words, list)
    assert len(sound) > 2 * RATE


def test_voices_are_equally_loud_and_never_clip(say):
    sounds = [
        say(ENGLISH),
        say("The weather will be warm tomorrow.", "bm_george"),
        say(CHINESE, "zf_xiaoxiao"),
    ]
    assert np.ptp([level(sound.samples) for sound in sounds]) < 3
    assert max(np.abs(sound.samples).max() for sound in sounds) < 1


@pytest.mark.parametrize("speed", [0.8, 1.25])
def test_the_speed_is_the_one_asked_for(say, speed):
    normal, changed = (say("We can walk to the station.", speed=each).words for each in (1, speed))
    assert (normal[-1].start - normal[0].end) / (changed[-1].start - changed[0].end) == pytest.approx(
        speed, 0.1
    )


def test_the_times_go_on_through_the_pieces_of_a_long_phrase(say, monkeypatch):
    monkeypatch.setattr(phonemes, "_LONG_PIECE", 10)
    monkeypatch.setattr(phonemes, "_SHORTEST_PIECE", 3)
    samples, words, outputs = say("Sit down, please.")
    first, second = (output for output in outputs if isinstance(output, np.ndarray) and len(output))
    assert words[1].end < len(first) / RATE < words[2].start < words[2].end < len(samples) / RATE
    assert words[2].start - len(first) / RATE == pytest.approx(
        np.argmax(np.abs(second) > 0.01) / RATE, abs=0.07
    )


def test_the_stages_give_the_sound_of_the_whole_graph(settings):
    files = KokoroFiles(settings.engines["kokoro"])
    source, digest = files.model()
    styles = files.styles("af_heart")
    ids = [phonemes.IDS[token.symbol] for token in phonemes.read_english("Yes, it is.")]
    inputs = {
        "input_ids": np.array([[0, *ids, 0]]),
        "style": styles[[len(ids) - 1]],
        "speed": np.ones(1, "f"),
    }
    whole = sessions.onnx_session(source, arena=True).run(None, inputs)[0][0]
    steps = KokoroModel(source, digest, settings.data_dir, "cpu").speak(ids, styles, 1)
    with pytest.raises(StopIteration) as end:
        while True:
            next(steps)
    # The graph takes the phase of values that are all but zero, so rounding alone moves the waveform.
    assert snr(whole, end.value.value.samples) > 20


def test_each_voice_has_a_fingerprint_of_its_own(engine):
    for voice in ("af_heart", "bm_george"):
        engine.load(voice)
    assert len({engine.fingerprint_of("af_heart"), engine.fingerprint_of("bm_george"), None}) == 3


def test_a_stream_has_exact_times_and_visemes(engine, settings):
    text = "It costs $5."
    engine.aclose = legato.Engine.aclose.__get__(engine)  # the other tests still need its voices
    with legato.Speaker("own:af_heart", settings=settings, engines={"own": engine}) as speaker:
        events = list(speaker.stream(text))
    timings = [event for event in events if isinstance(event, legato.Timing)]
    assert [word.text.rstrip(".") for word in timings[-1].words] == ["It", "costs", "$5"]
    assert not any(timing.estimated for timing in timings)
    assert {"kk", "SS", "FF"} <= {viseme.name for viseme in timings[-1].visemes}
