"""Tools in a live conversation, on the virtual clock."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

import legato
from legato import metrics
from tests.support.agent import ToolChat, call
from tests.support.caller import silence
from tests.support.talk import hum, memory_server, virtual

BOOK = call("book", guests=2)
FILLER = "Just a moment."


def booking(seconds=0.0):
    async def book(guests: int, context: legato.Context):
        """Book a table."""
        book.runs.append((guests, context))
        await asyncio.sleep(seconds)
        return {"table": 7}

    book.runs = []
    return book


def serve(folder, chat, /, *tools, **settings):
    return memory_server(folder, chat, functions={"tools": tools}, **settings)


async def ask(caller, text="A table, please."):
    """Gives the reply's text, once it has been played."""
    caller.microphone_on = False
    await caller.send("say", text=text)
    done = await caller.until("done", reason="complete")
    await caller.until("state", state="listening")
    return caller.text_of(done["id"])


async def items(server, id):
    return [each.get("content") or each["type"] for each in (await server.read(id))["items"]]


@virtual
async def test_a_call_is_stored_before_it_runs_and_stays_in_place(tmp_path):
    seen = []

    def book(guests: int, context, note: str = ""):
        """Book a table."""
        with closing(sqlite3.connect(tmp_path / "talk.db")) as database:
            stored = database.execute(
                "SELECT call_id FROM legato_messages WHERE role = 'tool_call'"
            ).fetchall()
        seen.append((guests, context.conversation_id, context.metadata, stored == [(context.call_id,)]))
        return "桌子 7"

    chat = ToolChat(["Let me look.", call("book", guests="2")], "It is table seven.")
    async with serve(tmp_path, chat, book) as server:
        id = await server.create(metadata={"phone": "+1"})
        async with server.call(id) as caller:
            assert await ask(caller) == "Let me look. It is table seven."
        stored = await server.read(id)
        assert "桌子 7" in (await server.http.get(f"/v1/conversations/{id}/transcript")).text
    assert seen == [(2, id, {"phone": "+1"}, True)] and chat.results() == ["桌子 7"]
    assert chat.offered[0]["book"]["description"] == "Book a table."
    assert list(chat.offered[0]["book"]["parameters"]["properties"]) == ["guests", "note"]
    assert [m["content"] for m in stored["messages"]] == [
        "A table, please.",
        "Let me look.",
        "It is table seven.",
    ]
    made, result = stored["items"][2:4]
    assert (made["arguments"], result["output"], made["call_id"]) == (
        {"guests": "2"},
        "桌子 7",
        result["call_id"],
    )
    assert [each["item"]["type"] for each in caller.all("item")] == ["tool_call", "tool_result"]
    assert not caller.all("tool_call")


@pytest.mark.parametrize(("language", "filler"), [("en", FILLER), ("zh", "请稍等。")])
@virtual
async def test_a_slow_tool_is_covered_from_the_cache_and_trips_no_timeout(tmp_path, language, filler):
    def hits():
        return metrics.REGISTRY.get_sample_value("legato_cache_lookups_total", {"result": "hit"}) or 0

    async with serve(tmp_path, ToolChat(BOOK, "Done."), booking(4), chat={"timeout": 1}) as server:
        server.engine.fingerprint = "tone"
        id, before = await server.create(language=language), hits()
        async with server.call(id) as caller:
            assert await ask(caller) == f"{filler} Done."
        assert caller.all("audio")[0]["at"] < 1 and hits() == before + 1
        assert await items(server, id) == ["A table, please.", "tool_call", "tool_result", "Done."]


@virtual
async def test_text_before_a_call_is_spoken_at_once_and_kept_only_as_far_as_it_was_heard(tmp_path):
    chat, book = ToolChat(["Let me look for a table for you", BOOK], "It is booked."), booking(5)
    async with serve(tmp_path, chat, book, conversation={"whole_reply": True}) as server:
        async with server.call(id := await server.create()) as caller:
            await caller.send("say", text="A table, please.")
            assert (await caller.until("audio"))["at"] < 0.3
            await caller.play_to(0.6)
            await caller.send("interrupt")
            report = await caller.until("done", reason="complete")
            await caller.until("state", state="listening")
        assert caller.text_of(report["id"]) == "It is booked." and len(book.runs) == 1
        _, (_, heard, interrupted), last = await server.history(id)
        assert interrupted and heard.startswith("Let") and not heard.endswith("you")
        assert (await items(server, id))[2:] == ["tool_call", "tool_result", last[1]]
    assert chat.results() == ['{"table":7}'] and chat.requests[-1][-2]["content"] == heard


