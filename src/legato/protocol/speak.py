"""The order of messages on `/v1/speak`, without I/O.

The rules:

- One utterance is open at a time. A `start` while one is open is refused, and the open one goes on.
- Each `start` gets exactly one `done`: from `receive` if it is refused here, else from `finish`.
- A message means the utterance that it names, or else the latest `start`. So the text that was sent
  behind a refused `start` is dropped with it, and never joins another utterance. But `end`,
  `cancel` and `played` mean the one that was opened, which would otherwise never get its `done`.
- A message for a finished utterance is ignored, since it may have crossed the `done`.
- A bad message gets an `error` and changes nothing.
"""

from collections import deque
from dataclasses import dataclass
from typing import Literal, TypeAlias

import pydantic_core

from legato.errors import InvalidRequest
from legato.protocol import messages
from legato.protocol.parsing import (
    UtteranceId,
    WireMessage,
    parse_message,
    read_id,
    read_seconds,
    read_string,
    well_formed,
    well_formed_fields,
)
from legato.speech.options import Options
from legato.speech.stream.delivery import Outcome

_REMEMBERED_IDS = 256
_TYPES = ("start", "text", "flush", "end", "cancel", "played")


@dataclass(frozen=True, slots=True)
class Open:
    """Open an utterance. Call `finish` when it ends, or if it cannot be opened."""

    id: UtteranceId
    options: Options


@dataclass(frozen=True, slots=True)
class Push:
    text: str


@dataclass(frozen=True, slots=True)
class MovePlayhead:
    """The playhead of the utterance that was opened last."""

    seconds: float


@dataclass(frozen=True, slots=True)
class Send:
    message: WireMessage


#: "cancel" stops the utterance that was opened last, if it is open. Call `finish` before the next frame.
Action: TypeAlias = Open | Push | MovePlayhead | Send | Literal["flush", "end", "cancel"]


class SpeakProtocol:
    """The server's side of one socket: frames in, actions out."""

    def __init__(self) -> None:
        self._starts = 0
        #: The ids of recent `start` messages, refused ones too, the latest last.
        self._ids: deque[UtteranceId] = deque(maxlen=_REMEMBERED_IDS)
        #: The utterance that was opened last. It takes `played` even after its `done`.
        self._current: UtteranceId | None = None
        self._open = False
        self._ended = False
        #: The first half of a surrogate pair. JavaScript cuts strings there.
        self._half = ""

    def receive(self, frame: str | bytes) -> list[Action]:
        about = None
        try:
            if not isinstance(frame, str):
                raise InvalidRequest("This socket takes no binary frames. Send JSON in text frames.")
            message = parse_message(frame)
            if message["type"] == "start":
                return self._start(message)
            about = self._addressee(message)
            return self._follow(message) if about == self._current else []
        except InvalidRequest as error:
            return [Send(messages.error(error, about))]

    def position_in(self, frame: bytes) -> float | None:
        """The seconds, if `receive` would make a `MovePlayhead` of this frame. Most frames are such."""
        try:
            message = pydantic_core.from_json(frame, allow_inf_nan=False)
            if message["type"] == "played" and self._addressee(message) == self._current:
                return read_seconds(message)
        except (ValueError, TypeError, KeyError, InvalidRequest):
            pass
        return None

    def finish(self, outcome: Outcome) -> list[WireMessage]:
        """The open utterance has ended; these are its last messages."""
        if not self._open or self._current is None:
            return []
        self._open = False
        return messages.ending(self._current, outcome)

    def _start(self, message: WireMessage) -> list[Action]:
        self._starts += 1
        id: UtteranceId = f"utterance-{self._starts}"
        try:
            if (named := read_id(message)) is not None:
                id = named
            if self._open:
                raise InvalidRequest('An utterance is still open. Wait for its "done", or send "cancel".')
            options = Options.parse(well_formed_fields(message), paced=True)
        except InvalidRequest as error:
            return [Send(reply) for reply in messages.ending(id, Outcome("failed", error=error))]
        finally:
            self._ids.append(id)
        self._current, self._open, self._ended, self._half = id, True, False, ""
        return [Open(id, options)]

    def _addressee(self, message: WireMessage) -> UtteranceId:
        kind = message["type"]
        if kind not in _TYPES:
            raise InvalidRequest(
                f"Unknown message type {kind[:40]!r}. Use {', '.join(_TYPES)}.", param="type"
            )
        named = read_id(message)
        if not self._ids:
            raise InvalidRequest(f'"{kind}" came before any utterance. Send "start" first.')
        if named is None:
            # A refused `start` has nothing to play or to end, so these mean the last accepted one.
            about_opened = kind in ("played", "cancel", "end")
            return self._current if about_opened and self._current is not None else self._ids[-1]
        if named != self._current and named not in self._ids:
            raise InvalidRequest(f'No utterance has the id {named!r}. Send "start" first.', param="id")
        return named

    def _follow(self, message: WireMessage) -> list[Action]:
        kind = message["type"]
        if kind == "played":
            return [MovePlayhead(read_seconds(message))]
        if kind == "cancel":
            return ["cancel"]
        if not self._open:
            return []
        if kind == "text":
            return self._text(read_string(message, "text"))
        if self._ended:
            return []
        self._ended = kind == "end"
        return ["end" if self._ended else "flush"]

    def _text(self, piece: str) -> list[Action]:
        if self._ended:
            raise InvalidRequest('"text" came after "end". Send "start" for a new utterance.')
        text, self._half = self._half + piece, ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._half = text[:-1], text[-1]
        return [Push(well_formed(text))] if text else []
