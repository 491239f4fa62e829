"""Functions and MCP servers as tools."""

import datetime
import functools
import os
import subprocess
import sys
from contextlib import AsyncExitStack
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

import legato
from legato.chat.base import ChatMessage
from legato.chat.function import FunctionChat
from legato.config.conversation import ChatSettings, McpSettings, Persona
from legato.conversation.tools.base import OutcomeUnknown, ToolFailed
from legato.conversation.tools.toolbox import Toolbox
from tests.support import mcp_server
from tests.support.server import free_port, status_of, wait_until

CONTEXT = legato.Context("id", {"phone": "+1"}, "call_1")


class Guest(BaseModel):
    name: str


async def test_a_signature_is_the_schema_and_converts_the_arguments():
    def book(
        account,
        day: "datetime.date",
        json: Annotated[list[Guest], Field(description="Who")],
        call: legato.Context,
        _n=1,
    ):
        """Book a table."""
        return account, day, json, call, _n

    tool = Toolbox([functools.partial(book, account="ours")]).tools["book"]
    schema = tool.schema.parameters
    assert (tool.schema.description, schema["required"]) == ("Book a table.", ["day", "json"])
    assert (
        list(schema["properties"]) == ["day", "json", "_n"]
        and schema["properties"]["json"]["description"] == "Who"
    )
    arguments = {"day": "2030-01-02", "json": [{"name": "A"}]}
    assert await tool.run(arguments, CONTEXT) == (
        "ours",
        datetime.date(2030, 1, 2),
        [Guest(name="A")],
        CONTEXT,
        1,
    )
    for name in ("account", "call"):
        with pytest.raises(ToolFailed, match=f"{name}: Extra"):
            await tool.run({**arguments, name: "theirs"}, CONTEXT)


def test_what_cannot_be_a_tool_is_refused_when_the_app_is_made():
    def many(*names):
        pass

    def opaque(process: subprocess.Popen):
        pass

    def plain():
        pass

    for tools, cause in (
        ([lambda: 1], "<lambda>"),
        ([many], r"\*names"),
        ([opaque], "Popen"),
        (["book"], "function"),
        ([plain, plain], "Two tools"),
        (plain, "list"),
    ):
        with pytest.raises(legato.InvalidRequest, match=cause):
            legato.create_app(tools=tools)


async def test_a_chat_functions_own_context_and_tools_are_left_to_it():
    def chat(messages, context="a document", tools="none"):
        return f"{context}, {tools}"

    reply = FunctionChat(chat, ChatSettings()).reply([ChatMessage("user", "Hello")], (), CONTEXT)
    assert [piece async for piece in reply] == ["a document, none"]


async def test_an_mcp_server_that_dies_leaves_one_outcome_unknown_and_is_started_again():
    settings = McpSettings(command=sys.executable, args=[mcp_server.__file__], env={"SHOP": "The shop"})
    async with AsyncExitStack() as stack:

        def crash():
            pass

        toolbox = Toolbox([crash])
        await toolbox.connect({"orders": settings}, stack)
        tools = toolbox.chosen_by(Persona(tools=["orders"]))
        assert list(tools) == ["orders_find", "orders_crash"]
        assert tools["orders_find"].schema.description == "Find an order."
        for number, cause in (("x", "not run"), (-1, "orders.find")):
            with pytest.raises(ToolFailed, match=cause):
                await tools["orders_find"].run({"number": number}, CONTEXT)
        with pytest.raises(OutcomeUnknown):
            await tools["orders_crash"].run({}, CONTEXT)
        assert await tools["orders_find"].run({"number": 7}, CONTEXT) == "The shop has sent order 7."


async def test_an_mcp_server_over_http_and_one_that_is_down():
    port = free_port()
    servers = {"orders": McpSettings(url=f"http://127.0.0.1:{port}/mcp", api_key="key")}
    async with AsyncExitStack() as stack:
        with pytest.raises(legato.EngineFailed, match=r"Check mcp\.orders"):
            await Toolbox().connect(servers, stack)
        command = [sys.executable, mcp_server.__file__, str(port)]
        with subprocess.Popen(command, env=os.environ | {"SHOP": "The shop"}) as process:  # noqa: ASYNC220
            try:
                wait_until(lambda: status_of(f"http://127.0.0.1:{port}/"), 120)
                await (toolbox := Toolbox()).connect(servers, stack)
                find = toolbox.tools["orders_find"]
                assert await find.run({"number": 7}, CONTEXT) == "The shop has sent order 7."
            finally:
                process.kill()
        with pytest.raises(ToolFailed, match="not run"):
            await find.run({"number": 7}, CONTEXT)
