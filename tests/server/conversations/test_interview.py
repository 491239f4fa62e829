"""The JSON-only dialect, on the virtual clock."""

import asyncio
import base64
import io
import wave

import pytest

from tests.support.caller import Inbox, pcm_bytes, silence
from tests.support.talk import ScriptedChat, hum, memory_server, virtual
from tests.support.tone import SECONDS_PER_CHARACTER

SENTENCES = ["Thank you, that was clear.", "Why did you pick version 3.14 of it?", "你为什么离开上一家公司？"]
REPLY = " ".join(SENTENCES)


def join(server, id):
    return Inbox(server.socket(f"/ws/voice-interview/{id}"))


def seconds_of(message):
    data = base64.b64decode(message["data"])
    with wave.open(io.BytesIO(data)) as file:
        assert file.getparams()[:3] == (1, 2, 24000) and len(data) == 44 + 2 * file.getnframes()
        return file.getnframes() / 24000


async def send_audio(client, *parts):
    data = b"".join(map(pcm_bytes, parts))
    for at in range(0, len(data), 6400):
        await client.send("audio", data=base64.b64encode(data[at : at + 6400]).decode(), timestamp=0)
        await asyncio.sleep(0.2)


@virtual
async def test_an_interview_from_welcome_to_its_end(tmp_path):
    async with memory_server(tmp_path, ScriptedChat(REPLY)) as server:
        async with join(server, id := await server.create(greeting="Welcome. Who are you?")) as client:
            opening = await client.until("audio", text="Welcome. Who are you?")
            assert client.kinds()[:2] == ["welcome", "asr_ready"] and seconds_of(opening) > 1
            await client.send("control", action="start_phase", phase="TECH")
            await send_audio(client, silence(2), hum("Rome."), silence(3))
            assert client.all("subtitle", text="Rome.", isFinal=False) and not client.all("audio_chunk")
            await client.send("control", action="submit", data={})
            await client.until("control", action="audio_complete")
            chunks = client.all("audio_chunk", isLast=False)
            await asyncio.sleep(chunks[0]["at"] + sum(map(seconds_of, chunks)) - client.now() - 0.2)
            assert len(await server.history(id)) == 2, "it is taken to be playing still"
            await asyncio.sleep(0.8)
            await client.send("control", action="end_interview")
            await asyncio.sleep(1)
            assert client.kinds()[-1] == "audio_complete" and (await server.read(id))["status"] == "ended"
        assert (await server.history(id))[1:] == [("user", "Rome.", False), ("assistant", REPLY, False)]
    assert [chunk["index"] for chunk in chunks] == [0, 1, 2]
    spoken = sum(len(phrase.text) for phrase in server.engine.phrases) * SECONDS_PER_CHARACTER
    assert 0 < seconds_of(opening) + sum(map(seconds_of, chunks)) - spoken < 2
    assert (
        len(client.all("subtitle", isFinal=True)) == len(client.all("control", action="audio_complete")) == 1
    )
    texts = client.all("text")[1:]
    assert all(REPLY.startswith(each["content"]) for each in texts) and texts[-1]["content"] == REPLY
    assert [each["final"] for each in texts] == [False] * (len(texts) - 1) + [True]


@virtual
async def test_a_sentence_is_sent_while_the_next_is_still_being_written(tmp_path):
    chat = ScriptedChat(REPLY, gap=0.2)
    async with memory_server(tmp_path, chat) as server, join(server, await server.create()) as client:
        await client.send("control", action="submit", data={"text": "Hi."})
        await client.until("audio_chunk", index=0)
        assert chat.open


@virtual
async def test_merged_audio_is_one_file_for_a_reply(tmp_path):
    settings = {"interview": {"merged_audio": True, "submit_only": False}}
    async with (
        memory_server(tmp_path, ScriptedChat(REPLY), conversation=settings) as server,
        join(server, await server.create()) as client,
    ):
        await send_audio(client, hum("Rome."), silence(1))
        assert seconds_of(await client.until("audio", text=REPLY)) > 3.5
        await asyncio.sleep(10)
    assert client.kinds()[-1] == "audio" and "audio_chunk" not in client.kinds()


@pytest.mark.parametrize("data", [{"text": "Typed."}, None])
@virtual
async def test_a_submit_during_a_reply_waits_for_it_and_its_text_replaces_the_speech(tmp_path, data):
    async with (
        memory_server(tmp_path, ScriptedChat(REPLY)) as server,
        join(server, id := await server.create()) as client,
    ):
        await client.send("control", action="submit")
        await client.send("control", action="submit", data={"text": "Hi."})
        await client.until("control", action="audio_complete")
        await send_audio(client, hum("Rome.", 1.2), silence(0.2))
        await client.send("control", action="submit", data=data)
        await client.until("audio_chunk", index=0)
        second = "Typed." if data else "Rome."
        assert await server.history(id) == [
            ("user", "Hi.", False),
            ("assistant", REPLY, False),
            ("user", second, False),
        ]


@virtual
async def test_an_answer_that_waits_for_the_reply_is_kept_if_the_interview_ends_first(tmp_path):
    async with (
        memory_server(tmp_path, ScriptedChat(REPLY)) as server,
        join(server, id := await server.create(greeting="Any last words for us?")) as client,
    ):
        await client.until("audio")
        await client.send("control", action="submit", data={"text": "Goodbye."})
        await client.send("control", action="end_interview")
        await asyncio.sleep(1)
        assert await server.history(id) == [("user", "Goodbye.", False)]


@virtual
async def test_faults_leave_the_socket_open_and_idleness_closes_it(tmp_path):
    chat = ScriptedChat((RuntimeError(),))
    async with memory_server(tmp_path, chat) as server, join(server, await server.create()) as client:
        await client.send("mystery")
        await client.send("control", action=["mystery"])
        await client.socket.send(b"\0\0")
        await client.send("audio", data="not base64 é")
        await client.send("control", action="submit", data={"text": 5})
        await client.send("control", action="submit", data={"text": "Hi."})
        await client.until("control", action="audio_complete")
        assert len(client.all("error")) == 4 and client.all("audio_chunk")
        await client.until("closed", 400, code=1001)
    assert client.kinds()[-3:] == ["pause_timeout_warning", "pause_timeout", "closed"]
