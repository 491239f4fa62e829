"""Whole utterances under seeded random text, listeners and faults. The sound itself says what was spoken."""

import asyncio
import itertools
import logging
import os
import random

import pytest

import legato
from legato.speech.options import Options
from legato.speech.stream.utterance import LEAD
from tests.support import scripted
from tests.support.speech import Heard, now, speech_service, virtual

#: Set SPEECH_SEEDS to a few thousand after a change to ordering or failover.
SEEDS = int(os.environ.get("SPEECH_SEEDS", "60"))


def some_text(chance):
    english, chinese = chance.sample(scripted.ENGLISH, 60), chance.sample(scripted.CHINESE, 30)
    mixing, text = chance.choice([0, 0, 0.15, 0.6]), ""
    for _ in range(chance.randint(1, 5)):
        sentence = ""
        for _ in range(chance.randint(1, 6)):
            if chance.random() < mixing:
                sentence += chinese.pop()
            else:
                sentence += chance.choice([" {}", " {}", " {}", " **{}**", " {},"]).format(english.pop())
        sentence = sentence.strip(" ,")
        text += sentence[0].upper() + sentence[1:] + chance.choice([". ", "! ", "? 🙂 ", ".\n\n"])
    return text


def some_engines(chance, faults):
    def engine(languages):
        kind = chance.choice([scripted.RemoteSpelling] * 3 + [scripted.LiveSpelling] * 2)
        kind = scripted.LocalSpelling if chance.random() < 0.1 else kind
        return kind(
            random.Random(chance.random()),
            languages=languages,
            faults=faults * chance.random(),
            timed="ahead" if kind is scripted.LiveSpelling else chance.choice(["ahead", "late", None]),
            sample_rate=chance.choice([16000, 24000]),
        )

    return {
        "main": engine(chance.choice([("en",), ("en",), ("en", "zh")])),
        "spare": engine(("en",)),
        "han": engine(chance.choice([("zh",), ("en", "zh")])),
    }


async def write(utterance, text, chance):
    at = 0
    while at < len(text):
        piece = text[at : at + chance.choice([1, 3, 8, 40])]
        utterance.push(piece)
        at += len(piece)
        if piece[-1] == " " and chance.random() < 0.2:
            utterance.flush()
        await asyncio.sleep(chance.choice([0, 0, 0.02, 0.02, 0.1, 0.1, 1.2]))
    utterance.end()


async def play(utterance, chance):
    """A player that may report, and is held now and then."""
    reports, position = chance.random() < 0.5, 0.0
    while True:
        await asyncio.sleep(0.1)
        position = min(position + 0.1, utterance.duration)
        if reports:
            utterance.played(position)
        if chance.random() < 0.02:
            utterance.hold()
            await asyncio.sleep(chance.random() * 3)
            utterance.resume()


async def hear(utterance, paced, cancel_after):
    heard = Heard()
    try:
        async for event in utterance:
            heard.events.append(event)
            assert not paced or utterance.reserve <= LEAD + 0.02
            if len(heard.events) == cancel_after:
                utterance.cancel()
    except legato.EngineFailed as error:
        heard.error = error
    return heard


def check_stream(heard, text):
    at, timed = 0.0, False
    for event in heard.events:
        if isinstance(event, legato.Audio):
            assert event.start == pytest.approx(at)
            at += event.duration
            assert timed or not event.duration
        elif isinstance(event, legato.Timing):
            timed = True
    for item in heard.words + heard.of(legato.Skipped):
        assert item.text == text[slice(*item.span)] == item.text.strip()
    for earlier, later in itertools.pairwise(heard.words):
        assert earlier.span[1] <= later.span[0]
        assert earlier.start < earlier.end <= later.start + 1e-3
    for earlier, later in itertools.pairwise(heard.visemes):
        assert earlier.start <= later.start
    if at:
        assert heard.largest_step < 0.5 and abs(int(heard.pcm[-1])) < 400


def check_whole(heard, text, faultless):
    written = scripted.words_in(text)
    skipped = [event.span for event in heard.of(legato.Skipped)]
    due = [word for word in written if not any(start <= word.start() < end for start, end in skipped)]
    sounded = scripted.words_heard(heard.pcm, 24000) if heard.duration else []
    assert bool(heard.error) == (not heard.duration)
    if faultless:
        assert sounded == [word[0].lower() for word in due]
    else:
        remaining = iter(sounded)
        assert all(word[0].lower() in remaining for word in due)
    assert {word.span() for word in due} <= {word.span for word in heard.words}
    assert all(word.end <= heard.duration + 1e-3 for word in heard.words)
    exact = {word for timing in heard.of(legato.Timing) if not timing.estimated for word in timing.words}
    for word in exact.intersection(heard.words) if faultless else ():
        assert scripted.word_of(heard.pcm[round((word.start + word.end) * 12000)]) == word.text.lower()


def check_timing_leads(heard):
    """Each word had been told of before the sound in the middle of its exact time went out."""
    exact = {word for timing in heard.of(legato.Timing) if not timing.estimated for word in timing.words}
    told_at, sent = {}, 0.0
    for event in heard.events:
        sent += getattr(event, "duration", 0)
        for word in getattr(event, "words", ()):
            told_at.setdefault(word.span, sent)
    assert all(told_at[word.span] <= word.start + 1e-3 for word in exact.intersection(heard.words))


async def one_utterance(service, text, chance, faultless):
    live, paced = chance.random() < 0.6, chance.random() < 0.5
    cancel_after = chance.randint(1, 25) if chance.random() < 0.25 else None
    began = now()
    async with await service.open(Options(paced=paced), None if live else text) as utterance:
        helpers = [asyncio.create_task(play(utterance, random.Random(chance.random())))]
        if live:
            helpers.append(asyncio.create_task(write(utterance, text, random.Random(chance.random()))))
        try:
            async with asyncio.timeout_at(began + 600):
                heard = await hear(utterance, paced, cancel_after)
        finally:
            for helper in helpers:
                helper.cancel()
            await asyncio.wait(helpers)
    check_stream(heard, text)
    check_timing_leads(heard)
    if utterance.cancelled:
        assert Heard(heard.events[cancel_after:]).duration < 0.02
    else:
        check_whole(heard, text, faultless)


@pytest.mark.parametrize("seed", range(SEEDS))
@virtual
async def test_every_word_is_said_or_skipped_in_order_and_nothing_is_left_behind(seed, caplog):
    chance = random.Random(seed)
    faults = chance.choice([0, 0.4, 1])
    engines = some_engines(chance, faults)
    settings = {
        "fallback": chance.choice([[], ["spare:a"]]),
        "languages": {"zh": chance.choice([[], ["han:a"]])},
    }
    async with speech_service(engines, serving=True, **settings) as service:
        text = some_text(chance)
        for _ in range(2):
            await one_utterance(service, text, chance, not faults)
            assert service.active == 0 and service.admission.load == 0
            assert not any(voice.users for voice in service._resources.voices._loaded.values())
    assert not any(engine.unsayable or engine.at_work for engine in engines.values())
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]
