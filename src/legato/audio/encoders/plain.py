"""The formats with no frames: PCM, WAV and mu-law."""

import struct

from legato.audio.encoders.base import AudioEncoder
from legato.audio.pcm import pcm_to_bytes, pcm_to_mulaw
from legato.events import Pcm

_UNKNOWN_SIZE = 0xFFFFFFFF


def wav_header(sample_rate: int, data_size: int = _UNKNOWN_SIZE) -> bytes:
    """Sizes that are not known, or do not fit, are the maximum: readers take that as "to the end"."""
    return (
        struct.pack("<4sI4s", b"RIFF", min(36 + data_size, _UNKNOWN_SIZE), b"WAVE")
        + struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, sample_rate, 2 * sample_rate, 2, 16)
        + struct.pack("<4sI", b"data", min(data_size, _UNKNOWN_SIZE))
    )


class PcmEncoder(AudioEncoder):
    def _encode(self, pcm: Pcm) -> bytes:
        return pcm_to_bytes(pcm)


class WavEncoder(PcmEncoder):
    def _header(self) -> bytes:
        return wav_header(self.sample_rate)


class MulawEncoder(AudioEncoder):
    def _encode(self, pcm: Pcm) -> bytes:
        return pcm_to_mulaw(pcm)
