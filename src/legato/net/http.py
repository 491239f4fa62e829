"""Streamed HTTP/1.1 requests on warm connections.

httpx builds the requests and h11 speaks the protocol. httpx's own pool is not used: it cannot open a
connection ahead of a request, and it visits every connection whenever a request starts or ends.
"""

import asyncio
import base64
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

import h11
import httpx

from legato.net import routes
from legato.net.pool import Pool
from legato.net.provider import Dropped, Provider, Refused

_READ_BYTES = 256 * 1024
_ERROR_BYTES = 64 * 1024
#: MiniMax's last event can repeat a whole phrase in hex, on one line.
_LONGEST_MESSAGE = 32 * 1024 * 1024
#: How long the end of a body is awaited after its last event, to keep the connection.
_TAIL_SECONDS = 0.1


class _Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader = reader
        self.writer = writer
        self.protocol = h11.Connection(h11.CLIENT)
        self.answered = False

    @property
    def reusable(self) -> bool:
        return self.protocol.our_state is h11.IDLE and not (self.reader.at_eof() or self.writer.is_closing())

    def send(self, head: h11.Request, body: bytes = b"") -> None:
        events = (head, h11.Data(body), h11.EndOfMessage())
        self.writer.write(b"".join(self.protocol.send(event) or b"" for event in events))

    async def receive(self) -> None:
        data = await self.reader.read(_READ_BYTES)
        self.answered |= bool(data)
        self.protocol.receive_data(data)

    async def head(self) -> h11.Response:
        while not isinstance(event := self.protocol.next_event(), h11.Response):
            if event is h11.NEED_DATA:
                await self.receive()
        return event

    async def aclose(self) -> None:
        self.writer.transport.abort()
        with suppress(OSError):
            await self.writer.wait_closed()


class Reply:
    """A response whose body is still arriving. Reading raises EngineFailed if it is cut short."""

    def __init__(self, provider: Provider, connection: _Connection, head: h11.Response) -> None:
        self._provider = provider
        self._connection = connection
        self._ended = False
        self.headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
        self.content_type = self.headers.get("content-type", "").lower()

    async def receive(self) -> bytes:
        """All of the body that has arrived, as one piece however it was framed. Empty at the end."""
        protocol = self._connection.protocol
        parts: list[bytes] = []
        try:
            while not self._ended:
                event = protocol.next_event()
                if isinstance(event, h11.Data):
                    parts.append(event.data)
                elif event is not h11.NEED_DATA:
                    self._end()
                elif parts:
                    break
                else:
                    await self._connection.receive()
        except (OSError, h11.ProtocolError):
            if not parts:
                raise self._provider.failure("the reply was cut short.", Dropped) from None
        return b"".join(parts)

    async def read(self, limit: int = _LONGEST_MESSAGE) -> bytes:
        """The body, or the first `limit` bytes or so of it."""
        body = bytearray()
        while len(body) < limit and (data := await self.receive()):
            body += data
        return bytes(body)

    async def events(self) -> AsyncGenerator[bytes, None]:
        """The data of each server-sent event. A body that is bare JSON instead counts as one event."""
        data: list[bytes] = []
        bare = False
        async with aclosing(self._lines()) as lines:
            async for line in lines:
                bare = bare or (not data and line.startswith(b"{"))
                if bare or line.startswith(b"data:"):
                    data.append(line.removeprefix(b"data:").strip())
                    if sum(map(len, data)) > _LONGEST_MESSAGE:
                        raise self._provider.failure("the reply has an event that never ends.")
                elif not line and data:
                    yield b"\n".join(data)
                    data = []
        if data:
            yield b"\n".join(data)

    async def finish(self) -> None:
        """Read past the last event, so that the connection can be kept."""
        with suppress(TimeoutError, Dropped):
            async with asyncio.timeout(_TAIL_SECONDS):
                await self.read(_ERROR_BYTES)

    async def _lines(self) -> AsyncGenerator[bytes, None]:
        unfinished = bytearray()
        while data := await self.receive():
            *endings, rest = data.split(b"\n")
            for ending in endings:
                yield bytes(unfinished + ending).rstrip(b"\r")
                unfinished.clear()
            unfinished += rest
            if len(unfinished) > _LONGEST_MESSAGE:
                raise self._provider.failure("the reply has a line that never ends.")
        yield bytes(unfinished)

    def _end(self) -> None:
        self._ended = True
        protocol = self._connection.protocol
        if protocol.our_state is protocol.their_state is h11.DONE:
            protocol.start_next_cycle()


