"""The checksum that `validate` takes of each batch."""

import zlib

import numpy as np

from ..batch import Spans
from ..native import kernel
from ..native.primitives import load

_ALL = 0xFFFFFFFF
#: For each count of zero bytes that follow it, from 0 to 7, what each byte adds to a CRC-32.
_CRC = np.array(
    [~zlib.crc32(bytes([byte]) + bytes(zeros), _ALL) & _ALL for zeros in range(8) for byte in range(256)]
)


@kernel
def crc_sum(records: Spans, count: int) -> int:
    """The sum of the records' CRC-32s, taking eight bytes a step."""
    total = 0
    for row in range(count):
        crc, at, end = _ALL, records.starts[row], records.ends[row]
        while at + 8 <= end:
            word, crc, at = load(records.data, at) ^ crc, 0, at + 8
            crc = _CRC[1792 + (word & 255)] ^ _CRC[1536 + (word >> 8 & 255)] ^ _CRC[1280 + (word >> 16 & 255)]
            crc ^= _CRC[1024 + (word >> 24 & 255)] ^ _CRC[768 + (word >> 32 & 255)]
            crc ^= _CRC[512 + (word >> 40 & 255)] ^ _CRC[256 + (word >> 48 & 255)] ^ _CRC[word >> 56 & 255]
        while at < end:
            crc, at = _CRC[(crc ^ records.data[at]) & 255] ^ crc >> 8, at + 1
        total += crc ^ _ALL
    return total
