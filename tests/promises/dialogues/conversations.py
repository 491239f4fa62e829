"""Dialogues with the conversation routes. The whole app runs in memory, so that no test waits to be idle."""

import asyncio
import base64

from tests.support.caller import Caller, Inbox, pcm_bytes, silence
from tests.support.speech_client import GatedEngine
from tests.support.talk import ScriptedChat, hum, memory_server, virtual

_QUESTION = "Where is it?"
_SHORT = "It is in Rome."
_LONG = "There was once a king. He had three daughters. They all went to sea. Nobody saw them again."
_OVER_A_REPLY = ("client say", "client interrupt", "server hold", "server resume", "server clear", "effects")


def _live(transcript, server, id, query="sample_rate=16000", client=Caller):
    return client(transcript.tap(server.socket(f"/v1/conversations/{id}/live?{query}")))


@virtual
async def conversation_routes(transcript, folder):
    chat = ScriptedChat(_SHORT)
    async with memory_server(folder, chat) as server:

        async def ask(scene, method, path, body=None):
            transcript.scene(scene)
            return transcript.response(await server.http.request(method, path, json=body)).json()

        personas = await ask("personas", "GET", "/v1/personas")
        transcript.note("built in", *(persona["id"] for persona in personas["personas"]))
        await ask("create with no body", "POST", "/v1/conversations")
        fields = {"persona": "interviewer", "voice": "tone:b", "language": "en"}
        texts = {"system": "Be brief.", "greeting": "Welcome."}
        made = await ask("create with every field", "POST", "/v1/conversations", fields | texts)
        path = f"/v1/conversations/{made['id']}"
        async with server.call(made["id"]) as caller:
            await caller.until("done")
            await caller.until("state", state="listening")
            await caller.send("say", text=_QUESTION)
            await caller.until("done")
            await caller.until("state", state="listening")
            transcript.effect(**{name: made[name] for name in fields})
            transcript.effect(system=chat.prompts[0][0][1], greeting=server.engine.phrases[0].text)
            await ask("read while connected", "GET", path)
        await ask("read after leaving", "GET", path)
        async with server.call(made["id"]) as caller:
            await caller.send("hangup")
            await caller.until("closed")
        await ask("read after hanging up", "GET", path)
        await ask("delete", "DELETE", path)
        await ask("read what is deleted", "GET", path)
        await ask("a wrong field", "POST", "/v1/conversations", {"persona": 1})


@virtual
async def live_socket(transcript, folder):
    chat = ScriptedChat(_SHORT)
    async with memory_server(folder, chat, engine=GatedEngine()) as server:
        for dialogue in (_turns, _interruptions, _troubles, _endings, _queries):
            await dialogue(transcript, server, chat)
        transcript.labels((await server.http.get("/metrics")).text, "legato_conversation_stage_seconds")


async def _turns(transcript, server, chat):
    transcript.scene("a spoken turn")
    async with _live(transcript, server, await server.create()) as caller:
        await caller.speak(hum(_QUESTION))
        server.recognizer.turns[-1].on_partial("Where")
        await caller.until("done")
        await caller.until("state", state="listening")

    transcript.scene("submit", only=("client submit", "effects"))
    async with _live(transcript, server, await server.create()) as caller:
        # The sound goes on, so no silence can have ended the turn.
        speaking = asyncio.create_task(caller.speak(hum(_QUESTION, 4)))
        await asyncio.sleep(1)
        await caller.send("submit")
        await caller.until("transcript", final=True)
        transcript.effect(ended_while_speaking=not speaking.done())
        await speaking


async def _interruptions(transcript, server, chat):
    chat.replies = (_LONG,)
    transcript.scene("a murmur over a reply, and then interrupt", only=_OVER_A_REPLY)
    async with _live(transcript, server, id := await server.create()) as caller:
        await caller.send("say", text="A story.")
        await caller.play_to(0.5)
        await caller.speak(hum("mm-hm", 0.3))
        await caller.until("hold")
        await caller.until("resume")
        await caller.play_to(1.2)
        caller.paused = True
        await asyncio.sleep(2)
        await caller.send("interrupt")
        # Had `played` not been read, two more seconds would count as heard.
        transcript.effect(heard_as_played=0 < (await caller.until("clear"))["heard"] < 35)
        await caller.until("state", state="listening")
    transcript.effect(interrupted=(await server.read(id))["messages"][-1]["interrupted"])


