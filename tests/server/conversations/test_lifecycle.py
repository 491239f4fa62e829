"""Making, joining, leaving and deleting conversations, and their limits, on the virtual clock."""

import asyncio
import contextlib
import sqlite3

import pytest

import legato
from legato.conversation.storage.store import Store
from legato.speech.options import Options
from tests.support.caller import Inbox, pcm_bytes, silence
from tests.support.talk import ScriptedChat, hum, memory_server, virtual
from tests.support.tone import RemoteToneEngine, ToneEngine

SHORT = "It is noon."
STORY = "Once upon a time there lived a king. He had three daughters and a goat. They all went to sea."


async def refusal(server, target, headers=None):
    async with Inbox(server.socket(target, headers)) as client:
        return await client.until("error"), (await client.until("closed"))["code"]


@virtual
async def test_personas_come_from_the_settings_and_a_request_may_change_them(tmp_path):
    personas = {
        "tutor": {"system": "Teach.", "voice": "tone:b", "language": "en"},
        "assistant": {"greeting": ""},
    }
    chat = ScriptedChat(SHORT)
    async with memory_server(tmp_path, chat, personas=personas, conversation={"persona": "tutor"}) as server:
        listed = (await server.http.get("/v1/personas")).json()["personas"]
        assert [persona["id"] for persona in listed] == ["tutor", "assistant", "interviewer"]
        made = (await server.http.post("/v1/conversations")).json()
        assert (made["persona"], made["status"], made["demo"], len(made["id"])) == ("tutor", "new", False, 32)
        others = [
            await server.create(persona="assistant", greeting=None),
            await server.create(system="Mine."),
        ]
        for id in (made["id"], *others):
            async with server.call(id) as caller:
                await caller.send("say", text="Hi.")
                await caller.until("done", reason="complete")
    systems = [prompt[0][1] for prompt in chat.prompts]
    assert (systems[0], systems[2]) == ("Teach.", "Mine.") and "voice assistant" in systems[1]
    assert [phrase.voice for phrase in server.engine.phrases] == ["b", "a", "b"]


def test_an_unknown_default_persona_stops_the_start():
    with pytest.raises(legato.InvalidRequest, match=r"conversation\.persona.*interviewer"):
        legato.create_app(legato.Settings(conversation={"persona": "intervewer"}))


@pytest.mark.parametrize("warm", [False, True])
@virtual
async def test_a_greeting_is_made_once_and_spoken_once_in_each_conversation(tmp_path, warm):
    engine = RemoteToneEngine()
    engine.fingerprint = "tone"
    async with memory_server(
        tmp_path, ScriptedChat(SHORT), engine=engine, conversation={"warm_greetings": warm}
    ) as server:
        assert bool(engine.phrases) == warm
        made = [len(engine.phrases)]
        for _ in range(2):
            async with server.call(id := await server.create(greeting=None)) as caller:
                await caller.until("done")
                await caller.until("state", state="listening")
            made.append(len(engine.phrases))
            assert await server.history(id) == [("assistant", "Hello! How can I help you?", False)]
        assert made[1] == made[2] and (made[0] == made[1]) == warm
        async with server.call(unheard := await server.create(greeting="Welcome.")) as caller:
            await caller.until("audio")
        for again in (id, unheard):
            async with server.call(again) as caller:
                await asyncio.sleep(2)
            assert caller.kinds() == ["listening"]


@virtual
async def test_five_idle_minutes_pause_and_connecting_resumes(tmp_path):
    chat = ScriptedChat(SHORT)
    async with memory_server(tmp_path, chat) as server:
        async with server.call(id := await server.create(system="")) as caller:
            await caller.send("say", text="One.")
            await caller.until("done")
            since = (await caller.until("state", state="listening"))["at"]
            caller.microphone_on = False
            assert (await server.read(id))["status"] == "active"
            assert (await caller.until("notice", 400, code="idle_warning"))["at"] - since == pytest.approx(
                270
            )
            assert (await caller.until("state", state="suspended"))["at"] - since == pytest.approx(300)
            await caller.until("closed", code=1000, reason="idle")
        assert (await server.read(id))["status"] == "paused"
        async with server.call(id) as caller:
            await caller.send("say", text="Two.")
            await caller.until("done")
            await caller.send("hangup")
            await caller.until("closed", code=1000, reason="hangup")
        assert (await server.read(id))["status"] == "ended"
    assert chat.prompts[1] == [("user", "One."), ("assistant", SHORT), ("user", "Two.")]


