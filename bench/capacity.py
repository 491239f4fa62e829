"""The most listeners that `legato serve` feeds with no stall and no refusal, beside another version.

Give the `src` folder of the other version, such as a `git worktree` of a release. Both servers have the
default voice, no cache and no conversations, and take turns, so that a change in the machine's speed reaches
both. Listeners join evenly over 4 s, and until 12 s each asks again as soon as its reply has played. Their
number grows by a fifth until a server has failed twice. Memory is the peak resident size with 14 listeners.
"""

import argparse
import asyncio
import itertools
from contextlib import ExitStack
from pathlib import Path

from bench.replies import REPLIES
from bench.serving import print_table, verdict, watching_memory
from legato.cli.bench.listeners import BenchTarget, measure
from tests.support.server import running_process
from tests.support.speech_client import SPEECH_ONLY


async def is_fed(name, server, listeners):
    report = await measure(BenchTarget(server), itertools.cycle(REPLIES), listeners, duration=12, ramp=4)
    faults = len(report.stalls), report.refusals, report.failures.total()
    print(f"{name}, {listeners} listeners: " + "{} stalls, {} refused, {} failed".format(*faults), flush=True)
    return not any(faults)


async def compare(servers, starts):
    megabytes, trying = {}, dict(zip(servers, starts, strict=True))
    most, failures = dict.fromkeys(servers, 0), dict.fromkeys(servers, 0)
    for name, server in servers.items():
        with watching_memory(server) as memory:
            most[name] = 14 * await is_fed(name, server, 14)
        megabytes[name] = memory.peak / 1e6
    while left := [name for name in servers if failures[name] < 2]:
        for name in left:
            if await is_fed(name, servers[name], count := trying[name]):
                most[name], trying[name] = max(most[name], count), max(count + 1, round(count * 1.2))
            else:
                failures[name] += 1
    (ours, theirs), (our_memory, their_memory) = most.values(), megabytes.values()
    print_table(
        ["", *servers, "Target", "Aim"],
        ["Listeners", ours, theirs, *(f"{n} times: {verdict(ours >= n * theirs > 0)}" for n in (1.5, 2.5))],
        [
            "Memory, MB",
            f"{our_memory:.0f}",
            f"{their_memory:.0f}",
            f"no more: {verdict(our_memory <= their_memory)}",
            f"300: {verdict(our_memory <= 300)}",
        ],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument(
        "--start", type=int, nargs=2, default=[16, 8], help="listeners for this and the other"
    )
    arguments = parser.parse_args()
    paths = {"This version": {}, "The other": {"PYTHONPATH": str(arguments.other.resolve(strict=True))}}
    with ExitStack() as stack:
        servers = {
            name: stack.enter_context(running_process(env=SPEECH_ONLY | env)) for name, env in paths.items()
        }
        asyncio.run(compare(servers, arguments.start))


if __name__ == "__main__":
    main()
