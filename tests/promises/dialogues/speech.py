"""Dialogues with the speech routes, over real sockets."""

import asyncio
import base64
import json

from websockets.asyncio.client import connect
from wyoming.client import AsyncTcpClient
from wyoming.event import Event

from tests.promises.dialogues.transcript import shape
from tests.support.caller import Inbox
from tests.support.server import free_port, running_process, socket_url
from tests.support.speech_client import SENTENCE, SPEECH_ONLY, tone_server

_FORMATS = ("pcm", "wav", "mp3", "opus", "webm", "aac", "flac", "mulaw")
_MARKED = "Read the [guide](https://example.com) today."
_OPTIONS = {"voice": "tone:b", "language": "en", "speed": 2, "instructions": "Calmly.", "seed": 7}
_OPTIONS |= {"markup": False, "sample_rate": 16000, "paced": False}
#: The error names the field, which shows that the server reads it.
_WRONG = {"voice": 1, "language": 1, "speed": "fast", "instructions": 1, "format": "tape"}
_WRONG |= {"sample_rate": 1, "markup": 1, "seed": "any", "paced": 1}


def _note_options(transcript, phrase):
    asked = {name: getattr(phrase, name) for name in ("voice", "language", "instructions", "seed")}
    transcript.effect(**asked, speed=float(phrase.speed), markup="example" not in phrase.text)


def http_speech(transcript, _):
    with tone_server(limits={"text_characters": 500}) as server:

        def post(scene, *headers, **fields):
            transcript.scene(scene)
            response = server.http.post("/v1/audio/speech", json={"input": "Hello.", **fields})
            return transcript.response(response, *headers)

        post("only the input", "X-Request-Id")
        for name in _FORMATS:
            post(f"format {name}", response_format=name, model="tts-1", stream_format="audio")
        wav = post("every option", input=_MARKED, format="wav", **_OPTIONS).content
        _note_options(transcript, server.tone.phrases[-1])
        transcript.effect(sample_rate=int.from_bytes(wav[24:28], "little"))
        post("a voice as an object", voice={"id": "tone:c"})
        transcript.effect(voice=server.tone.phrases[-1].voice)

        lines = post("server-sent events", stream_format="sse", format="wav").text.splitlines()
        events = [line.removeprefix("data:") for line in lines if line.startswith("data:")]
        for event in events:
            transcript.message("server", event)
        transcript.effect(first_bytes=base64.b64decode(json.loads(events[0])["audio"])[:4].decode())

        for name, value in (_WRONG | {"input": 1, "response_format": "tape", "stream_format": 1}).items():
            post("wrong fields", **{name: value})
        post("an unknown voice", voice="nowhere:a")
        post("too much text", input=SENTENCE * 20)
        post("a voice that fails", voice="gated:a", input="Break.")
        transcript.labels(server.http.get("/metrics").text, "legato_refusals", "legato_provider_errors")


def other_routes(transcript, _):
    with tone_server(api_keys=["a-key-for-the-tests"]) as server:

        def ask(scene, route, key="a-key-for-the-tests"):
            transcript.scene(scene)
            response = server.http.request(*route.split(), headers={"Authorization": f"Bearer {key}"})
            return transcript.response(response)

        pages = ("/", "/legato.js", "/healthz", "/readyz", "/metrics")
        for path in (*pages, "/v1/audio/voices", "/v1/models", "/v1/models/tts-1", "/v1/speak"):
            ask(f"GET {path}", f"GET {path}")
        token = ask("POST /v1/tokens", "POST /v1/tokens").json()["token"]
        ask("a token in place of the key", "GET /v1/models", token)
        ask("a wrong key", "GET /v1/models", "wrong")
        ask("no such route", "GET /v1/nothing")

        async def speak_with_token():
            transcript.scene("a token as a subprotocol", only=("server done", "effects"))
            socket = await connect(socket_url(server), subprotocols=["legato", f"token.{token}"], proxy=None)
            transcript.effect(subprotocol=socket.subprotocol)
            async with Inbox(transcript.tap(socket)) as client:
                await _say(client, "Hello.")

        asyncio.run(speak_with_token())


