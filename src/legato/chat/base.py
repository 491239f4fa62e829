"""The interface of a chat model."""

import re
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from legato.chat.context import Context

#: What OpenAI allows, which is the strictest.
TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


@dataclass(frozen=True, slots=True)
class ToolSchema:
    """A tool as a model is told of it."""

    name: str
    description: str
    #: A JSON Schema for the object of its arguments.
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    #: As the model wrote them, which need not be JSON.
    arguments: str
    #: Empty until it is stored. A server's own ids are not used, since they may be missing or repeat.
    id: str = ""


class CallAhead:
    """The model is writing a call, so the text before it is whole."""


ChatPiece: TypeAlias = str | CallAhead | ToolCall


@dataclass(frozen=True, slots=True)
class ChatMessage:
    #: `system`, `user`, `assistant` or `tool`.
    role: str
    content: str
    #: An assistant's calls. A `tool` message follows for each, with its `call_id`.
    calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None


class ChatModel(ABC):
    """Writes replies, for all conversations. Making one is quick and does no I/O."""

    #: Whether it is the built-in model, which is good enough only for trying Legato out.
    demo: bool = False
    #: Seconds of this machine's CPU that a reply takes, as measured by `start`.
    turn_cost: float = 0.0
    #: Whether it can call tools.
    calls_tools: bool = False

    async def start(self) -> None:  # noqa: B027
        """Load and warm what the first reply needs. Raises legato.Error."""

    @abstractmethod
    def reply(
        self,
        messages: Sequence[ChatMessage],
        tools: Sequence[ToolSchema] = (),
        context: Context | None = None,
    ) -> AsyncGenerator[ChatPiece, None]:
        """The reply to this history, piece by piece and without the model's reasoning. Its calls come last.

        Old turns are left out as needed. Closing or cancelling it stops the request. Raises EngineFailed.
        """

    async def aclose(self) -> None:  # noqa: B027
        """Release connections, threads and models."""
