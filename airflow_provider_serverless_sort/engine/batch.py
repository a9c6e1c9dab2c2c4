"""Records and their keys as arrays, the form in which formats hand them to the shuffle."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]

#: Kernels load and store whole vectors, so a buffer has this many spare bytes after its last value.
PAD = 64

#: Every key column starts with a byte below this one, unless its value is missing.
MISSING = 0xFF
#: Under `nulls_first`, a missing value starts with this byte, and every other with a higher one.
MISSING_FIRST = 0


def padded(size: int) -> Bytes:
    """An uninitialised buffer for `size` bytes. Pages that are never touched cost nothing."""
    return np.empty(size + PAD, np.uint8)


@dataclass(frozen=True, slots=True)
class Spans:
    """Byte strings in one buffer: value i is `data[starts[i]:ends[i]]`. `data` ends in PAD spare bytes."""

    data: Bytes
    starts: Ints
    ends: Ints

    @classmethod
    def packed(cls, data: Bytes, offsets: Ints) -> Self:
        """Values that lie end to end, as in an Arrow array. Copies `data` only if it lacks the padding."""
        size = int(offsets[-1])
        if len(data) < size + PAD:
            data = np.concatenate([data[:size], np.zeros(PAD, np.uint8)])
        return cls(data, offsets[:-1], offsets[1:])

    @classmethod
    def of(cls, values: Sequence[bytes | memoryview]) -> Self:
        offsets = np.zeros(len(values) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, values), np.int64, len(values)), out=offsets[1:])
        return cls.packed(np.frombuffer(b"".join([*values, bytes(PAD)]), np.uint8), offsets)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> bytes:
        return self.data[self.starts[index] : self.ends[index]].tobytes()

    def cut(self, start: int, end: int) -> "Spans":
        """The values from index `start` up to `end`, in the same buffer."""
        return Spans(self.data, self.starts[start:end], self.ends[start:end])

    def chosen(self, rows: NDArray[Any]) -> "Spans":
        """The values with these indexes, in the same buffer."""
        return Spans(self.data, self.starts[rows], self.ends[rows])

    @property
    def extent(self) -> int:
        """Bytes from the first value's start to the last one's end. Values are in buffer order."""
        return int(self.ends[-1] - self.starts[0]) if len(self) else 0

    @property
    def joined(self) -> memoryview:
        """All the values as one view, for spans that lie end to end."""
        return self.data[self.starts[0] : self.ends[-1]].data if len(self) else memoryview(b"")


@dataclass(frozen=True, slots=True)
class PartitionBlock(Spans):
    """Sorted records that all belong to one partition."""

    #: The value of each of the partition's columns, before any escaping. None stands for null.
    partition: tuple[str | None, ...]
    #: The block that these records are cut from, and the index there of the first.
    whole: Spans
    first: int


@dataclass(frozen=True, slots=True)
class Batch:
    """Consecutive records of the input. Its buffers may be reused for the next batch.

    Keys order as their bytes do, and no key is a prefix of another. Record i is at input position
    `base + records.starts[i]`, or `base + i` if `numbered`. Positions rise through the input, and break ties
    between equal keys.
    """

    keys: Spans
    records: Spans
    base: int
    numbered: bool = False

    def __len__(self) -> int:
        return len(self.records)

    def positions(self, rows: Ints) -> Ints:
        """The input positions of the records with these indexes."""
        return self.base + (rows if self.numbered else self.records.starts[rows])
