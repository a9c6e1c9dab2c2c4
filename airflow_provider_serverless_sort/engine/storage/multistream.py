"""Readers for .bz2, .xz and .zst files, which may hold several streams one after another.

`bz2.open` and `lzma.open` take xz's padding, or a later stream with a damaged start, for the end of the
file, and stop with no error. These readers account for every byte of the file, and can limit their memory.
"""

import bz2
import io
import lzma
import sys
from abc import abstractmethod
from contextlib import suppress
from importlib import import_module
from typing import Any, BinaryIO

ZSTD_MODULE = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"

#: The header that says how much memory a stream needs lies within this many bytes of its start.
_HEADER_BYTES = 2048
#: No xz or zstd stream can ask for this much.
_UNLIMITED = 2**33
_LARGEST_ZSTD_WINDOW_LOG = 31


class OverMemoryLimit(Exception):
    """A stream needs more memory than its reader was given. `enough` bytes would do."""

    def __init__(self, enough: int) -> None:
        self.enough = enough


class MultistreamReader(io.RawIOBase):
    """Decompresses no more than is asked for at a time. Raises if the file is damaged or cut short.

    A decoder touches only as much of its window as it has output. So a stream whose window exceeds `memory`
    is still read, and raises OverMemoryLimit only if its output does too.
    """

    _read_size = 8 * 1024

    def __init__(self, file: BinaryIO, memory: int | None) -> None:
        self._file = file
        self._memory = memory or _UNLIMITED
        self._ended = False
        self._start_stream()

    def _start_stream(self) -> None:
        self._decompressor = self._new_decompressor(self._memory)
        #: The stream's first compressed bytes.
        self._header = b""
        self._bytes_out = 0
        #: The memory that the stream's whole window takes, if that is over the limit.
        self._needed: int | None = None

    @abstractmethod
    def _new_decompressor(self, memory: int) -> Any: ...

    def _is_padding(self, zeros: int, at_end: bool) -> bool:
        """Whether this many zero bytes may follow a stream."""
        return False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while len(buffer) and not self._ended:
            compressed = b""
            if self._decompressor.eof:
                compressed = self._skip_padding(self._decompressor.unused_data)
                if not compressed:
                    self._ended = True
                    break
                self._start_stream()
            elif self._decompressor.needs_input:
                compressed = self._file.read(self._read_size)
                if not compressed:
                    raise OSError("the file ends in the middle of a stream")
            if data := self._decompress(compressed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
        return 0

    def _decompress(self, compressed: bytes, size: int) -> bytes:
        size = min(size, self._memory // 16)  # One call passes the limit by little.
        earlier = self._header
        self._header += compressed[: _HEADER_BYTES - len(earlier)]
        try:
            data: bytes = self._decompressor.decompress(compressed, size)
        except Exception as error:
            # Neither library has an exception class or a code for this.
            if "memory" not in str(error).lower() or not (needed := self._enough_memory()):
                raise
            if self._bytes_out or len(earlier) == _HEADER_BYTES:
                raise OverMemoryLimit(needed) from None  # A later xz block: too late to start again.
            self._needed = needed
            self._decompressor = self._new_decompressor(_UNLIMITED)
            data = self._decompressor.decompress(earlier + compressed, size)
        self._bytes_out += len(data)
        if self._needed and self._bytes_out > self._memory:
            raise OverMemoryLimit(self._needed)
        return data

    def _enough_memory(self) -> int | None:
        """Returns a larger limit under which the current stream starts, or None if there is none."""
        memory = self._memory
        while memory < _UNLIMITED:
            memory += memory // 4
            with suppress(Exception):
                self._new_decompressor(memory).decompress(self._header, 1)
                return memory
        return None

    def _skip_padding(self, unused: bytes) -> bytes:
        """Returns the first bytes of the next stream, or none at the end of the file."""
        zeros = 0
        rest = b""
        while not rest and (block := unused or self._file.read(self._read_size)):
            rest = block.lstrip(b"\0")
            zeros += len(block) - len(rest)
            unused = b""
        if zeros and not self._is_padding(zeros, at_end=not rest):
            raise OSError(f"a stream is followed by {zeros:,} zero bytes, which are not valid padding")
        return rest


class Bz2Reader(MultistreamReader):
    def _new_decompressor(self, memory: int) -> Any:
        return bz2.BZ2Decompressor()  # It never needs over 4 MB.

    def _is_padding(self, zeros: int, at_end: bool) -> bool:
        # Tools that write whole blocks, such as dd and tar, fill the last one with zeros.
        return at_end


class XzReader(MultistreamReader):
    def _new_decompressor(self, memory: int) -> Any:
        return lzma.LZMADecompressor(memlimit=memory)

    def _is_padding(self, zeros: int, at_end: bool) -> bool:
        return zeros % 4 == 0


class ZstdReader(MultistreamReader):
    _read_size = 128 * 1024

    def _new_decompressor(self, memory: int) -> Any:
        zstd = import_module(ZSTD_MODULE)
        window_log = min(memory.bit_length() - 1, _LARGEST_ZSTD_WINDOW_LOG)
        return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: window_log})
