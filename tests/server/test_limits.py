"""Each limit gives a quick, clear refusal, and costs the other listeners nothing."""

import pytest
from websockets.exceptions import ConnectionClosed

from legato import metrics
from legato.server import runtime
from legato.speech.stream.delivery import deliver
from tests.support.server import wait_until
from tests.support.speech_client import (
    SENTENCE,
    metric,
    post_by_hand,
    small_window_socket,
    speak_client,
    tone_server,
)

ROUTE = "/v1/audio/speech"


@pytest.fixture(scope="module")
def strict():
    with tone_server(limits={"body_bytes": 2000, "text_characters": 100, "streams_per_key": 2}) as server:
        yield server


def stuck_listeners():
    return metrics.REGISTRY.get_sample_value("legato_stuck_listeners_total")


def close_code(client):
    with pytest.raises(ConnectionClosed) as closed:
        client.receive()
    return closed.value.rcvd.code


@pytest.mark.parametrize(
    ("request_", "setting"),
    [
        ({"content": b" " * 3_000_000}, "body_bytes"),
        ({"content": [b" " * 1500] * 2}, "body_bytes"),
        ({"json": {"input": "x" * 101}}, "text_characters"),
    ],
)
def test_too_large_over_http(strict, request_, setting):
    reply = strict.http.post(ROUTE, **request_)
    assert (reply.status_code, reply.json()["error"]["code"]) == (413, "too_large")
    assert f"limits.{setting}" in reply.json()["error"]["message"]


def test_a_message_that_is_too_large_closes_the_socket(strict):
    with speak_client(strict) as client:
        client.websocket.send("你" * 700)
        assert client.receive()["code"] == "too_large"
        assert close_code(client) == 1009


@pytest.mark.parametrize(
    ("pieces", "setting"), [([SENTENCE] * 3, "text_characters"), (["Hi. ", "x" * 2001], "body_bytes")]
)
def test_too_much_text_ends_the_utterance_and_closes_the_socket(strict, pieces, setting):
    with speak_client(strict) as client:
        client.send("start")
        for piece in pieces:
            client.send("text", text=piece)
        reply = client.until_done()
        assert setting in reply.of("error")[0]["message"]
        assert (reply.of("error")[0]["code"], reply.done["reason"]) == ("too_large", "failed")
        assert close_code(client) == 1009


def test_streams_per_key(strict):
    wait_until(lambda: not strict.runtime.service.active)
    with speak_client(strict) as first, speak_client(strict) as second, speak_client(strict) as third:
        for client in (first, second):
            client.send("start")
            assert client.receive()["type"] == "started"
        refused = strict.http.post(ROUTE, json={"input": "Hi."})
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert third.say("Hi.").of("error")[0]["retry_after"] == 1
        first.send("cancel")
        first.until_done()
        assert third.say("Hi.").done["reason"] == "complete"


def test_a_socket_that_has_sent_no_text_takes_no_room():
    with tone_server(synthesis={"max_load": 1e-6}) as server, speak_client(server) as idle:
        idle.send("start")
        idle.until(lambda reply: reply.of("started"))
        assert server.http.post(ROUTE, json={"input": "Hi."}).status_code == 200
        with speak_client(server) as listener:
            listener.begin(SENTENCE * 50)
            listener.until(lambda reply: reply.data)
            idle.send("text", text="Hi.")
            error, done = idle.until_done().frames
        assert (error["code"], done["reason"]) == ("overloaded", "failed") and error["retry_after"] > 0


def test_a_full_server_says_when_to_retry_and_counts_it():
    with tone_server(synthesis={"max_load": 1e-6}) as server, speak_client(server) as listener:
        before = metric(server.http.get("/metrics").text, "legato_refusals_total", code="overloaded")
        listener.begin(SENTENCE * 50)
        listener.until(lambda reply: reply.data)
        refused = server.http.post(ROUTE, json={"input": "Hi."})
        assert (refused.status_code, refused.json()["error"]["code"]) == (503, "overloaded")
        assert int(refused.headers["retry-after"]) >= 1
        with speak_client(server) as late:
            error, done = late.say("Hi.").frames
        assert (error["code"], done["reason"]) == ("overloaded", "failed")
        assert error["retry_after"] > 0
        assert (
            metric(server.http.get("/metrics").text, "legato_refusals_total", code="overloaded") == before + 2
        )


