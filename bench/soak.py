"""2,000 utterances with random cancels, disconnects and provider faults.

Twenty clients at a time speak on sockets and over HTTP, in every format. Most use a stand-in provider that
fails one request in eight, in every way that it can; one in twenty uses the local voice. Time-outs are
shortened, so that a provider that hangs costs little time. After each tenth of the run the clients pause and
the server is measured. A figure has levelled off if its highest reading in the last three tenths is within
the stated margin of its highest in the three before.
"""

import argparse
import asyncio
import json
import random
import sys
from collections import Counter
from contextlib import suppress

import httpx
import psutil
from prometheus_client import Gauge
from websockets.asyncio.client import connect

from bench.replies import REPLIES
from bench.serving import print_table, verdict
from legato import Settings, metrics
from legato.audio.formats import FORMATS
from legato.config.settings import DEFAULT_VOICE
from legato.server.run import serve
from tests.support.providers.base import Behaviour
from tests.support.providers.over_http import OpenAISpeech
from tests.support.server import running_process, socket_url
from tests.support.speech_client import metric, provider_variables

CLIENTS = 20
ROUNDS = 10
FAULTS = ("drop", "hang", "limited", "broken", "refuse", "empty", "cut", "stall", "abort")
MARGINS = {"Memory, MB": 10, "Tasks": 2, "Threads": 2, "Open files": 10}
WORDS = " ".join(REPLIES).split()
chance = random.Random(0)


def behaviour(_):
    fault = chance.choice(FAULTS) if chance.random() < 1 / 8 else None
    return Behaviour(latency=chance.uniform(0, 0.02), chunk_bytes=chance.choice([4801, 19200]), fault=fault)


def next_request():
    at, local = chance.randrange(len(WORDS)), chance.random() < 0.05
    text = " ".join(WORDS[at : at + chance.randint(1, 8 if local else 20)])
    return text, {"voice": DEFAULT_VOICE if local else "openai:alloy", "format": chance.choice(FORMATS)}


async def on_socket(server, counts, utterances):
    async with connect(socket_url(server), proxy=None) as socket:

        async def send(type, **fields):
            await socket.send(json.dumps({"type": type, **fields}))

        async def read_until(last):
            while True:
                if isinstance(frame := await socket.recv(), str):
                    message = json.loads(frame)
                    if message["type"] == "done":
                        dones[message["id"]] += 1
                        counts[message["reason"]] += 1
                    if last(message):
                        return

        dones, finished = Counter(), 0
        for id in range(utterances):
            (text, options), fate = (
                next_request(),
                chance.choices(["finish", "cancel", "leave"], [6, 3, 1])[0],
            )
            await send("start", id=id, paced=fate != "finish", **options)
            await send("text", text=text)
            if fate == "finish" or chance.random() < 0.5:
                await send("end")
            if fate != "finish":
                await asyncio.sleep(chance.uniform(0, 0.08))
            if fate == "leave":
                socket.transport.abort()
                counts["disconnected"] += 1
                break
            if fate == "cancel":
                await send("cancel")
            finished += 1
            with suppress(TimeoutError):
                await asyncio.wait_for(read_until(lambda message: message["type"] == "done"), 30)
        else:
            # The answer to a bad message comes after any second `done`.
            await send("marker")
            await read_until(lambda message: message.get("param") == "type")
        counts["starts"] += finished
        counts["wrong"] += sum(dones[id] != 1 for id in range(finished))
        return finished + (fate == "leave")


async def over_http(http, counts):
    text, options = next_request()
    try:
        async with asyncio.timeout(chance.choice([chance.uniform(0.01, 0.08), 30])):
            reply = await http.post("/v1/audio/speech", json={"input": text, **options})
        counts["complete" if reply.is_success else "failed"] += 1
    except TimeoutError:
        counts["disconnected"] += 1
    except httpx.RemoteProtocolError:
        counts["failed"] += 1
    return 1


async def one_round(server, counts, utterances):
    async def client(left):
        while left > 0:
            left -= await (
                over_http(http, counts) if chance.random() < 0.5 else on_socket(server, counts, min(left, 5))
            )

    async with httpx.AsyncClient(base_url=server, timeout=60) as http:
        await asyncio.gather(*(client(utterances // CLIENTS) for _ in range(CLIENTS)))
    await asyncio.sleep(0.5)


def readings(server):
    process, text = psutil.Process(server.process.pid), httpx.get(f"{server}/metrics").text
    memory = round(process.memory_info().rss / 1e6)
    return memory, int(metric(text, "soak_tasks")), process.num_threads(), process.num_fds()


def serve_with_task_count():
    Gauge("soak_tasks", "Tasks", registry=metrics.REGISTRY).set_function(lambda: len(asyncio.all_tasks()))
    serve(Settings())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--utterances", type=int, default=2000)
    total, counts, samples = parser.parse_args().utterances, Counter(), []
    with OpenAISpeech(behaviour) as provider:
        variables = provider_variables(provider.settings()) | {
            "LEGATO_VOICE": DEFAULT_VOICE,
            "LEGATO_CACHE__ENABLED": "true",
            "LEGATO_CACHE__MEMORY_MB": "8",
            "LEGATO_TIMEOUTS__NO_AUDIO": "0.5",
        }
        with running_process(env=variables, command=("-m", "bench.soak", "serve")) as server:
            for _ in range(ROUNDS):
                asyncio.run(one_round(server, counts, total // ROUNDS))
                samples.append(readings(server))
            left_open = metric(httpx.get(f"{server}/metrics").text, "legato_streams")
            log = server.log()
    rows = [
        (name, ", ".join(map(str, series)), f"levels off, within {margin}", verdict(level))
        for (name, margin), series in zip(MARGINS.items(), zip(*samples, strict=True), strict=True)
        for level in [max(series[-3:]) <= max(series[-6:-3]) + margin]
    ]
    tracebacks = log.count("Traceback")
    starts, wrong = counts.pop("starts"), counts.pop("wrong")
    rows.append(("Starts without exactly one `done`", f"{wrong} of {starts}", 0, verdict(not wrong)))
    rows.append(("Streams left open", int(left_open), 0, verdict(not left_open)))
    rows.append(("Tracebacks in the log", tracebacks, 0, verdict(not tracebacks)))
    print_table([f"{counts.total()} utterances", "After each tenth", "Target", ""], *rows)
    print("Endings:", ", ".join(f"{count} {reason}" for reason, count in counts.most_common()))
    if tracebacks:
        print(log[log.index("Traceback") :][:4000], file=sys.stderr)


if __name__ == "__main__":
    serve_with_task_count() if sys.argv[1:] == ["serve"] else main()
