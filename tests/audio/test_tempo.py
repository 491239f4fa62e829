import numpy as np
import pytest

from legato.audio.tempo import TimeStretcher
from tests.support.sound import cut, pitch, sine

RATE = 24000
each_factor = pytest.mark.parametrize("factor", [0.25, 0.7, 1, 1.02, 1.5, 4])


def stretch(pieces, factor):
    tempo = TimeStretcher(RATE, factor)
    return np.concatenate([*map(tempo.feed, pieces), tempo.flush()])


@each_factor
@pytest.mark.parametrize("frequency", [70, 440])
def test_a_tone_keeps_its_pitch_and_level_with_no_clicks(factor, frequency):
    tone = sine(1, RATE, frequency)
    stretched = stretch([tone], factor)
    assert pitch(stretched, RATE) == pytest.approx(frequency, abs=2)
    assert np.abs(np.diff(stretched)).max() < 1.1 * np.abs(np.diff(tone)).max()
    periods = stretched[: len(stretched) // 400 * 400].reshape(-1, 400)
    assert np.abs(periods).max(axis=1).min() > 0.28


@each_factor
def test_the_length_is_exact_and_the_cuts_make_no_difference(factor):
    for length in (0, 1, 100, 577, 1450, 9001):
        noise = np.random.default_rng(length).uniform(-0.5, 0.5, length).astype(np.float32)
        whole = stretch([noise], factor)
        assert len(whole) == round(length / factor)
        assert np.array_equal(stretch(cut(noise, 0, 300), factor), whole)


@each_factor
def test_sounds_land_where_the_factor_puts_them(factor):
    stretched = stretch([np.r_[np.zeros(2 * RATE, np.float32), sine(0.5, RATE)]], factor)
    onset = np.flatnonzero(np.abs(stretched) > 0.1)[0] / RATE
    assert onset == pytest.approx(2 / factor, abs=0.025 / min(factor, 1))
