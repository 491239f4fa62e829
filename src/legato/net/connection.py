"""One HTTP/1.1 connection. httptools reads a reply as its bytes arrive."""

import asyncio
import ssl
from collections.abc import Mapping
from typing import cast

import httptools

_LONGEST_HEAD = 256 * 1024
#: What a connection raises when it breaks.
BROKEN = (OSError, EOFError, httptools.HttpParserError, httptools.HttpParserUpgrade)


def request_head(line: str, headers: Mapping[str, str]) -> bytes:
    """The request line and headers. The closing blank line is left out, so that more headers can follow."""
    fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"{line} HTTP/1.1\r\n{fields}".encode()


class ParsedResponse:
    """What the parser has read so far."""

    def __init__(self) -> None:
        #: 0 until the head is whole.
        self.status = 0
        self.headers: dict[str, str] = {}
        self.body: list[bytes] = []
        self.complete = False
        self.keep_alive = False
        self._parser = httptools.HttpResponseParser(self)
        self._head_bytes = 0

    def feed(self, data: bytes) -> None:
        self._parser.feed_data(data)
        if self.complete:
            del self._parser  # Breaks a reference cycle, so that both are freed at once.
        elif not self.status:
            self._head_bytes += len(data)
            if self._head_bytes > _LONGEST_HEAD:
                raise EOFError

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.decode("latin-1").lower()] = value.decode("latin-1").strip()

    def on_headers_complete(self) -> None:
        # An interim reply, such as 100 Continue, is followed by the real one.
        if not self.status and (status := self._parser.get_status_code()) >= 200:
            self.status = status

    def on_body(self, data: bytes) -> None:
        if not self.complete:
            self.body.append(data)

    def on_message_complete(self) -> None:
        self.keep_alive = not self.complete and self._parser.should_keep_alive()
        self.complete = bool(self.status)

    def on_close(self) -> None:
        """A closed connection completes the body only if the response gave no length for it."""
        if self.status and not self.headers.keys() & {"content-length", "transfer-encoding"}:
            self.complete = True


class HttpConnection(asyncio.Protocol):
    """Reading pauses while nobody waits for data. That is back-pressure, and it saves wake-ups too."""

    _transport: asyncio.Transport
    #: The socket under any TLS. If TLS itself is paused, uvloop drops what it holds when the peer closes.
    _wire: asyncio.Transport

    def __init__(self) -> None:
        self.answered = False
        self._loop = asyncio.get_running_loop()
        self._response: ParsedResponse | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._paused = False
        self._failure: Exception | None = None
        self._closed = asyncio.Event()

    @property
    def reusable(self) -> bool:
        response = self._response
        at_rest = not response or (response.complete and response.keep_alive)
        return at_rest and not self._failure and not self._transport.is_closing()

    async def ask(self, request: bytes) -> ParsedResponse:
        """Send a request, and wait for the head of its response."""
        if not self.reusable:
            raise EOFError
        response = self._response = ParsedResponse()
        self._transport.write(request)
        while not response.status:
            await self.more()
        return response

    def more(self) -> asyncio.Future[None]:
        """A future that is done when more of the response has arrived. Raises if the connection broke."""
        if self._failure:
            raise self._failure
        self._read_on()
        self._waiter = self._loop.create_future()
        return self._waiter

    async def start_tls(self, context: ssl.SSLContext, host: str) -> None:
        """Switch to TLS, either with the peer or with the host behind a proxy's tunnel."""
        if self._failure or self._transport.is_closing():
            raise EOFError
        self._response = None
        self._read_on()
        secured = await self._loop.start_tls(self._transport, self, context, server_hostname=host)
        if secured is None:
            raise EOFError
        self._transport = secured

    def abort(self) -> None:
        self._transport.abort()

    async def aclose(self) -> None:
        self.abort()
        await self._closed.wait()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = self._wire = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.answered = True
        response = self._response
        try:
            if not response or response.complete:
                raise EOFError  # A server may announce, with a 408, that it closes an idle connection.
            response.feed(data)
        except BROKEN as error:
            self._failure = error
            self.abort()
        if not self._wake() and response and not (response.complete or self._failure or self._paused):
            self._paused = True
            self._wire.pause_reading()

    def connection_lost(self, error: Exception | None) -> None:
        if self._response and not (error or self._failure):
            self._response.on_close()
        self._failure = self._failure or (error if isinstance(error, BROKEN) else EOFError())
        self._closed.set()
        self._wake()

    def _read_on(self) -> None:
        if self._paused:
            self._paused = False
            self._wire.resume_reading()

    def _wake(self) -> bool:
        waiter, self._waiter = self._waiter, None
        if not waiter or waiter.done():
            return False
        waiter.set_result(None)
        return True
