"""Hundreds of paced streams from a stand-in provider, and the count at which that breaks.

Server, provider and listeners are three processes on one machine and one clock. The server has a core to
itself, as it would with its clients elsewhere; the other two share the rest. Speech settings are the
defaults. The provider answers after 100 ms with 24 kHz PCM, in 100 ms chunks at four times real time.
Listeners join over 4 s, ask for 16 kHz, play in real time, and report `played` every 100 ms.

- Relay: from the provider's write of a chunk to the listener's receipt of that chunk's middle. Taken in each
  stream's first phrase, before pacing holds anything back.
- Lateness: from the `played` report that allowed a chunk to be sent, to its receipt. Slivers of under
  5 ms are left out: they are the resampler's lag where speech meets a pause, and leave with the next chunk.
- First audio: from a listener's wish to connect to its first chunk, with the provider's 100 ms. No target.
- Cores: the server's CPU time over the seconds in which all are listening.
- Buffers: the audio that waits in the process, per open stream, at its highest once all, or 200, listen.
- Memory: the growth of the server's resident size, per stream, after the cache has been filled. It adds each
  stream's text, connections and the allocator's slack, and has no target.

Both delays include the listeners' own process waiting for a core. Each count gets a fresh server.
"""

import argparse
import asyncio
import bisect
import gc
import itertools
import multiprocessing
import os
import sys
import time
from contextlib import contextmanager
from functools import partial

import httpx
import numpy as np
import psutil
import uvloop
from prometheus_client import Gauge

from bench.replies import REPLIES
from bench.serving import Listener, after, cpu_seconds, print_table, resident_bytes, verdict, watching_memory
from legato import Settings, metrics
from legato.server.run import serve
from legato.server.runtime import Runtime
from legato.speech.assembly.assembler import AssembledAudio
from legato.speech.stream.utterance import LEAD
from tests.support.providers.base import Behaviour
from tests.support.providers.over_http import OpenAISpeech
from tests.support.server import running_process
from tests.support.speech_client import metric, provider_variables

JOIN_SECONDS = 4
CHUNK_SECONDS = 0.1
SLIVER_SECONDS = 0.005
MOST_DELAY_MS = 19
MOST_KB = 200


class TimedProvider(OpenAISpeech):
    """Notes when it wrote each chunk of a stream's first request. `instructions` names the stream."""

    def __init__(self):
        super().__init__(Behaviour(latency=0.1, interval=CHUNK_SECONDS / 4))
        self.written = {}

    async def chunks(self, request, data, behaviour, gone):
        stream = request.fields.get("instructions")
        if stream is None:  # The warm-up need not take its time.
            behaviour = Behaviour(chunk_bytes=len(data))
        times = []
        opening = self.written.setdefault(stream, {})
        opening.setdefault(request.text, times)
        async for chunk in super().chunks(request, data, behaviour, gone):
            times.append(time.monotonic())
            yield chunk


def provide(pipe):
    gc.disable()
    with TimedProvider() as provider:
        pipe.send(provider.settings())
        pipe.recv()
        pipe.send(provider.written)


@contextmanager
def timed_provider():
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=provide, args=(theirs,))
    process.start()
    try:
        yield ours
    finally:
        process.kill()
        process.join()


def waiting_bytes(utterance):
    """A phrase that is still arriving is kept whole, for the cache. The provider's PCM is 48 KB a second."""
    seconds = sum(job.buffered if job.done else job.received for job in utterance._planner.jobs)
    pieces = (item for item in utterance._assembler.ready if isinstance(item, AssembledAudio))
    return 48000 * seconds + sum(piece.samples.nbytes for piece in pieces)


def serve_with_buffer_gauge(count):
    gauge, readings = Gauge("bench_buffers", "Bytes a stream", registry=metrics.REGISTRY), [0]
    gauge.set_function(lambda: max(readings))
    start = Runtime.start

    def look(runtime):
        asyncio.get_running_loop().call_later(0.5, look, runtime)
        if len(streams := runtime._slots) >= min(0.95 * count, 200):
            readings.append(sum(map(waiting_bytes, streams)) / len(streams))

    Runtime.start = lambda runtime: look(runtime) or start(runtime)
    serve(Settings())


def text_for(number):
    return " ".join(REPLIES[(number + step) % len(REPLIES)] for step in range(3))


async def fill_cache(server):
    async def speak(number):
        request = {"input": text_for(number), "response_format": "pcm", "speed": 1 - number / 1000}
        (await http.post("/v1/audio/speech", json=request | {"sample_rate": 16000})).raise_for_status()

    async with httpx.AsyncClient(base_url=server, timeout=60) as http:
        for first in range(0, 30, 10):
            await asyncio.gather(*map(speak, range(first, first + 10)))


