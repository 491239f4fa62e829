"""A `played` report may skip the ASGI layers. However frames are cut, they must mean the same."""

import gc
import json
import weakref

import pytest
from websockets.frames import Frame, Opcode

from legato.protocol.speak import SpeakProtocol
from legato.server.transport.http_server import _WebSocket
from tests.support.server import wait_until
from tests.support.speech_client import SENTENCE, speak_client, tone_server


@pytest.fixture(scope="module")
def server():
    with tone_server() as server:
        yield server


@pytest.fixture
def usual_way(monkeypatch):
    """The frames that reach the protocol through the queue."""
    frames, receive = [], SpeakProtocol.receive
    monkeypatch.setattr(SpeakProtocol, "receive", lambda self, f: frames.append(f) or receive(self, f))
    return frames


@pytest.fixture
def playing(server, monkeypatch):
    """A client in a long paced utterance, whose `write` has each piece read by itself."""
    reads, received = [], _WebSocket.data_received
    monkeypatch.setattr(_WebSocket, "data_received", lambda self, d: received(self, d) or reads.append(d))

    def write(*pieces):
        for piece in pieces:
            reads.clear()
            client.websocket.socket.sendall(piece)
            wait_until(lambda piece=piece: b"".join(reads) == piece)

    wait_until(lambda: not server.runtime._slots)
    with speak_client(server) as client:
        client.begin(SENTENCE * 50, id="a")
        client.send("played", seconds=0)
        client.until(lambda reply: reply.seconds > 1.5)
        client.settle()
        (utterance,) = server.runtime._slots
        client.write, client.position = write, lambda: server.call(lambda: utterance.playhead)
        yield client


def played(seconds, **fields):
    return json.dumps({"type": "played", "seconds": seconds, **fields}).encode()


def frame(payload, opcode=Opcode.TEXT, fin=True):
    return Frame(opcode, payload, fin).serialize(mask=True)


def test_a_lone_report_takes_the_shortcut_also_after_frames_of_every_size(playing, usual_way):
    playing.write(frame(b"ping", Opcode.PING))
    for size in (0, 80, 200, 70_000):
        playing.write(frame(played(0.1, more="x" * size)))
    playing.settle()
    usual_way.clear()
    playing.write(frame(played(1, id="a")))
    assert playing.position() == 1
    assert playing.until(lambda reply: reply.data).data
    assert not usual_way


@pytest.mark.parametrize(
    "payload",
    [played("1"), played(float("nan")), played(1, id="b"), played(1)[:-1], b'"played"', b'["type"]'],
)
def test_a_bad_report_gets_its_error(playing, payload):
    playing.write(frame(payload))
    assert playing.settle().of("error")[0]["code"] == "invalid_request"
    assert playing.position() == 0


def test_a_report_in_pieces_or_in_company_counts(playing):
    whole = frame(played(0.25))
    playing.write(whole[:7], whole[7:])
    assert playing.position() == 0.25
    playing.write(frame(played(0.5)[:9], fin=False), frame(played(0.5)[9:], Opcode.CONT))
    assert playing.position() == 0.5
    playing.write(frame(played(0.6)) + frame(played(0.75)))
    assert playing.position() == 0.75


def test_the_rest_of_a_frame_is_not_taken_for_a_report(playing):
    lookalike = frame(played(1))
    playing.write(bytes([0x82, 0x80 | len(lookalike)]) + bytes(4), lookalike)
    assert "binary" in playing.settle().of("error")[0]["message"]
    assert playing.position() == 0


def test_a_stream_whose_client_left_is_freed_without_the_collector(server):
    wait_until(lambda: not server.runtime._slots)
    gc.disable()
    try:
        with speak_client(server) as client:
            client.begin(SENTENCE * 50, voice="gated:a")
            client.until(lambda reply: reply.seconds > 1.5)
            (utterance,) = map(weakref.ref, server.runtime._slots)
        wait_until(lambda: utterance() is None)
    finally:
        gc.enable()
    assert not server.runtime.service.active