async def _say(client, text, **options):
    await client.send("start", **options)
    await client.send("text", text=text)
    await client.send("end")
    return await client.until("done")


def speak_socket(transcript, _):
    with tone_server(limits={"streams_per_key": 1}) as server:
        asyncio.run(_crowd(transcript, server))
    with tone_server(limits={"text_characters": 500}) as server:
        asyncio.run(_speak(transcript, server))
        transcript.labels(server.http.get("/metrics").text, "legato_first_audio_seconds", "legato_utterances")


async def _crowd(transcript, server):
    async with Inbox(await connect(socket_url(server), proxy=None)) as first:
        await first.send("start")
        await first.until("started")
        transcript.scene("no room, on the socket and over HTTP")
        async with Inbox(transcript.tap(await connect(socket_url(server), proxy=None))) as second:
            await _say(second, "Hello.")
        transcript.response(server.http.post("/v1/audio/speech", json={"input": "Hello."}), "Retry-After")


async def _speak(transcript, server):
    async with Inbox(transcript.tap(await connect(socket_url(server), proxy=None))) as client:
        transcript.scene("no options")
        await _say(client, "Hello.")

        transcript.scene("every option")
        done = await _say(client, _MARKED, id="mine", format="opus", **_OPTIONS)
        _note_options(transcript, server.tone.phrases[-1])
        transcript.effect(id=done["id"])

        transcript.scene("flush and cancel")
        await client.send("start", id=7)
        await client.send("text", id=7, text="Unfinished")
        await client.send("flush", id=7)
        await client.until("audio")
        await client.send("cancel", id=7)
        transcript.effect(id=(await client.until("done"))["id"])

        transcript.scene("played")
        await client.send("start", id="long")
        await client.send("played", id="long", seconds=0)
        await client.send("text", text=SENTENCE * 3)
        await client.send("end")
        while not client.all("done", id="long"):
            sent = sum(len(each["data"]) for each in client.all("audio", id="long")) / 48000
            await client.send("played", id="long", seconds=sent)
            assert not client.all("error") and not client.all("closed"), client.log[-1]
            await asyncio.sleep(0.01)
        await client.until("done")
        await client.send("played", seconds="one")
        await client.until("error")

        transcript.scene("a sentence that fails", only=("server skipped",))
        await _say(client, f"{SENTENCE}\n\nBreak this one.\n\n{SENTENCE}", voice="gated:a", paced=False)

        transcript.scene("wrong fields")
        for name, value in _WRONG.items():
            await _say(client, "Hello.", **{name: value})

        transcript.scene("too much text", only=("server error", "server done", "server closes"))
        await client.send("start")
        await client.send("text", text=SENTENCE * 20)
        await client.until("closed")


def wyoming(transcript, _):
    port = free_port()
    with running_process("--wyoming-port", port, env=SPEECH_ONLY):
        asyncio.run(_wyoming(transcript, port))


async def _wyoming(transcript, port):
    async with AsyncTcpClient("127.0.0.1", port) as client:

        async def exchange(scene, last, *events):
            transcript.scene(scene)
            for kind, data in events:
                transcript.note(f"client {kind}", *shape(data))
                await client.write_event(Event(kind, data))
            while event := await asyncio.wait_for(client.read_event(), 60):
                transcript.note(
                    f"server {event.type}", *shape(event.data), *["payload"] * bool(event.payload)
                )
                if event.type in (last, "error"):
                    return

        voice = {"name": "piper:en_US-ljspeech-medium", "language": "en"}
        await exchange("describe", "info", ("describe", {}))
        await exchange("ping", "pong", ("ping", {"text": "Hello."}))
        await exchange("a whole text", "audio-stop", ("synthesize", {"text": "Hello.", "voice": voice}))
        stream = [("synthesize-start", {"voice": voice}), ("synthesize-chunk", {"text": "Hello."})]
        await exchange("a stream", "synthesize-stopped", *stream, ("synthesize-stop", {}))
        unknown = {"text": "Hello.", "voice": {"name": "nowhere:a"}}
        await exchange("an unknown voice", "audio-stop", ("synthesize", unknown))
