"""Fits a conversation into a model's context."""

import itertools
import json
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from legato.chat.base import ChatMessage, ToolSchema
from legato.config.conversation import ChatSettings

log = logging.getLogger(__name__)

# Mistral takes only call ids of nine letters and digits, and the others take any.
_ID_LENGTH = 9
# The tokens that a chat template adds to each message, for its role and delimiters.
_TOKENS_AROUND = 5
_USUAL_REPLY_TOKENS = 512


def estimated_tokens(text: str) -> int:
    """An estimate that is high for most tokenizers: a token for three letters or one Han character."""
    return math.ceil(len(text.encode(errors="replace")) / 3)


def prompt_budget(settings: ChatSettings, tools: Sequence[ToolSchema] = ()) -> int:
    reply = min(settings.max_tokens or _USUAL_REPLY_TOKENS, settings.context_tokens // 2)
    budget = settings.context_tokens - reply
    schemas = estimated_tokens(json.dumps(tools_as_dicts(tools), ensure_ascii=False)) if tools else 0
    return max(budget - schemas, budget // 2)


def fitted(
    messages: Sequence[ChatMessage], budget: int, count: Callable[[str], int] = estimated_tokens
) -> list[ChatMessage]:
    """The whole system prompt, and the newest turns that fit beside it in `budget` tokens.

    The history is cut only before a message of the user's, so no call is parted from its result.
    """

    def cost(message: ChatMessage) -> int:
        calls = sum(count(call.name + call.arguments) + _TOKENS_AROUND for call in message.calls)
        return count(message.content) + _TOKENS_AROUND + calls

    system = [message for message in messages if message.role == "system" and message.content.strip()]
    turns = [m for m in messages if m.role != "system" and (m.content.strip() or m.calls or m.call_id)]
    room = max(budget - sum(map(cost, system)), budget // 4)
    costs = [cost(message) for message in turns]
    if sum(costs) <= room:
        return system + turns
    # Dropping in large steps keeps the prefix the same for many turns, so a server's prompt cache hits.
    step = max(room // 4, 1)
    excess = math.ceil((sum(costs) - room) / step) * step
    starts = [at for at, message in enumerate(turns) if message.role == "user"] or [0]
    # A result that the user spoke over has yet to be reported, so its turn stays with the newest.
    while len(starts) > 1 and turns[starts[-1] - 1].call_id:
        starts.pop()
    dropped = [0, *itertools.accumulate(costs)]
    first = next((at for at in starts if dropped[at] >= excess), starts[-1])
    if first:
        log.info(
            "The oldest %d of %d messages do not fit chat.context_tokens, and are left out.",
            first,
            len(turns),
        )
    kept = turns[first:]
    if sum(costs[first:]) > room:
        log.warning("The newest turn does not fit chat.context_tokens, and is cut.")
        share = _fair_share(costs[first:], room) - _TOKENS_AROUND
        kept = [_shortened(message, max(share, 1), count) for message in kept]
    return system + kept


def _fair_share(costs: list[int], room: int) -> int:
    """The most that one message may cost, if the small ones stay whole."""
    for left, cost in zip(range(len(costs), 0, -1), sorted(costs), strict=True):
        if cost * left > room:
            return room // left
        room -= cost
    return max(costs)


def user_first(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    """Moves a greeting into the system prompt: Gemma's and Mistral's templates refuse one as a message."""
    first = next((at for at, message in enumerate(messages) if message.role == "user"), 0)
    greeting = " ".join(message.content for message in messages[:first] if message.role == "assistant")
    if not greeting:
        return list(messages)
    system = [message.content for message in messages[:first] if message.role == "system"]
    opening = f"You opened the conversation by saying: {greeting}"
    return [ChatMessage("system", "\n\n".join([*system, opening])), *messages[first:]]


def alternating(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    """Puts a reply between a result and the user who spoke over it: Mistral's template refuses the pair."""
    fixed: list[ChatMessage] = []
    for message in messages:
        if message.role == "user" and fixed and fixed[-1].call_id:
            fixed.append(ChatMessage("assistant", "..."))
        fixed.append(message)
    return fixed


def as_dicts(messages: Sequence[ChatMessage]) -> list[dict[str, Any]]:
    """As OpenAI's chat completions take them."""
    dicts: list[dict[str, Any]] = []
    for message in messages:
        dicts.append({"role": message.role, "content": message.content})
        if message.call_id:
            dicts[-1]["tool_call_id"] = message.call_id[-_ID_LENGTH:]
        if message.calls:
            dicts[-1]["tool_calls"] = [
                {
                    "id": c.id[-_ID_LENGTH:],
                    "type": "function",
                    "function": {"name": c.name, "arguments": c.arguments},
                }
                for c in message.calls
            ]
    return dicts


def tools_as_dicts(tools: Sequence[ToolSchema]) -> list[dict[str, Any]]:
    return [
        {
            "type": "function",
            "function": {"name": t.name, "description": t.description, "parameters": t.parameters},
        }
        for t in tools
    ]


def tool_names(messages: Sequence[ChatMessage], tools: Sequence[ToolSchema]) -> frozenset[str]:
    """The tools that the model knows of, even in a round that offers none."""
    called = (call.name for message in messages for call in message.calls)
    return frozenset((*called, *(tool.name for tool in tools)))


def _shortened(message: ChatMessage, tokens: int, count: Callable[[str], int]) -> ChatMessage:
    """Keeps the start of a result, and the end of what was said."""
    text = message.content
    while len(text) > 1 and (size := count(text)) > tokens:
        length = max(1, len(text) * tokens // size)
        text = text[:length] if message.call_id else text[-length:]
    return replace(message, content=f"{text}..." if message.call_id and text != message.content else text)