@pytest.mark.parametrize("where", ["same process", "another process", "the first has stopped reading"])
@virtual
async def test_a_second_connection_takes_over_with_the_words_heard(tmp_path, where):
    chat = ScriptedChat(STORY, SHORT)
    limits = {"streams_per_key": 1}
    async with (
        memory_server(tmp_path, chat, limits=limits) as server,
        memory_server(tmp_path, chat) as other,
        server.call(id := await server.create(system="")) as first,
    ):
        await first.send("say", text="A story.")
        await first.play_to(1)
        if where.endswith("reading"):
            first.socket.reading.clear()
        async with (other if where == "another process" else server).call(id) as second:
            await second.until("state", state="listening")
            first.socket.reading.set()
            await first.until("notice", 1, code="taken_over")
            await first.until("closed", code=1000, reason="taken_over")
            await second.send("say", text="Go on.")
            await second.until("done")
            assert (await server.read(id))["status"] == "active"
    asked, (_, heard), last = chat.prompts[1]
    assert (asked[1], last[1]) == ("A story.", "Go on.") and STORY.startswith(heard) and 10 < len(heard) < 70


@virtual
async def test_of_connections_that_arrive_together_exactly_one_stays(tmp_path):
    async with memory_server(tmp_path, ScriptedChat(SHORT)) as server:
        id = await server.create()
        async with server.call(id) as one, server.call(id) as two, server.call(id) as three:
            await asyncio.sleep(2)
            assert sorted(len(caller.all("closed")) for caller in (one, two, three)) == [0, 1, 1]


@pytest.mark.parametrize("elsewhere", [False, True])
@virtual
async def test_delete_ends_the_socket_and_leaves_nothing(tmp_path, elsewhere):
    chat = ScriptedChat(STORY, gap=0.2)
    async with memory_server(tmp_path, chat) as server, memory_server(tmp_path, chat) as other:
        async with server.call(id := await server.create()) as caller:
            await caller.send("say", text="A story.")
            await caller.play_to(1)
            assert (
                await (other if elsewhere else server).http.delete(f"/v1/conversations/{id}")
            ).status_code == 200
            await caller.until("closed", 1, code=1000, reason="deleted")
        for method in ("GET", "DELETE"):
            response = await server.http.request(method, f"/v1/conversations/{id}")
            assert (
                response.status_code == 404 and "no such conversation" in response.json()["error"]["message"]
            )
        assert (await refusal(server, f"/v1/conversations/{id}/live"))[1] == 1008
        assert not chat.open and not any(b"upon a" in path.read_bytes() for path in tmp_path.iterdir())


@virtual
async def test_a_conversation_belongs_to_the_key_that_made_it(tmp_path):
    mine, yours = ({"Authorization": f"Bearer {key}"} for key in ("key-one", "key-two"))
    async with memory_server(tmp_path, ScriptedChat(SHORT), api_keys=["key-one", "key-two"]) as server:
        id = await server.create(mine)
        token = (await server.http.post("/v1/tokens", headers=mine)).json()["token"]
        async with server.call(id, headers={"Authorization": f"Bearer {token}"}) as caller:
            await caller.until("state")
            for method in ("GET", "DELETE"):
                assert (
                    await server.http.request(method, f"/v1/conversations/{id}", headers=yours)
                ).status_code == 404
                assert (await server.http.request(method, f"/v1/conversations/{id}")).status_code == 401
            for path in (f"/v1/conversations/{id}/live", f"/ws/voice-interview/{id}"):
                assert (await refusal(server, path, yours))[1] == 1008
            await caller.send("say", text="Still mine?")
            await caller.until("done", reason="complete")


@pytest.mark.parametrize("moment", [0, 0.3, 0.7, 0.85, 1.05, 1.5, 4, 7])
@virtual
async def test_a_client_that_drops_at_any_stage_leaves_nothing_running(tmp_path, moment):
    chat = ScriptedChat(STORY, gap=0.1)
    async with memory_server(tmp_path, chat) as server:
        id, tasks = await server.create(), asyncio.all_tasks()
        async with server.call(id) as caller:
            speaking = asyncio.create_task(caller.speak(hum("What time is it?")))
            await asyncio.sleep(moment)
            speaking.cancel()
        await asyncio.sleep(0.01)
        service = server.runtime.service
        assert asyncio.all_tasks() == tasks and not chat.open and not service.active
        assert service.admission.load == pytest.approx(0) and all(
            turn.closed for turn in server.recognizer.turns
        )
        assert (await server.read(id))["status"] == "paused"


