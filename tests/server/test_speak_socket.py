"""WS /v1/speak on a real socket."""

import asyncio
import json
import random

import numpy as np
import pytest

from tests.support.server import wait_until
from tests.support.speech_client import SENTENCE, speak_client, tone_server


@pytest.fixture(scope="module")
def server():
    with tone_server() as server:
        yield server


@pytest.fixture
def client(server):
    with speak_client(server) as client:
        yield client


def test_utterances_in_turn_each_run_from_started_to_done(client):
    for id in ("first", 2):
        reply = client.say("Hello 😀 there.", id=id)
        stream = {"format": "pcm", "sample_rate": 24000, "delay": 0}
        assert reply.frames[0] == {"type": "started", "id": id, **stream}
        assert reply.done == {"type": "done", "id": id, "reason": "complete", "duration": reply.seconds}
        assert reply.frames[1]["type"] == "timing"
        words = {word["text"]: word["span"] for timing in reply.of("timing") for word in timing["words"]}
        assert words["Hello"] == [0, 5]
        assert reply.of("timing")[0]["visemes"]
    assert client.settle().frames == []


def test_nothing_is_compressed(client):
    assert "permessage-deflate" in client.websocket.request.headers["Sec-WebSocket-Extensions"]
    assert "Sec-WebSocket-Extensions" not in client.websocket.response.headers


@pytest.mark.parametrize("text", [SENTENCE.strip(), "No full stop"])
def test_a_finished_or_flushed_sentence_does_not_wait_for_more_text(client, text):
    client.send("start")
    client.send("text", text=text)
    if not text.endswith("."):
        client.send("flush")
    assert np.abs(client.until(lambda reply: reply.seconds > 0.3).pcm).max() > 5000


def test_a_paced_stream_stays_within_two_seconds_of_played(client):
    client.send("start")
    client.send("played", seconds=0)
    client.send("text", text=SENTENCE * 5)
    client.send("end")
    reply = client.settle(client.until(lambda reply: reply.seconds > 1.5))
    assert reply.seconds <= 2
    client.send("played", seconds=1)
    client.settle(client.until(lambda reply: reply.seconds > 2.5, reply))
    assert reply.seconds <= 3
    while not reply.of("done"):
        client.send("played", seconds=reply.seconds)
        reply.frames.append(client.receive())
    assert reply.seconds > 10
    client.send("played", seconds=reply.seconds)
    assert client.settle().frames == []


def test_cancel_and_start_back_to_back_keep_the_two_apart(client):
    client.begin(SENTENCE * 50, id="old")
    old = client.until(lambda reply: reply.data)
    client.send("cancel")
    client.begin("Hi there.", id="new")
    client.until_done(old)
    assert old.done == {"type": "done", "id": "old", "reason": "cancelled", "duration": old.seconds}
    assert abs(old.pcm[-1]) < 200
    new = client.until_done()
    assert (new.frames[0]["id"], new.done["reason"], new.done["duration"]) == ("new", "complete", new.seconds)


def test_no_text_is_an_utterance_with_no_audio(client):
    client.send("start")
    client.send("end")
    assert [frame["type"] for frame in client.until_done().frames] == ["started", "done"]


@pytest.mark.parametrize(
    ("options", "text", "code"),
    [
        ({"voice": "nobody"}, "Hi.", "unknown_voice"),
        ({"format": "midi"}, "Hi.", "invalid_request"),
        ({"voice": "gated:a"}, "Break now.", "engine_failed"),
    ],
)
def test_a_failed_utterance_gets_error_and_done_and_the_socket_stays_open(client, options, text, code):
    reply = client.say(text, id="x", **options)
    [error] = reply.of("error")
    assert (error["code"], error["id"], reply.done["reason"]) == (code, "x", "failed")
    assert client.say("Again.").done["reason"] == "complete"


def test_a_sentence_that_fails_is_skipped(client):
    text = f"{SENTENCE}Break in the middle of the reply. {SENTENCE}"
    reply = client.say(text, voice="gated:a")
    [skipped] = reply.of("skipped")
    assert skipped["text"] == text[slice(*skipped["span"])]
    assert "Break" in skipped["text"]
    assert reply.done["reason"] == "complete"


@pytest.mark.parametrize("seed", range(3))
def test_any_burst_of_messages_gets_one_done_for_each_start(client, seed):
    source = random.Random(seed)
    texts = ["Hi there. ", "Break it. ", "\ud83d", "```", "你好。", ""]
    starts = []
    for number in range(300):
        type = source.choice(["start", "text", "text", "flush", "end", "cancel", "played", "junk"])
        if type == "start":
            starts.append(number)
            voice, format = (
                source.choice(["tone:a", "gated:a", "tune:a"]),
                source.choice(["pcm", "opus", "x"]),
            )
            client.send("start", id=number, voice=voice, format=format, paced=source.random() < 0.5)
        elif type == "junk":
            client.websocket.send(source.choice(["{", b"\0", json.dumps({"type": "text"})]))
        else:
            client.send(type, text=source.choice(texts), seconds=source.uniform(-1, 5))
    client.send("cancel")
    reply = client.settle()
    assert sorted(done["id"] for done in reply.of("done")) == starts
    speaking = None
    for frame in reply.frames:
        if isinstance(frame, bytes):
            assert speaking is not None
        elif frame["type"] == "started":
            assert speaking is None
            speaking = frame["id"]
        elif frame["type"] == "done" and frame["id"] == speaking:
            speaking = None


@pytest.mark.parametrize("stage", ["connected", "started", "waiting", "speaking", "paused"])
def test_hanging_up_at_any_stage_leaves_no_task(server, stage):
    def tasks():
        return server.call(lambda: len(asyncio.all_tasks()))

    # What stays is the server's own task, its lifespan, and the call that counts.
    wait_until(lambda: tasks() == 3)
    with speak_client(server) as client:
        if stage != "connected":
            client.send("start", voice="gated:a")
            client.receive()
        if stage == "waiting":
            client.send("text", text="Hold for a long time. And")
            wait_until(lambda: server.gated.running)
        if stage in ("speaking", "paused"):
            client.send("text", text=SENTENCE * 100)
            client.send("played", seconds=0)
            client.until(lambda reply: reply.seconds > (1.5 if stage == "paused" else 0))
        assert tasks() > 3
        client.websocket.close_socket()
    wait_until(lambda: tasks() == 3)
    assert server.gated.running == server.runtime.service.active == 0
