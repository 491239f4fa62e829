"""A link that dies, with or without a word, and a client that comes back."""

import asyncio

import pytest

from tests.support.agent import BadLink, ToolChat, call
from tests.support.caller import Caller, silence
from tests.support.talk import ScriptedChat, hum, memory_server, virtual

LONG = "One two three four five. Six seven eight nine ten. Eleven twelve thirteen fourteen. Fifteen sixteen."
either_way = pytest.mark.parametrize("silently", [False, True])


@either_way
@pytest.mark.parametrize("gap", [0.02, 0.5])
@virtual
async def test_the_reply_goes_on_at_the_word_last_heard_even_if_it_was_still_being_written(
    tmp_path, silently, gap
):
    chat = ScriptedChat(LONG, gap=gap)
    async with memory_server(tmp_path, chat) as server:
        async with Caller(link := BadLink(server, id := await server.create())) as caller:
            await caller.send("say", text="Count.")
            await caller.play_to(0.5)
            await link.cut(silently=silently)
            await asyncio.sleep(3)
            heard = caller.played / 16000
            link.restore()
            await caller.until("connected", resumed=True)
            cleared, rest = await caller.until("clear"), await caller.until("done", reason="complete")
            await caller.until("state", state="listening")
        assert await server.history(id) == [("user", "Count.", False), ("assistant", LONG, False)]
    words = [word for timing in caller.all("timing", id=cleared["id"]) for word in timing["words"]]
    last = [word for word in words if (word["start"] + word["end"]) / 2 <= heard][-1]
    assert LONG[: cleared["heard"]].rstrip(".") == LONG[: last["span"][1]].rstrip(".")
    text = caller.text_of(rest["id"])
    assert f"{LONG[: cleared['heard']]} {text}" == LONG and len(chat.prompts) == 1
    for word in (word for timing in caller.all("timing", id=rest["id"]) for word in timing["words"]):
        assert text[slice(*word["span"])] == word["text"]


@either_way
@virtual
async def test_a_turn_goes_on_through_the_gap_and_nothing_is_taken_twice(tmp_path, silently):
    chat = ScriptedChat("Yes.")
    async with memory_server(tmp_path, chat) as server:
        async with Caller(link := BadLink(server, id := await server.create())) as caller:
            await caller.send("say", text="Hello.")
            await caller.until("done")
            await asyncio.sleep(3)
            await caller.speak(hum("A table for two."))
            await link.cut(silently=silently)
            await caller.speak(hum("No, three."), silence(3))
            assert len(chat.prompts) == 1
            link.restore()
            await caller.until("done", reason="complete")
            await caller.until("state", state="listening")
            await caller.send("ping")
            assert (await caller.until("pong"))["received"] > 300
        turns = [text for role, text, _ in await server.history(id) if role == "user"]
        assert turns == ["Hello.", "A table for two. No, three."]


@virtual
async def test_after_the_grace_period_half_a_turn_is_kept_and_not_answered(tmp_path):
    chat = ScriptedChat("Yes.")
    async with memory_server(tmp_path, chat, conversation={"grace_seconds": 2}) as server:
        async with Caller(link := BadLink(server, id := await server.create())) as caller:
            await caller.speak(hum("A table for two."))
            await link.cut(silently=False)
            await asyncio.sleep(3)
            assert (await server.read(id))["status"] == "paused"
            link.restore()
            await caller.until("connected", resumed=False)
            await asyncio.sleep(3)
        assert await server.history(id) == [("user", "A table for two.", True)] and not chat.prompts


@pytest.mark.parametrize(("hang_up", "replies"), [(False, 1), (True, 0)])
@virtual
async def test_a_stored_question_is_answered_after_a_restart_unless_it_was_hung_up(
    tmp_path, hang_up, replies
):
    async with (
        memory_server(tmp_path, ScriptedChat("Late.", wait=9)) as server,
        server.call(id := await server.create()) as caller,
    ):
        await caller.send("say", text="Well?")
        await caller.until("transcript", final=True)
        if hang_up:
            await caller.send("hangup")
    async with memory_server(tmp_path, ScriptedChat("Yes.")) as server:
        for _ in range(1 + replies):
            async with server.call(id):
                await asyncio.sleep(3)
        assert (await server.history(id))[1:] == [("assistant", "Yes.", False)] * replies


@pytest.mark.parametrize("other", ["stays", "leaves", "is on another replica"])
@virtual
async def test_a_client_that_comes_back_never_takes_the_conversation_from_another(tmp_path, other):
    async with (
        memory_server(tmp_path, ScriptedChat("Yes.")) as server,
        memory_server(tmp_path, ScriptedChat("Yes.")) as replica,
        Caller(link := BadLink(server, id := await server.create())) as first,
    ):
        await first.until("state")
        await link.cut(silently=False)
        async with (replica if "replica" in other else server).call(id) as second:
            await second.until("state")
            if other == "leaves":
                await second.socket.close()
            link.restore()
            await first.until("notice", code="taken_over")
            assert (await first.until("closed"))["code"] == 1000
            if other != "leaves":
                await second.send("say", text="Still mine?")
                await second.until("done", reason="complete")


@virtual
async def test_a_call_that_was_lost_on_the_way_is_named_to_the_client_that_comes_back(tmp_path):
    chat = ToolChat(call("show"), "There it is.")
    async with (
        memory_server(tmp_path, chat) as server,
        Caller(link := BadLink(server, await server.create(tools=[{"name": "show"}]))) as caller,
    ):
        await caller.send("say", text="Show me.")
        await caller.until("started")
        await link.cut(silently=True)
        await asyncio.sleep(2)
        link.restore()
        (missed,) = (await caller.until("connected"))["calls"]
        await caller.send("tool_result", call_id=missed["call_id"], output="Shown.")
        await caller.until("done", reason="complete")
    assert chat.results() == ["Shown."] and not caller.all("tool_call")


@virtual
async def test_a_result_from_the_replica_that_was_left_is_still_reported(tmp_path):
    async def book():
        await asyncio.sleep(6)
        return "Table 7."

    chat = ToolChat(
        answer=lambda messages: messages[-1]["content"][:8] if len(messages) > 2 else call("book")
    )
    async with (
        memory_server(tmp_path, chat, functions={"tools": [book]}) as server,
        memory_server(tmp_path, chat, functions={"tools": [book]}) as replica,
        server.call(id := await server.create()) as first,
    ):
        await first.send("say", text="A table.")
        await first.until("item")
        async with replica.call(id) as second:
            said = [second.text_of((await second.until("done"))["id"]) for _ in range(2)]
    assert said == ["The outc", "Table 7."]
