"""The tools of an MCP server, through the official SDK."""

import asyncio
import logging
from contextlib import AsyncExitStack
from typing import Any

import httpx2
import mcp
from mcp import types
from mcp.client.streamable_http import streamable_http_client

from legato.aio import stop
from legato.chat.base import ToolSchema
from legato.chat.context import Context
from legato.config.conversation import McpSettings
from legato.conversation.tools.base import OutcomeUnknown, Tool, ToolFailed
from legato.conversation.tools.schemas import check_arguments
from legato.errors import EngineFailed

log = logging.getLogger(__name__)

#: `npx` and `uvx` download a server the first time.
_CONNECT_SECONDS = 60.0
_CHECK_SECONDS = 15.0


class McpConnection:
    """Shared by all conversations. If it breaks, it is made again for the next call. No call is repeated."""

    def __init__(self, name: str, settings: McpSettings) -> None:
        self.name = name
        self._settings = settings
        self._client: mcp.Client | None = None
        self._holder: asyncio.Task[None] | None = None
        self._connecting = asyncio.Lock()
        self._listed: list[types.Tool] = []

    async def list_tools(self) -> list[types.Tool]:
        """Raises EngineFailed."""
        await self._connected()
        return self._listed

    async def call(self, tool: str, arguments: dict[str, Any]) -> object:
        try:
            client = await self._connected()
        except EngineFailed as error:
            log.warning("%s", error.message)
            raise ToolFailed("The tool was not run, because its server cannot be reached.") from None
        try:
            result = await client.call_tool(tool, arguments)
        except Exception as error:
            if isinstance(error, mcp.MCPError) and error.code in (
                types.INVALID_PARAMS,
                types.METHOD_NOT_FOUND,
            ):
                raise ToolFailed(error.message) from None
            log.warning("The MCP server %s failed in a call: %s", self.name, _reason(error))
            raise OutcomeUnknown("Its server failed before it gave a result.") from None
        text = "\n".join(map(_as_text, result.content))
        if result.is_error:
            raise ToolFailed(text)
        return text or result.structured_content

    async def aclose(self) -> None:
        await stop(self._holder)

    async def _connected(self) -> mcp.Client:
        """Asking first tells a server that had gone before a call from one that may have run it."""
        async with self._connecting:
            if self._client:
                try:
                    async with asyncio.timeout(_CHECK_SECONDS):
                        await self._client.list_tools(cache_mode="bypass")
                except Exception as error:
                    log.warning("Connecting to the MCP server %s again: %s", self.name, _reason(error))
                    self._client = None
            if self._client is None:
                await stop(self._holder)
                ready: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
                self._holder = asyncio.create_task(self._hold(ready))
                reason = await asyncio.shield(ready)
            if self._client is None:
                raise EngineFailed(f"Cannot connect to an MCP server: {reason}. Check mcp.{self.name}.")
            return self._client

    async def _hold(self, ready: asyncio.Future[str | None]) -> None:
        """The SDK's client must be entered and left by one task."""
        reason = "it closed the connection"
        try:
            async with asyncio.timeout(_CONNECT_SECONDS) as limit, AsyncExitStack() as stack:
                client = await stack.enter_async_context(mcp.Client(await self._target(stack)))
                page = await client.list_tools()
                self._listed = list(page.tools)
                while page.next_cursor:
                    page = await client.list_tools(cursor=page.next_cursor)
                    self._listed += page.tools
                limit.reschedule(None)
                self._client = client
                ready.set_result(None)
                await asyncio.Event().wait()
        except Exception as error:
            reason = _reason(error)
        finally:
            self._client = None
            if not ready.done():
                ready.set_result(reason)

    async def _target(self, stack: AsyncExitStack) -> Any:
        settings = self._settings
        if settings.command:
            env = {name: value.get_secret_value() for name, value in settings.env.items()}
            return mcp.StdioServerParameters(command=settings.command, args=list(settings.args), env=env)
        key = settings.api_key.get_secret_value().strip() if settings.api_key else None
        http = httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {key}"} if key else {}, timeout=httpx2.Timeout(10, read=None)
        )
        return streamable_http_client(
            (settings.url or "").strip(), http_client=await stack.enter_async_context(http)
        )


class McpTool(Tool):
    def __init__(self, connection: McpConnection, listed: types.Tool, name: str) -> None:
        self._connection = connection
        self._own_name = listed.name
        self.schema = ToolSchema(name, listed.description or "", {"properties": {}} | listed.input_schema)

    async def run(self, arguments: dict[str, Any], context: Context) -> object:
        check_arguments(self.schema.parameters, arguments)
        return await self._connection.call(self._own_name, arguments)


def _as_text(block: types.ContentBlock) -> str:
    text = getattr(getattr(block, "resource", block), "text", None)
    return (
        f"[The result has a part of the type {block.type}, which is left out.]" if text is None else str(text)
    )


def _reason(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return (str(error) or type(error).__name__).splitlines()[0].rstrip(".")
