"""Measures a decompressed page without decoding its values. No kernel reads past `end`."""

from ...batch import Bytes, Ints
from ...native import inlined, kernel
from .thrift_kernels import MALFORMED, read_varint, read_zigzag


@inlined
def _bits(data: Bytes, start: int, first: int, width: int) -> int:
    """The number in `width` bits, up to 32, that begin `first` bits after the byte `start`."""
    word = 0
    for byte in range(((first & 7) + width + 7) >> 3):
        word |= (0 + data[start + (first >> 3) + byte]) << 8 * byte
    return (word >> (first & 7)) & ((1 << width) - 1)


@kernel
def longest_plain(data: Bytes, at: int, end: int) -> int:
    """The length of the longest string, where each follows its length in 4 bytes."""
    longest = 0
    while at + 4 <= end:
        length = _bits(data, at, 0, 32)
        at += 4 + length
        if at <= end:
            longest = max(longest, length)
    return longest


@kernel
def greatest_delta(data: Bytes, cursor: Ints, end: int, most: int) -> int:
    """The greatest of up to `most` DELTA_BINARY_PACKED lengths at `cursor[0]`, which it moves past them."""
    block = read_varint(data, cursor, end)
    miniblocks = read_varint(data, cursor, end)
    left = read_varint(data, cursor, end) - 1
    value = read_zigzag(data, cursor, end) & 0xFFFFFFFF
    if not (0 < miniblocks <= block < 2**31 and left < most):
        return MALFORMED
    greatest = value
    while left > 0:
        least_delta = read_zigzag(data, cursor, end)
        widths = cursor[0]
        cursor[0] += miniblocks
        for miniblock in range(miniblocks):
            if left <= 0:
                break
            if cursor[0] > end:
                return MALFORMED
            width = 0 + data[widths + miniblock]
            count = min(left, block // miniblocks)
            if width > 32 or cursor[0] + (count * width + 7) // 8 > end:
                return MALFORMED
            for index in range(count):
                value = (value + least_delta + _bits(data, cursor[0], index * width, width)) & 0xFFFFFFFF
                greatest = max(greatest, value)
            cursor[0] += block // miniblocks * width // 8
            left -= count
    return greatest


@kernel
def longest_list(data: Bytes, cursor: Ints, end: int, width: int, count: int, rows: Ints) -> int:
    """The most values in one row, from `count` repetition levels. Adds the rows that start to `rows[0]`.

    The levels are in Parquet's hybrid of runs and bit-packing, and a level of 0 starts a row.
    """
    longest = 0
    current = 0
    while count > 0:
        header = read_varint(data, cursor, end)
        if not 1 < header < 2**32:
            return MALFORMED
        packed = header & 1
        levels = min(count, (header >> 1) * 8 if packed else header >> 1)
        start = cursor[0]
        cursor[0] += (levels * width + 7) // 8 if packed else 1
        if cursor[0] > end:
            return MALFORMED
        if packed:
            for index in range(levels):
                if not _bits(data, start, index * width, width):
                    rows[0] += 1
                    current = 0
                current += 1
                longest = max(longest, current)
        elif data[start]:
            current += levels
        else:
            rows[0] += levels
            current = 1
        longest = max(longest, current)
        count -= levels
    return longest
