"""Directions in a stream, measured in its sound."""

import asyncio

import numpy as np
import pytest

import legato
from legato.speech.options import Options
from tests.support.speech import Heard, listen, speech_service, virtual
from tests.support.tone import RemoteToneEngine, ToneEngine

ENGINES = [ToneEngine, lambda **options: RemoteToneEngine(latency=0.1, **options)]
each_way = pytest.mark.parametrize("cut", [str, list], ids=["whole", "by character"])


def gaps(heard):
    """The length of each silence between sounds, from the samples alone."""
    steps = np.diff(np.flatnonzero(np.abs(heard.pcm) > 100)) / 24000
    return list(steps[steps > 0.01])


@each_way
@pytest.mark.parametrize("engine", ENGINES)
@virtual
async def test_a_break_replaces_the_pause_and_ignores_the_speed(engine, cut):
    text = 'One two <break time="700ms"/> three.\n\n<break time="0.15s"/>Four<break time="1s"/><break/> five.'
    async with speech_service({"tone": engine(sample_rate=22050)}) as service:
        heard = await listen(service, cut(text), ssml=True, speed=1.25)
    assert gaps(heard) == pytest.approx([0.7, 0.15, 1.5], abs=0.01)
    assert [word.text for word in heard.words] == ["One", "two", "three", "Four", "five"]


@each_way
@virtual
async def test_a_break_may_come_first_last_or_alone(cut):
    async with speech_service({"tone": ToneEngine()}) as service:
        heard = await listen(service, cut('<break time="1s"/>Hello.<break time="2s"/>'), ssml=True)
        alone = await listen(service, cut('<break time="1s"/><mark name="end"/>'), ssml=True)
    assert heard.lengths("pause") == pytest.approx([1, 2], abs=0.01)
    assert heard.words[0].start == pytest.approx(1, abs=0.01)
    assert (alone.duration, alone.of(legato.Mark)) == (pytest.approx(1), [legato.Mark("end", 1)])


@each_way
@pytest.mark.parametrize("engine", ENGINES)
@virtual
async def test_a_mark_comes_at_its_word_and_before_its_audio(engine, cut):
    text = "{}Look at the {}screen now. {}Wait{}<break time='1s'/>{}for it.{}"
    text = text.format(*(f'<mark name="{name}"/>' for name in "abcdef"))
    async with speech_service({"tone": engine()}) as service:
        heard = await listen(service, cut(text), ssml=True, paced=True)
    marks = {mark.name: mark.start for mark in heard.of(legato.Mark)}
    first, second, third = heard.runs("speech")
    assert list(marks) == list("abcdef")
    assert [marks[name] for name in "acdef"] == pytest.approx([0, *second, *third], abs=0.005)
    # This engine gives no word times, so a mark inside a sentence is an estimate.
    assert first[1] * 0.3 < marks["b"] < first[1] * 0.8
    sent = 0
    for event in heard.events:
        assert not isinstance(event, legato.Mark) or sent <= event.start + 1e-4
        sent += event.duration if isinstance(event, legato.Audio) else 0


@virtual
async def test_a_flush_gives_out_the_last_mark():
    async with (
        speech_service({"tone": ToneEngine()}) as service,
        await service.open(Options(ssml=True)) as utterance,
    ):
        utterance.push('Are you there?<mark name="asked"/>')
        utterance.flush()
        async with asyncio.timeout(1):
            while not isinstance(event := await anext(utterance), legato.Mark):
                pass
    assert event.name == "asked"


@each_way
@pytest.mark.parametrize("engine", ENGINES)
@virtual
async def test_voices_share_one_stream_and_one_timeline(engine, cut):
    text = 'He said <voice name="high:a">come here. <voice name="low:a">Now.</voice> Please</voice> and left.'
    engines = {"low": ToneEngine(frequency=300), "high": engine(frequency=900, sample_rate=16000)}
    async with speech_service(engines) as service:
        heard = await listen(service, cut(text), ssml=True)
    assert heard.pitches() == [300, 900, 300, 900, 300]
    assert (
        " ".join(text[slice(*word.span)] for word in heard.words) == "He said come here Now Please and left"
    )
    assert heard.words[4].start == pytest.approx(heard.runs("speech")[2][0], abs=0.005)
    assert not heard.of(legato.Skipped)


class Uninstalled(ToneEngine):
    def installed(self, voice):
        return voice == "a"


@pytest.mark.parametrize("name", ["tone:other", "tone:../a", "nothing:a"])
@virtual
async def test_a_voice_that_a_request_could_not_have_is_reported(name):
    engine = Uninstalled()
    async with speech_service({"tone": engine}, serving=True) as service:
        with pytest.raises(legato.UnknownVoice) as refusal:
            await listen(service, "Hi.", voice=name)
        heard = await listen(service, f'One. <voice name="{name}">Two. Three.</voice>', ssml=True)
    (report,) = heard.of(legato.Skipped)
    assert report.text == f'<voice name="{name}">'
    assert refusal.value.message in report.reason
    assert [word.text for word in heard.words] == ["One", "Two", "Three"]
    assert {phrase.voice for phrase in engine.phrases} == {"a"}


@pytest.mark.parametrize("speeds", [(0.25, 4.0), (1.0, 1.0)], ids=["by the engine", "stretched"])
@virtual
async def test_a_rate_scales_the_speed(speeds):
    engine = ToneEngine()
    engine.speeds = speeds
    async with speech_service({"tone": engine}) as service:
        text = 'Twenty characters ok. <prosody rate="50%">Twenty characters ok.</prosody>'
        heard = await listen(service, text, ssml=True, speed=1.5)
    assert heard.lengths("speech") == pytest.approx([0.7, 1.4], abs=0.05)


@virtual
async def test_an_engine_gets_the_written_word_with_its_phonemes_beside_it():
    engine = ToneEngine()
    async with speech_service({"tone": engine}) as service:
        await listen(service, 'A <phoneme ph="təˈmɑːtəʊ">tomato</phoneme>.', ssml=True)
        await listen(service, '姓<phoneme alphabet="pinyin" ph="shan4">单</phoneme>。', ssml=True)
    english, chinese = engine.phrases
    assert (english.text, english.ipa) == ("A tomato.", (((2, 8), "təˈmɑːtəʊ"),))
    assert (chinese.text, chinese.pinyin) == ("姓单。", ((1, "shan4"),))


@virtual
async def test_a_streams_pronunciations_lie_over_the_servers_and_reach_no_other_stream():
    engine = ToneEngine()
    async with speech_service({"tone": engine}, pronunciations={"SQL": "sequel", "gif": "jif"}) as service:
        await listen(service, "*waves* SQL gif", pronunciations={"SQL": "squeal"}, skip=["actions"])
        await Heard().hear(await service.open(Options(), "SQL gif"))
    assert [phrase.text for phrase in engine.phrases] == ["squeal jif", "sequel jif"]


@pytest.mark.parametrize(
    "table",
    [["a"], {"a": 1}, {" ": "a"}, {"a": "\ud800"}, {"a" * 101: "b"}, {str(n): "b" * 99 for n in range(300)}],
)
def test_a_bad_table_is_refused(table):
    with pytest.raises(legato.InvalidRequest, match="pronunciations must be a table"):
        Options(pronunciations=table)
