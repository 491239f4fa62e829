"""Kokoro on text that is still being written, in virtual time."""

from types import SimpleNamespace

import numpy as np
import pytest

from legato import Audio, Phrase, Sound, Speaker
from legato.engines.kokoro import layout
from legato.engines.kokoro.sentence_encoder import KokoroEncoding
from legato.engines.kokoro.voice import PACE
from legato.engines.live import Rest
from legato.engines.streaming.pacing import FeedState, Pacer, Wait
from legato.engines.streaming.sentence import SentenceSynthesis
from legato.engines.streaming.words import PhonemeIds, PhonemeWord
from tests.support.kokoro import settings, shared_engine
from tests.support.piper import ScriptedFeed, samples_of, times_of, written
from tests.support.whisper import transcribe, word_error_rate

RATE = layout.SAMPLE_RATE
ENGLISH = "The quickest way to the station is through the park."
CHINESE = "我们明天早上一起去公园散步。"


def play(script, voice="af_heart", **options):
    shared_engine().load(voice)
    return ScriptedFeed(script, voice=voice, seed=None, **options).play(shared_engine())


def rests(feed):
    """How many words come before each rest. Every word must be timed once, in order, before its sound."""
    text, given, said, found = feed.script[-1][1], 0.0, [], []
    for output in feed.outputs:
        if isinstance(output, Sound):
            given += len(output.samples) / RATE
        elif isinstance(output, Rest):
            assert said[-1].end <= given + 1e-9
            found.append(len(said))
        else:
            assert output[0].start >= max(given, said[-1].end if said else 0) - 1e-9
            said += output
    assert [*filter(str.isalpha, "".join(text[slice(*word.span)] for word in said))] == [
        *filter(str.isalpha, text)
    ]
    assert said[-1].end <= given + 1e-9
    return found


@pytest.mark.parametrize(
    ("script", "voice", "language"),
    [
        (written(ENGLISH, 10), "af_heart", "en"),
        ([(end / 10, CHINESE[:end]) for end in range(1, len(CHINESE) + 1)], "zf_xiaoxiao", "zh"),
    ],
    ids=["en", "zh"],
)
def test_it_starts_on_a_few_words_and_never_stalls(script, voice, language):
    feed, text = play(script, voice, gap=0.1), script[-1][1]
    assert len(feed.first_sound[1]) < 0.7 * len(text)
    assert (rests(feed), feed.stalled) == ([], 0)
    assert word_error_rate(text, transcribe(samples_of(feed.outputs), RATE, language)) <= 0.1


def test_when_the_writer_stalls_it_says_every_word_it_has_and_rests_in_silence():
    feed = play(written(ENGLISH, 40, stalls={6: 5}), gap=1 / 40)
    assert (rests(feed), feed.stalled) == ([6], 0)
    before = samples_of(feed.outputs[: [type(output) for output in feed.outputs].index(Rest)])
    assert np.abs(before[-128:]).max() < 0.01


def test_a_cancel_lets_only_the_running_step_end(monkeypatch):
    with Speaker("af_heart", settings=settings()) as speaker:
        steps, advance = [], SentenceSynthesis.advance
        monkeypatch.setattr(
            SentenceSynthesis, "advance", lambda *both: steps.append(both[0]) or advance(*both)
        )
        with speaker.stream(ENGLISH[:-1] + ", and then over the bridge and along the river.") as stream:
            next(event for event in stream if isinstance(event, Audio))
        at_cancel = len(steps)
        assert list(speaker.stream("No."))
    assert steps.count(steps[0]) <= at_cancel + 1
    assert not steps[0].finished


def test_on_a_busy_machine_it_starts_on_more_words():
    def decide(text, **state):
        unread = SimpleNamespace(resting=True, committed=0, seconds=0)
        return Pacer(PACE, 1, seeded=False).decide(unread, FeedState(Phrase(text, ""), awaited=True, **state))

    assert decide(ENGLISH, busy=True).horizon > decide(ENGLISH).horizon
    decisions = [decide(ENGLISH[:31], closed=False, hurried=True, busy=busy) for busy in (False, True)]
    assert [isinstance(decision, Wait) for decision in decisions] == [False, True]


def test_a_word_that_grows_after_it_was_said_loses_nothing():
    assert rests(play([(0, "A well"), (4, "A well-known fact.")])) == [2]


@pytest.mark.parametrize("text", ["...", "", " — "])
def test_nothing_to_pronounce_is_no_failure(text):
    outputs = list(shared_engine().synthesize(Phrase(text, "af_heart")))
    assert (times_of(outputs), len(samples_of(outputs))) == ([], 1)


def test_more_phonemes_than_albert_knows_are_encoded_in_short_steps():
    shared_engine().load("af_heart")
    styles = shared_engine()._files.styles("af_heart")
    *steps, (frames, latents) = shared_engine()._model.encoder.steps(
        np.resize([50, 83, 54, 16], 520), styles, 1.5
    )
    assert len(steps) > 10 and not any(steps)
    assert (len(frames), len(latents)) == (520, frames.sum())


def test_the_pitch_glides_from_one_encoding_into_the_next():
    def level(pitch):
        word = PhonemeWord((0, 1), (("a", 1), ("a", 2)), 1, 3)
        latents = np.full((40, layout.CHANNELS), 5, np.float32)
        latents[:, layout.PITCH] = pitch
        return KokoroEncoding(PhonemeIds(np.arange(4), (word,), False), np.array([4, 10, 20, 6]), latents)

    before = level(200).latents(slice(0, 2), np.zeros((0, layout.CHANNELS)))
    pitch = np.vstack([before, level(250).latents(slice(2, 3), before)])[:, layout.PITCH].ravel()
    assert (pitch[0], pitch[-1]) == (200, 250)
    assert np.abs(np.diff(pitch)).max() < 4