class HttpClient:
    """Requests under one base URL. Raises only EngineFailed; `Provider.stream` and `call` add the retries."""

    def __init__(self, provider: Provider, base_url: str) -> None:
        self._provider = provider
        url = routes.parse_url(provider, base_url)
        self._url = url.copy_with(scheme="https" if routes.is_secure(url) else "http", userinfo=b"")
        self._headers = provider.headers() | {"Accept": "*/*", "Accept-Encoding": "identity"}
        self._headers |= _basic_login("Authorization", url)
        self._proxy = routes.proxy_for(provider, url)
        self._forwarded = self._proxy is not None and not routes.is_secure(url)
        if self._proxy and self._forwarded:
            self._headers |= _basic_login("Proxy-Authorization", self._proxy)
        self._pool: Pool[None, _Connection] = Pool(self._connect)

    def warm(self) -> None:
        """Start to open a connection, unless one is spare. Sends no request."""
        self._pool.warm(None)

    @asynccontextmanager
    async def post(self, path: str, **body: Any) -> AsyncIterator[Reply]:
        """Send httpx's `json`, or `data` and `files`. Any status but 2xx raises the provider's reason."""
        url = self._url.copy_with(path=self._url.path.rstrip("/") + path)
        request = httpx.Request("POST", url, headers=self._headers, **body)
        target = str(url).encode() if self._forwarded else url.raw_path
        message = h11.Request(method="POST", target=target, headers=request.headers.raw)
        async with self._pool.lease(None) as connection:
            try:
                connection.send(message, request.read())
                head = await connection.head()
            except (OSError, h11.ProtocolError):
                raise self._provider.failure("the connection ended without a reply.", Dropped) from None
            reply = Reply(self._provider, connection, head)
            if head.status_code < 300:
                yield reply
                return
            explanation = b""
            with suppress(Dropped):
                explanation = await reply.read(_ERROR_BYTES)
        raise self._provider.rejection(head.status_code, reply.headers, explanation)

    async def aclose(self) -> None:
        await self._pool.aclose()

    async def _connect(self, _: None) -> _Connection:
        first = self._proxy or self._url
        secure = routes.is_secure(first)
        try:
            async with asyncio.timeout(self._provider.connect_timeout):
                tls = await asyncio.to_thread(routes.tls_context) if secure else None
                streams = await asyncio.open_connection(first.host, routes.port_of(first), ssl=tls)
                if self._proxy and not self._forwarded:
                    await self._tunnel(_Connection(*streams), self._proxy)
        except (OSError, h11.ProtocolError, UnicodeError) as error:
            raise routes.unreachable(self._provider, first, error) from None
        return _Connection(*streams)

    async def _tunnel(self, connection: _Connection, proxy: httpx.URL) -> None:
        place = self._url.netloc.decode() + ("" if self._url.port else ":443")
        headers = {"Host": place} | _basic_login("Proxy-Authorization", proxy)
        try:
            connection.send(h11.Request(method="CONNECT", target=place, headers=list(headers.items())))
            if (status := (await connection.head()).status_code) != 200:
                raise Refused(f"{self._provider.name}: the proxy answered HTTP {status}. Check HTTPS_PROXY.")
            tls = await asyncio.to_thread(routes.tls_context)
            await connection.writer.start_tls(tls, server_hostname=self._url.host)
        except BaseException:
            connection.writer.transport.abort()
            raise


def _basic_login(header: str, url: httpx.URL) -> dict[str, str]:
    login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
    return {header: f"Basic {login}"} if url.userinfo else {}
