"""FLAC's two checksums."""


def crc8(data: bytes) -> bytes:
    return _remainder(int.from_bytes(data) << 8, 8, (2, 1, 0)).to_bytes(1)


def crc16(data: bytes) -> bytes:
    # Its polynomial is (x^15 + x + 1)(x + 1). The remainder by x + 1 is the parity.
    message = int.from_bytes(data) << 16
    rest = _remainder(message, 15, (1, 0))
    return (rest ^ 0x8003 if (rest.bit_count() ^ message.bit_count()) & 1 else rest).to_bytes(2)


def _remainder(message: int, degree: int, lower_terms: tuple[int, ...]) -> int:
    """Divide polynomials over GF(2), in a few steps on whole integers in place of one for each byte.

    Doubling every exponent of the divisor squares it, so the message can be folded by ever smaller multiples.
    """
    while (length := message.bit_length()) > degree:
        scale = 1 << ((length - 1) // degree).bit_length() - 1
        high = message >> degree * scale
        message ^= high << degree * scale
        for term in lower_terms:
            message ^= high << term * scale
    return message
