"""Decoders for MP3, Ogg, FLAC and AAC. Where a stream states its encoder's padding, that is cut off."""

import numpy as np

from legato.audio import ogg
from legato.audio.decoders.base import Decoder, PacketDecoder, Piece, unreadable
from legato.audio.mp3 import Mp3FrameReader, read_header

_MP3_DECODER_DELAY = 529
#: The optional fields of a Xing tag, in the order of their flags: frames, bytes, seek table, quality.
_XING_FIELD_SIZES = (4, 4, 100, 4)
#: Room for a tag with a picture in it. A provider that sends more with no sound is not sending MP3.
_MOST_BYTES_WITHOUT_SOUND = 1 << 20


class Mp3Decoder(Decoder):
    def __init__(self) -> None:
        self._reader = Mp3FrameReader()
        self._decoder = PacketDecoder("mp3float")
        self._bytes_without_sound = 0
        self._position = 0
        #: The positions of samples that the encoder added at either end.
        self._padding: tuple[range, ...] = ()

    def feed(self, data: bytes) -> list[Piece]:
        frames = self._reader.feed(data)
        self._bytes_without_sound = 0 if frames else self._bytes_without_sound + len(data)
        if self._bytes_without_sound > _MOST_BYTES_WITHOUT_SOUND:
            raise unreadable("there are no MP3 frames in it")
        return self._decode(frames)

    def finish(self) -> list[Piece]:
        return self._decode(self._reader.finish())

    def _decode(self, frames: list[bytes]) -> list[Piece]:
        pieces = []
        for frame in frames:
            if (padding := _stated_padding(frame)) is not None:
                self._position, self._padding = 0, padding
                continue
            for pcm, rate in self._decoder.decode(frame):
                keep = np.ones(len(pcm), bool)
                for added in self._padding:
                    keep[max(added.start - self._position, 0) : max(added.stop - self._position, 0)] = False
                self._position += len(pcm)
                pieces.append((pcm[keep], rate))
        return pieces


def _stated_padding(frame: bytes) -> tuple[range, ...] | None:
    """What a Xing or Info frame says was added. None for a frame of sound."""
    header = read_header(frame)
    if not header or not frame.startswith((b"Xing", b"Info"), header.data_at):
        return None
    tag = frame[header.data_at + 4 :]
    flags = int.from_bytes(tag[:4])
    lame = tag[4 + sum(size for bit, size in enumerate(_XING_FIELD_SIZES) if flags >> bit & 1) :]
    if not lame.startswith((b"LAME", b"Lavf", b"Lavc")):
        return ()
    before, after = divmod(int.from_bytes(lame[21:24]), 1 << 12)
    total = int.from_bytes(tag[4:8]) * header.samples if flags & 1 else 0
    return range(before + _MP3_DECODER_DELAY), range(total - after + _MP3_DECODER_DELAY, total)


class OggDecoder(Decoder):
    """Opus or Vorbis, also as several streams one after another."""

    def __init__(self) -> None:
        self._reader = ogg.PageReader()
        self._start()

    def _start(self) -> None:
        self._headers: list[bytes] = []
        self._decoder: PacketDecoder | None = None
        #: The granule position of the next sample.
        self._position = 0

    def feed(self, data: bytes) -> list[Piece]:
        pieces = []
        for page in self._reader.feed(data):
            if page.flags & ogg.FIRST:
                self._start()
            for packet in page.packets:
                if self._decoder is None:
                    self._take_header(packet)
                    continue
                for pcm, rate in self._decoder.decode(packet):
                    if page.flags & ogg.LAST and page.granule > 0:
                        pcm = pcm[: max(page.granule - self._position, 0)]
                    self._position += len(pcm)
                    pieces.append((pcm, rate))
        return pieces

    def _take_header(self, packet: bytes) -> None:
        headers = self._headers
        headers.append(packet)
        if headers[0].startswith(b"OpusHead"):
            if len(headers) == 2:
                # libav drops the pre-skip itself, but granule positions count it.
                self._decoder = PacketDecoder("libopus", headers[0])
                self._position = int.from_bytes(headers[0][10:12], "little")
        elif headers[0].startswith(b"\x01vorbis"):
            if len(headers) == 3:
                sizes = ogg.lacing_of(headers[:2])
                self._decoder = PacketDecoder("vorbis", b"\x02" + sizes + b"".join(headers))
        else:
            raise unreadable("it is Ogg, but neither Opus nor Vorbis")


class ParsingDecoder(Decoder):
    """FLAC and ADTS, whose frames libav's parsers find. They wait for a few more frames to be sure."""

    def __init__(self, codec: str) -> None:
        self._decoder = PacketDecoder(codec)

    def feed(self, data: bytes) -> list[Piece]:
        return self._decode(data) if data else []

    def finish(self) -> list[Piece]:
        return self._decode(None)

    def _decode(self, data: bytes | None) -> list[Piece]:
        packets = self._decoder.context.parse(data)
        return [piece for packet in packets for piece in self._decoder.decode(bytes(packet))]
