"""For tests of tools and lost links: a model that calls tools, a check of its requests, and a bad link."""

import asyncio
import json

from websockets.exceptions import ConnectionClosed

from tests.support.caller import RATE


def check_history(messages):
    """What OpenAI demands: each call is followed at once by its one result, and the model speaks next."""
    awaited, seen = [], set()
    for message in messages:
        if message["role"] == "tool":
            assert awaited and message["tool_call_id"] == awaited.pop(0), messages
            continue
        assert not awaited and (message["content"] or message.get("tool_calls")), messages
        for call in message.get("tool_calls", ()):
            assert call["id"] not in seen and isinstance(json.loads(call["function"]["arguments"]), dict)
            awaited.append(call["id"])
            seen.add(call["id"])
    assert not awaited and messages[-1]["role"] in ("user", "tool"), messages


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


class ToolChat:
    """A chat function. `answer(messages)` gives text and calls, or each request takes one of `rounds`."""

    def __init__(self, *rounds, answer=None, wait=0.15, gap=0.0):
        self.requests, self.offered = [], []
        self._answer = answer or (lambda _: rounds[min(len(self.requests), len(rounds)) - 1])
        self._wait, self._gap = wait, gap

    async def __call__(self, messages, tools):
        self.requests.append(messages)
        self.offered.append({tool["function"]["name"]: tool["function"] for tool in tools})
        parts = self._answer(messages)
        await asyncio.sleep(self._wait)
        for part in parts if isinstance(parts, list) else [parts]:
            for piece in part.replace(" ", "\0 ").split("\0") if isinstance(part, str) else [part]:
                yield piece
                await asyncio.sleep(self._gap)

    def results(self):
        """Those of the last request, which like all the others must have been valid."""
        for messages in self.requests:
            check_history(messages)
        return [message["content"] for message in self.requests[-1] if message["role"] == "tool"]


class BadLink:
    """A socket that can die and come back, by the steps that docs/conversation.md gives to a client."""

    def __init__(self, server, id, name="tab"):
        self._open = lambda server, query: server.socket(
            f"/v1/conversations/{id}/live?sample_rate={RATE}&client={name}{query}"
        )
        self._server, self._sockets, self._pumps = server, [], []
        self._frames = asyncio.Queue()
        self._sent, self._position = [], None
        self._ready = False
        self._connect("")

    async def cut(self, *, silently):
        self._ready = False
        self._pumps[-1].cancel()
        if not silently:
            await self._sockets[-1].close(1006)

    def restore(self, server=None):
        self._server = server or self._server
        self._connect(
            "&resume=true"
            + ("&reply={id}&played={seconds}".format(**self._position) if self._position else "")
        )

    async def send(self, frame):
        message = json.loads(frame) if isinstance(frame, str) else {"type": "audio"}
        if message["type"] == "played":
            self._position = message
        elif message["type"] != "ping":
            self._sent.append(frame)
        if self._ready:
            await self._sockets[-1].send(frame)

    async def recv(self):
        if isinstance(frame := await self._frames.get(), Exception):
            raise frame
        return frame

    async def close(self):
        for pump in self._pumps:
            pump.cancel()
        await asyncio.wait(self._pumps)
        for socket in self._sockets:
            await socket.close()

    def _connect(self, query):
        self._sockets.append(self._open(self._server, query))
        self._pumps.append(asyncio.create_task(self._pump(self._sockets[-1], first=not query)))

    async def _pump(self, socket, first):
        try:
            while True:
                frame = await socket.recv()
                if isinstance(frame, str) and (message := json.loads(frame))["type"] == "connected":
                    self._sent = self._sent if message["resumed"] or first else []
                    for missed in self._sent[message["received"] :]:
                        await socket.send(missed)
                    self._ready = True
                self._frames.put_nowait(frame)
        except ConnectionClosed as end:
            self._frames.put_nowait(end)
