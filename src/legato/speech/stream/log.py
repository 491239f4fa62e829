"""What the log says of a stream that is served."""

import logging
import time
from types import TracebackType
from typing import Self

from legato.errors import Error
from legato.events import Audio
from legato.speech.stream.utterance import Utterance

log = logging.getLogger("legato.server")


class StreamLog:
    """One line for a stream when it ends, and at debug level one for each chunk."""

    def __init__(self, utterance: Utterance, transport: str, *, cut_off: str = "disconnected") -> None:
        """`cut_off` is the reason to give if the sending task is cancelled."""
        #: Set this if the stream failed and the error is not raised through the `with`.
        self.error: Error | None = None
        self.chunks = 0
        self._utterance = utterance
        self._transport = transport
        self._cut_off = cut_off
        self._debug = log.isEnabledFor(logging.DEBUG)
        self._opened_at = time.monotonic()
        self._first_audio_ms: int | None = None

    def chunk(self, audio: Audio) -> None:
        self.chunks += 1
        if self._first_audio_ms is None:
            self._first_audio_ms = round((time.monotonic() - self._opened_at) * 1000)
        if self._debug:
            fields = {"chunk": self.chunks, "bytes": len(audio.data), "start": round(audio.start, 3)}
            log.debug("sent", extra={"stream": self._utterance.id, **fields, "kind": audio.kind})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, raised: BaseException | None, trace: TracebackType | None) -> None:
        error = raised if isinstance(raised, Error) else self.error
        stopped = self._cut_off if raised else "cancelled" if self._utterance.cancelled else "complete"
        fields = {
            "stream": self._utterance.id,
            "transport": self._transport,
            "reason": "failed" if error else stopped,
            "first_audio_ms": self._first_audio_ms,
            "seconds": round(self._utterance.duration, 3),
            "chunks": self.chunks,
            "error": error and error.code,
        }
        known = {key: value for key, value in fields.items() if value is not None}
        log.log(logging.WARNING if error else logging.INFO, "stream ended", extra=known)
