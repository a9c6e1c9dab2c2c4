"""Checksums on what goes through scratch, so that a flipped bit is noticed before anything uses it."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import xxhash

from ..errors import DamagedScratch, InputChanged, NotFound

_Result = TypeVar("_Result")
_DIGEST_BYTES = 8


def checksum(buffers: Iterable[bytes | memoryview]) -> int:
    """XXH3 of the buffers laid end to end, cut to 63 bits so that it fits an int64."""
    digest = xxhash.xxh3_64()
    for buffer in buffers:
        digest.update(buffer)
    return digest.intdigest() >> 1


def with_checksum(data: bytes) -> bytes:
    return data + xxhash.xxh3_64_digest(data)


def verified(stored: bytes, path: str) -> bytes:
    """The data that `with_checksum` was given. Raises DamagedScratch if it has changed since."""
    data = stored[:-_DIGEST_BYTES]
    if xxhash.xxh3_64_digest(data) != stored[-_DIGEST_BYTES:]:
        raise DamagedScratch(path)
    return data


def read_verified(path: str, read: Callable[[], _Result]) -> _Result:
    """Calls `read`, which raises DamagedScratch on a wrong checksum, a second time if it does: the damage
    may have happened on the way. A file that is missing or too short is damaged too."""
    try:
        try:
            return read()
        except DamagedScratch:
            return read()
    except (NotFound, InputChanged):
        raise DamagedScratch(path) from None
