"""The file-like object from which the SDK reads an upload."""

import io
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from .store import MB, Buffer, byte_views

_SHORT_BUFFER = MB // 16


class RequestBody:
    """A request body made of buffers. Reads return views, so the bytes reach the socket uncopied."""

    def __init__(self, data: Buffer | Sequence[Buffer] | Iterator[Buffer]) -> None:
        self.views = list(byte_views(data))
        self._starts = [0, *accumulate(map(len, self.views))]
        self._position = 0

    def __len__(self) -> int:
        return self._starts[-1]

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, len(self))[whence]
        return self._position

    def take(self, size: int) -> list[memoryview]:
        """Returns the next `size` bytes, or as many as are left."""
        taken = []
        end = min(self._position + size, len(self))
        while self._position < end:
            index = bisect_right(self._starts, self._position) - 1
            start = self._starts[index]
            taken.append(self.views[index][self._position - start : end - start])
            self._position += len(taken[-1])
        return taken

    def read(self, size: int = -1) -> bytes | memoryview:
        """Returns up to 1 MB of a long buffer uncopied, even past `size`, or `size` bytes of short ones."""
        if size < 0:
            return b"".join(self.take(len(self)))
        index = bisect_right(self._starts, self._position)
        rest = self._starts[index] - self._position if index < len(self._starts) else 0
        taken = self.take(min(rest, MB) if rest >= _SHORT_BUFFER else size)
        return taken[0] if len(taken) == 1 else b"".join(taken)
