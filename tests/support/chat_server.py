"""A stand-in for an OpenAI-compatible chat server, on a real loopback socket.

with ChatServer("Paris is the capital.", first_token=0.15, tokens_per_second=40) as server:
    server.script(Answer(fault="cut"))               # the next request; later ones follow `server.usual`
    Settings(chat=server.settings())
"""

import asyncio
import json
import re
import time
from dataclasses import dataclass, field

from tests.support.providers.base import Hangup
from tests.support.providers.over_http import HttpStandIn


@dataclass(frozen=True)
class Answer:
    """How to answer one request. `text` may be a list of deltas, or a function of the messages.

    Faults before any text: `drop` (close), `hang`, `limited` (429), `broken` (500), `refuse` (400, quoting
    the key). Half-way: `cut` (close), `short` (a clean end), `stall`, `error` (an error event),
    `error_field` (an error as older llama.cpp sends it, and then `[DONE]`).
    """

    text: object = None
    fault: str | None = None
    #: Which of the two signs of the end are sent.
    ending: tuple = ("finish_reason", "done")
    streamed: bool = True
    finish_reason: str = "stop"


@dataclass
class ChatRequest:
    body: dict
    headers: dict
    arrived: float = field(default_factory=time.monotonic)
    tokens_sent: int = 0
    #: The whole reply was sent.
    finished: bool = False

    @property
    def messages(self):
        return self.body["messages"]

    text = messages


def tokens_of(text):
    """Roughly as a tokenizer cuts: words with their space in up to six letters, marks, Han in pairs."""
    return re.findall(r"[\u4e00-\u9fff]{1,2}|\s*[A-Za-z]{1,6}|\s*\d{1,3}|\s*\S|\s+", text)


class ChatServer(HttpStandIn):
    """`requests` holds what it was asked, and `active` counts the replies still being written."""

    root = "/v1"

    def __init__(
        self, text="Hello there.", *, first_token=0.0, tokens_per_second=None, models=("stand-in",), **more
    ):
        super().__init__(Answer(), **more)
        self.text, self.models = text, models
        self.first_token, self.tokens_per_second = first_token, tokens_per_second

    def settings(self, **more):
        return {"base_url": self.base_url, "api_key": self.key, "model": "stand-in", **more}

    async def answer(self, exchange):
        if not self.authorized(exchange.headers):
            return await _refuse(exchange, 401, f"Incorrect API key: {exchange.headers.get('authorization')}")
        if exchange.path == "/v1/models" and self.models is not None:
            return await exchange.json(
                200, {"object": "list", "data": [{"id": name} for name in self.models]}
            )
        if exchange.path != "/v1/chat/completions":
            return await _refuse(exchange, 404, "Invalid URL")
        request = ChatRequest(json.loads(exchange.body), exchange.headers)
        with self.serving(request) as answer:
            refusals = {"limited": 429, "broken": 500, "refuse": 400}
            if answer.fault in refusals:
                return await _refuse(exchange, refusals[answer.fault], f"Not for\nthe account of {self.key}")
            if answer.fault == "hang":
                await exchange.gone()
            if answer.fault in ("drop", "hang"):
                raise Hangup
            text = self.text if answer.text is None else answer.text
            text = text(request.messages) if callable(text) else text
            if not (answer.streamed and request.body.get("stream")):
                message = {"role": "assistant", "content": text}
                return await exchange.json(200, {"choices": [{"message": message, "finish_reason": "stop"}]})
            await self._stream(exchange, request, answer, tokens_of(text) if isinstance(text, str) else text)

    async def _stream(self, exchange, request, answer, deltas):
        exchange.start(200, "text/event-stream")
        await exchange.send(b": keep-alive\n\n")
        await exchange.event(_chunk({"role": "assistant", "content": ""}))
        for index, delta in enumerate(deltas[: len(deltas) // 2] if answer.fault else deltas):
            due = request.arrived + self.first_token + index / (self.tokens_per_second or float("inf"))
            await asyncio.sleep(due - time.monotonic())
            if exchange.reader.at_eof():
                raise Hangup
            await exchange.event(_chunk({"content": delta} if isinstance(delta, str) else delta))
            request.tokens_sent += 1
        if answer.fault == "stall":
            await exchange.gone()
        if answer.fault in ("cut", "stall"):
            raise Hangup
        if answer.fault == "error":
            await exchange.event(
                {"error": {"message": "The model ran out of memory", "type": "server_error"}}
            )
        if answer.fault == "error_field":
            await exchange.send(b'error: {"code":400,"message":"the context is full"}\n\ndata: [DONE]\n\n')
        request.finished = not answer.fault
        if request.finished and "finish_reason" in answer.ending:
            await exchange.event(_chunk({}, answer.finish_reason))
            await exchange.event(_chunk({}) | {"choices": [], "usage": {"completion_tokens": len(deltas)}})
        if request.finished and "done" in answer.ending:
            await exchange.send(b"data: [DONE]\n\n")
        await exchange.send(b"")


def _chunk(delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return {"id": "chatcmpl-1", "object": "chat.completion.chunk", "model": "stand-in", "choices": [choice]}


async def _refuse(exchange, status, message):
    await exchange.json(status, {"error": {"message": message, "type": "error", "param": None, "code": None}})


def call_deltas(name, arguments, index=0):
    """A call as OpenAI streams it."""
    text = json.dumps(arguments, ensure_ascii=False)
    first = {"id": f"call_{index}", "type": "function", "function": {"name": name, "arguments": ""}}
    rest = ({"function": {"arguments": text[at : at + 7]}} for at in range(0, len(text), 7))
    return [{"tool_calls": [{"index": index, **piece}]} for piece in (first, *rest)]
