"""Remote engines through `legato.Speaker`, against stand-in providers on loopback.

Added time: each stand-in runs in its own process, answers after 30 ms, and reports how long it really took
from the request to its first audio. The rest of the time from `stream()` to the first audible sample is
Legato's, with the loopback and the stand-in's own framing. Medians of 30 sentences on a warm connection.

Cached phrase: from `stream()` to the first audible sample of one of `cache.phrases`; median of 100.

Order: the provider answers after 200 ms and then makes speech at 1.1 to 6 times real time, by sentence, so
later sentences can finish first. Eight replies are played in real time in each of three ways: Legato as it
comes; one sentence at a time, each fetched whole when the one before has played; and the whole reply as one
request, played when it is complete. The last two use the official `openai` client.
"""

import asyncio
import itertools
import statistics
import tempfile
import time
import zlib
from functools import partial

import numpy as np
import openai

import legato
from bench.replies import REPLIES
from bench.serving import print_table, verdict
from legato.cli.bench.playback import SimulatedPlayback
from tests.support.providers.base import KEY, Behaviour
from tests.support.providers.catalog import STAND_INS, settings_for, timed_provider_process
from tests.support.providers.over_http import OpenAISpeech

SENTENCES = [sentence.text for reply in REPLIES for sentence in legato.split(reply)]
TARGET_MS = 5


def first_audio(speaker, text):
    playback = SimulatedPlayback(time.monotonic())
    with speaker.stream(text) as stream:
        for event in stream:
            if isinstance(event, legato.Audio):
                playback.receive(event.pcm, event.sample_rate, time.monotonic())
    return playback.first_audio


def added_time(name):
    with timed_provider_process(name, latency=0.03, interval=0.005, chunk_bytes=19200) as (
        table,
        own_latency,
    ):
        voice = f"{table['type']}:{STAND_INS[name].voice}"
        settings = legato.Settings(voice=voice, engines={table["type"]: table}, cache={"enabled": False})
        with legato.Speaker(settings=settings) as speaker:
            first_audio(speaker, "Warming up.")
            whole = [text for text in SENTENCES if "," not in text][:30]
            return statistics.median(first_audio(speaker, text) - own_latency() for text in whole)


def cached_start(data_dir):
    phrase = "Hello, how can I help you today?"
    with OpenAISpeech(Behaviour(latency=0.2)) as server:
        settings = settings_for(server, cache={"phrases": [phrase]}, data_dir=data_dir)
        with legato.Speaker(settings=settings) as speaker:
            return statistics.median(first_audio(speaker, phrase) for _ in range(100))


def uneven(text):
    times_real_time = (1.1, 2, 6)[zlib.crc32(text.encode()) % 3]
    return Behaviour(latency=0.2, interval=0.1 / times_real_time)


async def with_legato(speaker, reply):
    playback = SimulatedPlayback(time.monotonic())
    async with speaker.astream(reply) as stream:
        async for event in stream:
            if isinstance(event, legato.Audio):
                playback.receive(event.pcm, event.sample_rate, time.monotonic())
    return playback


async def piece_by_piece(client, pieces_of, reply):
    playback = SimulatedPlayback(time.monotonic())
    for text in pieces_of(reply):
        await asyncio.sleep(playback.ends_at - time.monotonic())
        speech = await client.audio.speech.create(
            model="tts-1", voice="alloy", input=text, response_format="pcm"
        )
        playback.receive(np.frombuffer(speech.content, "<i2"), 24000, time.monotonic())
    return playback


def overtakings(requests):
    """How often a sentence finished before the one ahead of it in its reply."""
    count = 0
    for reply in REPLIES:
        own = sorted(
            (sent for sent in requests if sent.text in reply), key=lambda sent: reply.index(sent.text)
        )
        count += sum(later.finished < earlier.finished for earlier, later in itertools.pairwise(own))
    return count


async def order():
    async def play(way):
        playbacks = await asyncio.gather(*map(way, REPLIES[:8]))
        stalls = [stall for playback in playbacks for stall in playback.stalls]
        first = statistics.median(playback.first_audio for playback in playbacks)
        return f"{first * 1000:.0f} ms", len(stalls), f"{sum(stalls):.1f} s"

    def sentences(reply):
        return [sentence.text for sentence in legato.split(reply)]

    with (
        OpenAISpeech(uneven) as server,
        legato.Speaker(settings=settings_for(server, cache={"enabled": False})) as speaker,
    ):
        ours = await play(partial(with_legato, speaker))
        overtaken = overtakings(server.requests)
        async with openai.AsyncOpenAI(base_url=server.base_url, api_key=KEY) as client:
            singly = await play(partial(piece_by_piece, client, sentences))
            whole = await play(partial(piece_by_piece, client, lambda reply: [reply]))
    print_table(
        ["200 ms of provider latency", "First audio", "Stalls", "Stalled for", "Target", ""],
        [
            f"Legato ({overtaken} sentences finished out of order)",
            *ours,
            "no stall",
            verdict(overtaken and not ours[1]),
        ],
        ["One sentence at a time", *singly, "", ""],
        ["The whole reply", *whole, "", ""],
    )


def main():
    times = {f"Added to first audio: {name}": added_time(name) * 1000 for name in STAND_INS}
    with tempfile.TemporaryDirectory() as data_dir:
        times["A cached phrase starts"] = cached_start(data_dir) * 1000
    rows = [(name, f"{ms:.1f} ms", f"{TARGET_MS} ms", verdict(ms <= TARGET_MS)) for name, ms in times.items()]
    print_table(["", "Median", "At most", ""], *rows)
    asyncio.run(order())


if __name__ == "__main__":
    main()