async def listen(server, count, seconds):
    async def one(number):
        listener = Listener(server, text_for(number), sample_rate=16000, instructions=str(number))
        return await listener.listen(ends_at - time.monotonic())

    ends_at = time.monotonic() + JOIN_SECONDS + seconds
    everyone = asyncio.gather(*(after(JOIN_SECONDS * n / count, partial(one, n)) for n in range(count)))
    await asyncio.sleep(JOIN_SECONDS)
    before = cpu_seconds(server)
    await asyncio.sleep(seconds - 0.1)
    cores = (cpu_seconds(server) - before) / (seconds - 0.1)
    return await everyone, cores


def relay_delays(listener, text, phrases):
    written = next((times for phrase, times in phrases.items() if text.startswith(phrase[:-1])), [])
    ends = [seconds for _, seconds in listener.chunks]
    for index, time_written in enumerate(written[:-1]):
        at = bisect.bisect_left(ends, (index + 0.5) * CHUNK_SECONDS)
        if at < len(ends) and (index + 2) * CHUNK_SECONDS < LEAD:
            yield listener.chunks[at][0] - time_written


def lateness(listener):
    positions = [seconds for _, seconds in listener.reports]
    for (_, start), (arrived, end) in itertools.pairwise(listener.chunks):
        # From here on the provider is ahead, so only pacing holds a chunk back.
        if end > LEAD + 1 and end - start > SLIVER_SECONDS:
            report = min(bisect.bisect_left(positions, end - LEAD - 1e-4), len(positions) - 1)
            yield max(0.0, arrived - listener.reports[report][0])


def p99_ms(delays):
    return float(np.percentile(delays, 99)) * 1000 if delays else float("inf")


@contextmanager
def own_core(server):
    """Left alone, the kernel often wakes a listener on the core of the server that has just written to it."""
    cores = os.sched_getaffinity(0)
    ours = {min(cores)}
    for process in (psutil.Process(), *psutil.Process().children()):
        for thread in process.threads():
            os.sched_setaffinity(
                thread.id, ours if process.pid == server.process.pid else cores - ours or ours
            )
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def measure(count, seconds):
    with timed_provider() as provider:
        variables = provider_variables(provider.recv()) | {"LEGATO_CACHE__ENABLED": "true"}
        with running_process(count, env=variables, command=("-m", "bench.paced_streams", "serve")) as server:
            uvloop.run(fill_cache(server))
            before = resident_bytes(server)
            with own_core(server), watching_memory(server) as memory:
                listeners, cores = uvloop.run(listen(server, count, seconds))
            buffers = metric(httpx.get(f"{server}/metrics").text, "bench_buffers") / 1000
        provider.send("report")
        written = provider.recv()
    relays = [
        delay
        for number, listener in enumerate(listeners)
        for delay in relay_delays(listener, text_for(number), written.get(str(number), {}))
    ]
    delays = p99_ms(relays), p99_ms([late for listener in listeners for late in lateness(listener)])
    stalls = sum(len(listener.playback.stalls) for listener in listeners)
    refused = sum(bool(listener.error and listener.error.get("retry_after")) for listener in listeners)
    failed = sum(bool(listener.error or not listener.chunks) for listener in listeners) - refused
    first_audio = p99_ms([listener.playback.first_audio for listener in listeners if listener.chunks])
    kilobytes = (memory.peak - before) / count / 1000
    checks = {
        "stalls": not stalls and not failed,
        "refusals": not refused,
        "delay": max(delays) <= MOST_DELAY_MS,
        "CPU": cores < 1,
        "buffers": 0 < buffers < MOST_KB,
    }
    missed = ", ".join(name for name, met in checks.items() if not met)
    figures = [
        *(f"{delay:.1f} ms" for delay in delays),
        f"{first_audio:.0f} ms",
        f"{cores:.2f}",
        f"{buffers:.0f} KB",
        f"{kilobytes:.0f} KB",
    ]
    return [count, stalls, failed, refused, *figures, f"{verdict(not missed)} {missed}".strip()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[200, 300, 350, 400, 1000])
    parser.add_argument("--seconds", type=float, default=6, help="how long all listen together")
    arguments = parser.parse_args()
    gc.disable()  # The listeners' own collections would count as the server's delay.
    rows = []
    for count in arguments.counts:
        rows.append(measure(count, arguments.seconds))
        if count >= 300 and any(rows[-1][1:3]):
            break
    target = f"No stall, {MOST_DELAY_MS} ms, one core, {MOST_KB} KB"
    head = ["Streams", "Stalls", "Failed", "Refused", "Relay, p99", "Lateness, p99", "First audio, p99"]
    print_table([*head, "Cores", "Buffers", "Memory", target], *rows)
    for what, broken in (
        ("misses a target", lambda row: row[-1] != "met"),
        ("sees refusals", lambda row: row[3]),
        ("stalls", lambda row: any(row[1:3])),
    ):
        first = next((row[0] for row in rows if broken(row)), None)
        print(f"The first count that {what}: {first or f'none up to {rows[-1][0]}'}.")


if __name__ == "__main__":
    serve_with_buffer_gauge(int(sys.argv[2])) if sys.argv[1:2] == ["serve"] else main()
