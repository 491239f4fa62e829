"""Phrasing, pacing, live text and ordered synthesis."""

import asyncio
import subprocess

import numpy as np
import pytest

import legato
from legato.engines.live import ClauseEngine
from legato.speech.options import Options
from legato.speech.stream.playhead import Playhead
from tests.support.programs import require_program
from tests.support.speech import Heard, listen, now, speech_service, virtual
from tests.support.tone import RemoteToneEngine, ToneEngine

SENTENCE = "This sentence is long enough to stand alone. "


def texts(engine):
    return [phrase.text for phrase in engine.phrases]


def tokens(text):
    return [text[at : at + 4] for at in range(0, len(text), 4)]


@virtual
async def test_the_first_clause_goes_early_then_whole_sentences_and_short_ones_are_joined():
    engine = RemoteToneEngine()
    async with speech_service({"tone": engine}) as service:
        await listen(
            service, "Of course, I can help you with that. First of all, sit down here. Good. Yes. Now rest."
        )
    assert texts(engine) == [
        "Of course,",
        "I can help you with that.",
        "First of all, sit down here.",
        "Good. Yes. Now rest.",
    ]


@virtual
async def test_an_engines_limits_on_its_pieces_are_kept():
    class ByClause(ToneEngine, ClauseEngine):
        max_characters = 40

    engine = ByClause()
    text = SENTENCE * 2 + "After that comes this, and after this comes that."
    async with speech_service({"tone": engine}) as service:
        await listen(service, text)
    assert max(map(len, texts(engine))) <= 40
    assert " ".join(texts(engine)) == text
    assert texts(engine)[-2] == "After that comes this,"


@virtual
async def test_sound_starts_on_the_first_clause_of_live_text():
    async with speech_service({"tone": RemoteToneEngine()}) as service:
        heard = await listen(service, tokens("Of course, I can help you with that and much more."), gap=0.1)
    assert heard.arrivals[0][0] == pytest.approx(0.2)
    assert heard.underruns == []


@virtual
async def test_a_finished_sentence_does_not_wait_for_a_stalled_writer_and_the_pause_stretches():
    async with speech_service({"tone": ToneEngine()}, text={"stall_wait": 0.3}) as service:
        heard = await listen(service, ["That is all for now.", 3.0, " And then some more."])
    assert heard.arrivals[0][0] == pytest.approx(0.3)
    assert heard.underruns == []
    assert heard.lengths("pause")[0] == pytest.approx(3.0 - 0.3 - 1.0 + 0.18, abs=0.05)
    assert heard.words[5].start == pytest.approx(heard.runs("speech")[1][0], abs=0.001)


@virtual
async def test_a_number_and_a_dot_wait_longer_but_not_for_ever():
    engine = ToneEngine()
    async with speech_service({"tone": engine}) as service:
        await listen(service, ["Pi is 3.", 0.9, "14 or so."])
        heard = await listen(service, ["The answer is 42.", 9.0])
    assert texts(engine) == ["Pi is three point one four or so.", "The answer is forty-two."]
    assert heard.arrivals[0][0] == pytest.approx(1.0)


@virtual
async def test_a_late_sentence_stretches_the_pause_for_a_paced_listener_only():
    engines = {"tone": RemoteToneEngine(latency=3.5)}
    async with speech_service(engines, synthesis={"in_flight": 1}) as service:
        paced, unpaced = [await listen(service, SENTENCE * 2, paced=paced) for paced in (True, False)]
    assert paced.underruns == [] and paced.lengths("pause")[0] > 1
    assert unpaced.lengths("pause") == [pytest.approx(0.12, abs=0.001)]


@pytest.mark.parametrize("format", ["mp3", "opus", "webm", "aac", "flac"])
@pytest.mark.parametrize("rate", [8000, 24000])
@virtual
async def test_the_last_word_leaves_the_encoder_before_the_stream_waits_for_text(format, rate):
    ffmpeg = require_program("ffmpeg")
    async with speech_service({"tone": ToneEngine(22050)}, pauses={"sentence": 0}) as service:
        utterance = await service.open(Options(format=format, sample_rate=rate))
        utterance.push("Twenty letters here.")
        utterance.flush()
        heard = Heard()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(heard.hear(utterance), 0.01)
    data = b"".join(audio.data for audio in heard.of(legato.Audio))
    command = [ffmpeg, "-v", "error", "-i", "-", "-f", "s16le", "-ar", str(rate), "-"]
    decoded = await asyncio.to_thread(subprocess.run, command, input=data, capture_output=True)
    loud = np.flatnonzero(np.abs(np.frombuffer(decoded.stdout, np.int16)) > 3000)
    assert (loud[-1] - loud[0]) / rate == pytest.approx(1.0, abs=0.015)


@virtual
async def test_a_paced_stream_stays_two_seconds_ahead_of_real_time():
    async with speech_service({"tone": ToneEngine()}) as service:
        heard = await listen(service, SENTENCE * 10, paced=True)
    leads = [audio.start + audio.duration - arrival for arrival, audio in heard.arrivals]
    assert 1.9 < max(leads) <= 2
    assert heard.underruns == []


