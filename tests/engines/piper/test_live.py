"""Speech from text that is still being written, in virtual time."""

import random

import numpy as np
import pytest

from legato import Phrase, Settings, Sound
from legato.engines.live import Rest
from legato.engines.piper.conversion import converted
from legato.engines.piper.decoder import LatentDecoder
from legato.engines.streaming.latents import LatentStream, StepPlan
from tests.support.piper import (
    MEDIUM,
    RATE,
    ScriptedFeed,
    samples_of,
    shared_engine,
    snr,
    stock_files,
    times_of,
    written,
)
from tests.support.whisper import transcribe, word_error_rate, words

TEXT = "The quickest way to the station is through the park and over the bridge."


@pytest.fixture(scope="module")
def engine():
    return shared_engine()


def check(feed):
    """Each word is timed once, in order, before its sound; a rest comes between words. Returns the rests."""
    text, given, said, rests = feed.script[-1][1], 0.0, [], []
    for output in feed.outputs:
        if isinstance(output, Sound):
            given += len(output.samples) / RATE
        elif isinstance(output, Rest):
            assert said[-1].end <= given + 1e-9
            rests.append(len(said))
        else:
            assert output[0].start >= max(given, said[-1].end if said else 0) - 1e-9
            said += output
    assert "".join(text[slice(*word.span)] for word in said if word.phonemes).translate(
        MARKS
    ) == text.translate(MARKS)
    assert said[-1].end <= given + 1e-9
    return rests


MARKS = str.maketrans("", "", " ,.-")


@pytest.mark.parametrize("rate", [40, 10])
def test_it_starts_on_a_few_words_and_never_stalls(engine, rate):
    feed = ScriptedFeed(written(TEXT, rate), gap=1 / rate).play(engine)
    assert len(feed.first_sound[1].split()) <= 3
    assert check(feed) == []
    assert feed.stalled == 0
    assert word_error_rate(TEXT, transcribe(samples_of(feed.outputs), RATE)) <= 2 / 14


def test_all_but_the_first_words_are_committed_with_the_whole_sentence_known(engine):
    feed = ScriptedFeed(written(TEXT, 40), gap=1 / 40).play(engine)
    early = [out for out, (_, text) in zip(feed.outputs, feed.moments, strict=True) if text != TEXT]
    assert 1 <= len(times_of(early)) <= 7


def test_a_slow_writer_is_given_a_longer_start(engine):
    feed = ScriptedFeed(written(TEXT, 5), gap=1 / 5).play(engine)
    assert len(feed.first_sound[1].split()) > 3
    assert check(feed) == []


def test_with_a_deep_reserve_it_waits_for_the_whole_sentence(engine):
    feed = ScriptedFeed(written(TEXT, 10), gap=0.1, playing_until=3.0).play(engine)
    assert feed.first_sound[1] == TEXT


def test_when_the_writer_stalls_it_says_every_word_it_has_and_rests_in_silence(engine):
    feed = ScriptedFeed(written(TEXT, 40, stalls={6: 5}), gap=1 / 40).play(engine)
    assert check(feed) == [6]
    assert feed.stalled == 0
    before = samples_of(feed.outputs[: [type(output) for output in feed.outputs].index(Rest)])
    assert np.abs(before[-128:]).max() < 0.05
    assert words(transcribe(before, RATE))[-4:] == ["way", "to", "the", "station"]


def test_text_that_comes_during_the_last_word_needs_no_rest(engine):
    stalled = ScriptedFeed(written(TEXT, 40, stalls={6: 5}), gap=1 / 40).play(engine)
    rested_at = stalled.moments[[type(output) for output in stalled.outputs].index(Rest)][0]
    script = [(min(time, rested_at - 0.2), text) for time, text in stalled.script]
    feed = ScriptedFeed(script, gap=1 / 40).play(engine)
    assert (check(feed), feed.stalled) == ([], 0)


