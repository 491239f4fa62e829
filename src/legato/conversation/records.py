"""A conversation as it is stored."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

from legato.config.conversation import Persona
from legato.errors import InvalidRequest

Role: TypeAlias = Literal["user", "assistant"]
#: Never connected; connected; left or idle; hung up. Connecting makes any of them active.
Status: TypeAlias = Literal["new", "active", "paused", "ended"]

_SURROGATE = re.compile("[\ud800-\udfff]")


class UnknownConversation(InvalidRequest):
    """There is no such conversation, or it belongs to another key."""

    def __init__(self) -> None:
        super().__init__("There is no such conversation. Make one with POST /v1/conversations.", param="id")


@dataclass(frozen=True, slots=True)
class StoredMessage:
    """One side's turn. An interrupted reply holds only the words that were heard."""

    role: Role
    content: str
    interrupted: bool = False


@dataclass(frozen=True, slots=True)
class StoredConversation:
    id: str
    persona_name: str
    #: As it was when the conversation was made, so that it still works after the settings change.
    persona: Persona
    status: Status
    greeted: bool
    message_count: int
    created_at: datetime


def storable(text: str) -> str:
    """`text` without what UTF-8 or PostgreSQL cannot hold: half of a surrogate pair, and NUL."""
    if _SURROGATE.search(text):
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\0", " ")
