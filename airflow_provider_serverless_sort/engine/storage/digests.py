"""CRC-32 and MD5, which object stores check. Unlike other checksums, CRCs can also be joined."""

import base64
from collections.abc import Iterable

from isal import isal_zlib


def crc32(buffers: Iterable[bytes | memoryview], before: int = 0) -> int:
    """The CRC-32 of these buffers, following bytes whose CRC-32 is `before`."""
    for buffer in buffers:
        before = isal_zlib.crc32(buffer, before)
    return before


def joined_crc32(stretches: Iterable[tuple[int, int]]) -> int:
    """The CRC-32 of stretches of bytes laid end to end, from only the CRC-32 and the size of each."""
    joined = 0
    for crc, size in stretches:
        joined = isal_zlib.crc32_combine(joined, crc, size)
    return joined


def crc32_header(buffers: Iterable[bytes | memoryview]) -> str:
    return base64.b64encode(crc32(buffers).to_bytes(4)).decode()


def md5_header(buffers: Iterable[bytes | memoryview]) -> str:
    import hashlib

    digest = hashlib.md5(usedforsecurity=False)
    for buffer in buffers:
        digest.update(buffer)
    return base64.b64encode(digest.digest()).decode()
