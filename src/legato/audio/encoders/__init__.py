"""One encoder for each stream. What it returns is whole samples, frames, pages or clusters, at once.

libav does the coding. The framing is written here, because its muxers keep each page or cluster
until the next packet comes, which would hold the end of every sentence back.
"""

from collections.abc import Callable

from legato.audio.encoders.base import AudioEncoder
from legato.audio.encoders.flac import FlacEncoder
from legato.audio.encoders.mpeg import AacEncoder, Mp3Encoder
from legato.audio.encoders.opus import OggEncoder, WebmEncoder
from legato.audio.encoders.plain import MulawEncoder, PcmEncoder, WavEncoder
from legato.audio.formats import check_format

__all__ = ["AudioEncoder", "open_encoder"]

_ENCODERS: dict[str, Callable[[int], AudioEncoder]] = {
    "pcm": PcmEncoder,
    "wav": WavEncoder,
    "mp3": Mp3Encoder,
    "opus": OggEncoder,
    "webm": WebmEncoder,
    "aac": AacEncoder,
    "flac": FlacEncoder,
    "mulaw": MulawEncoder,
}


def open_encoder(format: str, sample_rate: int) -> AudioEncoder:
    check_format(format, sample_rate)
    return _ENCODERS[format](sample_rate)
