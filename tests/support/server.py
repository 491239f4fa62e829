"""Real servers on loopback: an app in a thread, or `legato serve` in a process of its own."""

import asyncio
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

from legato.config.server import LimitSettings
from legato.server.transport.http_server import HttpServer, bind

START_SECONDS = 240


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def socket_url(base_url, path="/v1/speak"):
    return "ws" + base_url.removeprefix("http") + path


def wait_until(condition, seconds=30):
    """Poll for something that another thread or process does, and return it."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def status_of(url):
    try:
        return httpx.get(url, trust_env=False, verify=False).status_code
    except httpx.TransportError:
        return None


class RunningApp(str):
    """The base URL. `call(function)` runs a function on the server's loop."""

    def call(self, function):
        async def on_loop():
            result = function()
            return await result if asyncio.iscoroutine(result) else result

        return asyncio.run_coroutine_threadsafe(on_loop(), self.loop).result(60)


@contextmanager
def running_app(app, port=0):
    """Serve an app as `legato serve` would, warm and ready, and give its base URL."""
    runtime = getattr(app.state, "runtime", None)
    limits = runtime.settings.limits if runtime else LimitSettings()
    listener = HttpServer(app, limits, lifespan=True)
    with bind("127.0.0.1", port) as listening:
        url = RunningApp(f"http://127.0.0.1:{listening.getsockname()[1]}")

        async def serve():
            url.loop = asyncio.get_running_loop()
            await listener.serve([listening])

        def run():
            with asyncio.Runner(loop_factory=listener.config.get_loop_factory()) as runner:
                runner.run(serve())

        thread = threading.Thread(target=run, name="test-server", daemon=True)
        thread.start()
        try:
            wait_until(lambda: listener.started or not thread.is_alive(), START_SECONDS)
            assert listener.started, "the app failed to start"
            yield url
        finally:
            listener.should_exit = True
            thread.join(60)
            assert not thread.is_alive(), "the server did not stop"


class RunningProcess(str):
    """The base URL. `process` is the Popen, and `log()` gives its output so far."""

    def log(self):
        return self.log_path.read_text(errors="replace")


@contextmanager
def running_process(*flags, env=None, wait=True, command=("-m", "legato", "serve")):
    """Run `legato serve` with these flags and extra variables, and give its base URL once it is ready."""
    port = free_port()
    url = RunningProcess(f"http://127.0.0.1:{port}")
    with tempfile.TemporaryDirectory() as folder:
        url.log_path = Path(folder, "server.log")
        with url.log_path.open("wb") as log:
            url.process = process = subprocess.Popen(
                [sys.executable, *command, *map(str, flags)],
                env={**os.environ, "LEGATO_SERVER__PORT": str(port), **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            if wait:
                wait_until(
                    lambda: process.poll() is not None or status_of(f"{url}/readyz") == 200, START_SECONDS
                )
                assert process.poll() is None, url.log()
            yield url
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
