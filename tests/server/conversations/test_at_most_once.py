"""Hundreds of seeded calls, with interruptions, lost links, takeovers and crashes at random points."""

import asyncio
import random
from collections import Counter

import numpy as np
import pytest

from legato import EngineFailed
from tests.support.agent import BadLink, ToolChat, call, check_history
from tests.support.caller import RATE, Inbox, pcm_bytes, silence
from tests.support.talk import hum, memory_server, virtual

RUNS, STEP = 50, 0.25
#: Every run starts up to four seconds before this, so the crash finds each at another point.
CRASH_AT = 4.0
FAULTS = ("interrupt", "say", "drop", "silent drop", "take over", "other replica", None)


def answer(messages):
    """Books what it has heard, and like a careless model tries again if it does not know the outcome."""
    results = [each["content"] for each in messages if each["role"] == "tool"]
    if not results or "unknown" in messages[-1]["content"]:
        heard = next(each["content"] for each in messages if each["role"] == "user")
        return ["Wait." * (len(heard) % 2), call("book", heard=heard)]
    return results[0][:7]


class Listener(Inbox):
    """Cheaper than a `Caller`: it plays, pings and speaks four times a second."""

    voice, played, length, reply = silence(0), 0.0, 0.0, None

    def _work(self):
        return [self._receive(), self._tick()]

    def _note(self, message):
        super()._note(message)
        if message["type"] in ("started", "clear"):
            self.reply, self.played, self.length = message["id"], 0.0, 0.0
        elif message["type"] == "audio":
            self.length += len(message["data"]) / 2 / RATE

    async def _tick(self):
        while True:
            await asyncio.sleep(STEP)
            sound, self.voice = np.split(self.voice, [int(STEP * RATE)])
            await (self.socket.send(pcm_bytes(sound)) if len(sound) else self.send("ping"))
            if self.played < self.length:
                self.played = min(self.length, self.played + STEP)
                await self.send("played", id=self.reply, seconds=self.played)


def crash(server):
    """As far as anything outside can tell: it writes nothing more, and its tools stop where they are."""

    async def dead(*_):
        raise EngineFailed("The process is gone.")

    resources = server.runtime.conversations.service().resources
    resources.store._run = dead
    resources.calls.tasks.cancel()


async def one_run(chance, id, home, replica, crashes):
    loop = asyncio.get_running_loop()
    crash_at = loop.time() + CRASH_AT
    await asyncio.sleep(chance.uniform(0, CRASH_AT - 0.1))
    async with Listener(link := BadLink(home, id)) as listener:
        if chance.random() < 0.6:
            await listener.send("say", text=chance.choice(("A table.", "One table, now.")))
        else:
            pause = silence(chance.uniform(0.1, 1))
            listener.voice = np.concatenate(
                (hum("A table for two.", 0.3), pause, hum("No, three.", 0.3), silence(1))
            )
        await asyncio.sleep(chance.uniform(0, 3))
        match fault := chance.choice(FAULTS):
            case "interrupt":
                await listener.send("interrupt")
            case "say":
                await listener.send("say", text="Are you still there?")
            case "drop" | "silent drop" | "other replica":
                await link.cut(silently=fault != "drop")
                await asyncio.sleep(chance.uniform(0, 2))
                link.restore(replica if fault == "other replica" else home)
            case "take over":
                async with Listener(chance.choice((home, replica)).socket(f"/v1/conversations/{id}/live")):
                    await asyncio.sleep(chance.uniform(0, 1))
        await asyncio.sleep(max(0, crash_at - loop.time()) if crashes else chance.uniform(0, 3))
    async with Listener(BadLink(replica if crashes else home, id, "last")) as listener:
        await asyncio.sleep(chance.uniform(0, 1.5))
        await listener.send("say", text="Well?")
        await listener.until("transcript", text="Well?")
        done = await listener.until("done", reason="complete")
        return "".join(each["text"] for each in listener.all("reply", id=done["id"]))


@pytest.mark.parametrize("seed", range(4))
@virtual
async def test_no_call_runs_twice_or_for_a_discarded_turn_and_every_request_is_valid(tmp_path, seed):
    chance, crashes, runs, outcomes = random.Random(seed), seed % 2, [], Counter()

    async def book(heard: str, context):
        runs.append((context.conversation_id, context.call_id, heard))
        await asyncio.sleep(context.metadata["seconds"])
        return "Booked."

    chat = ToolChat(answer=answer)
    settings = {
        "functions": {"tools": [book]},
        "synthesis": {"workers": 4},
        "conversation": {"tool_timeout": 5, "cancel_echo": False},
    }
    async with (
        memory_server(tmp_path, chat, **settings) as home,
        memory_server(tmp_path, chat, **settings) as replica,
    ):
        ids = [await home.create(metadata={"seconds": chance.uniform(0, 3)}) for _ in range(RUNS)]
        if crashes:
            asyncio.get_running_loop().call_later(CRASH_AT, crash, home)
        answers = await asyncio.gather(
            *(one_run(random.Random(chance.random()), id, home, replica, crashes) for id in ids)
        )
        await asyncio.sleep(4)
        for id, last_answer in zip(ids, answers, strict=True):
            items = (await replica.read(id))["items"]
            own = [run[1:] for run in runs if run[0] == id]
            at, made = next((at, each) for at, each in enumerate(items) if each["type"] == "tool_call")
            turns = [each for each in items[:at] if each.get("role") == "user"]
            assert own in ([(made["call_id"], made["arguments"]["heard"])], []), items
            assert not turns[-1]["interrupted"], items
            assert " ".join(each["content"] for each in turns).startswith(made["arguments"]["heard"]), items
            booked = any(each.get("output") == "Booked." for each in items)
            assert last_answer.endswith(("Booked.", "The out")) and (booked or crashes), items
            assert own if booked else last_answer.endswith("The out"), items
            outcomes[booked] += 1
    for messages in chat.requests:
        check_history(messages)
    assert outcomes[True] >= 10 and outcomes[False] >= 3 * crashes, outcomes
