"""A conversation on a socket, in either protocol."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

from starlette.requests import HTTPConnection

from legato.aio import until_first
from legato.config import Settings
from legato.conversation.input.microphone import InputFormat, Microphone
from legato.conversation.outputs import Failure, Notice, SessionOutput
from legato.conversation.service import Attachment, ConversationService
from legato.conversation.session import Session, SessionClient
from legato.conversation.turns.signals import Ending, Say
from legato.errors import Error
from legato.protocol.conversation import LiveProtocol, Position, Request, close_code, read_query
from legato.protocol.interview import SAMPLE_RATE, InterviewProtocol
from legato.recognition.activity import VoiceDetector
from legato.server.access.policy import AccessPolicy
from legato.server.transport.sockets import GuardedSocket
from legato.speech.options import Options

_REPORT_SECONDS = 0.05
_GOING_AWAY = 1001


class _ConversationSocket(ABC):
    _protocol: LiveProtocol | InterviewProtocol

    def __init__(self, socket: GuardedSocket, settings: Settings) -> None:
        self._socket = socket
        self._settings = settings
        self._time = asyncio.get_running_loop().time

    async def run(
        self,
        get_service: Callable[[], ConversationService],
        id: str,
        access: AccessPolicy,
        caller: HTTPConnection,
    ) -> None:
        owner = access.owner(caller)
        try:
            service = get_service()
            async with service.connect(
                id, owner, self._client(), lambda: access.stream_slot(owner)
            ) as attachment:
                await self._converse(attachment)
                await attachment.end(Ending.DISCONNECTED)
                if not attachment.task.cancelled():
                    attachment.task.result()
                if (ending := attachment.session.ending) is Ending.TAKEN_OVER:
                    await self._tell(Notice("taken_over"))
                await self._close(ending)
        except Error as error:
            await self._tell(Failure(error))
            await self._socket.close(close_code(error), error.code)

    @abstractmethod
    def _client(self) -> SessionClient: ...

    def _microphone(self, format: InputFormat) -> Microphone:
        return Microphone(format, VoiceDetector, self._settings.limits.microphone_rate)

    async def _converse(self, attachment: Attachment) -> None:
        await until_first(self._read(attachment.session), asyncio.wait([attachment.task]))

    async def _close(self, ending: Ending) -> None:
        await self._socket.close(close_code(ending), ending.value)

    async def _tell(self, output: SessionOutput) -> None:
        for frame in self._protocol.send(output, self._time()):
            await (self._socket.send_audio(frame) if isinstance(frame, bytes) else self._socket.send(frame))

    async def _read(self, session: Session) -> None:
        """Until the client leaves. Raises for a broken limit; any other fault is only answered."""
        while (frame := await self._socket.receive()) is not None:
            try:
                request = self._protocol.receive(frame)
            except Error as error:
                await self._tell(Failure(error))
            else:
                await self._pass_on(request, session)

    async def _pass_on(self, request: Request | None, session: Session) -> None:
        match request:
            case bytes():
                await session.receive_audio(request)
            case Position(id, seconds):
                if session.played(id, seconds):
                    self._socket.note_progress()
            case Say(text):
                await session.say(text)
            case "hangup":
                await session.hang_up()
            case "submit" | "interrupt":
                await session.command(request)


class LiveSocket(_ConversationSocket):
    def __init__(self, socket: GuardedSocket, settings: Settings, query: Mapping[str, str]) -> None:
        super().__init__(socket, settings)
        self._query = query
        self._protocol = LiveProtocol(query.get("format", "pcm"))

    def _client(self) -> SessionClient:
        options, format = read_query(self._query)
        return SessionClient(self._tell, self._microphone(format), options, self._settings.conversation)


class InterviewSocket(_ConversationSocket):
    _protocol: InterviewProtocol

    def __init__(self, socket: GuardedSocket, settings: Settings) -> None:
        super().__init__(socket, settings)
        self._protocol = InterviewProtocol(merged=settings.conversation.interview.merged_audio)

    def _client(self) -> SessionClient:
        rules = self._settings.conversation
        rules = rules.model_copy(update={"submit_only": rules.submit_only or rules.interview.submit_only})
        # Unpaced, since a file cannot be sent until all of it has been made.
        options = Options(sample_rate=SAMPLE_RATE, paced=False)
        return SessionClient(self._tell, self._microphone(InputFormat()), options, rules, barge_in=False)

    async def _converse(self, attachment: Attachment) -> None:
        await until_first(super()._converse(attachment), self._report(attachment.session))

    async def _report(self, session: Session) -> None:
        while True:
            await self._pass_on(self._protocol.position(self._time()), session)
            await asyncio.sleep(_REPORT_SECONDS)

    async def _close(self, ending: Ending) -> None:
        if ending is Ending.IDLE:
            await self._socket.close(_GOING_AWAY, ending.value)
        elif ending is not Ending.HANGUP:
            await super()._close(ending)
