"""Listeners who ask a speech route for one reply after another."""

import asyncio
from collections.abc import Iterator
from contextlib import aclosing
from dataclasses import dataclass, field

from legato.cli.bench.playback import SimulatedPlayback
from legato.cli.bench.report import Report
from legato.engines.remote.incoming import body_audio
from legato.errors import EngineFailed
from legato.net.http import HttpClient
from legato.net.provider import Provider, Refused

_RATE = 24000
_SILENT_SECONDS = 60.0
_REFUSALS = (429, 503)
_PAUSE_AFTER_ERROR = 1.0


@dataclass(frozen=True, slots=True)
class BenchTarget:
    url: str
    voice: str = "alloy"
    model: str = "tts-1"
    key: str | None = field(default=None, repr=False)


class SpeechClient:
    """Asks for raw PCM, never retries, and reads each reply as fast as it comes."""

    def __init__(self, target: BenchTarget) -> None:
        self._target = target
        self._provider = Provider("the server", target.key, address_setting="--url")
        self._http = HttpClient(self._provider, _api_root(target.url))

    async def listen(self, text: str, playback: SimulatedPlayback) -> None:
        """Feed one reply to `playback`. Raises EngineFailed."""
        loop = asyncio.get_running_loop()
        body = {
            "model": self._target.model,
            "voice": self._target.voice,
            "input": text,
            "response_format": "pcm",
        }
        try:
            async with (
                asyncio.timeout(_SILENT_SECONDS) as limit,
                self._http.post("/audio/speech", json=body) as reply,
                aclosing(body_audio(self._provider, reply, _RATE)) as sounds,
            ):
                async for sound in sounds:
                    playback.receive(sound.samples, sound.sample_rate, loop.time())
                    limit.reschedule(loop.time() + _SILENT_SECONDS)
        except TimeoutError:
            raise self._provider.failure(f"nothing came for {_SILENT_SECONDS:g} s.") from None
        if playback.first_audio is None:
            raise self._provider.failure("the reply has no audible sound.")

    async def aclose(self) -> None:
        await self._http.aclose()


async def measure(
    target: BenchTarget, replies: Iterator[str], listeners: int, duration: float, ramp: float
) -> Report:
    """Listeners join evenly over `ramp` seconds, and until `duration` ask again when a reply has played.

    Each asks at least once. One short request comes first and is not counted; if it fails, so does this.
    """
    loop = asyncio.get_running_loop()
    report = Report(listeners)

    async def listener(joins_at: float) -> None:
        next_at = joins_at
        while next_at == joins_at or next_at < started_at + duration:
            await asyncio.sleep(next_at - loop.time())
            next_at = await _one_reply(client, next(replies), report)

    async with aclosing(SpeechClient(target)) as client:
        try:
            await client.listen("Warming up.", SimulatedPlayback(loop.time()))
        except Refused as error:
            if error.status not in _REFUSALS:
                raise
        started_at = loop.time()
        step = ramp / max(listeners - 1, 1)
        async with asyncio.TaskGroup() as group:
            for number in range(listeners):
                group.create_task(listener(started_at + number * step))
        report.seconds = max(loop.time() - started_at, duration)
    return report


async def _one_reply(client: SpeechClient, text: str, report: Report) -> float:
    """Request and play one reply. Returns the time at which the listener asks again."""
    loop = asyncio.get_running_loop()
    playback = SimulatedPlayback(loop.time())
    wait = 0.0
    try:
        await client.listen(text, playback)
        report.replies += 1
    except EngineFailed as error:
        wait = max(error.retry_after or 0, _PAUSE_AFTER_ERROR)
        if isinstance(error, Refused) and error.status in _REFUSALS:
            report.refusals += 1
        else:
            report.failures[error.message] += 1
    report.add(playback)
    return max(playback.ends_at, loop.time() + wait)


def _api_root(url: str) -> str:
    """The API's base URL. `url` may be a bare host, a base URL, or the speech route's whole address."""
    root = (url if "://" in url else f"http://{url}").rstrip("/").removesuffix("/audio/speech")
    return root if "/" in root.partition("://")[2] else f"{root}/v1"
