"""Runs a measurement and prints it."""

import asyncio
import itertools
import json
import math
from collections.abc import Iterator
from pathlib import Path

from legato.cli.bench.listeners import BenchTarget, measure
from legato.cli.bench.replies import made_up_replies
from legato.cli.reading import read_text
from legato.errors import EngineFailed, InvalidRequest


def run(
    target: BenchTarget, listeners: int, duration: float, ramp: float, file: Path | None, as_json: bool
) -> None:
    if math.isnan(duration + ramp):
        raise InvalidRequest("--duration and --ramp are numbers of seconds.")
    replies = _replies_in(file) if file else made_up_replies()
    report = asyncio.run(measure(target, replies, listeners, duration, ramp))
    print(json.dumps(report.figures()) if as_json else report.table(), flush=True)
    if report.failures:
        ((commonest, _),) = report.failures.most_common(1)
        raise EngineFailed(f"{report.failures.total()} of the requests failed, most often with: {commonest}")
    if not report.replies:
        raise EngineFailed("The server refused every request. Wait until it is ready, or has room.")


def _replies_in(file: Path) -> Iterator[str]:
    lines = [line for line in "".join(read_text(None, file, None)).splitlines() if line.strip()]
    if not lines:
        raise InvalidRequest(f"{file} has no text. Write one reply on each line.")
    return itertools.cycle(lines)
