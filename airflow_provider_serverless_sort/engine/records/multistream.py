"""Readers for .bz2 and .xz files, which may hold several streams one after another.

`bz2.open` and `lzma.open` take xz's padding, or a later stream with a damaged start, for the end of the
file, and stop with no error. These readers account for every byte of the file.
"""

import bz2
import io
import lzma
from abc import abstractmethod
from typing import Any, BinaryIO

_READ_SIZE = 8 * 1024

_Decompressor = bz2.BZ2Decompressor | lzma.LZMADecompressor


class _MultistreamReader(io.RawIOBase):
    """Decompresses no more than is asked for at a time. Raises if the file is damaged or cut short."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._decompressor = self._new_decompressor()
        self._ended = False

    @abstractmethod
    def _new_decompressor(self) -> _Decompressor: ...

    @abstractmethod
    def _is_padding(self, zeros: int, at_end: bool) -> bool:
        """Whether this many zero bytes may follow a stream."""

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
                self._decompressor = self._new_decompressor()
            elif self._decompressor.needs_input:
                compressed = self._file.read(_READ_SIZE)
                if not compressed:
                    raise OSError("the file ends in the middle of a stream")
            if data := self._decompressor.decompress(compressed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
        return 0

    def _skip_padding(self, unused: bytes) -> bytes:
        """The first bytes of the next stream, or none at the end of the file."""
        zeros = 0
        rest = b""
        while not rest and (block := unused or self._file.read(_READ_SIZE)):
            rest = block.lstrip(b"\0")
            zeros += len(block) - len(rest)
            unused = b""
        if zeros and not self._is_padding(zeros, at_end=not rest):
            raise OSError(f"a stream is followed by {zeros:,} zero bytes, which are not valid padding")
        return rest


class Bz2Reader(_MultistreamReader):
    def _new_decompressor(self) -> _Decompressor:
        return bz2.BZ2Decompressor()

    def _is_padding(self, zeros: int, at_end: bool) -> bool:
        # Tools that write whole blocks, such as dd and tar, fill the last one with zeros.
        return at_end


class XzReader(_MultistreamReader):
    def _new_decompressor(self) -> _Decompressor:
        return lzma.LZMADecompressor()

    def _is_padding(self, zeros: int, at_end: bool) -> bool:
        return zeros % 4 == 0
