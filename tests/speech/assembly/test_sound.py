"""Trimming, pauses, fades and rates, heard through whole streams."""

import random

import numpy as np
import pytest

import legato
from legato.audio.pcm import to_pcm
from legato.config.speech import PauseSettings
from legato.speech.assembly.pauses import Pauses
from legato.speech.assembly.trimming import Trimmer
from legato.speech.options import Options
from legato.text.units import Strength
from tests.support.speech import Heard, listen, speech_service, virtual
from tests.support.tone import RemoteToneEngine, ToneEngine, tone

SENTENCE = "This sentence is long enough to stand alone. "
LONG = "Here is a sentence that goes on for so long that anyone would first draw a breath. "
TONE_STEP = 0.3 * 2 * np.pi * 440 / 24000


class Padded(ToneEngine):
    def __init__(self, lead, trail):
        super().__init__()
        self.lead, self.trail = tone(lead, level=0), tone(trail, level=0)

    def pieces(self, phrase):
        return [self.lead, *super().pieces(phrase), self.trail]


def trimmed(samples, sizes):
    trimmer, at, parts = Trimmer(24000, "hann"), 0, []
    while at < len(samples):
        size = next(sizes)
        parts.append(trimmer.feed(samples[at : at + size]))
        at += size
    return np.concatenate([*parts, trimmer.finish()])


def test_trimming_keeps_soft_sounds_and_inner_gaps_however_the_audio_is_cut():
    silence, soft, faint = tone(0.3, level=0), tone(0.08, level=0.005), tone(0.01, level=0.001)
    kept = np.concatenate([faint, soft, tone(0.2), silence, tone(0.2), soft, faint])
    samples, kept = to_pcm(np.concatenate([silence, kept, silence])), to_pcm(kept)
    whole = trimmed(samples, iter([len(samples)]))
    assert abs(len(whole) - len(kept)) < 12
    assert np.array_equal(whole[120:-132], kept[120 : len(whole) - 132])
    for seed in range(20):
        rng = random.Random(seed)
        assert np.array_equal(trimmed(samples, iter(lambda r=rng: r.choice([1, 3, 50, 1001]), None)), whole)


def test_a_very_quiet_voice_is_not_trimmed_away():
    assert len(trimmed(to_pcm(tone(5, level=0.001)), iter(lambda: 2400, None))) == 5 * 24000


@pytest.mark.parametrize(
    ("text", "pause"), [(SENTENCE * 2, 0.12), ("今天的天气非常好。我们出门散步吧。", 0.18)]
)
@virtual
async def test_the_engines_silence_gives_way_to_our_pause(text, pause):
    async with speech_service({"tone": Padded(0.385, 0.5)}) as service:
        heard = await listen(service, text)
    assert heard.lengths("pause") == [pytest.approx(pause, abs=0.001)]
    assert np.abs(heard.pcm[:240]).max() > 5000 < np.abs(heard.pcm[-240:]).max()
    assert not any(audio.pcm.any() for audio in heard.of(legato.Audio) if audio.kind == "pause")


@pytest.mark.parametrize(("gap", "settles"), [(0.25, 0.25), (2.0, 0.32), (0.0, 0.08)])
@virtual
async def test_the_pause_follows_the_voices_own_gap_within_bounds(gap, settles):
    async with speech_service({"tone": Padded(gap / 2, gap / 2)}) as service:
        pauses = (await listen(service, SENTENCE * 40)).lengths("pause")
    assert pauses[0] == pytest.approx(0.12, abs=0.001)
    assert pauses[-1] == pytest.approx(settles, abs=0.005)
    assert np.abs(np.diff(pauses)).max() < 0.05


def test_english_gaps_are_trusted_more_than_chinese():
    moved = {}
    for language in ("en", "zh"):
        pauses = Pauses(PauseSettings(), 1)
        start = pauses.length(Strength.SENTENCE, language)
        pauses.observe(start + 0.1, language)
        moved[language] = pauses.length(Strength.SENTENCE, language) - start
    odds = {language: share / (0.1 - share) for language, share in moved.items()}
    assert odds["zh"] / odds["en"] == pytest.approx(0.7)