@virtual
async def test_reports_drive_the_stream_and_a_paused_player_costs_no_more_text():
    engine = RemoteToneEngine(latency=0.2)
    async with speech_service({"tone": engine}) as service:
        utterance = await service.open(Options(paced=True), SENTENCE * 100)
        utterance.played(0)
        hearing = asyncio.create_task(Heard().hear(utterance))
        await asyncio.sleep(60)
        assert 1.6 < utterance.duration <= 2 and len(engine.phrases) == 2
        sent = utterance.duration
        utterance.played(1e9)
        await asyncio.sleep(60)
        assert utterance.playhead == sent and 1.58 < utterance.duration - sent <= 2
        assert (SENTENCE * 100)[: utterance.heard()] == "This sentence is long enough to stand"
        utterance.cancel()
        await hearing


def test_a_hold_stops_the_assumed_playhead_and_running_dry_does_too():
    playhead = Playhead()
    playhead.send(2.0, now=10)
    playhead.hold(10.5)
    assert playhead.position(20) == 0.5
    playhead.resume(20)
    assert playhead.position(21) == 1.5
    assert playhead.send(3.0, now=30) is True
    assert playhead.position(30.25) == 2.25


@virtual
async def test_a_reserve_that_stays_low_is_logged_once(caplog):
    async with speech_service({"tone": ToneEngine()}) as service:
        utterance = await service.open(Options(paced=True), SENTENCE * 3)
        async for _ in utterance:
            utterance.played(utterance.duration)
    assert [record.stream for record in caplog.records if "reserve" in record.message] == [utterance.id]


class OutOfOrder(RemoteToneEngine):
    """Each sentence has a pitch of its own, and the earlier ones take the longer."""

    in_flight = most_in_flight = 0

    async def synthesize(self, phrase):
        index = "ABCDEF".index(phrase.text[0])
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await asyncio.sleep(0.6 - 0.2 * (index % 3))
            for piece in ToneEngine(frequency=300 + 100 * index).pieces(phrase):
                yield piece
        finally:
            self.in_flight -= 1


@pytest.mark.parametrize("limit", [1, 3])
@virtual
async def test_sentences_in_flight_together_play_in_order(limit):
    engine = OutOfOrder()
    async with speech_service({"tone": engine}, synthesis={"in_flight": limit}) as service:
        heard = await listen(service, "".join(f"{letter}ll of this is one sentence. " for letter in "ABCDEF"))
    assert heard.pitches() == [300, 400, 500, 600, 700, 800]
    assert engine.most_in_flight == limit
    assert heard.underruns == []


@virtual
async def test_cancelling_closes_what_is_in_flight_at_once():
    engine = OutOfOrder()
    async with speech_service({"tone": engine}) as service:
        async with await service.open(Options(), "All of this is one sentence. " * 9):
            await asyncio.sleep(0.1)
            assert engine.in_flight == 3
        assert (engine.in_flight, service.active, now()) == (0, 0, 0.1)


@virtual
async def test_a_book_is_read_only_as_far_as_it_is_needed():
    engine = ToneEngine()
    async with speech_service({"tone": engine}) as service:
        utterance = await service.open(Options(), SENTENCE * 20_000)
        await anext(utterance)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(utterance.room_for_text(), 60)
    assert len(engine.phrases) == 1


@virtual
async def test_words_are_found_after_a_long_stretch_without_any():
    engine = ToneEngine()
    async with speech_service({"tone": engine}) as service:
        await listen(service, f"First this. <think>{'hm ' * 30_000}</think> Then that.")
    assert texts(engine) == ["First this.", "Then that."]


@pytest.mark.parametrize("text", ["🎉 ... {0} {0}", "{0} 🎉\n\n...\n\n{0}", "{0} {0}\n\n🎉🎉 …"])
@virtual
async def test_text_with_nothing_to_pronounce_never_reaches_the_engine(text):
    engine = ToneEngine()
    async with speech_service({"tone": engine}) as service:
        heard = await listen(service, text.format(SENTENCE))
        assert (await listen(service, "🎉 ...")).events == []
    assert [text.rstrip(".…") for text in texts(engine)] == [SENTENCE.rstrip(". ")] * 2
    assert heard.error is None


@virtual
async def test_a_server_refuses_what_it_cannot_feed_and_takes_it_when_there_is_room():
    engines = {"tone": ToneEngine(), "remote": RemoteToneEngine()}
    async with speech_service(engines, serving=True, limits={"text_characters": 50}) as service:
        service.admission.observe("tone:a", 5, 10)
        streams = [await service.open(Options(), "Hello.") for _ in range(3)]
        with pytest.raises(legato.Overloaded):
            await service.open(Options())
        await service.open(Options(voice="remote:a"))
        await streams[0].aclose()
        with pytest.raises(legato.TooLarge):
            await service.open(Options(), "a" * 51)
        await service.open(Options())
        assert service.active == 4


@virtual
async def test_a_waiting_clause_goes_in_time_when_the_text_stalls_in_mid_sentence():
    async with speech_service({"tone": RemoteToneEngine(latency=0.5)}) as service:
        heard = await listen(service, [SENTENCE + "And after all of that, there was a ", 10, "stall."])
    assert heard.lengths("pause")[0] < 0.2


@virtual
async def test_phrases_in_flight_together_make_up_for_an_engine_that_is_slower_than_speech():
    text = " ".join(f"Sentence number {number} is of an ordinary length for speech." for number in range(8))
    async with speech_service({"slow": RemoteToneEngine(latency=0.3, interval=0.13)}) as service:
        paced, whole = await listen(service, text, paced=True), await listen(service, text)
    first_sentence_ends = paced.runs("speech")[0][1]
    assert paced.duration - whole.duration < 0.7
    assert len(paced.underruns) <= first_sentence_ends / 0.1 + 1