def test_a_single_word_is_said_in_the_end(engine):
    feed = ScriptedFeed([(0, "Well"), (5, "Well.")]).play(engine)
    assert 0.5 < feed.first_sound[0] < 1.5
    assert check(feed) == [1]


def test_a_first_clause_of_one_word_starts_at_once(engine):
    feed = ScriptedFeed([(0, "Sure,"), (0.2, "Sure, I can.")]).play(engine)
    assert feed.first_sound[1] == "Sure,"
    assert check(feed) == []


def test_a_word_that_grows_after_it_was_said_loses_nothing(engine):
    feed = ScriptedFeed([(0, "It is a well"), (4, "It is a well-known fact.")]).play(engine)
    assert check(feed) == [4]


@pytest.mark.parametrize("seed", range(6))
def test_no_word_is_lost_or_doubled_however_the_text_comes(engine, seed):
    chance = random.Random(seed)
    text = "It is for the end of a day, in the east - as I was."
    stalls = {count: chance.choice([0, 0, 0.1, 0.3, 0.6, 2]) for count in range(20)}
    check(ScriptedFeed(written(text, 20, stalls=stalls), gap=0.05, seed=seed).play(engine))


def test_unhurried_sound_depends_on_text_and_seed_alone(engine):
    text = "This is the same every time."
    feeds = [ScriptedFeed([(0, text)]), ScriptedFeed(written(text, 10), playing_until=9.0)]
    for feed in feeds:
        feed.hurried = False
    sounds = [samples_of(feed.play(engine).outputs) for feed in feeds]
    assert np.array_equal(sounds[0], sounds[1])
    assert np.array_equal(sounds[0], samples_of(engine.synthesize(Phrase(text, MEDIUM, seed=1))))


def test_a_hurried_long_sentence_is_said_in_full_without_a_stall(engine):
    feed = ScriptedFeed([(0, "We walked along the river, " * 5 + "and went home.")]).play(engine)
    assert (check(feed), feed.stalled) == ([], 0)


@pytest.mark.parametrize("seed", range(2))
def test_forks_and_returns_leave_no_seam(seed):
    """With a guess that turns out right, the sound must be that of latents that were all known."""
    decoder = LatentDecoder(converted(stock_files().model, Settings().data_dir))
    chance = np.random.default_rng(seed)
    latents = chance.standard_normal((150, decoder.channels), np.float32)
    _, whole = decoder.decode(decoder.start({}), latents, ended=True, until=150)
    stream, pieces, forked = LatentStream(decoder, decoder.start({})), [], False
    while not stream.finished:
        if not stream.ended and (stream.dry or chance.random() < 0.2):
            end = stream.frames + int(chance.integers(5, 30))
            stream.extend(latents[stream.frames : end], latents[end:] if end < 150 else None)
        pieces.append(stream.next(StepPlan(int(chance.integers(1, 12)), 12)))
        assert stream.samples_given <= stream.frames * decoder.samples_per_frame
        forked |= stream.guessing
    assert forked
    assert snr(whole[: 100 * 256], np.concatenate(pieces)[: 100 * 256]) >= 80
    assert len(np.concatenate(pieces)) == len(whole)


def test_leisurely_steps_run_flow_and_vocoder_in_turn_and_give_the_same_sound():
    decoder = LatentDecoder(converted(stock_files().model, Settings().data_dir))
    latents = np.random.default_rng(0).standard_normal((320, decoder.channels), np.float32)
    _, whole = decoder.decode(decoder.start({}), latents, ended=True, until=320)
    stream, pieces = LatentStream(decoder, decoder.start({})), []
    stream.extend(latents, None)
    while not stream.finished:
        pieces.append(stream.next(StepPlan(45, 45, ahead=True, leisurely=True)))
    assert [len(piece) > 0 for piece in pieces].count(False) == 2
    assert snr(whole, np.concatenate(pieces)) >= 80
