"""What every encoder shares: one header, first, and one end."""

from abc import ABC, abstractmethod

from legato.events import Pcm


class AudioEncoder(ABC):
    #: Seconds that a decoder of this stream puts before the first sample.
    delay: float = 0.0
    #: The most samples that may be waiting inside. That much more input pushes all earlier input out.
    holdback: int = 0

    def __init__(self, sample_rate: int) -> None:
        self.sample_rate = sample_rate
        self._started = False
        self._finished = False

    def encode(self, pcm: Pcm) -> bytes:
        """The bytes that are ready. The header leaves with the first sound, never alone."""
        if self._finished:
            raise ValueError("The encoder has finished.")
        body = self._encode(pcm) if len(pcm) else b""
        return self._lead() + body if body else b""

    def finish(self) -> bytes:
        """All that is left. A second call gives nothing."""
        if self._finished:
            return b""
        self._finished = True
        return self._lead() + self._flush()

    def _lead(self) -> bytes:
        if self._started:
            return b""
        self._started = True
        return self._header()

    def _header(self) -> bytes:
        return b""

    @abstractmethod
    def _encode(self, pcm: Pcm) -> bytes: ...

    def _flush(self) -> bytes:
        return b""
