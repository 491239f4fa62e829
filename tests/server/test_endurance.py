"""What goes wrong only with time: a provider's closed connections, and whatever a request leaves behind."""

import asyncio
import gc
import threading

import psutil
import pytest

from legato.speech.stream.utterance import Utterance
from tests.support.providers.base import Behaviour
from tests.support.providers.over_http import OpenAISpeech
from tests.support.server import wait_until
from tests.support.speech_client import SENTENCE, post_by_hand, small_window_socket, speak_client, tone_server


@pytest.fixture(scope="module")
def server():
    with (
        OpenAISpeech() as provider,
        tone_server(engines={"openai": provider.settings()}, timeouts={"no_audio": 1}) as server,
    ):
        server.provider = provider
        yield server


@pytest.mark.parametrize("abruptly", [False, True])
def test_the_next_reply_is_spoken_after_the_provider_closed_its_connections(server, abruptly):
    with speak_client(server) as client:
        first = client.say(SENTENCE, voice="openai:alloy")
        server.provider.close_idle(abruptly=abruptly)
        assert client.say(SENTENCE, voice="openai:alloy").data == first.data != b""


@pytest.mark.parametrize("fault", ["drop", "hang", "broken"])
def test_a_sentence_is_heard_once_although_the_provider_failed_first(server, fault):
    server.provider.script(Behaviour(fault=fault))
    request = {"input": SENTENCE, "voice": "openai:alloy", "response_format": "pcm"}
    assert 1.9 < len(server.http.post("/v1/audio/speech", json=request).content) / 48000 < 2.4


def test_many_requests_leave_no_stream_task_thread_or_file(server):
    def traffic():
        for length in range(1, 41, 2):
            text = SENTENCE[:length]
            assert server.http.post("/v1/audio/speech", json={"input": text, "format": "pcm"}).is_success
            with small_window_socket(server) as connection:
                post_by_hand(connection, input=text * 100, format="pcm")
                connection.recv(1)
            with speak_client(server) as client:
                client.begin(text * 100)
                client.receive()

    def held():
        gc.collect()
        streams = sum(type(each) is Utterance for each in gc.get_objects())
        tasks = server.call(lambda: len(asyncio.all_tasks()))
        return streams, tasks, threading.active_count(), psutil.Process().num_fds()

    traffic()
    wait_until(lambda: not server.runtime.service.active)
    before = held()
    traffic()
    wait_until(lambda: all(now <= then + 2 for now, then in zip(held(), before, strict=True)))
