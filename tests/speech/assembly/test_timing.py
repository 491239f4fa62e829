import asyncio
import itertools
import random
import re

import numpy as np
import pytest

import legato
from legato.speech.assembly import visemes
from tests.support.speech import listen, speech_service, virtual
from tests.support.tone import RemoteToneEngine, ToneEngine, tone

OCULUS = {"sil", "PP", "FF", "TH", "DD", "kk", "CH", "SS", "nn", "RR", "aa", "E", "I", "O", "U"}


class Beeps(legato.Engine):
    """A beep for each word, after some silence, with exact times."""

    sample_rate = 22050

    def beeps(self, phrase):
        parts, marks = [tone(0.21, 22050, level=0)], []
        for word in re.finditer(r"[\w'-]+", phrase.text):
            start = sum(map(len, parts)) / 22050
            parts.append(tone(len(word[0]) * 0.06 / phrase.speed, 22050))
            marks.append(legato.WordTime(word.span(), start, start + len(parts[-1]) / 22050))
            parts.append(tone(0.07, 22050, level=0))
        return np.concatenate(parts), marks

    def synthesize(self, phrase):
        samples, marks = self.beeps(phrase)
        yield marks
        yield samples


class LateBeeps(Beeps):
    """Gives its times after the sound, or in growing copies at random moments."""

    def __init__(self, rng=None):
        self.rng = rng

    async def synthesize(self, phrase):
        samples, marks = self.beeps(phrase)
        for at in range(0, len(samples), 2205):
            yield samples[at : at + 2205]
            await asyncio.sleep(0.05)
            if self.rng and self.rng.random() < 0.3:
                yield [mark for mark in marks if mark.start < at / 22050 and self.rng.random() < 0.9]
        yield marks


def check_timeline(heard, text):
    words, shapes = heard.words, heard.visemes
    assert all(text[slice(*word.span)] == word.text for word in words)
    for items in (words, shapes):
        assert all(0 <= item.start < item.end <= heard.duration + 1e-3 for item in items)
        assert all(a.end <= b.start + 1e-3 for a, b in itertools.pairwise(items))
    assert all(a.span[1] <= b.span[0] for a, b in itertools.pairwise(words))
    assert {shape.name for shape in shapes} <= OCULUS
    sent, first_told = 0.0, {}
    for event in heard.events:
        if isinstance(event, legato.Audio):
            sent += event.duration
        else:
            first_told = {word.span: sent for word in event.words} | first_told
    assert all(first_told[word.span] <= word.start + 1e-3 for word in words)


def onsets(heard, rate):
    loud = np.flatnonzero(np.abs(heard.pcm) > 1500)
    return loud[np.diff(loud, prepend=-rate) > 0.02 * rate] / rate


@pytest.mark.parametrize(("rate", "speed"), [(8000, 0.5), (44100, 1.7)])
@virtual
async def test_ten_minutes_without_drift(rate, speed):
    text = "Nothing drifts here, however long it goes. Short one.\n\n" * round(200 * speed)
    async with speech_service({"beeps": Beeps()}) as service:
        heard = await listen(service, text, sample_rate=rate, speed=speed)
    assert heard.duration > 600
    assert not any(timing.estimated for timing in heard.of(legato.Timing))
    assert np.abs(onsets(heard, rate) - [word.start for word in heard.words]).max() < 0.004


@virtual
async def test_a_price_maps_to_its_source_and_markup_is_left_out():
    text = "It costs **$1,280.50** 🎉 today."
    async with speech_service({"beeps": Beeps()}) as service:
        heard = await listen(service, text)
    check_timeline(heard, text)
    assert [word.text for word in heard.words] == ["It", "costs", "$1,280.50", "today"]
    assert heard.words[2].end - heard.words[2].start > 2
    assert len(heard.of(legato.Timing)) == 1


@pytest.mark.parametrize("seed", [None, *range(30)])
@virtual
async def test_audio_never_waits_for_times_and_the_estimate_is_corrected(seed):
    text = "Some providers time their words late, if at all. Captions must still be right."
    async with speech_service({"late": LateBeeps(seed is not None and random.Random(seed))}) as service:
        heard = await listen(service, text)
    check_timeline(heard, text)
    timings = heard.of(legato.Timing)
    assert timings[0].estimated and not timings[-1].estimated
    assert heard.arrivals[0][0] <= 0.11
    assert [word.text for word in heard.words] == re.findall(r"\w+", text)
    assert np.abs(onsets(heard, 24000) - [word.start for word in heard.words]).max() < 0.004


@pytest.mark.parametrize("text", ["Maybe five people, or so. Who knows?", "妈妈买了2个苹果，很甜。好吃吗？"])
@pytest.mark.parametrize("engine", [ToneEngine(), RemoteToneEngine(0.2, 0.05)])
@virtual
async def test_estimates_cover_the_sound_and_say_what_they_are(text, engine):
    async with speech_service({"tone": engine}) as service:
        heard = await listen(service, text)
    assert all(timing.estimated for timing in heard.of(legato.Timing))
    assert all(a.end <= b.start + 1e-3 for a, b in itertools.pairwise(heard.words))
    assert "".join(word.text for word in heard.words) == re.sub(r"\W", "", text)
    assert heard.words[-1].end == pytest.approx(heard.duration, abs=0.021)
    assert (heard.visemes[0].name, heard.visemes[-1].name) == ("PP", "sil")


@pytest.mark.parametrize(
    ("spoken", "names"),
    [
        ("thumb", "TH U PP"),
        ("five", "FF I FF"),
        ("shoot", "CH U DD"),
        ("妈", "PP aa"),
        ("书", "CH U"),
        ("飞", "FF E I"),
    ],
)
def test_visemes_from_spelling(spoken, names):
    shapes = visemes.from_spelling(spoken, 1, 2)
    assert [shape.name for shape in shapes] == names.split()
    assert (shapes[0].start, shapes[-1].end) == (1, pytest.approx(2))


def test_visemes_from_phonemes_keep_their_times():
    shapes = visemes.from_phonemes((symbol, at, at + 1) for at, symbol in enumerate("tʃˈiːp"))
    assert [(shape.name, shape.start, shape.end) for shape in shapes] == [
        ("CH", 0, 2),
        ("I", 2, 5),
        ("PP", 5, 6),
    ]
