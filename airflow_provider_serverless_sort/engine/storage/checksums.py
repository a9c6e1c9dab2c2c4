"""Checksums, so that a flipped bit is noticed before anything uses it.

Data that stays in scratch gets XXH3, which is fastest. Object stores check CRC-32 or MD5. Data on its way
from scratch to the output gets CRC-32 too, since the CRCs of slices can be combined.
"""

import base64
from collections.abc import Callable, Iterable
from typing import TypeVar

import xxhash
from isal import isal_zlib

from ..errors import DamagedScratch, InputChanged, NotFound

_Result = TypeVar("_Result")
_DIGEST_BYTES = 8
_BLOCK_BYTES = 256 * 1024


def checksum(buffers: Iterable[bytes | memoryview]) -> int:
    """Returns the XXH3 of the buffers laid end to end, cut to 63 bits so that it fits an int64."""
    digest = xxhash.xxh3_64()
    for buffer in buffers:
        digest.update(buffer)
    return digest.intdigest() >> 1


def with_checksum(data: bytes) -> bytes:
    return data + xxhash.xxh3_64_digest(data)


def verified(stored: bytes, path: str) -> bytes:
    """Returns the data that `with_checksum` was given. Raises DamagedScratch if it has changed since."""
    data = stored[:-_DIGEST_BYTES]
    if xxhash.xxh3_64_digest(data) != stored[-_DIGEST_BYTES:]:
        raise DamagedScratch(path)
    return data


class BlockChecksums:
    """A checksum for each block of a stream, so that any range of it can be verified later."""

    def __init__(self) -> None:
        self._finished = bytearray()
        self._digest = xxhash.xxh3_64()
        self._filled = 0

    def update(self, data: bytes | memoryview) -> None:
        view = memoryview(data)
        while view:
            taken = view[: _BLOCK_BYTES - self._filled]
            self._digest.update(taken)
            self._filled += len(taken)
            view = view[len(taken) :]
            if self._filled == _BLOCK_BYTES:
                self._finished += self._digest.digest()
                self._digest.reset()
                self._filled = 0

    def digests(self) -> bytes:
        return bytes(self._finished) + (self._digest.digest() if self._filled else b"")


def verify_range(
    data: memoryview, start: int, digests: bytes, read: Callable[[int, int], bytes], path: str
) -> None:
    """Checks `data`, which lies at `start` of a stream with these `BlockChecksums.digests`.

    `read(offset, size)` fetches the rest of its first and last blocks, cut short by the stream's end.
    """
    first_block, before = divmod(start, _BLOCK_BYTES)
    end = start + len(data)
    found = BlockChecksums()
    for part in (read(start - before, before), data, read(end, -end % _BLOCK_BYTES)):
        found.update(part)
    if not digests.startswith(found.digests(), first_block * _DIGEST_BYTES):
        raise DamagedScratch(path)


def read_verified(path: str, read: Callable[[], _Result]) -> _Result:
    """Calls `read`, and once more if it raises DamagedScratch, since the damage may have been in transit.

    A file that is missing or too short also raises DamagedScratch.
    """
    try:
        try:
            return read()
        except DamagedScratch:
            return read()
    except (NotFound, InputChanged):
        raise DamagedScratch(path) from None


def crc32(buffers: Iterable[bytes | memoryview], before: int = 0) -> int:
    """Returns the CRC-32 of these buffers, following bytes whose CRC-32 is `before`."""
    for buffer in buffers:
        before = isal_zlib.crc32(buffer, before)
    return before


def joined_crc32(slices: Iterable[tuple[int, int]]) -> int:
    """Returns the CRC-32 of slices laid end to end, from the `(crc32, size)` of each."""
    joined = 0
    for crc, size in slices:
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
