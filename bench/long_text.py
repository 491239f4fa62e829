"""A text of 10,000 characters and one of 100,000: first audio, peak memory and time.

Each is posted to a fresh server with the cache off, and read as fast as it comes. First audio is the median
of seven requests, to the first audible sample. With a stand-in provider that answers at once, both texts run
to their end. The local voice would need ten minutes for the long one, so by default its runs stop after
150 s of speech, and its time is not compared; `--whole` runs those to the end too.

"The same" allows 25% or 5 ms in first audio and 5% in memory; "in proportion" allows 25%.
"""

import argparse
import itertools
import math
import statistics
import time

import httpx
import numpy as np

from bench.replies import REPLIES
from bench.serving import print_table, verdict, watching_memory
from legato.cli.bench.playback import SimulatedPlayback
from tests.support.providers.catalog import provider_process
from tests.support.server import running_process
from tests.support.speech_client import SPEECH_ONLY, provider_variables

LENGTHS = (10_000, 100_000)


def text_of(length):
    return "\n\n".join(itertools.islice(itertools.cycle(REPLIES), length // 100))[:length]


def speak(http, text, most_seconds):
    """Gives the time to first audio, and to the end."""
    playback = SimulatedPlayback(began := time.monotonic())
    received = 0
    with http.stream("POST", "/v1/audio/speech", json={"input": text, "response_format": "pcm"}) as reply:
        reply.raise_for_status()
        for chunk in reply.iter_raw():
            if playback.first_audio is None:
                whole = chunk[received % 2 :]
                playback.receive(np.frombuffer(whole, "<i2", len(whole) // 2), 24000, time.monotonic())
            received += len(chunk)
            if playback.first_audio is not None and received / 48000 > most_seconds:
                break
    return playback.first_audio, time.monotonic() - began


def measure(variables, length, most_seconds):
    text, firsts = text_of(length), []
    with running_process(env=variables) as server, httpx.Client(base_url=server, timeout=60) as http:
        speak(http, REPLIES[0], math.inf)
        with watching_memory(server) as memory:
            for _ in range(7):
                time.sleep(0.2)
                firsts.append(speak(http, text, 0)[0])
            _, seconds = speak(http, text, most_seconds)
    return statistics.median(firsts) * 1000, memory.peak / 1e6, seconds


def compare(name, variables, most_seconds):
    first, memory, seconds = zip(
        *(measure(variables, length, most_seconds) for length in LENGTHS), strict=True
    )
    same_first = first[1] <= max(first[0] * 1.25, first[0] + 5)
    yield f"{name}: first audio", *(f"{ms:.1f} ms" for ms in first), "the same", verdict(same_first)
    same_memory = memory[1] <= memory[0] * 1.05
    yield f"{name}: peak memory", *(f"{mb:.0f} MB" for mb in memory), "the same", verdict(same_memory)
    if most_seconds == math.inf:
        in_proportion = seconds[1] <= seconds[0] * LENGTHS[1] / LENGTHS[0] * 1.25
        yield f"{name}: time", *(f"{s:.2f} s" for s in seconds), "in proportion", verdict(in_proportion)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--whole", action="store_true", help="let the local voice say both texts to the end")
    whole = parser.parse_args().whole
    with provider_process("openai") as (table, voice):
        rows = [*compare("Stand-in provider", provider_variables(table, voice), math.inf)]
    rows += compare("Local voice", SPEECH_ONLY, math.inf if whole else 150)
    print_table(["", *(f"{length:,} characters" for length in LENGTHS), "Target", ""], *rows)


if __name__ == "__main__":
    main()
