"""What the speech layer relies on, asked of every built-in engine in the same words.

Piper and Kokoro run their real weights, Supertonic small generated models, and the rest call stand-ins.
"""

import asyncio
import inspect
from contextlib import ExitStack, aclosing, closing
from dataclasses import dataclass, replace

import numpy as np
import pytest

import legato
from legato.engines.catalog import ENGINE_TYPES, create_engine
from tests.support import kokoro, supertonic
from tests.support.providers.catalog import STAND_INS

LOCAL = {"piper": "en_US-ljspeech-medium", "kokoro": "af_heart", "supertonic": "M1"}
TEXT = "Open the gate, please."


@dataclass
class Said:
    samples: np.ndarray
    rate: int
    words: list

    @property
    def seconds(self):
        return len(self.samples) / self.rate


@dataclass
class Subject:
    engine: legato.Engine
    phrase: legato.Phrase
    runner: asyncio.Runner

    async def outputs(self, phrase):
        """Local or remote, as one kind of generator."""
        if inspect.isasyncgenfunction(self.engine.synthesize):
            async with aclosing(self.engine.synthesize(phrase)) as outputs:
                async for output in outputs:
                    yield output
        else:
            with closing(self.engine.synthesize(phrase)) as outputs:
                for output in outputs:
                    yield output
                    await asyncio.sleep(0)

    async def hear(self, **changes):
        sounds, words = [], []
        async for output in self.outputs(replace(self.phrase, **changes)):
            if isinstance(output, list):
                words = [word for word in words if not output or word.span[0] < output[0].span[0]] + output
            else:
                bare = not isinstance(output, legato.Sound)
                sounds.append(legato.Sound(output, self.engine.sample_rate) if bare else output)
        assert all(
            sound.samples.ndim == 1 and sound.samples.dtype in (np.int16, np.float32) for sound in sounds
        )
        (rate,) = {sound.sample_rate for sound in sounds}
        scaled = [sound.samples / (32768 if sound.samples.dtype == np.int16 else 1) for sound in sounds]
        return Said(np.concatenate(scaled), rate, words)

    def say(self, **changes):
        return self.runner.run(self.hear(**changes))


@pytest.fixture(scope="module", params=[*LOCAL, *STAND_INS])
def subject(request, tmp_path_factory):
    with ExitStack() as stack:
        name, voice, table = request.param, LOCAL.get(request.param), {}
        if name == "kokoro":
            table = {"voices_dir": kokoro.voices_dir()}
        elif name == "supertonic":
            table = {"model_dir": supertonic.write_model(tmp_path_factory.mktemp("supertonic") / "model")}
        elif name in STAND_INS:
            server = stack.enter_context(STAND_INS[name]())
            name, voice, table = server.type, server.voice, server.settings()
        engine = create_engine(name, legato.Settings(engines={name: table}))
        runner = stack.enter_context(asyncio.Runner(loop_factory=asyncio.new_event_loop))
        engine.load(voice)
        yield Subject(engine, legato.Phrase(TEXT, voice, seed=1), runner)
        runner.run(engine.aclose())
        assert not asyncio.all_tasks(runner.get_loop())


@pytest.fixture(scope="module")
def said(subject):
    return subject.say()


def test_every_type_of_engine_is_here():
    assert {*LOCAL, *(stand_in.type for stand_in in STAND_INS.values())} == set(ENGINE_TYPES)


def test_the_sound_is_audible_unclipped_and_about_as_long_as_the_text(said):
    assert 8000 <= said.rate <= 48000
    assert 0.5 < said.seconds < 4
    assert 0.05 < np.abs(said.samples).max() < 1


def test_word_times_lie_in_order_inside_the_text_and_the_sound(said):
    offsets = [0, *(offset for word in said.words for offset in word.span), len(TEXT)]
    times = [0, *(time for word in said.words for time in (word.start, word.end)), said.seconds]
    assert offsets == sorted(offsets) and np.all(np.diff(times) > -1e-6)
    assert [TEXT[slice(*word.span)].strip(",.") for word in said.words] in (
        [],
        ["Open", "the", "gate", "please"],
    )


def test_its_fastest_speed_is_about_that_much_faster(subject, said):
    slowest, fastest = subject.engine.speeds
    assert 0.25 <= slowest <= 1 <= fastest <= 4
    assert said.seconds / subject.say(speed=fastest).seconds == pytest.approx(fastest, rel=0.25)


def test_phrases_that_overlap_or_are_dropped_do_not_change_each_other(subject, said):
    async def drop_one():
        async with aclosing(subject.outputs(replace(subject.phrase, text="Never mind that."))) as outputs:
            await anext(outputs)

    async def together():
        subject.engine.prepare(subject.phrase)
        return await asyncio.gather(drop_one(), subject.hear(), subject.hear(text="Go."))

    _, again, other = subject.runner.run(together())
    np.testing.assert_allclose(again.samples, said.samples, atol=1e-3)
    assert 0 < other.seconds < said.seconds


def test_symbols_and_markup_do_not_break_it(subject):
    text = "<b>Hi</b> [x] é 😀"
    said = subject.say(text=text, instructions='"<|x|>')
    assert np.abs(said.samples).max() > 0.05
    assert all(0 <= word.span[0] < word.span[1] <= len(text) for word in said.words)


def test_it_describes_itself(subject):
    engine, voice = subject.engine, subject.phrase.voice
    names = [info.name for info in engine.voices()]
    assert len(set(names)) == len(names) and not any(":" in name for name in names)
    assert engine.installed(voice) and engine.can_say(voice, "en")
    assert engine.fingerprint_of(voice) and engine.max_characters >= 100


def test_an_unloaded_voice_loads_again(subject):
    subject.engine.unload(subject.phrase.voice)
    subject.engine.load(subject.phrase.voice)
    assert subject.say(text="Go.").seconds > 0.1