@virtual
async def test_clause_sentence_and_paragraph_pauses_are_settings():
    pauses = {"clause": 0.05, "sentence": 0.333, "paragraph": 0.9}
    async with speech_service({"tone": RemoteToneEngine(sample_rate=22050)}, pauses=pauses) as service:
        heard = await listen(service, f"To begin with, this is one. {SENTENCE}\n\n{SENTENCE}")
    assert heard.lengths("pause") == pytest.approx([0.05, 0.333, 0.9], abs=0.001)


@pytest.mark.parametrize("window", ["hann", "blackman", "tukey"])
@virtual
async def test_joins_and_stops_do_not_click(window):
    async with speech_service({"tone": ToneEngine()}, pauses={"window": window}) as service:
        assert (await listen(service, SENTENCE * 3)).largest_step < TONE_STEP * 1.1
        for events_before_the_stop in range(2, 9):
            async with await service.open(Options(), SENTENCE) as utterance:
                before = [await anext(utterance) for _ in range(events_before_the_stop)]
                utterance.cancel()
                after = await Heard().hear(utterance)
            assert 0 < after.duration < 0.01
            assert Heard(before + after.events).largest_step < TONE_STEP * 1.1


@pytest.mark.parametrize("engine_rate", [16000, 22050, 44100])
@pytest.mark.parametrize("rate", [8000, 24000, 48000])
@virtual
async def test_pitch_and_length_survive_every_pair_of_rates(engine_rate, rate):
    async with speech_service({"tone": ToneEngine(engine_rate)}) as service:
        heard = await listen(service, "Twenty letters here.", sample_rate=rate)
    assert heard.pitches() == [440]
    assert len(heard.pcm) == rate


@virtual
async def test_an_engine_that_stalls_inside_a_word_loses_nothing():
    engines = {
        "quick": RemoteToneEngine(sample_rate=22050),
        "slow": RemoteToneEngine(0, 1, sample_rate=22050),
    }
    async with speech_service(engines) as service:
        quick, slow = [await listen(service, "One word.", voice=f"{name}:a", paced=True) for name in engines]
    assert np.array_equal(quick.pcm, slow.pcm)


@virtual
async def test_a_speed_that_the_engine_lacks_is_made_up_without_changing_pitch():
    engine = ToneEngine()
    engine.speeds = (0.5, 2)
    async with speech_service({"tone": engine}) as service:
        heard = await listen(service, SENTENCE, speed=4)
    assert engine.phrases[0].speed == 2
    assert heard.duration == pytest.approx(len(SENTENCE.strip()) * 0.05 / 4, rel=0.05)
    assert heard.pitches() == [440]


@virtual
async def test_a_breath_goes_before_long_sentences_only_and_its_gain_is_applied_once():
    async def breaths(others=0, **pauses):
        async with speech_service({"tone": ToneEngine()}, pauses=pauses) as service:
            for _ in range(others):
                await service.open(Options())
            heard = await listen(service, SENTENCE * 2 + LONG * 2)
        return [
            int(np.abs(heard.pcm[round(a * 24000) : round(b * 24000)]).max()) for a, b in heard.runs("pause")
        ]

    assert await breaths() == [0, 0, 0]
    none, level, again = await breaths(breath=True)
    assert none == 0 and 200 < level == again < 600
    crowded = await breaths(others=3, breath=True, breath_scales_with_streams=True)
    assert crowded == pytest.approx([0, *[level * 0.8 / (1 + 0.3 * 4)] * 2], abs=1)


@virtual
async def test_a_long_sentence_in_one_array_loses_its_silence_too():
    class Whole(legato.Engine):
        def synthesize(self, phrase):
            yield np.pad(tone(4.0), (9000, 18000))

    async with speech_service({"whole": Whole()}) as service:
        heard = await listen(service, "This sentence is long enough to stand alone. " * 2)
    assert heard.lengths("speech") == pytest.approx([4.0, 4.0], abs=0.01)
    assert heard.lengths("pause") == pytest.approx([0.12], abs=0.01)
