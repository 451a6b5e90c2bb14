"""Frames on a byte stream: a body and its CRC-16, COBS-encoded and ended by a zero byte."""

import binascii

from cobs import cobs

END = b"\0"
OVERHEAD = 4
"""Bytes around a body of up to 251."""


def checksum(data: bytes) -> int:
    return binascii.crc_hqx(data, 0xFFFF)


def encode(body: bytes) -> bytes:
    return bytes(cobs.encode(body + checksum(body).to_bytes(2, "little"))) + END


def decode(frame: bytes) -> bytes | None:
    """The body of a frame given without its zero, or None if it is damaged."""
    try:
        raw = bytes(cobs.decode(frame))
    except cobs.DecodeError:
        return None
    body = raw[:-2]
    return body if body and raw[-2:] == checksum(body).to_bytes(2, "little") else None
