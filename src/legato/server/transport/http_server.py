"""uvicorn, set up for audio: small buffers, no compression, and a way to drop a stuck client."""

import asyncio
import errno
import math
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, cast

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame
from websockets.http11 import Request
from websockets.protocol import State

from legato.config.server import LimitSettings
from legato.errors import InvalidRequest
from legato.server.transport.sockets import ABORT, SHORTCUT

# By default the kernel queues megabytes for a client that does not read, and a cancel waits behind them.
# Linux doubles this size, which still carries twenty times a PCM stream's rate over a round trip of 100 ms.
_SEND_BUFFER_BYTES = 64 * 1024
_MOST_UNSENT_BYTES = 256 * 1024
_LONGEST_HEAD_BYTES = 64 * 1024
_BACKLOG = 2048
_ACCEPTS_PER_TURN = 8
# A `played` report is shorter than this. Offering longer frames to the shortcut would parse them twice.
_SHORT_TEXT_BYTES = 125


def bind(host: str, port: int, flag: str = "--port") -> socket.socket:
    """A listening socket, or one line that says why there is none."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    both = host == "::" and socket.has_dualstack_ipv6()
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=both)
    except (OSError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "no such host"
        wrong = flag if number in (errno.EADDRINUSE, errno.EACCES) else "--host"
        raise InvalidRequest(f"Cannot listen on {host}:{port}: {cause}. Choose another {wrong}.") from None
    # Accepted connections inherit both options.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Http(HttpToolsProtocol):
    """Limits the size of a request's headers and the wait for them, which uvicorn does not."""

    #: The bytes received of the current request's headers, or None if none are being read.
    _head_bytes: int | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._close_if_idle()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None and not self.transport.is_closing():
            self._head_bytes += len(data)
            if self._head_bytes > _LONGEST_HEAD_BYTES:
                self.send_400_response("The request's headers are too large.")
            else:
                self._close_if_idle()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0
        cast(dict[str, Any], self.scope)[ABORT] = self.transport.abort

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def _close_if_idle(self) -> None:
        handler = self.timeout_keep_alive_handler
        self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, handler)


class _WebSocket(WebSocketsSansIOProtocol):
    """uvicorn's WebSocket protocol, extended to serve as the socket's `Shortcut`."""

    take_text: Callable[[bytes], bool] | None = None

    def handle_connect(self, event: Request) -> None:
        super().handle_connect(event)
        if scope := getattr(self, "scope", None):
            scope[ABORT], scope[SHORTCUT] = self.transport.abort, self

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        getattr(self, "scope", {}).pop(SHORTCUT, None)

    def try_binary(self, data: bytes) -> bool:
        if self.conn.state is not State.OPEN or self.transport.is_closing() or not self.writable.is_set():
            return False
        self.conn.send_binary(data)
        self.transport.write(b"".join(self.conn.data_to_send()))
        return True

    def handle_text(self, event: Frame) -> None:
        # A frame may not overtake one that is queued.
        may_skip = event.fin and len(event.data) <= _SHORT_TEXT_BYTES and self.queue.empty()
        if not (may_skip and self.take_text and self.take_text(bytes(event.data))):
            super().handle_text(event)

    def handle_ping(self) -> None:
        # Pongs are written without waiting for room, so they could pile up without limit.
        if self.transport.get_write_buffer_size() > _MOST_UNSENT_BYTES:
            self.transport.abort()
        else:
            super().handle_ping()


class HttpServer(uvicorn.Server):
    """Serves an app on sockets from `bind`. Signals are left to the caller."""

    def __init__(self, app: ASGIApp, limits: LimitSettings, *, lifespan: bool) -> None:
        config = uvicorn.Config(
            app,
            http=_Http,
            ws=_WebSocket,
            lifespan="on" if lifespan else "off",
            # Compression would spend CPU and memory on audio that does not compress.
            ws_per_message_deflate=False,
            # A message somewhat over the limit gets an `error`. One over this size gets only a close frame.
            ws_max_size=4 * limits.body_bytes + 65536,
            # Pings only keep proxies from closing the connection. A pong can be delayed by queued audio, so
            # `GuardedSocket` decides when a client is gone.
            ws_ping_timeout=None,
            # Longer than the 60 s for which proxies and clients keep a connection, so that they close first.
            timeout_keep_alive=math.ceil(min(75, limits.idle_seconds)),
            timeout_graceful_shutdown=2,
            backlog=_BACKLOG,
            proxy_headers=False,
            server_header=False,
            access_log=False,
            log_config=None,
        )
        super().__init__(config)

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        # libuv accepts one connection for each descriptor in each turn of the loop. On a busy loop that is
        # too few, and a new client or a health check would wait for seconds before it could even be refused.
        # Listening on duplicates of each socket accepts several in a turn.
        if isinstance(asyncio.get_running_loop(), asyncio.BaseEventLoop):
            return await super().serve(sockets)
        with ExitStack() as held:
            copies = [
                held.enter_context(one.dup()) for one in sockets or () for _ in range(_ACCEPTS_PER_TURN - 1)
            ]
            await super().serve(sockets and sockets + copies)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield
