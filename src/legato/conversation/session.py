"""One connection to a conversation: feeds events to the `TurnTaker`, and performs its actions in order."""

import asyncio
import contextlib
import logging
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, assert_never

from legato.chat.base import ChatModel
from legato.config import Settings
from legato.config.conversation import ConversationSettings
from legato.conversation import personas
from legato.conversation.input.microphone import Microphone, MicrophoneFrames
from legato.conversation.input.transcriber import Transcriber
from legato.conversation.outputs import Failure, Notice, Tell, UserText
from legato.conversation.records import Status, StoredMessage, storable
from legato.conversation.reply.sender import ReplyResources, ReplySender
from legato.conversation.reply.writer import ReplyWriter, prompt
from legato.conversation.turns.signals import (
    Action,
    Announce,
    Answer,
    Caption,
    Command,
    Connected,
    Ending,
    Greet,
    Input,
    Leave,
    Listen,
    Partial,
    Say,
    SayRest,
    StartReply,
    Step,
    StoreTurn,
    Transcribe,
    Transcript,
)
from legato.conversation.turns.taker import TurnTaker
from legato.conversation.turns.wording import has_words
from legato.errors import EngineFailed, Error, TooLarge
from legato.recognition.base import Recognizer
from legato.speech.options import Options
from legato.speech.service import SpeechService

if TYPE_CHECKING:
    from legato.conversation.storage.store import Claim, Store

log = logging.getLogger(__name__)

#: The most turns read for a prompt. The chat model trims them further, to fit.
_HISTORY = 400
#: When this many events wait, the client's socket is read no further.
_INBOX = 32

_Event = Input | MicrophoneFrames | Notice | Failure


@dataclass(frozen=True, slots=True)
class SessionResources:
    """What all conversations share."""

    settings: Settings
    speech: SpeechService
    recognizer: Recognizer
    chat: ChatModel
    store: "Store"


@dataclass(frozen=True, slots=True)
class SessionClient:
    """What a session needs to know about its client, and how it sends to it."""

    tell: Tell
    microphone: Microphone
    options: Options
    rules: ConversationSettings
    #: Whether it can stop a reply that it is playing.
    barge_in: bool = True


