"""Any server with OpenAI's chat completions: Ollama, vLLM, llama.cpp, DashScope and OpenAI itself."""

import asyncio
import logging
import os
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from typing import Any

from legato.chat.base import CallAhead, ChatMessage, ChatModel, ChatPiece, ToolSchema
from legato.chat.calls import CallAssembler
from legato.chat.context import Context
from legato.chat.history import (
    alternating,
    as_dicts,
    fitted,
    prompt_budget,
    tool_names,
    tools_as_dicts,
    user_first,
)
from legato.chat.speakable import OutOfTokens, speakable
from legato.config import Settings
from legato.config.conversation import OPENAI_URL, find_key
from legato.errors import EngineFailed, InvalidRequest
from legato.net import routes
from legato.net.http import HttpClient, HttpReply
from legato.net.provider import Dropped, Provider, Refused, Transient, message_of

log = logging.getLogger(__name__)

#: These choose the account that OpenAI bills, so no other server is sent them.
_ACCOUNT_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_OLLAMA_PORT = 11434


class OpenAIChat(ChatModel):
    calls_tools = True

    def __init__(self, settings: Settings) -> None:
        self._settings = chat = settings.chat
        base_url = (chat.base_url or OPENAI_URL).strip()
        key = find_key("chat", chat.api_key, base_url)
        self._provider = Provider(
            "chat", key, connect_timeout=settings.timeouts.connect, max_concurrency=1000
        )
        self._url = routes.openai_root(self._provider, base_url)
        # Some servers accept any key, but refuse a request that has none.
        headers = {} if key else {"Authorization": "Bearer none"}
        if routes.is_openai(self._url):
            for header, variable in _ACCOUNT_HEADERS.items():
                if value := os.environ.get(variable, "").strip():
                    headers[header] = value
        self._http = HttpClient(self._provider, str(self._url), headers)
        self._model = chat.model
        self._loading: asyncio.Task[None] | None = None

    async def start(self) -> None:
        """A server that is down now may be up by the first turn, so that is only a warning."""
        if routes.is_secure(self._url):
            await asyncio.to_thread(routes.tls_context)
        try:
            self._model = self._model or await self._only_model()
        except EngineFailed as error:
            log.warning("%s", error.message)
        if self._url.port == _OLLAMA_PORT:
            self._loading = asyncio.create_task(self._load_model())

    def reply(
        self,
        messages: Sequence[ChatMessage],
        tools: Sequence[ToolSchema] = (),
        context: Context | None = None,
    ) -> AsyncGenerator[ChatPiece, None]:
        history = as_dicts(alternating(user_first(fitted(messages, prompt_budget(self._settings, tools)))))
        return speakable(
            self._provider.stream(lambda: self._attempt(history, tools)),
            self._settings.timeout,
            # After a tool such as one that hangs up, there may be nothing left to say.
            may_be_empty=bool(messages and messages[-1].call_id),
            tools=tool_names(messages, tools),
        )

    async def aclose(self) -> None:
        if self._loading:
            self._loading.cancel()
            await asyncio.wait([self._loading])
        await self._http.aclose()

    async def _load_model(self) -> None:
        """Ollama gives up loading a model when the request is closed, as one that times out is."""
        body = {"model": self._model, "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
        try:
            async with self._http.post("/chat/completions", json=body) as reply:
                await reply.read()
        except EngineFailed as error:
            log.warning("The chat model was not preloaded. %s", error.message)

    async def _only_model(self) -> str:
        """The name of the server's one model, for when `chat.model` is not set."""
        seconds, models = self._settings.timeout, None
        try:
            async with asyncio.timeout(seconds), self._http.get("/models") as reply:
                listing = await reply.read()
            with suppress(Refused):
                models = self._provider.parse(listing).get("data")
        except TimeoutError:
            raise self._provider.failure(f"no list of models within {seconds:g} s (chat.timeout).") from None
        except Refused as error:
            if error.status not in (404, 405, 501):
                raise
        names = [str(model.get("id")) for model in models or () if isinstance(model, dict)]
        if len(names) > 1:
            raise InvalidRequest(
                f"Set chat.model. The server has {len(names)}, such as {', '.join(names[:5])}."
            )
        # A server that lists no models has only one, and ignores the name in a request.
        return names[0] if names else "default"

    async def _attempt(
        self, history: list[Any], tools: Sequence[ToolSchema]
    ) -> AsyncGenerator[ChatPiece, None]:
        try:
            self._model = self._model or await self._only_model()
        except InvalidRequest as error:
            raise self._provider.failure(error.message) from None
        # Their reasoning models refuse the older name, which is the only one that many other servers know.
        newer = routes.is_openai(self._url) or self._url.host.endswith(".azure.com")
        limit = "max_completion_tokens" if newer else "max_tokens"
        optional = {
            limit: self._settings.max_tokens,
            "temperature": self._settings.temperature,
            "tools": tools_as_dicts(tools) or None,
        }
        # Servers refuse these in a request without tools.
        unused = (
            () if tools or "tools" in self._settings.extra_body else ("tool_choice", "parallel_tool_calls")
        )
        extra = {k: v for k, v in self._settings.extra_body.items() if k not in unused}
        body: dict[str, Any] = {"model": self._model, "messages": history, "stream": True}
        body |= {name: value for name, value in optional.items() if value is not None}
        async with (
            self._http.post("/chat/completions", json=body | extra) as reply,
            aclosing(self._read(reply)) as pieces,
        ):
            async for piece in pieces:
                yield piece

    async def _read(self, reply: HttpReply) -> AsyncGenerator[ChatPiece, None]:
        """A reply must end with `[DONE]` or a finish reason. Otherwise a cut one would pass as short."""
        finish_reason, calls = None, CallAssembler()
        async with aclosing(reply.events()) as events:
            async for data in events:
                if data == b"[DONE]":
                    await reply.finish()
                    finish_reason = finish_reason or "stop"
                    break
                text, is_call, reason = self._content(
                    self._provider.parse(data), "json" in reply.content_type, calls
                )
                finish_reason = reason or finish_reason
                if text:
                    yield text
                if is_call:
                    yield CallAhead()
        if finish_reason is None:
            raise self._provider.failure("the reply ended before it was finished.", Dropped)
        if finish_reason == "length":
            if calls.finish():
                raise self._provider.failure(
                    "the model ran out of tokens in a tool call. Raise chat.max_tokens."
                )
            raise OutOfTokens
        # Whatever the finish reason: Ollama's is "stop".
        for call in calls.finish():
            yield call

    def _content(
        self, chunk: dict[str, Any], may_be_whole: bool, calls: CallAssembler
    ) -> tuple[str, bool, str | None]:
        """The chunk's text, whether it has part of a call, and its finish reason. Reasoning is not read."""
        if chunk.get("error") or chunk.get("object") == "error":
            raise self._provider.failure(message_of(chunk), Transient)
        try:
            choice = (chunk.get("choices") or [{}])[0]
            # A server that cannot stream sends the whole message at once.
            whole = may_be_whole and choice.get("message")
            part = whole or choice.get("delta") or {}
            content = part.get("content") or part.get("refusal") or ""
            if not isinstance(content, str):
                content = "".join(item["text"] for item in content if item.get("type") == "text")
            calls.feed(part.get("tool_calls") or ())
        except (AttributeError, LookupError, TypeError):
            raise self._provider.failure("the reply is not a chat completion. Check base_url.") from None
        if choice.get("finish_reason") == "error":
            raise self._provider.failure(message_of(choice.get("error")) or "the model failed.", Transient)
        return (
            content,
            bool(part.get("tool_calls")),
            choice.get("finish_reason") or ("stop" if whole else None),
        )
