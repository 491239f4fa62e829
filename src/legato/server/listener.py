"""uvicorn, set up for audio: small buffers, no compression, and a way to drop a stuck client."""

import asyncio
import errno
import math
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame
from websockets.http11 import Request

from legato.config.server import LimitSettings
from legato.errors import InvalidRequest
from legato.server.sockets import ABORT

# Left alone, the kernel queues megabytes for a client that does not read, and a cancel waits behind them.
# Linux doubles this. It still carries twenty times a PCM stream's rate over a round trip of 100 ms.
_SEND_BUFFER_BYTES = 64 * 1024
_MOST_UNSENT_BYTES = 256 * 1024
_LONGEST_HEAD_BYTES = 64 * 1024
_BACKLOG = 2048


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
    # Connections inherit both.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Http(HttpToolsProtocol):
    """uvicorn limits neither the size of a request's head nor the wait for it."""

    #: Received since the head began; None outside one.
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
    def handle_connect(self, event: Request) -> None:
        super().handle_connect(event)
        if scope := getattr(self, "scope", None):
            scope[ABORT] = self.transport.abort

    def handle_text(self, event: Frame) -> None:
        # uvicorn stops reading after each message, and starts again when the app has taken it. For a lone
        # `played` that is wasted work. A second message that finds it waiting still stops the reading.
        lone = not self.read_paused and self.queue.empty()
        self.read_paused |= lone
        super().handle_text(event)
        if lone:
            self.read_paused = False

    def handle_ping(self) -> None:
        # Pongs are written without waiting for room, so they could pile up without limit.
        if self.transport.get_write_buffer_size() > _MOST_UNSENT_BYTES:
            self.transport.abort()
        else:
            super().handle_ping()


class Listener(uvicorn.Server):
    """Serves an app on sockets from `bind`. Signals are left to the caller."""

    def __init__(self, app: ASGIApp, limits: LimitSettings, *, lifespan: bool) -> None:
        config = uvicorn.Config(
            app,
            http=_Http,
            ws=_WebSocket,
            lifespan="on" if lifespan else "off",
            # Compression would spend CPU and memory on audio that does not compress.
            ws_per_message_deflate=False,
            # A message somewhat over the limit gets an `error`; one far over it only a close frame.
            ws_max_size=4 * limits.body_bytes + 65536,
            # Pings keep proxies open. A pong can wait behind audio, so the socket's own limits judge.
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

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield
