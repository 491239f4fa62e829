"""A FLAC stream in frames of 20 ms."""

from legato.audio.encoders.base import AudioEncoder
from legato.audio.encoders.codecs import Codec
from legato.events import Pcm


class FlacEncoder(AudioEncoder):
    def __init__(self, sample_rate: int) -> None:
        super().__init__(sample_rate)
        self.holdback = sample_rate // 50
        self._codec = Codec("flac", sample_rate, frame_size=str(self.holdback))

    def _header(self) -> bytes:
        # STREAMINFO is the only block. Its length and MD5 are zeros, which mean unknown.
        return b"fLaC\x80\x00\x00\x22" + self._codec.extradata

    def _encode(self, pcm: Pcm) -> bytes:
        return b"".join(self._codec.encode(pcm))

    def _flush(self) -> bytes:
        return b"".join(self._codec.flush())