@virtual
async def test_a_drain_finishes_the_reply(tmp_path):
    async with memory_server(tmp_path, ScriptedChat(STORY)) as server:
        ids = [await server.create() for _ in range(2)]
        async with server.call(ids[0]) as busy, server.call(ids[1]) as quiet:
            await busy.send("say", text="A story.")
            await busy.play_to(0.5)
            drain = asyncio.create_task(server.runtime.drain(25))
            await quiet.until("closed", 0.1, code=1012)
            assert not drain.done()
            await busy.until("closed", code=1012)
            await asyncio.wait_for(drain, 0.2)
        assert (await server.history(ids[0]))[1] == ("assistant", STORY, False)


@virtual
async def test_a_full_server_refuses_newcomers_and_answers_those_under_way(tmp_path):
    async with memory_server(tmp_path, ScriptedChat(SHORT), engine=ToneEngine()) as server:
        admission = server.runtime.service.admission
        async with server.call(id := await server.create()) as caller:
            await caller.until("state")
            with admission.reserve(admission.capacity):
                error, code = await refusal(server, f"/v1/conversations/{await server.create()}/live")
                assert (error["code"], code) == ("overloaded", 1013) and error["retry_after"] > 0
                async with server.call(id) as successor:
                    await successor.send("say", text="Hi.")
                    await successor.until("done", reason="complete")


@virtual
async def test_bad_requests_name_their_field(tmp_path):
    async with memory_server(tmp_path, ScriptedChat(SHORT), limits={"text_characters": 500}) as server:
        for field, value, status in [
            ("persona", "nobody", 400),
            ("system", 5, 400),
            ("voice", "nothing:x", 400),
            ("greeting", "x" * 501, 413),
        ]:
            response = await server.http.post("/v1/conversations", json={field: value})
            assert (response.status_code, response.json()["error"]["param"]) == (status, field)
        assert (await server.http.post("/v1/conversations", content=b"[")).status_code == 400
        assert (await server.http.get("/v1/conversations/%00")).status_code == 404
        id = await server.create()
        for query in ("format=midi", "sample_rate=x", "sample_rate=1", "input_format=opus", "input_rate=0"):
            error, code = await refusal(server, f"/v1/conversations/{id}/live?{query}")
            assert (error["param"], code) == (query.partition("=")[0], 1008)


@virtual
async def test_a_bad_message_is_answered_and_the_conversation_goes_on(tmp_path):
    bad = ["{", "[]", '{"type": 1}', '{"type": "say"}', '{"type": "say", "text": " "}', '{"type": "played"}']
    harmless = [
        '{"type": "new"}',
        '{"type": "submit"}',
        '{"type": "interrupt"}',
        '{"type": "played", "seconds": 9}',
        b"",
    ]
    async with (
        memory_server(tmp_path, ScriptedChat(SHORT)) as server,
        server.call(await server.create()) as caller,
    ):
        for frame in bad + harmless:
            await caller.socket.send(frame)
        await caller.send("say", text="Hi.")
        await caller.until("done", reason="complete")
    assert [error["code"] for error in caller.all("error")] == ["invalid_request"] * len(bad)


@virtual
async def test_a_microphone_may_run_fast_but_not_over_the_limit(tmp_path):
    second = pcm_bytes(silence(1))
    async with (
        memory_server(tmp_path, ScriptedChat(SHORT)) as server,
        Inbox(server.socket(f"/v1/conversations/{await server.create()}/live")) as client,
    ):
        for _ in range(100):
            await client.socket.send(second)
            await asyncio.sleep(1 / 3.9)
        assert client.kinds() == ["listening"]
        for _ in range(62):
            await client.socket.send(second)
        assert "limits.microphone_rate" in (await client.until("error", code="too_large"))["message"]
        await client.until("closed", code=1009)


@virtual
async def test_a_turn_over_the_limit_is_ended_there_and_not_lost(tmp_path):
    async with (
        memory_server(tmp_path, ScriptedChat(SHORT), limits={"utterance_seconds": 2}) as server,
        server.call(await server.create()) as caller,
    ):
        await caller.speak(hum("What time is it?", 2.05))
        assert "limits.utterance_seconds" in (await caller.until("error", code="too_large"))["message"]
        await caller.until("transcript", text="What time is it?", final=True)


@virtual
async def test_a_turn_that_cannot_be_stored_ends_the_connection_with_an_error(tmp_path):
    chat = ScriptedChat(STORY, gap=0.1)
    async with memory_server(tmp_path, chat) as server, server.call(await server.create()) as caller:
        await caller.send("say", text="A story.")
        await caller.until("audio")
        database = sqlite3.connect(tmp_path / "talk.db")
        database.execute("DROP TABLE legato_messages")
        database.close()
        assert "database" in (await caller.until("error", code="engine_failed"))["message"]
        await caller.until("closed", code=1011)
        assert caller.kinds().count("listening") == 1 and not server.runtime.service.active


