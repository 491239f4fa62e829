"""Decoders for MP3, Ogg, FLAC and AAC. Where a stream states its encoder's padding, that is cut off."""

import re

import numpy as np

from legato.audio import ogg
from legato.audio.crc import crc16
from legato.audio.decoders.base import DecodedPcm, FormatDecoder, PacketDecoder, unreadable
from legato.audio.mp3 import Mp3FrameReader, read_header

_MP3_DECODER_DELAY = 529
#: The optional fields of a Xing tag, in the order of their flags: frames, bytes, seek table, quality.
_XING_FIELD_SIZES = (4, 4, 100, 4)
#: Room for a tag with a picture in it. A provider that sends more with no sound is not sending audio.
_MOST_BYTES_WITHOUT_SOUND = 1 << 20
_FLAC_SYNC = re.compile(rb"\xff[\xf8\xf9]")


class Mp3Decoder(FormatDecoder):
    def __init__(self) -> None:
        self._reader = Mp3FrameReader()
        self._decoder = PacketDecoder("mp3float")
        self._bytes_without_sound = 0
        self._position = 0
        #: The positions of samples that the encoder added at either end.
        self._padding: tuple[range, ...] = ()

    def feed(self, data: bytes) -> list[DecodedPcm]:
        frames = self._reader.feed(data)
        self._bytes_without_sound = 0 if frames else self._bytes_without_sound + len(data)
        if self._bytes_without_sound > _MOST_BYTES_WITHOUT_SOUND:
            raise unreadable("there are no MP3 frames in it")
        return self._decode(frames)

    def finish(self) -> list[DecodedPcm]:
        return self._decode(self._reader.finish())

    def _decode(self, frames: list[bytes]) -> list[DecodedPcm]:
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


class OggDecoder(FormatDecoder):
    """Opus or Vorbis, also as several streams one after another."""

    def __init__(self) -> None:
        self._reader = ogg.OggPageReader()
        self._start()

    def _start(self) -> None:
        self._headers: list[bytes] = []
        self._decoder: PacketDecoder | None = None
        #: The granule position of the next sample.
        self._position = 0

    def feed(self, data: bytes) -> list[DecodedPcm]:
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


class AdtsDecoder(FormatDecoder):
    def __init__(self) -> None:
        self._decoder = PacketDecoder("aac")

    def feed(self, data: bytes) -> list[DecodedPcm]:
        packets = self._decoder.context.parse(data) if data else []
        return [piece for packet in packets for piece in self._decoder.decode(bytes(packet))]


class FlacDecoder(FormatDecoder):
    """A frame states no size: it ends at the first sync code before which its checksum is right.

    libav's parser waits for ten frames, and loses the first of a stream that has fewer.
    """

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._decoder = PacketDecoder("flac")
        self._to_skip = len(b"fLaC")
        self._in_metadata = True
        self._search_from = 1

    def feed(self, data: bytes) -> list[DecodedPcm]:
        buffer = self._buffer
        buffer += data
        pieces: list[DecodedPcm] = []
        if not self._pass_metadata():
            return pieces
        while found := _FLAC_SYNC.search(buffer, self._search_from):
            end = found.start()
            self._search_from = end + 1
            if frame := self._frame_up_to(end):
                pieces += self._decoder.decode(frame)
                del buffer[:end]
                self._search_from = 1
        if len(buffer) > _MOST_BYTES_WITHOUT_SOUND:
            raise unreadable("it is damaged")
        return pieces

    def finish(self) -> list[DecodedPcm]:
        frame = self._frame_up_to(len(self._buffer))
        if self._buffer and not frame:
            raise unreadable("it is damaged or cut short")
        return self._decoder.decode(frame)

    def _frame_up_to(self, end: int) -> bytes:
        frame = bytes(self._buffer[:end])
        return frame if crc16(frame[:-2]) == frame[-2:] else b""

    def _pass_metadata(self) -> bool:
        buffer = self._buffer
        while True:
            skipped = min(self._to_skip, len(buffer))
            del buffer[:skipped]
            self._to_skip -= skipped
            if not self._in_metadata or len(buffer) < 4:
                return not self._in_metadata
            size = 4 + int.from_bytes(buffer[1:4])
            if buffer[0] & 0x7F == 0:  # STREAMINFO
                if len(buffer) < size:
                    return False
                self._decoder.context.extradata = bytes(buffer[4:size])
            self._in_metadata = not buffer[0] & 0x80
            self._to_skip = size
