"""The server's tools, and which of them a persona has."""

import importlib
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import AsyncExitStack
from typing import Any

from legato.config.conversation import McpSettings, Persona
from legato.conversation.tools.base import Tool
from legato.conversation.tools.functions import FunctionTool
from legato.errors import InvalidRequest
from legato.scheduling.threads import in_own_thread


class Toolbox:
    def __init__(self, functions: Iterable[Callable[..., Any]] = ()) -> None:
        """Raises InvalidRequest, as `connect` and `check` do."""
        self.tools: dict[str, Tool] = {}
        #: The MCP server of each tool that has one.
        self._server_of: dict[str, str] = {}
        self._servers: set[str] = set()
        for function in functions:
            self._add(FunctionTool(function))

    async def connect(self, servers: Mapping[str, McpSettings], to_close: AsyncExitStack) -> None:
        if not servers:
            return
        # The SDK takes a second to import, in which speech is being served already.
        await in_own_thread(importlib.import_module, "legato.conversation.tools.mcp_servers")
        from legato.conversation.tools.mcp_servers import McpConnection, McpTool

        for server, settings in servers.items():
            connection = McpConnection(server, settings)
            to_close.push_async_callback(connection.aclose)
            self._servers.add(server)
            for listed in await connection.list_tools():
                name = _as_name(listed.name)
                name = _as_name(f"{server}_{name}") if name in self.tools else name
                self._add(McpTool(connection, listed, name))
                self._server_of[name] = server

    def check(self, personas: Mapping[str, Persona]) -> None:
        known = [*self.tools, *self._servers]
        for name, persona in personas.items():
            if unknown := [each for each in persona.tools or () if each not in known]:
                fix = (
                    f"Use {', '.join(known)}."
                    if known
                    else "Add it with create_app(tools=...) or [mcp.NAME]."
                )
                raise InvalidRequest(f"Bad setting personas.{name}.tools: there is no {unknown[0]}. {fix}")

    def chosen_by(self, persona: Persona) -> dict[str, Tool]:
        return {
            name: tool
            for name, tool in self.tools.items()
            if persona.tools is None or name in persona.tools or self._server_of.get(name) in persona.tools
        }

    def _add(self, tool: Tool) -> None:
        if self.tools.setdefault(tool.schema.name, tool) is not tool:
            raise InvalidRequest(f"Two tools are named {tool.schema.name}. Rename one.", param="tools")


def _as_name(text: str) -> str:
    """MCP allows names that chat servers refuse."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", text)[:64]
