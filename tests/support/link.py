"""A poor network on loopback: a TCP proxy that delays, stalls, throttles and drops what a server sends."""

import asyncio
import contextlib
import random
import threading
from dataclasses import dataclass, field


@dataclass
class Link:
    url: str = ""
    #: Each piece is late by up to this many seconds, and order is kept.
    jitter: float = 0.0
    #: Once a connection has carried `stall_after` bytes of a WebSocket, nothing passes for `stall` seconds.
    stall: float = 0.0
    stall_after: int = 0
    bytes_per_second: float = float("inf")
    refusing: bool = False
    stalls: int = 0
    _dead: set = field(default_factory=set)
    _sockets: set = field(default_factory=set)
    _writers: set = field(default_factory=set)
    _random: random.Random = field(default_factory=lambda: random.Random(4))

    def drop(self):
        """Cut every connection, with no goodbye."""
        for writer in list(self._writers):
            self._loop.call_soon_threadsafe(writer.transport.abort)

    def go_silent(self):
        """From now on every open WebSocket swallows all, in both directions, and neither end is told."""
        self._dead |= self._sockets

    async def _serve(self, port, client_reader, client_writer):
        if self.refusing:
            return client_writer.transport.abort()
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", port)
        self._writers.add(client_writer)
        in_flight = asyncio.Queue()
        receiving = asyncio.create_task(self._receive(server_reader, in_flight))
        directions = [
            asyncio.create_task(self._forward(client_reader, server_writer, client_writer)),
            asyncio.create_task(self._deliver(in_flight, client_writer)),
        ]
        try:
            await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            pass  # asyncio logs a connection's task that ends as cancelled.
        finally:
            for task in [receiving, *directions]:
                task.cancel()
            await asyncio.gather(receiving, *directions, return_exceptions=True)
            self._writers.discard(client_writer)
            client_writer.close()
            server_writer.close()

    async def _forward(self, reader, writer, client):
        while data := await reader.read(65536):
            if client not in self._dead:
                writer.write(data)

    async def _receive(self, reader, in_flight):
        with contextlib.suppress(OSError):
            while data := await reader.read(1400):
                in_flight.put_nowait((self._loop.time() + self._random.uniform(0, self.jitter), data))
        in_flight.put_nowait(None)

    async def _deliver(self, in_flight, writer):
        carried, is_socket, free_at = 0, False, 0.0
        while piece := await in_flight.get():
            due, data = piece
            is_socket = is_socket or data.startswith(b"HTTP/1.1 101")
            if is_socket:
                self._sockets.add(writer)
            if writer in self._dead:
                continue
            if is_socket and self.stall and carried <= self.stall_after < carried + len(data):
                self.stalls += 1
                due = self._loop.time() + self.stall
            carried += len(data) if is_socket else 0
            free_at = max(free_at, due) + (len(data) / self.bytes_per_second if is_socket else 0)
            await asyncio.sleep(free_at - self._loop.time())
            writer.write(data)


@contextlib.contextmanager
def poor_link(server_url):
    """A Link to a server on loopback. It is clean until its fields are set."""
    link, listening, port = Link(), threading.Event(), int(server_url.rsplit(":", 1)[1])
    finished = asyncio.Event()

    async def main():
        link._loop = asyncio.get_running_loop()
        server = await asyncio.start_server(lambda *ends: link._serve(port, *ends), "127.0.0.1", 0)
        link.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        listening.set()
        await finished.wait()
        server.close()

    thread = threading.Thread(target=asyncio.run, args=[main()])
    thread.start()
    listening.wait()
    try:
        yield link
    finally:
        link._loop.call_soon_threadsafe(finished.set)
        thread.join()