@virtual
async def test_are_you_still_there_does_not_book_twice(tmp_path):
    def answer(messages):
        return "Yes, it is booked." if any(each["role"] == "tool" for each in messages) else BOOK

    chat, book = ToolChat(answer=answer), booking(8)
    async with serve(tmp_path, chat, book) as server, server.call(await server.create()) as caller:
        await caller.speak(hum("A table for two."), silence(4), hum("Are you still there?"))
        done = await caller.until("done", reason="complete")
        await asyncio.sleep(5)
    assert caller.text_of(done["id"]).endswith("Yes, it is booked.") and len(caller.all("started")) == 2
    assert len(book.runs) == 1 and chat.results() == ['{"table":7}']


@pytest.mark.parametrize("pause", [0.3, 1.0])
@virtual
async def test_no_call_runs_for_the_first_half_of_a_turn(tmp_path, pause):
    def answer(messages):
        last = messages[-1]
        return (
            "Done." if last["role"] == "tool" else call("book", guests=3 if "three" in last["content"] else 2)
        )

    chat, book = ToolChat(answer=answer, wait=0.01), booking()
    async with serve(tmp_path, chat, book) as server, server.call(await server.create()) as caller:
        await caller.speak(hum("A table for two."), silence(pause), hum("No, three."))
        await caller.until("done", reason="complete")
    assert chat.requests[0][-1]["content"] == "A table for two." and [run[0] for run in book.runs] == [3]


@virtual
async def test_every_failure_goes_back_to_the_model_as_a_result(tmp_path):
    def broken():
        raise SystemExit("no tables")

    async def wordy():
        return "x" * 500

    def binary():
        return b"\xff"

    book = booking(60)
    calls = [call("book", guests="many"), {"name": "book", "arguments": '{"guests'}, call("fly")]
    chat = ToolChat(
        [*calls, call("broken"), call("wordy"), call("binary"), BOOK], BOOK, "Sorry.", BOOK, "Sorry."
    )
    rules = {"tool_timeout": 2, "tool_result_characters": 200}
    async with (
        serve(tmp_path, chat, book, broken, wordy, binary, conversation=rules) as server,
        server.call(await server.create()) as caller,
    ):
        assert (await ask(caller)).endswith("Sorry.") and len(book.runs) == 1
        signs = (
            "guests: ",
            "JSON",
            "no such tool",
            "no tables",
            "other 300",
            "has run",
            "unknown",
            "not run",
        )
        for result, sign in zip(chat.results(), signs, strict=True):
            assert sign in result
        # The user has been told, and asks for it again.
        await ask(caller, "Try again.")
    assert len(book.runs) == 2 and not caller.all("error")


@virtual
async def test_rounds_are_bounded(tmp_path):
    chat, book = ToolChat(BOOK), booking()
    async with (
        serve(tmp_path, chat, book, conversation={"tool_rounds": 2}) as server,
        server.call(await server.create()) as caller,
    ):
        assert (await ask(caller)).startswith("Sorry") and "tool_rounds" in caller.all("error")[0]["message"]
    assert len(book.runs) == len(chat.results()) == 2 and [len(each) for each in chat.offered] == [1, 1, 0]
    assert [each["role"] for each in chat.requests[-1]][2:] == ["assistant", "tool"] * 2


