"""Streamed HTTP/1.1 requests on warm connections.

httpx builds the requests and httptools reads the replies. httpx's own client is not used: it cannot open a
connection ahead of a request, and with 300 replies under way it takes several times the CPU.
"""

import asyncio
import base64
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

import httptools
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
_BROKEN = (OSError, EOFError, httptools.HttpParserError, httptools.HttpParserUpgrade)


class _Response:
    """What the parser has read so far."""

    def __init__(self) -> None:
        self.parser = httptools.HttpResponseParser(self)
        #: 0 until the head is whole.
        self.status = 0
        self.headers: dict[str, str] = {}
        self.body: list[bytes] = []
        self.complete = False
        self.keep_alive = False

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.decode("latin-1").lower()] = value.decode("latin-1").strip()

    def on_headers_complete(self) -> None:
        # An interim reply, such as 100 Continue, is followed by the real one.
        if not self.status and (status := self.parser.get_status_code()) >= 200:
            self.status = status

    def on_body(self, data: bytes) -> None:
        if not self.complete:
            self.body.append(data)

    def on_message_complete(self) -> None:
        self.keep_alive = not self.complete and self.parser.should_keep_alive()
        self.complete = bool(self.status)

    def on_close(self) -> None:
        """Only a body that states no length may end this way."""
        if not self.status or self.headers.keys() & {"content-length", "transfer-encoding"}:
            raise EOFError
        self.complete = True


class _Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.writer = writer
        self.answered = False
        self._reader = reader
        self._busy = False

    @property
    def reusable(self) -> bool:
        return not (self._busy or self._reader.at_eof() or self.writer.is_closing())

    async def ask(self, line: str, headers: httpx.Headers, body: bytes = b"") -> _Response:
        """Send a request, and wait for the head of its response."""
        if not self.reusable:
            raise EOFError
        self._busy = True
        head = b"".join(b"%b: %b\r\n" % header for header in headers.raw)
        self.writer.write(b"%b HTTP/1.1\r\n%b\r\n%b" % (line.encode(), head, body))
        response, size = _Response(), 0
        while not response.status:
            if size > _READ_BYTES:
                raise EOFError
            size += await self.receive(response)
        return response

    async def receive(self, response: _Response) -> int:
        if data := await self._reader.read(_READ_BYTES):
            self.answered = True
            response.parser.feed_data(data)
        else:
            response.on_close()
        self._busy = not (response.complete and response.keep_alive)
        return len(data)

    async def aclose(self) -> None:
        self.writer.transport.abort()
        with suppress(OSError):
            await self.writer.wait_closed()


class Reply:
    """A response whose body is still arriving. Reading raises EngineFailed if it is cut short."""

    def __init__(self, provider: Provider, connection: _Connection, response: _Response) -> None:
        self._provider = provider
        self._connection = connection
        self._response = response
        self.headers = response.headers
        self.content_type = self.headers.get("content-type", "").lower()

    async def receive(self) -> bytes:
        """All of the body that has arrived, as one piece however it was framed. Empty at the end."""
        response = self._response
        try:
            while not (response.body or response.complete):
                await self._connection.receive(response)
        except _BROKEN:
            raise self._provider.failure("the reply was cut short.", Dropped) from None
        data = b"".join(response.body)
        response.body.clear()
        return data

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
        self._urls: dict[str, httpx.URL] = {}
        self._pool: Pool[None, _Connection] = Pool(self._connect)

    def warm(self) -> None:
        """Start to open a connection, unless one is spare. Sends no request."""
        self._pool.warm(None)

    @asynccontextmanager
    async def post(self, path: str, **body: Any) -> AsyncIterator[Reply]:
        """Send httpx's `json`, or `data` and `files`. Any status but 2xx raises the provider's reason."""
        if path not in self._urls:
            self._urls[path] = self._url.copy_with(path=self._url.path.rstrip("/") + path, fragment=None)
        request = httpx.Request("POST", self._urls[path], headers=self._headers, **body)
        target = request.url if self._forwarded else request.url.raw_path.decode()
        async with self._pool.lease(None) as connection:
            try:
                response = await connection.ask(f"POST {target}", request.headers, request.read())
            except _BROKEN:
                raise self._provider.failure("the connection ended without a reply.", Dropped) from None
            reply = Reply(self._provider, connection, response)
            if response.status < 300:
                yield reply
                return
            explanation = b""
            with suppress(Dropped):
                explanation = await reply.read(_ERROR_BYTES)
        raise self._provider.rejection(response.status, reply.headers, explanation)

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
        except (*_BROKEN, UnicodeError) as error:
            raise routes.unreachable(self._provider, first, error) from None
        return _Connection(*streams)

    async def _tunnel(self, connection: _Connection, proxy: httpx.URL) -> None:
        place = self._url.netloc.decode() + ("" if self._url.port else ":443")
        headers = {"Host": place} | _basic_login("Proxy-Authorization", proxy)
        try:
            if (status := (await connection.ask(f"CONNECT {place}", httpx.Headers(headers))).status) != 200:
                raise Refused(f"{self._provider.name}: the proxy answered HTTP {status}. Check HTTPS_PROXY.")
            tls = await asyncio.to_thread(routes.tls_context)
            await connection.writer.start_tls(tls, server_hostname=self._url.host)
        except BaseException:
            connection.writer.transport.abort()
            raise


def _basic_login(header: str, url: httpx.URL) -> dict[str, str]:
    login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
    return {header: f"Basic {login}"} if url.userinfo else {}
