"""Calls on the wire, calls in the text, and calls in a history that is too long."""

import json
import logging
import random
from contextlib import aclosing

import openai
import pytest

from legato import EngineFailed, Settings
from legato.chat.base import ChatMessage, ToolCall, ToolSchema
from legato.chat.calls import CallSyntaxFilter
from legato.chat.catalog import create_chat
from legato.chat.history import as_dicts, fitted
from tests.support.agent import check_history
from tests.support.chat_server import Answer, ChatServer, call_deltas

TOOLS = [ToolSchema("book", "Book a table.", {"type": "object", "properties": {}})]
QUESTION = [ChatMessage("user", "Two tables.")]
BOTH = [ToolCall("book", '{"guests": 2}'), ToolCall("book", "{}")]


def piece(name=None, arguments=None, **fields):
    return {"tool_calls": [{**fields, "function": {"name": name, "arguments": arguments}}]}


STREAMS = {
    "OpenAI": [*call_deltas("book", {"guests": 2}), *call_deltas("book", {}, 1)],
    "interleaved": [
        piece("book", '{"guests"', index=0, id="a"),
        piece("book", index=1, id="b"),
        piece(None, ": 2}", index=0),
    ],
    "Ollama, index 0": [
        piece("book", '{"guests": 2}', index=0, id="a"),
        piece("book", "{}", index=0, id="b"),
    ],
    "no index or id": [piece("book", {"guests": 2}), piece("book", "")],
    "vLLM, no id": [piece("book", index=0), piece(None, '{"guests": 2}', index=0), piece("book", index=1)],
    "DashScope": [
        piece("book", '{"guests', index=0, id="a"),
        piece("", '": 2}', index=0, id=""),
        piece(None, None, index=0, id=""),
        piece("book", "", index=1, id="b"),
    ],
}


@pytest.fixture(scope="module")
def server():
    with ChatServer() as server:
        yield server


async def reply(server, answer, messages=QUESTION, tools=TOOLS, **settings):
    server.script(answer)
    async with aclosing(create_chat(Settings(chat=server.settings(**settings)))) as chat:
        pieces = [piece async for piece in chat.reply(messages, tools)]
    return "".join(p for p in pieces if isinstance(p, str)), [p for p in pieces if isinstance(p, ToolCall)]


def test_the_stand_ins_calls_satisfy_the_sdks_own_parser(server):
    server.script(Answer(STREAMS["OpenAI"], finish_reason="tool_calls"))
    with (
        openai.OpenAI(base_url=server.base_url, api_key=server.key) as client,
        client.chat.completions.stream(model="m", messages=[{"role": "user"}]) as stream,
    ):
        calls = stream.get_final_completion().choices[0].message.tool_calls
    assert [ToolCall(call.function.name, call.function.arguments) for call in calls] == BOTH


@pytest.mark.parametrize("dialect", STREAMS)
async def test_each_servers_stream_gives_the_same_calls(server, dialect):
    assert await reply(server, Answer(["I will book", *STREAMS[dialect]])) == ("I will book", BOTH)
    (offered,) = server.requests[-1].body["tools"]
    assert (offered["type"], offered["function"]["name"]) == ("function", "book")


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Answer(STREAMS["OpenAI"], ending=()), "ended before"),
        (Answer(STREAMS["OpenAI"], finish_reason="length"), "max_tokens"),
        (Answer([piece("book", "{}", index=n) for n in range(17)]), "more than 16"),
        (Answer('Sure. <tool_call>{"name": "book"}</tool_call>'), "tool-call-parser"),
    ],
)
async def test_a_reply_that_is_not_whole_gives_no_call(server, answer, cause):
    with pytest.raises(EngineFailed, match=cause):
        await reply(server, answer)


async def test_a_request_suits_strict_servers(server):
    made = ToolCall("book", "{}", "call_0123456789abcdef")
    messages = [
        *QUESTION,
        ChatMessage("assistant", "", (made,)),
        ChatMessage("tool", "", call_id=made.id),
        *QUESTION,
    ]
    await reply(server, Answer("Yes."), messages, [], extra_body={"parallel_tool_calls": False})
    body = server.requests[-1].body
    check_history(body["messages"])
    assert [each["role"] for each in body["messages"]] == ["user", "assistant", "tool", "assistant", "user"]
    assert body["messages"][2]["tool_call_id"] == "789abcdef" and body.keys() == {
        "model",
        "messages",
        "stream",
    }


@pytest.mark.parametrize(
    ("spoken", "dropped"),
    [
        ("好的。", '<tool_call>\n{"name": "book"}\n</tool_call>'),
        ("", '{"name": "book", "parameters": {}}'),
        ("Here: ", '```json\n{\n  "name": "book"}\n```'),
        ("", '[TOOL_CALLS][{"name": "book"}]'),
        ("Yes. ", '<function=book>{"guests": 2}</function>'),
        ("", "<|python_tag|>book.call()"),
        ("", "<｜tool▁calls▁begin｜>"),
        ("稍等", "[book(guests=2)]"),
        ("A book (or book(s)) costs < 5 {or so}, in a notebook() [1]. I can book", ""),
    ],
)
def test_a_call_in_the_text_is_never_spoken_however_it_is_cut(spoken, dropped):
    text = spoken + dropped
    for size in (1, 2, 5, len(text)):
        syntax = CallSyntaxFilter(frozenset({"book"}))
        said = (
            "".join(syntax.feed(text[at : at + size]) for at in range(0, len(text), size)) + syntax.finish()
        )
        assert (said, syntax.found) == (spoken, bool(dropped))


def test_trimming_never_parts_a_call_from_its_result_and_is_logged(caplog):
    caplog.set_level(logging.INFO, "legato.chat")
    for seed in range(200):
        chance, messages = random.Random(seed), []
        for turn in range(chance.randint(1, 8)):
            messages += [ChatMessage("assistant", "Yes. " * chance.randint(1, 30))] * chance.randint(0, 1)
            messages.append(ChatMessage("user", f"Question {turn}"))
            for round in range(chance.randint(0, 2)):
                calls = tuple(
                    ToolCall("book", "{}", f"{turn}-{round}-{n}") for n in range(chance.randint(1, 3))
                )
                messages.append(ChatMessage("assistant", "", calls))
                messages += (
                    ChatMessage("tool", "Booked" + "x" * chance.choice((0, 3000)), call_id=c.id)
                    for c in calls
                )
        caplog.clear()
        kept = fitted(messages, 1500)
        check_history(as_dicts(kept))
        assert ChatMessage("user", f"Question {turn}") in kept
        assert all(each.content.startswith("Booked") for each in kept if each.call_id)
        assert len(json.dumps([each.content for each in kept])) < 3 * 1500
        assert ("left out" in caplog.text) == (len(kept) < len(messages))
