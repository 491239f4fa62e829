"""A reply's text, on its way from the chat model into an utterance."""

import asyncio
import contextlib
import itertools
import logging
from collections.abc import AsyncGenerator, Iterable

from legato.chat.base import ChatMessage
from legato.conversation.records import StoredMessage, storable
from legato.conversation.turns.wording import is_chinese
from legato.errors import EngineFailed, Error
from legato.speech.stream.utterance import Utterance

log = logging.getLogger(__name__)


def prompt(system: str | None, entries: Iterable[StoredMessage]) -> list[ChatMessage]:
    """The messages for the chat model. Many chat templates insist that the roles take turns."""
    messages = [ChatMessage("system", system)] if system else []
    for role, run in itertools.groupby(entries, lambda entry: entry.role):
        parts = [entry.content for entry in run]
        messages.append(ChatMessage(role, ("" if is_chinese(parts[-1][:1]) else " ").join(parts)))
    return messages


class ReplyWriter:
    """Synthesis starts as the text arrives, but nothing is sent until a `ReplySender` plays the reply."""

    def __init__(self, utterance: Utterance, text: str | None = None) -> None:
        """`text` is the whole reply, if the utterance was opened with it. Otherwise `write` brings it."""
        self.utterance = utterance
        self.text = text or ""
        #: `closed`: no more text will come. `complete`: and it was neither cut off nor failed.
        self.closed = self.complete = text is not None
        self.error: Error | None = None
        self.first_token_at: float | None = None
        #: Set whenever the text grows or closes.
        self.changed = asyncio.Event()
        self.changed.set()
        self._apology_at: int | None = None
        self._pushed = 0

    @property
    def own_text(self) -> str:
        """The text that the history may keep, which leaves out an apology for a failure."""
        return self.text[: self._apology_at].rstrip()

    async def write(
        self, pieces: AsyncGenerator[str, None], *, apology: str, whole: bool, limit: int
    ) -> None:
        """Cancelling it stops the chat request, and leaves the text as far as it came."""
        try:
            async with contextlib.aclosing(pieces):
                async for piece in pieces:
                    self._add(piece)
                    # Text over the limit fails there, as it would have on its way into the utterance.
                    if not whole or len(self.text) > limit:
                        self._push()
            self._push()
            self.complete = True
        except Error as error:
            self._apologise(error, apology)
        except Exception:
            log.exception("the chat model broke", extra={"stream": self.utterance.id})
            self._apologise(EngineFailed("The chat model failed. The server's log has the cause."), apology)
        finally:
            self.closed = True
            self.changed.set()
        self.utterance.end()

    def _add(self, piece: str) -> None:
        piece = storable(piece) if self.text else storable(piece).lstrip()
        if piece:
            if self.first_token_at is None:
                self.first_token_at = asyncio.get_running_loop().time()
            self.text += piece
            self.changed.set()

    def _push(self) -> None:
        if piece := self.text[self._pushed :]:
            self.utterance.push(piece)
            self._pushed = len(self.text)

    def _apologise(self, error: Error, apology: str) -> None:
        self.error, self._apology_at = error, len(self.text)
        # A reply that failed for its length has no room for an apology.
        with contextlib.suppress(Error):
            self._add(f"\n\n{apology}")
            self._push()