def test_an_idle_socket_is_told_and_closed():
    with tone_server(limits={"idle_seconds": 0.2}) as server, speak_client(server) as client:
        assert "limits.idle_seconds" in client.receive()["message"]
        assert close_code(client) == 1008


@pytest.fixture
def sent(monkeypatch):
    """The sizes of the chunks that each stream has handed to its connection."""
    sizes = {}

    def deliver_and_count(utterance, sink):
        send_audio = sink.send_audio

        async def counted(audio):
            await send_audio(audio)
            sizes.setdefault(utterance.id, []).append(len(audio.data))

        sink.send_audio = counted
        return deliver(utterance, sink)

    monkeypatch.setattr(runtime, "deliver", deliver_and_count)
    return sizes


def test_a_socket_that_stops_reading_holds_little_and_is_dropped(sent):
    before = stuck_listeners()
    with tone_server(limits={"stuck_seconds": 0.5}) as server:
        with speak_client(server, sock=small_window_socket(server), max_queue=1) as stuck:
            stuck.begin(SENTENCE * 5000, paced=False)
            wait_until(lambda: sent)
            with speak_client(server) as other:
                assert other.say("Hi there.").done["reason"] == "complete"
            wait_until(lambda: stuck_listeners() == before + 1 and not server.runtime.service.active)
            with pytest.raises(ConnectionClosed):
                stuck.until_done()
        assert sum(next(iter(sent.values()))) < 300_000
        assert len(server.tone.phrases) < 15


def test_an_http_client_that_stops_reading_holds_little_until_the_idle_limit(sent):
    before = stuck_listeners()
    with tone_server(limits={"idle_seconds": 0.7}) as server, small_window_socket(server) as connection:
        post_by_hand(connection, input=SENTENCE * 5000, response_format="pcm")
        wait_until(lambda: stuck_listeners() == before + 1 and not server.runtime.service.active)
        assert sum(*sent.values()) < 300_000
        assert len(server.tone.phrases) < 15
        with connection.makefile("rb") as rest:
            assert not rest.read().endswith(b"0\r\n\r\n")


def test_a_paused_player_is_counted_but_not_closed():
    before = stuck_listeners()
    with tone_server(limits={"stuck_seconds": 0.3}) as server, speak_client(server) as client:
        client.send("start")
        client.send("played", seconds=0)
        client.send("text", text=SENTENCE * 2)
        client.send("end")
        reply = client.until(lambda reply: reply.seconds > 1.5)
        wait_until(lambda: stuck_listeners() == before + 1)
        while not reply.of("done"):
            client.send("played", seconds=reply.seconds)
            reply.frames.append(client.receive())
        assert reply.done["reason"] == "complete"
        assert stuck_listeners() == before + 1


def test_a_listener_who_never_plays_the_end_is_counted():
    before = stuck_listeners()
    with tone_server(limits={"stuck_seconds": 0.2}) as server, speak_client(server) as client:
        client.say(SENTENCE)
        client.send("played", seconds=0.5)
        wait_until(lambda: stuck_listeners() == before + 1)


@pytest.mark.parametrize("head", [b"", b"GET /healthz HTTP/1.1\r\nHost: loc"])
def test_a_request_that_never_comes_is_not_waited_for(head):
    with tone_server(limits={"idle_seconds": 0.2}) as server, small_window_socket(server) as connection:
        connection.sendall(head)
        assert connection.recv(1) == b""


def test_headers_without_end_are_refused(strict):
    with small_window_socket(strict) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nCookie: " + b"x" * 65_536)
        assert connection.recv(12) == b"HTTP/1.1 400"
