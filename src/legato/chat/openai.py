"""Any server with OpenAI's chat completions: Ollama, vLLM, llama.cpp, DashScope and OpenAI itself."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import aclosing, contextmanager, suppress
from typing import Any

import httpx2
import openai

from legato.chat.base import ChatMessage, ChatModel
from legato.chat.history import as_dicts, fitted, prompt_budget
from legato.chat.speakable import speakable
from legato.config import Settings
from legato.config.conversation import OPENAI_URL, find_key
from legato.errors import EngineFailed, InvalidRequest
from legato.net import routes
from legato.net.pool import IDLE_SECONDS
from legato.net.provider import Dropped, Provider, Transient, message_of

log = logging.getLogger(__name__)

#: How long the end of a body is awaited after `[DONE]`, to keep the connection for the next turn.
_TAIL_SECONDS = 0.05


class OpenAIChat(ChatModel):
    def __init__(self, settings: Settings) -> None:
        self._settings = chat = settings.chat
        base_url = (chat.base_url or OPENAI_URL).strip()
        key = find_key("chat", chat.api_key, base_url)
        self._provider = Provider(
            "chat", key, connect_timeout=settings.timeouts.connect, max_concurrency=1000
        )
        self._url = routes.parse_url(self._provider, base_url)
        self._provider.headers()  # Refuses a key that no header can hold, without quoting it.
        if self._url.path == "/":
            self._url = self._url.copy_with(path="/v1")
        self._model = chat.model
        self._key = key
        self._client: openai.AsyncOpenAI | None = None

    async def start(self) -> None:
        """A server that is down now may be up by the first turn, so that is only a warning."""
        self._client = self._client or await asyncio.to_thread(self._make_client)
        try:
            self._model = self._model or await self._only_model(self._client)
        except EngineFailed as error:
            log.warning("%s", error.message)

    def reply(self, messages: Sequence[ChatMessage]) -> AsyncGenerator[str, None]:
        history = as_dicts(fitted(messages, prompt_budget(self._settings)))
        return speakable(self._provider.stream(lambda: self._attempt(history)), self._settings.timeout)

    async def aclose(self) -> None:
        if self._client:
            await self._client.close()

    def _make_client(self) -> openai.AsyncOpenAI:
        # The SDK's own waits and retries take minutes, and it drops a connection between two turns.
        proxy = routes.proxy_for(self._provider, self._url)
        limits = httpx2.Limits(max_connections=None, keepalive_expiry=IDLE_SECONDS)
        transport = httpx2.AsyncHTTPTransport(limits=limits, proxy=str(proxy) if proxy else None)
        client = openai.AsyncOpenAI(
            base_url=str(self._url),
            # Without one the SDK would send OPENAI_API_KEY, whoever the server is.
            api_key=self._key or "none",
            max_retries=0,
            timeout=openai.Timeout(None, connect=self._provider.connect_timeout),
            http_client=httpx2.AsyncClient(transport=transport, trust_env=False),
        )
        # The first use of this imports hundreds of modules, which must not happen on the event loop.
        client.chat.completions.with_streaming_response  # noqa: B018
        return client

    async def _only_model(self, client: openai.AsyncOpenAI) -> str:
        """With no `chat.model`, the one that the server has."""
        with self._our_errors():
            try:
                listing = await client.get(
                    "/models", cast_to=object, options={"timeout": self._settings.timeout}
                )
            except openai.APIStatusError as error:
                if error.status_code not in (404, 405, 501):
                    raise
                # A server that lists no models has one, and ignores its name.
                return "default"
        models = listing.get("data") if isinstance(listing, dict) else None
        names = [str(model.get("id")) for model in models or () if isinstance(model, dict)]
        if len(names) > 1:
            raise InvalidRequest(
                f"Set chat.model. The server has {len(names)}, such as {', '.join(names[:5])}."
            )
        return names[0] if names else "default"

    async def _attempt(self, history: list[Any]) -> AsyncGenerator[str, None]:
        client = self._client = self._client or await asyncio.to_thread(self._make_client)
        try:
            self._model = self._model or await self._only_model(client)
        except InvalidRequest as error:
            raise self._provider.failure(error.message) from None
        limit = "max_completion_tokens" if self._url.host == "api.openai.com" else "max_tokens"
        optional = {limit: self._settings.max_tokens, "temperature": self._settings.temperature}
        fields = {name: value for name, value in optional.items() if value is not None}
        request = client.chat.completions.with_streaming_response.create(
            model=self._model, messages=history, stream=True, extra_body=fields | self._settings.extra_body
        )
        with self._our_errors():
            async with request as response, aclosing(self._read(response.http_response)) as pieces:
                async for piece in pieces:
                    yield piece

    async def _read(self, response: httpx2.Response) -> AsyncGenerator[str, None]:
        """The SDK's parser hides `[DONE]`, without which a cut stream looks like a short reply."""
        if "application/json" in response.headers.get("content-type", ""):
            body = await response.aread()
            if not body.lstrip().startswith(b"data:"):
                yield self._content(self._provider.parse(body), "message")[0]
                return
        finished, lines = False, _lines(response.aiter_bytes())
        async with aclosing(lines):
            async for line in lines:
                if not line.startswith(b"data:") or not (data := line[5:].strip()):
                    continue
                if data == b"[DONE]":
                    await _drain(lines)
                    return
                text, ends = self._content(self._provider.parse(data), "delta")
                finished |= ends
                if text:
                    yield text
        if not finished:
            raise self._provider.failure("the reply ended before it was finished.", Dropped)

    def _content(self, chunk: dict[str, Any], field: str) -> tuple[str, bool]:
        """The chunk's text and whether it is the last. Reasoning is in other fields, never read."""
        if chunk.get("error") or chunk.get("object") == "error":
            raise self._provider.failure(message_of(chunk), Transient)
        try:
            choice = (chunk.get("choices") or [{}])[0]
            part = choice.get(field) or {}
            content = part.get("content") or part.get("refusal") or ""
            if not isinstance(content, str):
                content = "".join(item["text"] for item in content if item.get("type") == "text")
        except (AttributeError, LookupError, TypeError):
            raise self._provider.failure("the reply is not a chat completion. Check base_url.") from None
        if choice.get("finish_reason") == "error":
            raise self._provider.failure(message_of(choice.get("error")) or "the model failed.", Transient)
        return content, bool(choice.get("finish_reason"))

    @contextmanager
    def _our_errors(self) -> Iterator[None]:
        try:
            yield
        except openai.APIStatusError as error:
            answer = error.response
            raise self._provider.rejection(answer.status_code, dict(answer.headers), answer.content) from None
        except (openai.APIError, httpx2.HTTPError) as error:
            cause: BaseException = error.__cause__ or error if isinstance(error, openai.APIError) else error
            if isinstance(cause, httpx2.TimeoutException):
                raise routes.unreachable(self._provider, self._url, TimeoutError()) from None
            if isinstance(cause, httpx2.ConnectError):
                raise routes.unreachable(self._provider, self._url, cause) from None
            raise self._provider.failure("the connection ended before the reply did.", Dropped) from None


async def _lines(chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
    """Split as bytes: text would also split at U+2028, which JSON may hold."""
    rest = b""
    async for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            yield line
    yield rest


async def _drain(lines: AsyncIterator[bytes]) -> None:
    with suppress(TimeoutError, httpx2.HTTPError):
        async with asyncio.timeout(_TAIL_SECONDS):
            async for _ in lines:
                pass
