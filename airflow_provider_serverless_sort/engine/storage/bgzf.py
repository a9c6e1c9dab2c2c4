"""BGZF: gzip in blocks of at most 64 KB that each state their size, so that tabix can seek to one."""

import io
import re
import struct
import zlib
from typing import Any, BinaryIO

from ..errors import DataError

#: A gzip header with one extra field, `BC`. Its value follows: the block's size less one.
_HEADER = bytes.fromhex("1f8b 08 04 00000000 00 ff 0600 4243 0200")
#: That header from any writer, whose time, flags and system may differ.
_ANY_HEADER = re.compile(re.escape(_HEADER[:4]) + b".{6}" + re.escape(_HEADER[10:]) + b"(..)", re.DOTALL)
_LARGEST_BLOCK = 2**16
#: The data in one block. Even if it does not compress, the block then stays within 64 KB.
_BLOCK_DATA = 0xFF00
_RAW_DEFLATE = -zlib.MAX_WBITS


def _block(data: bytes | memoryview, deflated: bytes) -> bytes:
    trailer = struct.pack("<II", zlib.crc32(data), len(data))
    size = len(_HEADER) + 2 + len(deflated) + len(trailer)
    return b"".join([_HEADER, struct.pack("<H", size - 1), deflated, trailer])


#: The empty block that ends a file. Readers may stop at the first, so there must be no other.
EOF_BLOCK = _block(b"", b"\x03\x00")


def compress(data: bytes | memoryview) -> bytes:
    """Returns blocks that hold `data`, without `EOF_BLOCK`. No data gives no blocks."""
    view = memoryview(data)
    pieces = (view[start : start + _BLOCK_DATA] for start in range(0, len(view), _BLOCK_DATA))
    return b"".join(_block(piece, _deflated(piece)) for piece in pieces)


def _deflated(data: memoryview) -> bytes:
    from isal import isal_zlib

    packed = isal_zlib.compress(data, wbits=_RAW_DEFLATE)
    return packed if len(packed) <= _BLOCK_DATA else zlib.compress(data, level=0, wbits=_RAW_DEFLATE)


def is_bgzf(head: bytes) -> bool:
    return bool(_ANY_HEADER.match(head))


class EndChecker(io.RawIOBase):
    """Passes on a BGZF file's bytes, and raises DataError if the last of them are a block of data.

    A file that is cut between two blocks is still valid gzip. Only the missing `EOF_BLOCK` shows the loss.
    """

    def __init__(self, file: BinaryIO, path: str) -> None:
        self._file = file
        self._path = path
        self._tail = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        if not data and _ends_with_data_block(self._tail):
            raise DataError(
                f"{self._path} is cut short: it is BGZF, and lacks the end-of-file block. Copy it again. "
                "If you know that it is whole, decompress it with gzip and compress it anew."
            )
        self._tail = (self._tail + data[-_LARGEST_BLOCK:])[-_LARGEST_BLOCK:]
        buffer[: len(data)] = data
        return len(data)


def _ends_with_data_block(tail: bytes) -> bool:
    """False also where plain gzip follows the blocks, as after `cat a.bgz b.gz`."""
    ends = (header.start() + int.from_bytes(header[1], "little") + 1 for header in _ANY_HEADER.finditer(tail))
    data_size = int.from_bytes(tail[-4:], "little")
    return data_size > 0 and len(tail) in ends
