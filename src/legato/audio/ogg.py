"""Ogg pages (RFC 3533)."""

import struct
import zlib
from dataclasses import dataclass

_CONTINUED = 1
FIRST = 2
LAST = 4

#: Capture pattern, version, flags, granule position, serial number, page number, checksum, segment count.
_HEADER = struct.Struct("<4sBBqIIIB")
_CHECKSUM_AT = 22
_SERIAL = 1
#: Only a packet of tags with a picture in it is longer, and that is never read.
_LONGEST_PACKET = 1 << 18
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def lacing_of(packets: list[bytes]) -> bytes:
    """The sizes of the packets, as Ogg writes them."""
    return b"".join(b"\xff" * (len(packet) // 255) + bytes([len(packet) % 255]) for packet in packets)


def page(packets: list[bytes], number: int, granule: int, flags: int = 0) -> bytes:
    lacing = lacing_of(packets)
    header = _HEADER.pack(b"OggS", 0, flags, granule, _SERIAL, number, 0, len(lacing))
    unsigned = b"".join([header, lacing, *packets])
    return unsigned[:_CHECKSUM_AT] + _checksum(unsigned) + unsigned[_CHECKSUM_AT + 4 :]


@dataclass(frozen=True, slots=True)
class OggPage:
    flags: int
    granule: int
    #: The packets that end on this page.
    packets: list[bytes]


class OggPageReader:
    """Finds pages in bytes that are cut anywhere. A page with a wrong checksum is left out."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._packet = bytearray()

    def feed(self, data: bytes) -> list[OggPage]:
        buffer = self._buffer
        buffer += data
        pages: list[OggPage] = []
        while (start := buffer.find(b"OggS")) >= 0:
            del buffer[:start]
            if len(buffer) < _HEADER.size:
                return pages
            _, _, flags, granule, _, _, _, segments = _HEADER.unpack_from(buffer)
            body_at = _HEADER.size + segments
            lacing = bytes(buffer[_HEADER.size : body_at])
            end = body_at + sum(lacing)
            if len(buffer) < end:
                return pages
            unsigned = bytes(buffer[:_CHECKSUM_AT] + bytes(4) + buffer[_CHECKSUM_AT + 4 : end])
            if _checksum(unsigned) != buffer[_CHECKSUM_AT : _CHECKSUM_AT + 4]:
                del buffer[:1]
                continue
            if not flags & _CONTINUED:
                self._packet.clear()
            pages.append(OggPage(flags, granule, self._packets(lacing, unsigned[body_at:])))
            del buffer[:end]
        del buffer[:-3]
        return pages

    def _packets(self, lacing: bytes, body: bytes) -> list[bytes]:
        packets = []
        at = 0
        for size in lacing:
            if len(self._packet) < _LONGEST_PACKET:
                self._packet += body[at : at + size]
            at += size
            if size < 255:
                packets.append(bytes(self._packet))
                self._packet.clear()
        return packets


def _checksum(data: bytes) -> bytes:
    """Ogg's CRC is zlib's with the bits in the other order and no inversions."""
    mirrored = zlib.crc32(data.translate(_MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return mirrored.to_bytes(4).translate(_MIRRORED)
