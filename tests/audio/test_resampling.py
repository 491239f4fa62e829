import numpy as np
import pytest

from legato.audio.pcm import to_pcm
from legato.audio.resampling import Resampler
from tests.support.sound import cut, snr
from tests.support.sound import sine as float_sine

PAIRS = [
    (22050, 24000),
    (22050, 8000),
    (22050, 48000),
    (24000, 16000),
    (44100, 24000),
    (48000, 8000),
    (8000, 48000),
    (24000, 22050),
    (11025, 32000),
    (384000, 8000),
    (22050, 23999),
    (44101, 8000),
]
each_pair = pytest.mark.parametrize(("source", "target"), PAIRS)


def sine(*arguments, **options):
    return to_pcm(float_sine(*arguments, **options))


def resample(pieces, source, target):
    resampler = Resampler(source, target)
    return np.concatenate([*map(resampler.feed, pieces), resampler.flush()])


@each_pair
def test_a_tone_keeps_its_pitch_level_and_time(source, target):
    resampled = resample([sine(3, source, 1000)], source, target)
    assert snr(sine(3, target, 1000)[300:-300], resampled[300:-300]) > 80


@each_pair
def test_the_cuts_make_no_difference(source, target):
    noise = np.random.default_rng(0).integers(-16000, 16000, 20000, np.int16)
    whole = resample([noise], source, target)
    for longest in (30, 700, 9000):
        assert np.array_equal(resample(cut(noise, 1, longest), source, target), whole)


@each_pair
def test_the_length_is_exact_however_short(source, target):
    for length in (0, 1, 2, 30, 71, 441, 10007):
        resampled = resample([np.ones(length, np.int16)], source, target)
        assert len(resampled) == round(length * target / source)


@each_pair
def test_little_is_held_back(source, target):
    resampler, taken, given = Resampler(source, target), 0, 0
    for piece in cut(sine(1, source), 2, 2000):
        taken += len(piece)
        given += len(resampler.feed(piece))
        assert taken / source - given / target < 0.0036


@each_pair
def test_the_band_is_kept_and_nothing_folds_into_it(source, target):
    edge = min(source, target) / 2
    kept = resample([sine(1, source, 0.8 * edge)], source, target)
    assert snr(sine(1, target, 0.8 * edge)[300:-300], kept[300:-300]) > 40

    frequency = round(edge * (1.02 if target < source else 0.98))
    folded = resample([sine(1, source, frequency, level=1)], source, target)
    spectrum = np.abs(np.fft.rfft(folded * np.blackman(target))) / (0.42 * target / 2) / 32768
    spectrum[frequency - 50 : frequency + 50] = 0
    assert 20 * np.log10(spectrum.max()) < -80


@each_pair
def test_an_overshoot_is_clipped_and_does_not_wrap_around(source, target):
    step = np.repeat(np.array([-32768, 32767], np.int16), source // 10)
    after = resample([step], source, target)[target // 10 + 10 : -50]
    assert after.max() == 32767
    assert after.min() > 20000


def test_equal_rates_pass_through():
    resampler, samples = Resampler(24000, 24000), sine(0.1, 24000)
    assert resampler.feed(samples) is samples
    assert len(resampler.flush()) == 0


def test_it_starts_afresh_after_a_flush():
    resampler, samples = Resampler(22050, 24000), sine(0.1, 22050)
    first, second = (np.concatenate([resampler.feed(samples), resampler.flush()]) for _ in range(2))
    assert np.array_equal(first, second)
