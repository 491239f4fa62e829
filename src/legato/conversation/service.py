"""All the conversations of a process: making, finding and deleting them, and who is connected to which."""

import asyncio
import contextlib
import itertools
import weakref
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace

from legato.aio import stop
from legato.config.conversation import Persona
from legato.conversation.personas import all_personas, overlay
from legato.conversation.records import StoredConversation, StoredMessage, storable
from legato.conversation.session import Session, SessionClient, SessionResources
from legato.conversation.turns.signals import Ending
from legato.errors import Error, InvalidRequest, Overloaded, TooLarge
from legato.speech.options import Options

#: How often the database is asked whether another process has taken over or deleted a conversation.
_WATCH_SECONDS = 0.5
_RENEW_EVERY = 20
#: How long a connection that must end may wait for a client that does not read.
_CLOSE_WAIT_SECONDS = 3.0
#: Cores that a conversation takes on average outside the scheduler: for voice activity, and for each
#: local model, which works for a few tenths of a second in a turn of several seconds.
_VAD_CORES, _MODEL_CORES = 0.01, 0.08
#: The part of one stream's synthesis load that a conversation reserves, since replies are never refused.
_SPEAKING_SHARE = 0.4
_RETRY_SECONDS = 5


@dataclass(slots=True)
class Attachment:
    """A session that is running for a connected client."""

    session: Session
    #: Runs the conversation, and raises what `Session.run` does.
    task: asyncio.Task[None]
    closed: asyncio.Event = field(default_factory=asyncio.Event)

    async def end(self, ending: Ending) -> None:
        """Returns once what was heard has been stored."""
        self.session.leave(ending)
        await asyncio.wait([self.task], timeout=_CLOSE_WAIT_SECONDS)
        if not self.task.cancelling():
            self.task.cancel()
        await asyncio.wait([self.task])


def _with_voice(options: Options, persona: Persona) -> Options:
    return replace(options, voice=persona.voice or None, language=persona.language or None)


class ConversationService:
    def __init__(self, resources: SessionResources) -> None:
        self.resources = resources
        self.personas = all_personas(resources.settings)
        self._store = resources.store
        self._attachments: dict[str, Attachment] = {}
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._draining = False
        self._watcher = asyncio.create_task(self._watch())

    async def warm_greetings(self) -> None:
        for persona in self.personas.values():
            if greeting := (persona.greeting or "").strip():
                await self.resources.speech.precache(greeting, _with_voice(Options(), persona))

    async def create(self, owner: str, name: str | None, changes: Persona) -> StoredConversation:
        name = self.resources.settings.conversation.persona if name is None else name
        if name not in self.personas:
            raise InvalidRequest(f"Unknown persona. Use one of {', '.join(self.personas)}.", param="persona")
        fields = overlay(self.personas[name], changes).model_dump(exclude_none=True)
        limit = self.resources.settings.limits.text_characters
        for key, text in fields.items():
            if len(text) > limit:
                raise TooLarge(f'"{key}" is over {limit:,} characters (limits.text_characters).', param=key)
        persona = Persona(**{key: storable(text) for key, text in fields.items()})
        # Check the voice now, so that it does not fail later while the user waits for a reply.
        await self._try_voice(_with_voice(Options(), persona), admitted=True)
        return await self._store.create(owner, name, persona)

    async def read(self, id: str, owner: str) -> tuple[StoredConversation, list[StoredMessage]]:
        return await self._store.find(id, owner), await self._store.entries(id)

    async def delete(self, id: str, owner: str) -> None:
        async with self._lock(id):
            await self._store.delete(id, owner)
            if attachment := self._attachments.get(id):
                await attachment.end(Ending.DELETED)

    @contextlib.asynccontextmanager
    async def connect(
        self, id: str, owner: str, client: SessionClient, slot: Callable[[], AbstractContextManager[None]]
    ) -> AsyncIterator[Attachment]:
        """Take the conversation over and run it. `slot` counts it against its key for as long as it runs."""
        async with self._lock(id):
            attachment = await self._admit(id, owner, client, slot)
            self._attachments[id] = attachment
        try:
            if self._draining:
                attachment.session.drain()
            yield attachment
        finally:
            try:
                await attachment.end(Ending.DISCONNECTED)
            finally:
                # If even this wait is cancelled, the service still owns the task until it has ended.
                attachment.task.add_done_callback(lambda _: self._forget(id, attachment))

    async def drain(self) -> None:
        """Refuse new connections, and wait until each of the others has finished its turn and closed."""
        self._draining = True
        for attachment in self._attachments.values():
            attachment.session.drain()
        while self._attachments:
            await next(iter(self._attachments.values())).closed.wait()

    async def aclose(self) -> None:
        self._draining = True
        await stop(self._watcher)
        await asyncio.gather(*(each.end(Ending.SHUTDOWN) for each in self._attachments.values()))

    def _forget(self, id: str, attachment: Attachment) -> None:
        if self._attachments.get(id) is attachment:
            del self._attachments[id]
        attachment.closed.set()

    def _lock(self, id: str) -> asyncio.Lock:
        return self._locks.setdefault(id, asyncio.Lock())

    async def _admit(
        self, id: str, owner: str, client: SessionClient, slot: Callable[[], AbstractContextManager[None]]
    ) -> Attachment:
        if self._draining:
            raise Overloaded("The server is shutting down. Connect again.", retry_after=1)
        record = await self._store.find(id, owner)
        client = replace(client, options=_with_voice(client.options, record.persona))
        # Whatever can refuse comes first, so that a refusal leaves the earlier connection as it was.
        earlier = self._attachments.get(id)
        resources, admission = self.resources, self.resources.speech.admission
        cores = _SPEAKING_SHARE * await self._try_voice(client.options, admitted=earlier is not None)
        cores += _VAD_CORES + _MODEL_CORES * (resources.recognizer.local + resources.chat.local)
        if earlier:
            await earlier.end(Ending.TAKEN_OVER)
        elif self._attachments and admission.load + cores > admission.capacity:
            raise Overloaded(
                f"The server has as many conversations as it can answer. Try again in {_RETRY_SECONDS} s.",
                retry_after=_RETRY_SECONDS,
            )
        with ExitStack() as place:
            place.enter_context(slot())
            place.enter_context(admission.reserve(cores))
            session = Session(resources, await self._store.claim(id, owner), client)
            held = place.pop_all()
        task = asyncio.create_task(session.run())
        task.add_done_callback(lambda _: held.close())
        # If the client has gone, nobody asks for the error, which has been logged already.
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return Attachment(session, task)

    async def _try_voice(self, options: Options, *, admitted: bool) -> float:
        """The cores that the voice needs for one stream. Raises if it cannot be loaded or has no room."""
        async with await self.resources.speech.open(options, admitted=admitted) as utterance:
            return utterance.share.cores

    async def _watch(self) -> None:
        for beat in itertools.count(1):
            await asyncio.sleep(_WATCH_SECONDS)
            sessions = {id: each.session for id, each in self._attachments.items() if not each.task.done()}
            if not sessions:
                continue
            # The store logs a failure. If it lasts, each session fails at its own next query.
            with contextlib.suppress(Error):
                holders = await self._store.holders(list(sessions))
                for id, session in sessions.items():
                    if holders.get(id) != session.claim.holder:
                        session.leave(Ending.TAKEN_OVER if id in holders else Ending.DELETED)
                if beat % _RENEW_EVERY == 0:
                    await self._store.renew([session.claim for session in sessions.values()])