@virtual
async def test_hang_up_waits_for_the_last_word_and_on_end_has_it(tmp_path):
    def end_call(context):
        context.hang_up()

    ended, chat = [], ToolChat(call("end_call"), "Goodbye, and thank you for calling.")
    async with memory_server(
        tmp_path, chat, functions={"tools": [end_call], "on_end": ended.append}
    ) as server:
        async with server.call(await server.create()) as caller:
            await caller.send("say", text="Bye.")
            done, closed = await caller.until("done"), await caller.until("closed")
        await asyncio.sleep(1)
    assert closed["reason"] == "hangup" and caller.played / 16000 >= done["duration"] - 0.15
    assert [(each["status"], each["messages"][-1]["interrupted"]) for each in ended] == [("ended", False)]


@virtual
async def test_a_chat_function_hangs_up_only_in_a_reply_that_is_heard(tmp_path):
    async def chat(messages, context):
        if messages[-1]["content"] == "Bye.":
            context.hang_up()
        return f"Yes, {context.metadata['name']}."

    async with (
        memory_server(tmp_path, chat) as server,
        server.call(await server.create(metadata={"name": "caller"})) as caller,
    ):
        await caller.speak(hum("Bye."), silence(0.3), hum("No, three."))
        await caller.until("done")
        await asyncio.sleep(3)
        assert await ask(caller, "Bye.") == "Yes, caller."
        assert (await caller.until("closed"))["reason"] == "hangup"


@virtual
async def test_a_clients_tool_is_sent_once_and_answered_on_any_connection(tmp_path):
    page = {
        "type": "object",
        "properties": {"page": {"type": "integer", "$ref": "#/no"}},
        "required": ["page"],
    }
    chat = ToolChat(call("show", page="x"), call("show", page=3), "There it is.")
    async with serve(tmp_path, chat) as server:
        id = await server.create(tools=[{"name": "show", "description": "Show a page.", "parameters": page}])
        async with server.call(id) as first:
            await first.send("say", text="Page three.")
            asked = await first.until("tool_call", name="show", arguments={"page": 3})
        async with server.call(id) as second:
            for _ in range(2):
                await second.send("tool_result", call_id=asked["call_id"], output={"shown": True})
            await second.until("error", param="call_id")
            assert second.text_of((await second.until("done"))["id"]) == "There it is."
    assert len(first.all("tool_call") + second.all("tool_call")) == 1
    assert "page: 'x' is not" in chat.results()[0] and chat.results()[1] == '{"shown":true}'


@virtual
async def test_a_persona_chooses_its_tools_and_a_token_cannot_turn_them_to_its_own_ends(tmp_path):
    def cancel():
        pass

    chat, key = ToolChat("Yes."), {"Authorization": "Bearer key"}
    personas = {"host": {"tools": ["book"]}, "tutor": {"tools": []}}
    async with serve(tmp_path, chat, booking(), cancel, personas=personas, api_keys=["key"]) as server:
        token = {
            "Authorization": f"Bearer {(await server.http.post('/v1/tokens', headers=key)).json()['token']}"
        }
        for headers, body, status in (
            (token, {"persona": "host", "system": ""}, 403),
            (token, {"system": "Cancel everything."}, 403),
            (token, {"tools": [{"name": "book"}]}, 400),
            (token, {"tools": [{"name": "show", "parameters": {"required": 5}}]}, 400),
            (token, {"persona": "tutor", "system": "Teach."}, 200),
            (key, {"persona": "host", "system": "Be brief."}, 200),
        ):
            assert (
                await server.http.post("/v1/conversations", json=body, headers=headers)
            ).status_code == status
        for persona in ("assistant", "host", "tutor"):
            async with server.call(await server.create(token, persona=persona), headers=token) as caller:
                await ask(caller)
    assert [list(each) for each in chat.offered] == [["book", "cancel"], ["book"], []]
    with pytest.raises(legato.InvalidRequest, match=r"personas\.host\.tools: there is no book"):
        async with serve(tmp_path, chat, cancel, personas=personas):
            pass


@virtual
async def test_a_full_conversation_takes_no_more(tmp_path):
    async with serve(tmp_path, ToolChat("Yes."), limits={"conversation_characters": 30}) as server:
        id = await server.create()
        async with server.call(id) as caller:
            await ask(caller)
        async with server.call(id) as caller:
            await caller.send("say", text="And another one.")
            assert "conversation_characters" in (await caller.until("error", code="too_large"))["message"]
        assert len(await server.history(id)) == 2
