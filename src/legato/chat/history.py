"""Fits a conversation into a model's context."""

import math
from collections.abc import Callable, Sequence

from legato.chat.base import ChatMessage
from legato.config.conversation import ChatSettings

# The tokens that a chat template adds to each message, for its role and delimiters.
_TOKENS_AROUND = 5
_USUAL_REPLY_TOKENS = 512


def estimated_tokens(text: str) -> int:
    """An estimate that is high for most tokenizers: a token for three letters or one Han character."""
    return math.ceil(len(text.encode(errors="replace")) / 3)


def prompt_budget(settings: ChatSettings) -> int:
    return settings.context_tokens - min(
        settings.max_tokens or _USUAL_REPLY_TOKENS, settings.context_tokens // 2
    )


def fitted(
    messages: Sequence[ChatMessage], budget: int, count: Callable[[str], int] = estimated_tokens
) -> list[ChatMessage]:
    """The whole system prompt, and the newest turns that fit beside it in `budget` tokens."""
    system = [message for message in messages if message.role == "system" and message.content.strip()]
    turns = [message for message in messages if message.role != "system" and message.content.strip()]
    room = max(budget - sum(count(message.content) + _TOKENS_AROUND for message in system), budget // 4)
    costs = [count(message.content) + _TOKENS_AROUND for message in turns]
    if sum(costs) <= room:
        return system + turns
    # Dropping in large steps keeps the prefix the same for many turns, so a server's prompt cache hits.
    step = max(room // 4, 1)
    excess = math.ceil((sum(costs) - room) / step) * step
    first = 0
    while first < len(turns) - 1 and (excess > 0 or turns[first].role != "user"):
        excess -= costs[first]
        first += 1
    *earlier, newest = turns[first:]
    return [
        *system,
        *earlier,
        ChatMessage(newest.role, _end_of(newest.content, room - _TOKENS_AROUND, count)),
    ]


def user_first(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    """Moves a greeting into the system prompt: Gemma's and Mistral's templates refuse one as a message."""
    first = next((at for at, message in enumerate(messages) if message.role == "user"), 0)
    greeting = " ".join(message.content for message in messages[:first] if message.role == "assistant")
    if not greeting:
        return list(messages)
    system = [message.content for message in messages[:first] if message.role == "system"]
    opening = f"You opened the conversation by saying: {greeting}"
    return [ChatMessage("system", "\n\n".join([*system, opening])), *messages[first:]]


def as_dicts(messages: Sequence[ChatMessage]) -> list[dict[str, str]]:
    return [{"role": message.role, "content": message.content} for message in messages]


def _end_of(text: str, tokens: int, count: Callable[[str], int]) -> str:
    while len(text) > 1 and (size := count(text)) > tokens:
        text = text[-max(1, len(text) * tokens // size) :]
    return text
