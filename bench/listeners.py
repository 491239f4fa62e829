"""Many listeners, a short request behind a long one, cancelling, and memory, on a real `legato serve`.

The server has the default voice, no cache and no conversations. It is measured with the code of `legato
bench`, from another process on the same cores: first audio is the arrival of the first audible sample.

- piper-tts says each reply alone, before the server starts; its first audio is its first sentence.
- Listeners join evenly over 6 s, and until 20 s each asks again as soon as its reply has played.
- The long request is 100,000 characters, read as fast as it comes. Short requests are medians of 11.
- The cancel closes the connection 0.2 s into one sentence of 5,000 characters. CPU has stopped at the start
  of the first 200 ms in which the server uses at most one clock tick (10 ms). The worst of 5.
- Memory is the server's peak resident size: with 14 listeners, and then with 14 who each ask for 100,000
  characters, half of them without any punctuation, for 10 s.
"""

import asyncio
import itertools
import re
import statistics
import time
from contextlib import aclosing, asynccontextmanager, suppress

from piper import PiperVoice

from bench.replies import REPLIES
from bench.serving import cpu_seconds, print_table, verdict, watching_memory
from legato.cli.bench.listeners import BenchTarget, SpeechClient, measure
from legato.cli.bench.playback import SimulatedPlayback
from legato.cli.bench.report import percentile
from legato.engines.piper.library import VoiceLibrary
from tests.support.server import running_process
from tests.support.speech_client import SPEECH_ONLY

BOOK = " ".join(REPLIES * 25)[:100_000]
ONE_SENTENCE = re.sub(r"[^\w ]", "", BOOK).lower()
SHORT = "Yes, you can freeze it."
MOST_MEGABYTES = 500


def piper_median():
    files = VoiceLibrary(None).find("en_US-ljspeech-medium")
    voice = PiperVoice.load(files.model, files.config)
    times = []
    for reply in ("Warming up.", *REPLIES):
        began = time.monotonic()
        next(iter(voice.synthesize(reply)))
        times.append(time.monotonic() - began)
    return statistics.median(times[1:])


@asynccontextmanager
async def speaking(client, text):
    """A request that has begun to sound. Leaving closes its connection."""
    playback = SimulatedPlayback(time.monotonic())
    task = asyncio.create_task(client.listen(text, playback))
    try:
        while playback.first_audio is None and not task.done():  # noqa: ASYNC110
            await asyncio.sleep(0.005)
        yield
        assert not task.done(), task.exception() or "the long request ended too soon"
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


async def crowd(server, listeners):
    return await measure(BenchTarget(server), itertools.cycle(REPLIES), listeners, duration=20, ramp=6)


def crowd_row(report, peer):
    p50, p95 = (percentile(report.first_audio, rank) for rank in (50, 95))
    faults = len(report.stalls), report.refusals, report.failures.total()
    return (
        f"{report.listeners} listeners" + " (the aim)" * (report.listeners > 14),
        f"p50 {p50 * 1000:.0f} ms, p95 {p95 * 1000:.0f} ms over {report.replies} replies; "
        + "{} stalls, {} refused, {} failed".format(*faults),
        f"no stall, p95 below piper-tts's median alone ({peer * 1000:.0f} ms)",
        verdict(p95 < peer and not any(faults)),
    )


async def short_behind_long(client):
    async def short():
        times = []
        for _ in range(11):
            await asyncio.sleep(0.1)
            await client.listen(SHORT, playback := SimulatedPlayback(time.monotonic()))
            times.append(playback.first_audio * 1000)
        return statistics.median(times)

    alone = await short()
    async with speaking(client, BOOK):
        behind = await short()
    figure = f"{behind:.0f} ms, and {alone:.0f} ms alone"
    return "A short request behind a long one", figure, "at most twice", verdict(behind <= 2 * alone)


async def cancelling(server, client):
    async def once():
        async with speaking(client, ONE_SENTENCE[:5000]):
            before = cpu_seconds(server)
            await asyncio.sleep(0.2)
            assert cpu_seconds(server) - before > 0.03, "the server had nothing to stop"
        readings, began = [], time.monotonic()
        while True:
            readings.append((time.monotonic() - began, cpu_seconds(server)))
            now, used = readings[-1]
            since = next(at for at, earlier in readings if used - earlier < 0.015)
            if now - since >= 0.2 or now > 10:
                return since * 1000
            await asyncio.sleep(0.005)

    worst = max([await once() for _ in range(5)])
    return "CPU stops after a cancel", f"{worst:.0f} ms", "100 ms", verdict(worst <= 100)


async def long_listeners(client):
    """Gives how many of them the server spoke to."""

    async def listen(number):
        await asyncio.sleep(number * 0.25)
        async with speaking(client, (BOOK, ONE_SENTENCE)[number % 2]):
            await asyncio.sleep(10 - number * 0.25)

    outcomes = await asyncio.gather(*map(listen, range(14)), return_exceptions=True)
    return outcomes.count(None)


def memory_row(name, memory, left_out):
    megabytes = memory.peak / 1e6
    figure = f"{megabytes:.0f} MB" + f", but {left_out} requests were refused or failed" * bool(left_out)
    return name, figure, f"{MOST_MEGABYTES} MB", verdict(megabytes <= MOST_MEGABYTES and not left_out)


async def rows(server, peer):
    async with aclosing(SpeechClient(BenchTarget(server))) as client:
        with watching_memory(server) as memory:
            report = await crowd(server, 14)
        yield crowd_row(report, peer)
        yield memory_row("Memory with 14 listeners", memory, report.refusals + report.failures.total())
        yield await short_behind_long(client)
        yield await cancelling(server, client)
        with watching_memory(server) as memory:
            served = await long_listeners(client)
        yield memory_row("Memory with 14 very long texts", memory, 14 - served)
        await asyncio.sleep(1)
        yield crowd_row(await crowd(server, 24), peer)


async def main():
    peer = piper_median()
    with running_process(env=SPEECH_ONLY) as server:
        print_table(["", "Measured", "Target", ""], *[row async for row in rows(server, peer)])


if __name__ == "__main__":
    asyncio.run(main())