@pytest.mark.parametrize("how", ["hangup", "close", "slow recogniser"])
@virtual
async def test_the_last_words_before_a_hang_up_or_a_lost_link_are_stored(tmp_path, how):
    chat = ScriptedChat(SHORT)
    async with memory_server(tmp_path, chat) as server:
        async with server.call(id := await server.create()) as caller:
            await caller.speak(hum("What time is it?", 3))
            if how == "slow recogniser":
                server.recognizer.seconds = 60
                server.recognizer.turns[0].on_partial("What time is it?")
            if how != "close":
                await caller.send("hangup")
                await caller.until("transcript", text="What time is it?", final=True)
                await caller.until("closed", reason="hangup")
        assert (
            await server.history(id) == [("user", "What time is it?", how != "hangup")] and not chat.prompts
        )


@virtual
async def test_a_turn_goes_on_from_one_connection_to_the_next(tmp_path):
    async with (
        memory_server(tmp_path, ScriptedChat(SHORT)) as server,
        server.call(id := await server.create()) as first,
    ):
        await first.speak(hum("Book a flight."))
        async with server.call(id) as second:
            await second.speak(hum("Rome."))
            await second.until("transcript", text="Book a flight. Rome.", final=True)
            await second.until("done", reason="complete")
        await first.until("closed", reason="taken_over")


@virtual
async def test_hold_and_clear_do_not_wait_for_a_slow_database(tmp_path, monkeypatch):
    def slowly(write):
        async def slow(*arguments):
            await asyncio.sleep(1.5)
            return await write(*arguments)

        return slow

    for name in ("append", "mark_greeted"):
        monkeypatch.setattr(Store, name, slowly(getattr(Store, name)))
    async with (
        memory_server(tmp_path, ScriptedChat(SHORT)) as server,
        server.call(id := await server.create(greeting=STORY)) as caller,
    ):
        await caller.play_to(0.7)
        start, _ = await caller.speak(hum("What time is it?", 1.2))
        assert (await caller.until("hold"))["at"] - start < 0.2
        assert (await caller.until("clear"))["at"] - start < 1
        await caller.until("transcript", final=True)
        assert [entry[0] for entry in await server.history(id)] == ["assistant", "user"]


@virtual
async def test_of_a_crowd_only_as_many_are_admitted_as_fit(tmp_path):
    async with (
        memory_server(tmp_path, ScriptedChat(SHORT), engine=ToneEngine()) as server,
        contextlib.AsyncExitStack() as stack,
    ):
        admission = server.runtime.service.admission
        ids = [await server.create() for _ in range(20)]
        async with server.call(ids[0]) as caller:
            await caller.until("state")
            each = admission.load
        admission.capacity = 5.5 * each
        crowd = [
            await stack.enter_async_context(Inbox(server.socket(f"/v1/conversations/{id}/live")))
            for id in ids
        ]
        await asyncio.sleep(1)
        assert [client.kinds() for client in crowd].count(["listening"]) == 5
        assert sum(len(client.all("closed", code=1013)) for client in crowd) == 15


@virtual
async def test_a_slower_recogniser_leaves_room_for_fewer_conversations(tmp_path):
    admitted = []
    async with memory_server(tmp_path, ScriptedChat(SHORT), synthesis={"workers": 2}) as server:
        for server.recognizer.turn_cost in (0.6, 2.4, 60):
            async with contextlib.AsyncExitStack() as stack:
                sockets = [
                    server.socket(f"/v1/conversations/{await server.create()}/live") for _ in range(12)
                ]
                crowd = [await stack.enter_async_context(Inbox(socket)) for socket in sockets]
                await asyncio.sleep(1)
                admitted.append(sum(not client.all("closed") for client in crowd))
    assert 12 > admitted[0] > 3 * admitted[1] and admitted[2] == 1


@virtual
async def test_a_session_keeps_its_voice_loaded(tmp_path):
    async with (
        memory_server(
            tmp_path, ScriptedChat(SHORT), engine=ToneEngine(), limits={"loaded_voices": 2}
        ) as server,
        server.call(await server.create(voice="tone:b")) as caller,
    ):
        await caller.until("state")
        with pytest.raises(legato.Overloaded, match="loaded_voices"):
            await server.runtime.service.open(Options(voice="tone:c"))
        await caller.send("say", text="Hi.")
        await caller.until("done", reason="complete")
