"""Directions over HTTP, on the socket and in a conversation."""

import json

import numpy as np
import pytest
from websockets.sync.client import connect

from tests.support.server import socket_url
from tests.support.sound import ffmpeg_decode
from tests.support.speech_client import SpeakClient, tone_server
from tests.support.talk import ScriptedChat, memory_server, virtual

TEXT = '*waves* SQL now.<break time="600ms"/><mark name="go"/>Go <blink>on</blink>.'
OPTIONS = {"ssml": True, "skip": ["actions"], "pronunciations": {"SQL": "sequel"}}


@pytest.fixture(scope="module")
def server():
    with tone_server() as url:
        yield url


@pytest.mark.parametrize("format", ["pcm", "mp3", "opus"])
def test_a_break_and_a_mark_are_where_another_decoder_finds_them(server, format):
    with connect(socket_url(server)) as websocket:
        reply = SpeakClient(websocket).say(TEXT, format=format, **OPTIONS)
    loud = np.flatnonzero(np.abs(ffmpeg_decode(reply.data, format, 24000)) > 2000) / 24000
    gap = np.diff(loud).argmax()
    assert loud[gap + 1] - loud[gap] == pytest.approx(0.6, abs=0.02)
    (mark,), (skipped,) = reply.of("mark"), reply.of("skipped")
    assert (mark["name"], mark["start"]) == ("go", pytest.approx(loud[gap + 1] - loud[0], abs=0.02))
    assert skipped["text"] == TEXT[slice(*skipped["span"])] == "<blink>"
    assert [phrase.text for phrase in server.tone.phrases[-2:]] == ["sequel now.", "Go on."]


def test_http_tells_of_marks_and_bad_tags_in_its_events(server):
    def kinds(**options):
        body = {"input": TEXT, "stream_format": "sse", **options}
        lines = server.http.post("/v1/audio/speech", json=body).text.split("\n\n")[:-1]
        events = [json.loads(line.removeprefix("data: ")) for line in lines]
        return [event["type"] for event in events if event["type"] != "speech.audio.delta"]

    assert kinds(**OPTIONS) == ["mark", "skipped", "speech.audio.done"]
    assert kinds() == ["speech.audio.done"]


@pytest.mark.parametrize("option", [{"ssml": 1}, {"skip": "code"}, {"pronunciations": {"单": "shan4 lao3"}}])
def test_http_refuses_a_bad_option_by_name(server, option):
    response = server.http.post("/v1/audio/speech", json={"input": "Hi.", **option})
    assert response.status_code == 400 and response.json()["error"]["param"] in option


@virtual
async def test_a_persona_directs_its_replies(tmp_path):
    reply = '*waves* <prosody rate="fast">SQL <x>is</x> <mark name="go"/>fun.</prosody> *nods*'
    personas = {"actor": {"ssml": True, "skip": ["actions"]}}
    async with memory_server(tmp_path, ScriptedChat(reply), personas=personas) as server:
        id = await server.create(persona="actor", pronunciations={"SQL": "sequel"})
        async with server.call(id) as caller:
            await caller.send("say", text="Hi.")
            assert (await caller.until("mark"))["name"] == "go"
            await caller.until("state", state="listening")
        assert [(phrase.text, phrase.speed) for phrase in server.engine.phrases] == [("sequel is fun.", 1.25)]
        assert (await server.history(id))[-1] == ("assistant", reply.replace("<x>", ""), False)
        refused = await server.http.post("/v1/conversations", json={"pronunciations": {"": "a"}})
        assert refused.json()["error"]["param"] == "pronunciations"
