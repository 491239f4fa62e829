"""The messages that the server sends about an utterance."""

import json
import re

import pydantic_core

from legato.errors import Error
from legato.events import Mark, Metadata, Skipped
from legato.protocol.parsing import UtteranceId, WireMessage
from legato.protocol.redaction import public_message, without_paths
from legato.speech.stream.delivery import Outcome
from legato.speech.voices.loading import Loading


def encode(message: WireMessage) -> str:
    """A message as the text of a frame. It is ASCII, so that no string from a client can fail to encode."""
    try:
        # Five times as fast as `json` on a message of visemes, but it refuses half a surrogate pair.
        return pydantic_core.to_json(message, ensure_ascii=True).decode()
    except ValueError:
        return json.dumps(message, separators=(",", ":"))


def started(id: UtteranceId, format: str, sample_rate: int, delay: float) -> WireMessage:
    return {"type": "started", "id": id, "format": format, "sample_rate": sample_rate, "delay": delay}


def metadata(id: UtteranceId, event: Metadata) -> WireMessage:
    if isinstance(event, Mark):
        return {"type": "mark", "id": id, "name": event.name, "start": event.start}
    if isinstance(event, Skipped):
        reason = without_paths(event.reason, "The voice failed.")
        return {"type": "skipped", "id": id, "text": event.text, "span": event.span, "reason": reason}
    words = [{"text": w.text, "span": w.span, "start": w.start, "end": w.end} for w in event.words]
    visemes = [{"name": v.name, "start": v.start, "end": v.end} for v in event.visemes]
    return {"type": "timing", "id": id, "words": words, "visemes": visemes, "estimated": event.estimated}


def loading(id: UtteranceId, wait: Loading | None) -> WireMessage:
    # A voice that is a file is named by its path on the server.
    voice = wait and re.split(r"[/\\]", wait.voice)[-1]
    return {"type": "loading", "id": id, "voice": voice, "download": bool(wait and wait.download)}


def error(cause: Error, id: UtteranceId | None = None) -> WireMessage:
    optional = {"id": id, "param": cause.param, "retry_after": cause.retry_after}
    known = {key: value for key, value in optional.items() if value is not None}
    return {"type": "error", "code": cause.code, "message": public_message(cause), **known}


def ending(id: UtteranceId, outcome: Outcome) -> list[WireMessage]:
    """An utterance's last messages: its `error`, if it failed, and its one `done`."""
    done = {"type": "done", "id": id, "reason": outcome.reason, "duration": outcome.duration}
    return [error(outcome.error, id), done] if outcome.error else [done]
