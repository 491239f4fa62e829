"""The checksum by which the end of a FLAC frame is found."""


def crc16(data: bytes) -> bytes:
    # Its polynomial is (x^15 + x + 1)(x + 1). The remainder by x + 1 is the parity.
    message = int.from_bytes(data) << 16
    rest = _remainder(message)
    return (rest ^ 0x8003 if (rest.bit_count() ^ message.bit_count()) & 1 else rest).to_bytes(2)


def _remainder(message: int) -> int:
    """Divide by x^15 + x + 1 over GF(2), in a few steps on whole integers in place of one for each byte.

    Doubling every exponent of the divisor squares it, so the message can be folded by ever smaller multiples.
    """
    while (length := message.bit_length()) > 15:
        scale = 1 << ((length - 1) // 15).bit_length() - 1
        high = message >> 15 * scale
        message ^= high << 15 * scale ^ high << scale ^ high
    return message
