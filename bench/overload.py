"""80 listeners arrive within 4 s at a server with the default local voice.

Each asks once for a typical reply and plays it in real time: in one run on paced sockets, in another over
HTTP. The cache is off, and the server has spoken one reply before. A listener is served if its whole reply
arrives. A stall is sound that comes after the player needed it; added silence does not cover one.
"""

import argparse
import asyncio
import itertools
import time
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial

import numpy as np

from bench.replies import REPLIES
from bench.serving import Listener, after, print_table, verdict
from legato.cli.bench.listeners import BenchTarget, SpeechClient
from legato.cli.bench.playback import SimulatedPlayback
from legato.errors import EngineFailed
from tests.support.server import running_process
from tests.support.speech_client import SPEECH_ONLY


@dataclass
class Visit:
    playback: SimulatedPlayback
    served: bool
    retry_after: float | None
    seconds: float


async def on_socket(server, text):
    began = time.monotonic()
    listener = await Listener(server, text).listen(60)
    served = bool(listener.done) and listener.done["reason"] == "complete"
    return Visit(
        listener.playback, served, (listener.error or {}).get("retry_after"), time.monotonic() - began
    )


async def over_http(client, text):
    playback = SimulatedPlayback(began := time.monotonic())
    try:
        await client.listen(text, playback)
    except EngineFailed as error:
        return Visit(playback, False, error.retry_after, time.monotonic() - began)
    return Visit(playback, True, None, time.monotonic() - began)


def p95(seconds):
    return f"{np.percentile(seconds, 95) * 1000:.0f} ms" if seconds else "-"


async def crowd(name, visit, count):
    texts = itertools.cycle(REPLIES)
    visits = await asyncio.gather(*(after(4 * n / count, partial(visit, next(texts))) for n in range(count)))
    served = [visit for visit in visits if visit.served]
    told = [visit for visit in visits if visit.retry_after and visit.playback.first_audio is None]
    stalls = sum(len(visit.playback.stalls) for visit in visits)
    others = count - len(served) - len(told)
    return (
        *(name, len(served), stalls, p95([visit.playback.first_audio for visit in served])),
        *(len(told), p95([visit.seconds for visit in told]), others),
        verdict(len(served) >= 12 and not stalls and not others),
    )


async def measure(server, count):
    async with aclosing(SpeechClient(BenchTarget(server))) as client:
        await over_http(client, REPLIES[0])
        return [
            await crowd("Paced sockets", partial(on_socket, server), count),
            await crowd("HTTP", partial(over_http, client), count),
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--listeners", type=int, default=80)
    count = parser.parse_args().listeners
    with running_process(env=SPEECH_ONLY) as server:
        rows = asyncio.run(measure(server, count))
    head = [f"{count} listeners in 4 s", "Served", "Stalls", "First audio, p95", "Told when to retry"]
    print_table([*head, "Refusal, p95", "Neither", "At least 12 served, no stall, the rest told"], *rows)


if __name__ == "__main__":
    main()
