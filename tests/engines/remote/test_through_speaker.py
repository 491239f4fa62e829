"""Changing `voice` is all that it takes: each remote engine, end to end."""

import threading

import numpy as np
import pytest

import legato
from tests.support.providers.base import KEY, Behaviour, pitch_of
from tests.support.providers.catalog import STAND_INS, settings_for
from tests.support.server import wait_until

SENTENCES = [
    "The first sentence takes the longest to come.",
    "The second one is ready well before it is.",
    "And the third has to wait for them both.",
]
TEXT = " ".join(SENTENCES)


@pytest.fixture(params=STAND_INS)
def server(request):
    with STAND_INS[request.param]() as server:
        yield server


@pytest.fixture
def speaker(server):
    with legato.Speaker(settings=settings_for(server, cache={"enabled": False})) as speaker:
        yield speaker


def samples_of(events):
    return np.concatenate([event.pcm for event in events if isinstance(event, legato.Audio)])


def final_words(events):
    words = []
    for event in events:
        if isinstance(event, legato.Timing):
            kept = [pair for pair in words if pair[0].start < event.words[0].start]
            words = kept + [(word, event.estimated) for word in event.words]
    return words


def pitch_at(samples, start, end):
    part = samples[round(start * 24000) : round(end * 24000)]
    return np.abs(np.fft.rfft(part, 24000)).argmax()


def test_sentences_that_finish_out_of_order_are_heard_in_order_with_their_words(server, speaker):
    server.usual = lambda text: Behaviour(latency=0.1 if "first" in text else 0, chunk_bytes=4801)
    events = list(speaker.stream(TEXT))
    samples, words = samples_of(events), final_words(events)
    assert [word.text for word, _ in words] == TEXT.replace(".", "").split()
    assert words[-1][1] == (server.type not in ("minimax", "cosyvoice"))
    for word, _ in words:
        (request,) = [
            sent for sent in server.requests if 0 <= word.span[0] - TEXT.index(sent.text) < len(sent.text)
        ]
        assert pitch_at(samples, word.start, word.end) == pytest.approx(pitch_of(request.text), abs=8)


def test_a_connection_opens_while_the_model_is_thinking(server, speaker):
    thought = threading.Event()

    def tokens():
        thought.wait()
        yield SENTENCES[0]

    with speaker.stream(tokens()) as stream:
        try:
            wait_until(lambda: server.connections)
        finally:
            thought.set()
        assert len(samples_of(stream)) > 48000
    assert server.connections == 1


def test_a_speed_beyond_the_providers_is_made_up(server, speaker):
    assert len(samples_of(speaker.stream("x" * 79 + ".", speed=4))) / 24000 == pytest.approx(1, abs=0.1)


def test_cancelling_stops_the_provider(server):
    server.usual = Behaviour(fault="stall")
    # With these time-outs, and the speaker still open, only the cancel can end the requests.
    settings = settings_for(server, timeouts={"no_audio": 600, "sentence": 600}, cache={"enabled": False})
    with legato.Speaker(settings=settings) as speaker, speaker.stream(TEXT) as stream:
        next(event for event in stream if isinstance(event, legato.Audio))
        assert server.active
        stream.cancel()
        wait_until(lambda: server.active == 0)


def test_a_provider_that_refuses_everything_fails_the_stream_with_its_reason(server, speaker, caplog):
    server.usual = Behaviour(fault="refuse")
    with pytest.raises(legato.EngineFailed, match="Not for the account") as caught:
        list(speaker.stream(TEXT))
    assert KEY not in str(caught.value) + caplog.text


def test_a_paused_listener_does_not_keep_the_providers_only_slot(server):
    settings = settings_for(server, {"max_concurrency": 1}, cache={"enabled": False})
    long_text = " ".join([SENTENCES[0].rstrip(".")] * 7) + ". " + TEXT
    with legato.Speaker(settings=settings) as speaker, speaker.stream(long_text, paced=True) as paused:
        next(paused)
        paused.played(0)
        assert len(final_words(speaker.stream(TEXT))) == len(TEXT.split())