async def _troubles(transcript, server, chat):
    chat.replies = (
        "This sentence is long enough to stand alone.\n\nBreak this one.\n\nAnd this is the end.",
    )
    async with _live(transcript, server, await server.create()) as caller:
        transcript.scene("a sentence that fails", only=("server skipped",))
        await caller.send("say", text="A story.")
        await caller.until("done")
        await caller.until("state", state="listening")

        transcript.scene("a wrong field", only=("server error",))
        for kind, fields in (("say", {"text": 1}), ("played", {"seconds": "one"})):
            await caller.send(kind, **fields)
            await caller.until("error")

        transcript.scene("a recogniser that reconnects", only=("server notice",))
        await caller.speak(hum(_QUESTION))
        server.recognizer.turns[-1].on_reconnecting()
        await caller.until("notice")


async def _endings(transcript, server, chat):
    id = await server.create()
    for ending in ("idle", "hangup", "taken over", "deleted", "no such conversation"):
        transcript.scene(ending)
        async with _live(transcript, server, id, client=Inbox) as client:
            if ending != "no such conversation":
                await client.until("state")
            if ending == "hangup":
                await client.send("hangup")
            elif ending == "taken over":
                async with server.call(id) as other:
                    await other.until("state")
            elif ending == "deleted":
                await server.http.delete(f"/v1/conversations/{id}")
            transcript.effect(close_reason=(await client.until("closed", timeout=1000))["reason"])


async def _queries(transcript, server, chat):
    chat.replies = (_SHORT,)
    for query in ("", "format=mulaw&sample_rate=8000&input_format=mulaw&input_rate=8000"):
        transcript.scene(f"the query ?{query}", only=("server started",))
        async with _live(transcript, server, await server.create(), query, Inbox) as client:
            await client.send("say", text=_QUESTION)
            await client.until("done")
    transcript.scene("a wrong query")
    for name in ("format", "sample_rate", "input_format", "input_rate"):
        async with _live(transcript, server, await server.create(), f"{name}=wrong", Inbox) as client:
            await client.until("closed")


@virtual
async def interview_socket(transcript, folder):
    chat = ScriptedChat(_SHORT)
    async with memory_server(folder, chat) as server:
        id = await server.create(greeting="Welcome.")

        def call():
            return Inbox(transcript.tap(server.socket(f"/ws/voice-interview/{id}")))

        transcript.scene("the greeting")
        async with call() as client:
            wav = base64.b64decode((await client.until("audio"))["data"])
            transcript.effect(
                header=(wav[:4] + wav[36:40]).decode(), rate=int.from_bytes(wav[24:28], "little")
            )
            await asyncio.sleep(5)

            transcript.scene("a spoken answer")
            await client.send("audio", data=base64.b64encode(pcm_bytes(hum(_QUESTION))).decode())
            await asyncio.sleep(0.6)
            server.recognizer.turns[-1].on_reconnecting()
            server.recognizer.turns[-1].on_partial("Where")
            await client.send("audio", data=base64.b64encode(pcm_bytes(silence(0.6))).decode())
            await asyncio.sleep(0.6)
            await client.send("control", action="submit")
            await client.until("control", action="audio_complete")
            transcript.effect(answer=chat.prompts[-1][-1][1])
            await asyncio.sleep(5)

            transcript.scene("a typed answer")
            await client.send("control", action="submit", data={"text": "Typed."})
            await client.until("control", action="audio_complete")
            transcript.effect(answer=chat.prompts[-1][-1][1])

            transcript.scene("a wrong field")
            await client.send("audio", data="not base64")
            await client.until("error")

            transcript.scene("idle")
            await client.until("closed", timeout=1000)

        transcript.scene("the end")
        async with call() as client:
            await client.until("control", action="asr_ready")
            await client.send("control", action="end_interview")
            await asyncio.sleep(1)
            transcript.effect(status=(await server.read(id))["status"], open=not client.all("closed"))
