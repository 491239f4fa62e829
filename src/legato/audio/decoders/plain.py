"""Decoders for PCM, mu-law and WAV."""

import re
import struct
from collections.abc import Callable

from legato.audio.decoders.base import DecodedPcm, FormatDecoder, PacketDecoder, unreadable
from legato.events import Pcm

#: By format tag and bits per sample.
_WAV_CODECS = {
    (1, 8): "pcm_u8",
    (1, 16): "pcm_s16le",
    (1, 24): "pcm_s24le",
    (1, 32): "pcm_s32le",
    (3, 32): "pcm_f32le",
    (3, 64): "pcm_f64le",
    (6, 8): "pcm_alaw",
    (7, 8): "pcm_mulaw",
}
_EXTENSIBLE = 0xFFFE
_CHUNK_NAME = re.compile(rb"[A-Za-z_][A-Za-z0-9 ]{3}")
#: A writer that does not know the length puts 0, or a number close to 2^31 or 2^32.
_LARGEST_REAL_SIZE = 0x7F000000
_ENDLESS = 1 << 62


class RawDecoder(FormatDecoder):
    """For samples with no header: PCM or mu-law."""

    def __init__(self, decode: Callable[[bytes], Pcm], sample_rate: int) -> None:
        self._decode = decode
        self._sample_rate = sample_rate

    def feed(self, data: bytes) -> list[DecodedPcm]:
        return [(self._decode(data), self._sample_rate)]


class WavDecoder(FormatDecoder):
    """Also reads whole WAV files one after another, as servers that work sentence by sentence send them."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._decoder: PacketDecoder | None = None
        self._frame_size = 1
        self._data_left = 0
        self._to_skip = 0
        self._after_data = False

    def feed(self, data: bytes) -> list[DecodedPcm]:
        buffer = self._buffer
        buffer += data
        pieces: list[DecodedPcm] = []
        while buffer:
            if self._decoder and self._data_left >= self._frame_size:
                size = min(self._data_left, len(buffer)) // self._frame_size * self._frame_size
                if not size:
                    break
                pieces += self._decoder.decode(bytes(buffer[:size]))
                self._data_left -= size
                del buffer[:size]
            elif self._to_skip:
                size = min(self._to_skip, len(buffer))
                self._to_skip -= size
                del buffer[:size]
            elif len(buffer) < 8 or not self._start_chunk():
                break
        return pieces

    def _start_chunk(self) -> bool:
        """Act on the chunk header in the buffer. False if more input is needed."""
        name, size = struct.unpack_from("<4sI", self._buffer)
        if not _CHUNK_NAME.fullmatch(name):
            if not self._after_data:
                raise unreadable("its WAV header is damaged")
            # The header gave the size of the first piece only, and the samples go on.
            self._data_left = _ENDLESS
            return True
        fields_end = 8 + min(size, 26)
        if name == b"fmt " and len(self._buffer) < fields_end:
            return False
        self._to_skip = size + size % 2
        if name in (b"RIFF", b"RF64"):
            self._to_skip = 4
        elif name == b"fmt ":
            self._set_format(bytes(self._buffer[8:fields_end]))
        elif name == b"data":
            if not self._decoder:
                raise unreadable("its WAV header names no format")
            self._data_left = size if 0 < size <= _LARGEST_REAL_SIZE else _ENDLESS
            self._to_skip = size % self._frame_size + size % 2
        self._after_data = name == b"data"
        del self._buffer[:8]
        return True

    def _set_format(self, fields: bytes) -> None:
        tag, channels, rate, _, _, bits, real_tag = struct.unpack("<HHIIHH8xH", fields.ljust(26, b"\0"))
        codec = _WAV_CODECS.get((real_tag if tag == _EXTENSIBLE else tag, bits))
        if not codec or not 1 <= channels <= 8 or not 1000 <= rate <= 384000:
            raise unreadable(
                f"it is WAV of type {tag}, with {bits} bits and {channels} channels at {rate} Hz"
            )
        self._decoder = PacketDecoder(codec)
        self._decoder.context.sample_rate = rate
        self._decoder.context.layout = f"{channels}c"
        self._frame_size = channels * bits // 8
