"""Whether offering tools slows a turn that uses none.

One server has two personas: one with eight tools, and one with none. A client types the same question to each
in turn, and times from sending it to the reply's first audio, in the default voice with the cache off.
The chat server is a stand-in that answers at once, so all of the time is Legato's. A real model also needs
time to read the tools' descriptions, which this does not measure.
"""

import argparse
import asyncio
import datetime
import statistics
import tempfile

import httpx
import numpy as np

import legato
from bench.replies import REPLIES
from bench.serving import print_table, verdict
from tests.support.caller import dial
from tests.support.chat_server import ChatServer
from tests.support.server import running_app

PERSONAS = {"with": {"greeting": ""}, "without": {"greeting": "", "tools": []}}


def tool(number):
    def book(day: datetime.date, guests: int, name: str, note: str = "") -> str:
        """Book a table at one of the restaurants, if one is free on that day."""
        raise AssertionError("the stand-in calls no tool")

    book.__name__ = f"book_{number}"
    return book


async def one_turn(url, persona):
    async with httpx.AsyncClient(base_url=url, trust_env=False) as http:
        id = (await http.post("/v1/conversations", json={"persona": persona})).json()["id"]
    async with await dial(url, id) as caller:
        caller.microphone_on = False
        await caller.until("state")
        # A user takes longer than this to begin, and the filler phrase is made meanwhile.
        await asyncio.sleep(0.1)
        asked = caller.now()
        await caller.send("say", text="What is the capital of France?")
        return (await caller.until("audio"))["at"] - asked


async def measure(url, chat, pairs):
    times = {persona: [] for persona in PERSONAS}
    for pair in range(pairs + 1):
        chat.text = REPLIES[pair % len(REPLIES)]
        for persona in sorted(PERSONAS, reverse=bool(pair % 2)):
            times[persona].append(await one_turn(url, persona))
            assert ("tools" in chat.requests[-1].body) == (persona == "with")
    return [np.array(times[persona][1:]) for persona in PERSONAS]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=30)
    pairs = parser.parse_args().pairs
    with ChatServer() as chat, tempfile.TemporaryDirectory() as folder:
        settings = legato.Settings(
            chat=chat.settings(),
            personas=PERSONAS,
            cache={"enabled": False},
            database_url=f"sqlite:///{folder}/talk.db",
        )
        with running_app(legato.create_app(settings, tools=[tool(number) for number in range(8)])) as url:
            offered, plain = asyncio.run(measure(url, chat, pairs))
    ratios = offered / plain
    resampled = np.median(np.random.default_rng(0).choice(ratios, (2000, pairs)), axis=1)
    low, high = np.percentile(resampled, (2.5, 97.5))
    print_table(
        ("First audio, median: with tools", "Without", "Ratio in a pair", "95% interval", "No slower"),
        (
            *(f"{statistics.median(times) * 1000:.1f} ms" for times in (offered, plain)),
            f"{statistics.median(ratios):.3f}",
            f"{low:.3f} to {high:.3f}",
            verdict(low <= 1),
        ),
    )


if __name__ == "__main__":
    main()
