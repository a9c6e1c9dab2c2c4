"""A piece is one window's share of one run. It is stored as it is, or as LZ4 where that saves time."""

import time
from typing import NamedTuple

import cramjam
import numpy as np

from ..batch import PAD, Bytes, Ints, padded
from ..errors import StorageError
from ..storage import Store

#: Compressing is first tried on about this many bytes, and never on a larger piece than that.
_TRIAL, _LARGEST = 2**18, 2**25
#: Decompressing adds about a quarter to the time of compressing.
_ROUND_TRIP = 1.25
#: Past this many bytes, a write is taken to cost at least a fast disk's seconds a byte. The page cache hides
#: the rest of its price, which is paid in write-back and in memory that the output then lacks.
_CACHED_BYTES, _DISK_SECONDS = 2**27, 1e-9


class Piece(NamedTuple):
    path: str
    start: int
    #: Its bytes in the run, which are fewer than `size` only if it is compressed.
    stored: int
    size: int


def damaged() -> StorageError:
    return StorageError("A run in the scratch folder is damaged. Run the job again with a new job_id.")


def read_piece(store: Store, piece: Piece, target: memoryview) -> None:
    if piece.stored == piece.size:
        store.read_into(piece.path, piece.start, target)
        return
    stored = np.empty(piece.stored, np.uint8)
    store.read_into(piece.path, piece.start, stored.data)
    try:
        if cramjam.lz4.decompress_block_into(stored.data, target, output_len=piece.size) != piece.size:
            raise damaged()
    except cramjam.DecompressionError:
        raise damaged() from None


class Packer:
    """Compresses a run if, at the speeds measured so far, that is quicker than writing the bytes it saves.

    The page cache usually takes bytes faster than LZ4 does. An object store does not, nor does a disk that
    has fallen behind. A mapper's first run is always written as it is, to measure by.
    """

    def __init__(self) -> None:
        self._write_seconds, self._written = 0.0, 0
        #: For each byte given to LZ4: the seconds that it takes, and the share that it saves.
        self._trial: tuple[float, float] | None = None
        self._buffer = padded(0)

    def note_write(self, size: int, seconds: float) -> None:
        self._write_seconds = ((self._write_seconds or seconds / size) + seconds / size) / 2
        self._written += size
        if self._written > _CACHED_BYTES:
            self._write_seconds = max(self._write_seconds, _DISK_SECONDS)

    def pack(self, pages: list[memoryview], offsets: Ints) -> tuple[list[memoryview], Ints]:
        """What to write for a run's pages, and each piece's offset in that."""
        if not self._write_seconds or not self._pays(pages):
            return pages, offsets
        # LZ4 wants room for its worst case, which is a little over what it is given.
        room = int(offsets[-1]) + _LARGEST // 64
        self._buffer = buffer = self._buffer if len(self._buffer) >= room + PAD else padded(room)
        remaining, stored = iter(pages), [0]
        for size in np.diff(offsets).tolist():
            own: list[memoryview] = []
            while size:
                own.append(next(remaining))
                size -= len(own[-1])
            stored.append(stored[-1] + _compress(b"".join(own), buffer[stored[-1] :]))
        return [buffer[: stored[-1]].data], np.array(stored)

    def _pays(self, pages: list[memoryview]) -> bool:
        if self._trial is None:
            text = b"".join(pages[:: max(1, len(pages) * len(pages[0]) // _TRIAL)])[:_TRIAL]
            target, started = np.ones(2 * _TRIAL, np.uint8), time.thread_time()
            saved = 1 - _compress(text, target) / len(text)
            self._trial = (time.thread_time() - started) / len(text), saved
        seconds, saved = self._trial
        return _ROUND_TRIP * seconds < saved * self._write_seconds


def _compress(text: bytes, target: Bytes) -> int:
    """Writes the compressed text, or the text itself if that is no longer, and gives the size."""
    if 0 < len(text) <= _LARGEST:
        size: int = cramjam.lz4.compress_block_into(text, target.data, store_size=False)
        if size < len(text):
            return size
    target[: len(text)] = np.frombuffer(text, np.uint8)
    return len(text)
