from types import SimpleNamespace

import pytest

from legato import Phrase
from legato.engines.piper.voice import pace_for
from legato.engines.streaming.pacing import FeedState, Pacer

FRAMES_PER_SECOND = 86
UNREAD = SimpleNamespace(seconds=0)


def first_frames(*, seeded=False, **state):
    pacer = Pacer(pace_for(FRAMES_PER_SECOND, 50_000_000), 1.0, seeded=seeded)
    return pacer.decide(UNREAD, FeedState(Phrase("Hello there.", ""), awaited=True, **state)).plan.frames


@pytest.mark.parametrize("first_step", [0.015, 0.03, 0.05])
def test_the_first_sound_outlasts_a_second_step_of_twice_the_time(first_step):
    seconds = first_frames(first_step_seconds=first_step) / FRAMES_PER_SECOND
    assert 2 * first_step < seconds < 4 * first_step


def test_the_first_sound_is_longer_the_more_others_are_at_work():
    assert first_frames() < first_frames(busy=True) < first_frames(busy=True, crowded=True)


def test_a_seeds_first_step_does_not_depend_on_the_machine():
    assert first_frames(seeded=True) == first_frames(seeded=True, crowded=True, first_step_seconds=0.1)
