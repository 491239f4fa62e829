"""`WS /v1/speak`: carries out what the protocol decides."""

import asyncio
import logging
from dataclasses import replace

from starlette.websockets import WebSocket

from legato import metrics
from legato.aio import Tasks
from legato.errors import Error, TooLarge
from legato.protocol.messages import Outcome
from legato.protocol.speak import Action, Cancel, End, Flush, MovePlayhead, Open, Push, Send, SpeakProtocol
from legato.server.logs import log_text
from legato.server.runtime import Runtime
from legato.server.transport.relay import relay
from legato.server.transport.sockets import GuardedSocket, guarded_socket
from legato.speech.stream.utterance import Utterance

log = logging.getLogger(__name__)


async def speak(runtime: Runtime, websocket: WebSocket) -> None:
    async with guarded_socket(websocket, runtime.settings.limits) as socket:
        await _SpeakConnection(runtime, socket, runtime.access.owner(websocket)).run()


class _SpeakConnection:
    """Frames are handled strictly in turn, so what a client sends ahead waits in its own TCP window."""

    def __init__(self, runtime: Runtime, socket: GuardedSocket, owner: str) -> None:
        self._runtime = runtime
        self._socket = socket
        self._owner = owner
        self._protocol = SpeakProtocol()
        self._utterance: Utterance | None = None
        self._tasks = Tasks()
        self._relay: asyncio.Task[None] | None = None
        #: Until the client has been told of it.
        self._broken_limit: Error | None = None
        #: The furthest position reported and when, while the listener owes us progress.
        self._played: tuple[float, float] | None = None
        self._watching = False
        self._time = asyncio.get_running_loop().time
        socket.on_tick = self._check_playing
        socket.use_shortcut(self._take_report)

    async def run(self) -> None:
        try:
            while (frame := await self._socket.receive()) is not None:
                for action in self._protocol.receive(frame):
                    await self._perform(action)
        except TooLarge as error:
            await self._end_for(error)
        finally:
            try:
                await self._tasks.aclose()
            finally:
                if self._utterance:
                    await self._runtime.close(self._utterance)

    async def _perform(self, action: Action) -> None:
        if isinstance(action, Send):
            await self._socket.send(action.message)
        elif isinstance(action, Open):
            await self._open(action)
        elif utterance := self._utterance:
            match action:
                case MovePlayhead(seconds):
                    self._report(utterance, seconds)
                case Push(text):
                    self._push(utterance, text)
                case Flush():
                    utterance.flush()
                case End():
                    utterance.end()
                case Cancel():
                    await self._cancel(utterance)

    async def _open(self, start: Open) -> None:
        if self._relay:
            await self._relay  # Its `done` may still be on the way out.
        self._utterance = self._relay = self._played = None
        try:
            self._utterance = await self._runtime.open(self._owner, start.options)
        except Error as error:
            await self._finish(Outcome("failed", error=error))
        else:
            self._watching = True
            self._relay = self._tasks.start(self._speak(self._utterance, start))

    async def _speak(self, utterance: Utterance, start: Open) -> None:
        outcome = await relay(self._socket, utterance, start.id, start.options.format)
        if self._broken_limit:
            outcome = replace(outcome, reason="failed", error=self._broken_limit)
            self._broken_limit = None
        # Its place is free before `done` is sent, so the client's next `start` never competes with it.
        await self._runtime.close(utterance)
        await self._finish(outcome)

    async def _finish(self, outcome: Outcome) -> None:
        self._watching &= outcome.reason == "complete"
        for message in self._protocol.finish(outcome):
            await self._socket.send(message)

    def _push(self, utterance: Utterance, text: str) -> None:
        log_text(self._runtime.settings.server, utterance, text)
        utterance.push(text)

    async def _end_for(self, limit: Error) -> None:
        """An open utterance ends with the error, and still gets its `done`."""
        self._broken_limit = limit
        if self._utterance:
            self._utterance.fail(limit)
            await self._cancel(self._utterance)
        await (self._socket.refuse(limit) if self._broken_limit else self._socket.close_for(limit))

    async def _cancel(self, utterance: Utterance) -> None:
        self._watching = False
        if self._relay and not self._relay.done():
            utterance.cancel()
            await self._relay

    def _take_report(self, frame: bytes) -> bool:
        if not self._utterance or (seconds := self._protocol.position_in(frame)) is None:
            return False
        self._report(self._utterance, seconds)
        return True

    def _report(self, utterance: Utterance, seconds: float) -> None:
        utterance.played(seconds)
        seconds = min(seconds, utterance.duration)
        if self._played is None or seconds > self._played[0]:
            self._played = (seconds, self._time())
            self._socket.note_progress()

    def _check_playing(self, now: float) -> None:
        """Log and count, once for an utterance, a listener who has audio and does not play it."""
        if not (self._watching and self._played and self._utterance):
            return
        position, since = self._played
        unplayed = self._utterance.duration - position
        if unplayed < 0.25:  # Within the step between two reports.
            self._played = (position, now)
        elif now - since >= self._runtime.settings.limits.stuck_seconds:
            self._watching = False
            metrics.STUCK_LISTENERS.inc()
            fields = {"stream": self._utterance.id, "unplayed": round(unplayed, 2)}
            log.warning("the listener is not playing", extra=fields)
