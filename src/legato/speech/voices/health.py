"""Keeps streams away from a voice that keeps failing, until it works again."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from legato import metrics
from legato.aio import Tasks
from legato.errors import Error
from legato.speech.voices.registry import Voice

logger = logging.getLogger("legato.speech")

STRIKES = 3
#: Seconds before each probe. Probes may cost money, so after these the next stream does the probing.
PROBE_WAITS = (2, 4, 8, 15, *[30] * 20)


class VoiceHealth:
    def __init__(self, probe: Callable[[Voice], Awaitable[None]] | None) -> None:
        """`probe` raises if the voice is still failing. Without one, no voice is ever set aside."""
        self._probe = probe
        self._down: set[Voice] = set()
        self._tasks = Tasks()

    def is_down(self, voice: Voice) -> bool:
        return voice in self._down

    def succeeded(self, voice: Voice) -> None:
        voice.strikes = 0
        self._down.discard(voice)

    def failed(self, voice: Voice, reason: str, stream: str) -> None:
        logger.warning("%s failed: %s", voice.id, reason, extra={"stream": stream})
        metrics.PROVIDER_ERRORS.labels(voice.id.engine).inc()
        voice.strikes += 1
        if voice.strikes >= STRIKES and self._probe and not self.is_down(voice):
            logger.warning("%s is set aside; streams go straight to the fallback", voice.id)
            self._down.add(voice)
            self._tasks.start(self._watch(voice, self._probe))

    async def aclose(self) -> None:
        await self._tasks.aclose()

    async def _watch(self, voice: Voice, probe: Callable[[Voice], Awaitable[None]]) -> None:
        for wait in PROBE_WAITS:
            await asyncio.sleep(wait)
            if not self.is_down(voice):
                return
            try:
                await probe(voice)
            except Error:
                continue
            logger.info("%s works again", voice.id)
            self.succeeded(voice)
            return
        self._down.discard(voice)