class Session:
    def __init__(self, resources: SessionResources, claim: "Claim", client: SessionClient) -> None:
        self.claim = claim
        self._resources = resources
        self._client = client
        self._tell = client.tell
        self._persona = claim.record.persona
        longest_turn = resources.settings.limits.utterance_seconds
        self._turns = TurnTaker(client.rules, longest_turn, barge_in=client.barge_in)
        self._inbox: asyncio.Queue[_Event] = asyncio.Queue(_INBOX)
        self._tasks = asyncio.TaskGroup()
        self._transcriber = Transcriber(
            resources.recognizer, self._persona.language, self._tasks, self._post, self._offer
        )
        self._reply_resources = ReplyResources(
            client.tell, self._post, self._tasks, client.microphone, client.rules.reply_interval
        )
        #: The reply in progress, which may still be a draft.
        self._reply: ReplySender | None = None
        #: The last reply that the client was told of, even if it has ended.
        self._latest: ReplySender | None = None
        self._leaving: Ending | None = None
        self._draining = False

    # The transport calls these. They wait only for room in the inbox, and cancelling one loses its input.

    async def receive_audio(self, data: bytes) -> None:
        """Accept microphone audio. Raises `TooLarge` if it comes too fast."""
        async for frames in self._client.microphone.feed(data):
            await self._post(frames)

    async def say(self, text: str) -> None:
        if len(text) > (limit := self._resources.settings.limits.text_characters):
            raise TooLarge(f"The text is over {limit:,} characters (limits.text_characters).", param="text")
        if text := storable(text).strip():
            await self._post(Say(text))

    async def command(self, command: Command) -> None:
        await self._post(command)

    async def hang_up(self) -> None:
        await self._post(Leave(Ending.HANGUP))

    def played(self, id: object, seconds: float) -> bool:
        """Whether the report was of the latest reply, and moved its playhead on."""
        return self._latest is not None and id in (None, self._latest.id) and self._latest.report(seconds)

    def drain(self) -> None:
        """End once nobody is speaking."""
        self._draining = True
        self._offer("tick")

    def leave(self, ending: Ending) -> None:
        """End as soon as the events in the inbox have been handled."""
        self._leaving = self._leaving or ending
        self._offer("tick")

    @property
    def ending(self) -> Ending:
        return self._turns.ending or self._leaving or Ending.DISCONNECTED

    async def run(self) -> None:
        """Raises legato.Error if the database or the voice fails. What was heard is stored in any case."""
        try:
            async with self._tasks:
                await self._converse()
        except ExceptionGroup as group:
            if isinstance(first := group.exceptions[0], Error):
                raise first from None
            log.exception("a conversation broke")
            raise EngineFailed("The server failed in this conversation. Its log has the cause.") from None
        finally:
            await self._transcriber.aclose()
            # A failure of the database has been logged, and there is nobody left to tell.
            with contextlib.suppress(Error):
                if self._reply:
                    await self._store_reply()
                status: Status = "ended" if self.ending is Ending.HANGUP else "paused"
                await self._resources.store.release(self.claim, status)

    async def _post(self, event: _Event) -> None:
        await self._inbox.put(event)

    def _offer(self, event: _Event) -> None:
        with contextlib.suppress(asyncio.QueueFull):
            self._inbox.put_nowait(event)

    async def _converse(self) -> None:
        record = self.claim.record
        has_greeting = bool((self._persona.greeting or "").strip())
        await self._handle(Connected(greet=has_greeting and not record.greeted and not record.message_count))
        while not self._turns.ending:
            match event := await self._next_event():
                case MicrophoneFrames():
                    await self._handle_frames(event)
                case Notice() | Failure():
                    await self._tell(event)
                case Partial() | Transcript() if self._latest:
                    said, unsaid = self._latest.split()
                    await self._handle(replace(event, said=said, unsaid=unsaid))
                case _:
                    await self._handle(event)

    async def _next_event(self) -> _Event:
        if not self._inbox.empty():
            return self._inbox.get_nowait()
        if self._leaving:
            return Leave(self._leaving)
        if self._draining:
            self._draining = False
            return "drain"
        try:
            async with asyncio.timeout_at(self._turns.deadline):
                return await self._inbox.get()
        except TimeoutError:
            return "tick"

    async def _handle_frames(self, batch: MicrophoneFrames) -> None:
        for pcm, frame, echo in batch.frames:
            self._transcriber.keep(pcm, echo=echo)
            await self._handle(frame)
            if self._turns.recording:
                self._transcriber.record()
            elif self._turns.ignores_microphone:
                self._transcriber.forget()

    async def _handle(self, event: Input) -> None:
        for action in self._turns.handle(event, asyncio.get_running_loop().time()):
            await (self._perform_step(action) if isinstance(action, str) else self._perform(action))

    async def _perform(self, action: Action) -> None:
        match action:
            case Announce(state):
                await self._tell(action)
                if state == "speaking" and self._reply and self._reply.greeting:
                    await self._resources.store.mark_greeted(self.claim)
            case Listen(turn):
                self._transcriber.listen(turn)
            case Transcribe(attempt):
                self._transcriber.transcribe(attempt)
            case Caption(text):
                await self._tell(UserText(text, final=False))
            case StartReply(number, text):
                await self._reply_from_chat(number, [*await self._history(), StoredMessage("user", text)])
            case Answer(text, times):
                self._current.times = times
                if await self._store(StoredMessage("user", text)):
                    await self._tell(UserText(text, final=True))
            case StoreTurn(text):
                await self._store(StoredMessage("user", text))
            case Greet(number):
                await self._reply_with_text(number, self._persona.greeting or "", greeting=True)
            case SayRest(number):
                await self._say_rest(number)

    async def _perform_step(self, step: Step) -> None:
        match step:
            case "cancel_transcribe":
                await self._transcriber.cancel()
            case "stop_listening":
                await self._transcriber.stop_listening()
            case "discard_draft" | "finish":
                await self._store_reply()
            case "play":
                self._latest = self._current
                await self._current.play()
            case "hold":
                await self._current.hold()
            case "resume":
                await self._current.resume()
            case "drop":
                reply = self._current
                await self._store_reply()
                await reply.clear()
            case "learn_echo":
                self._client.microphone.echo.learn()
            case "refuse_long_turn":
                limit = self._resources.settings.limits.utterance_seconds
                reason = f"The turn reached {limit:g} s and was ended there (limits.utterance_seconds)."
                await self._tell(Failure(TooLarge(reason)))
            case "warn_idle":
                await self._tell(Notice("idle_warning"))
            case _:
                assert_never(step)

    @property
    def _current(self) -> ReplySender:
        assert self._reply
        return self._reply

    async def _history(self) -> list[StoredMessage]:
        # Read each time: a connection on another process may have added its last words after we took over.
        return await self._resources.store.entries(self.claim.record.id, _HISTORY)

    async def _reply_from_chat(self, number: int, entries: list[StoredMessage]) -> None:
        resources = self._resources
        writer = ReplyWriter(await resources.speech.open(self._client.options, admitted=True))
        self._reply = ReplySender(number, writer, self._reply_resources)
        self._reply.writing = self._tasks.create_task(
            writer.write(
                resources.chat.reply(prompt(self._persona.system, entries)),
                apology=personas.apology(resources.settings, self._persona.language, entries[-1].content),
                whole=self._client.rules.whole_reply,
            )
        )

    async def _reply_with_text(self, number: int, text: str, *, greeting: bool = False) -> None:
        text = text.strip()
        utterance = await self._resources.speech.open(self._client.options, text or None, admitted=True)
        if not text:
            utterance.end()
        self._reply = ReplySender(
            number, ReplyWriter(utterance, text), self._reply_resources, greeting=greeting
        )

    async def _say_rest(self, number: int) -> None:
        assert self._latest
        _, rest = self._latest.split()
        entries = [] if self._latest.writer.complete else await self._history()
        while entries and entries[-1].role == "assistant":
            entries.pop()
        if entries:
            # The rest was never written, so the question is put again.
            await self._reply_from_chat(number, entries)
        else:
            await self._reply_with_text(number, rest if has_words(rest) else "")

    async def _store_reply(self) -> None:
        """Stop the reply, and store the part that has been heard. A draft stores nothing."""
        reply = self._current
        await reply.aclose()
        self._reply = None
        if entry := reply.entry():
            await self._store(entry)

    async def _store(self, entry: StoredMessage) -> bool:
        store, id = self._resources.store, self.claim.record.id
        if stored := await store.append(self.claim, entry):
            return stored
        self.leave(Ending.TAKEN_OVER if await store.holders([id]) else Ending.DELETED)
        return stored
