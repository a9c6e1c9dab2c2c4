"""BGZF: gzip in blocks of at most 64 KB that each state their size, so that tabix can seek to one."""

import struct
import zlib

#: A gzip header with one extra field, `BC`. Its value follows: the block's size less one.
_HEADER = bytes.fromhex("1f8b 08 04 00000000 00 ff 0600 4243 0200")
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
