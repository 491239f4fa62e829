"""What a model is told of a call."""

import logging
from collections.abc import Sequence

import pydantic_core

from legato.conversation.records import StoredMessage, storable

log = logging.getLogger(__name__)

_UNKNOWN = "The outcome of this call is unknown."


def unknown(reason: str) -> str:
    return f"{_UNKNOWN} {reason} It may have taken effect. Tell the user so, and do not repeat it unasked."


#: Never stored, since the real result may still come from the process that runs the call.
NO_RESULT = unknown("No result came back.")
NOT_REPEATED = (
    "Error: The tool was not run, because the same call may have taken effect already. Ask the user."
)


def result_of(call: StoredMessage, output: object, limit: int) -> StoredMessage:
    if not isinstance(output, str):
        try:
            output = "Done." if output is None else pydantic_core.to_json(output, fallback=str).decode()
        except ValueError as error:
            log.error("The result of %s cannot be written as JSON: %s", call.tool, type(error).__name__)
            output = "The tool has run, but its result is neither text nor JSON."
    if len(output) > limit:
        log.warning("A result of %s was cut (conversation.tool_result_characters).", call.tool)
        output = f"{output[:limit]}\n[The other {len(output) - limit:,} characters are left out.]"
    # Its id follows from the call's, so a call can never have two.
    return StoredMessage(
        "tool_result", storable(output), call_id=call.call_id, tool=call.tool, id=f"result of {call.call_id}"
    )


def unanswered(entries: Sequence[StoredMessage]) -> list[StoredMessage]:
    answered = {entry.call_id for entry in entries if entry.role == "tool_result"}
    return [entry for entry in entries if entry.role == "tool_call" and entry.call_id not in answered]


def repeats_unknown(call: StoredMessage, entries: Sequence[StoredMessage]) -> bool:
    """Whether the same call has an unknown outcome, and the user has not since been told and spoken again."""
    outputs = {entry.call_id: entry.content for entry in entries if entry.role == "tool_result"}
    has_spoken = False
    for entry in reversed(entries):
        has_spoken |= entry.role == "user"
        if entry.role == "assistant" and has_spoken and not entry.interrupted:
            return False
        is_same = entry.role == "tool_call" and (entry.tool, entry.arguments) == (call.tool, call.arguments)
        if is_same and outputs.get(entry.call_id, NO_RESULT).startswith(_UNKNOWN):
            return True
    return False
