"""What the pages of a column chunk decode to, from their headers and, where those do not tell, their bytes.

The numbers are the field ids and enums of parquet.thrift.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ...batch import Bytes
from ...memory import MB
from .footer import BYTES, CODEC_NAMES
from .page_kernels import greatest_delta, longest_list, longest_plain
from .pyarrow_internals import DELTA_ENTRY_BYTES, DICTIONARY_ENTRY_BYTES, LONGEST_PAGE_HEADER
from .schema import TYPE, Leaf
from .selection import Damaged, Field, Selection
from .thrift import FALSE, I32, STRUCT, write_varint
from .thrift_kernels import END, MALFORMED

# PageType
_DATA, _DICTIONARY, _DATA_V2 = 0, 2, 3
# Encoding
PLAIN, PLAIN_DICTIONARY, BIT_PACKED, DELTA_LENGTH, DELTA_STRINGS, RLE_DICTIONARY = 0, 2, 4, 6, 7, 8
_HADOOP_LZ4 = 5
#: Strings that are stored in full, in a page up to this size, are taken to be of equal length.
_ORDINARY_PAGE = 2 * MB

_HEADER = Selection(
    (),
    length=Field((), STRUCT, END),
    type=Field((1,), I32),
    size=Field((2,), I32),
    stored=Field((3,), I32),
    values=Field((5, 1), I32),
    encoding=Field((5, 2), I32),
    definition_encoding=Field((5, 3), I32),
    repetition_encoding=Field((5, 4), I32),
    entries=Field((7, 1), I32),
    values_v2=Field((8, 1), I32),
    encoding_v2=Field((8, 4), I32),
    definition_bytes=Field((8, 5), I32),
    repetition_bytes=Field((8, 6), I32),
    compressed=Field((8, 7), FALSE),
)
#: Threads decompress large pages one at a time.
_large_page = threading.Lock()

#: Returns the file's bytes from one offset up to another, or up to the file's end.
Read = Callable[[int, int], bytes | memoryview]


@dataclass(frozen=True)
class Page:
    """The rows that a data page has values of, and the bytes that those take as an Arrow array."""

    first_row: int
    end_row: int
    size: int
    #: The most for one row.
    row_size: int


@dataclass
class ChunkPages:
    pages: list[Page]
    #: What PyArrow holds while it reads the chunk: the dictionary, and the largest page once decompressed.
    dictionary: int = 0
    largest: int = 0
    #: The buffer that the largest page replaces. For a moment both exist.
    outgrown: int = 0
    #: The largest page as it is stored.
    largest_stored: int = 0
    #: The same among data pages. PyArrow keeps the stored bytes of the page that it is decoding.
    largest_stored_data: int = 0
    #: Some row has at least this many bytes.
    long_row: int = 0


class PageSurvey:
    """Measures the pages of one column chunk. Raises `Damaged` for a page that cannot be decoded.

    A page that needs over `room` bytes is not decompressed, and its values are taken to be of equal size.
    """

    def __init__(self, read: Read, block: int, chunk: Any, leaf: Leaf, room: int) -> None:
        self._read, self._block = read, block
        self._chunk, self._leaf, self._room = chunk, leaf, room
        self._strings = leaf.element[TYPE] == BYTES
        self._found = ChunkPages([])
        self._rows = self._longest_entry = 0
        self._held: bytes | memoryview = b""
        self._held_at = 0

    def run(self) -> ChunkPages:
        found = self._found
        at = int(self._chunk["start"])
        left = int(self._chunk["values"])
        while left > 0:
            header = self._header(at)
            at += header["length"]
            if header["size"] > found.largest:
                found.outgrown = found.largest
                found.largest = header["size"]
            found.largest_stored = max(found.largest_stored, header["stored"])
            if header["type"] == _DICTIONARY:
                self._add_dictionary(header, at)
            elif header["type"] in (_DATA, _DATA_V2) and header["values"]:
                self._add_page(header, at)
                if self._chunk["codec"]:
                    found.largest_stored_data = max(found.largest_stored_data, header["stored"])
                left -= header["values"]
            at += header["stored"]
        return found

    def _bytes(self, at: int, size: int) -> memoryview:
        """Small reads are served from a block, which often holds the next pages too."""
        if size > self._block:
            return memoryview(self._read(at, at + size))
        if not self._held_at <= at <= self._held_at + len(self._held) - size:
            self._held, self._held_at = self._read(at, at + self._block), at
        return memoryview(self._held)[at - self._held_at :][:size]

    def _header(self, at: int) -> dict[str, int]:
        size = 256
        while (rows := _HEADER.read(self._bytes(at, size))) is None:
            size *= 16
            if size > LONGEST_PAGE_HEADER:
                raise Damaged(f"the page header at byte {at:,} cannot be decoded")
        header: dict[str, int] = dict(zip(rows.dtype.names or (), rows[0].tolist(), strict=True))
        counts = [header["size"], header["stored"]]
        if header["type"] == _DATA_V2:
            header |= {"values": header["values_v2"], "encoding": header["encoding_v2"]}
            levels = [header["definition_bytes"], header["repetition_bytes"]]
            counts += [*levels, min(counts) - sum(levels)]
        if header["type"] in (_DATA, _DATA_V2):
            counts.append(header["values"])
        if not all(0 <= count < 2**31 for count in counts):
            raise Damaged(f"the page header at byte {at:,} has an impossible size")
        return header

    def _fits(self, header: dict[str, int]) -> bool:
        return header["size"] + 2 * header["stored"] <= self._room

    @contextlib.contextmanager
    def _decompressed(self, header: dict[str, int], at: int) -> Iterator[tuple[Bytes, Bytes]]:
        """The page's repetition levels and its values."""
        with _large_page if header["size"] > _ORDINARY_PAGE else contextlib.nullcontext():
            stored = self._bytes(at, header["stored"])
            codec = int(self._chunk["codec"])
            if header["type"] == _DATA_V2:
                levels = header["repetition_bytes"] + header["definition_bytes"]
                values = _decompress(
                    stored[levels:], header["size"] - levels, codec if header["compressed"] else 0
                )
                yield np.frombuffer(stored[: header["repetition_bytes"]], np.uint8), values
                return
            values = _decompress(stored, header["size"], codec)
            repetitions = values[:0]
            if header["type"] == _DATA and self._leaf.repetitions:
                repetitions, values = _cut_levels(values, header, "repetition", self._leaf.repetitions)
            if header["type"] == _DATA and self._leaf.definitions:
                _, values = _cut_levels(values, header, "definition", self._leaf.definitions)
            yield repetitions, values

    def _add_dictionary(self, header: dict[str, int], at: int) -> None:
        entries = max(header["entries"], 1)
        self._found.dictionary = header["size"]
        if not self._strings:
            return
        self._found.dictionary += DICTIONARY_ENTRY_BYTES * entries
        self._longest_entry = header["size"] // entries
        if self._fits(header):
            with self._decompressed(header, at) as (_, values):
                self._longest_entry = longest_plain(values, 0, len(values))
        self._found.long_row = max(self._found.long_row, self._longest_entry)

    def _add_page(self, header: dict[str, int], at: int) -> None:
        count = header["values"]
        encoding = header["encoding"]
        leaf = self._leaf
        coded = encoding in (PLAIN_DICTIONARY, RLE_DICTIONARY)
        longest = 0
        if self._strings:
            longest = self._longest_entry if coded else header["size"] // count
        uneven = encoding == DELTA_STRINGS or header["size"] > _ORDINARY_PAGE
        measure_strings = self._strings and uneven and not coded
        rows, row_values = count, 1
        if (measure_strings or leaf.repetitions) and self._fits(header):
            with self._decompressed(header, at) as (repetitions, values):
                if measure_strings:
                    longest = _longest_string(values, encoding, count)
                if leaf.repetitions:
                    rows, row_values = _count_rows(repetitions, header, leaf.repetitions)
        if encoding in (DELTA_STRINGS, DELTA_LENGTH):
            self._found.largest = max(self._found.largest, header["size"] + DELTA_ENTRY_BYTES * count)
        strings = count * longest
        if not coded and encoding != DELTA_STRINGS:
            strings = min(strings, header["size"])
        size = count * leaf.value_size + strings
        # A list may go on from the page before.
        first = max(self._rows - 1, 0) if leaf.repetitions else self._rows
        self._rows += rows
        row_size = min(size, row_values * (leaf.value_size + longest))
        self._found.pages.append(Page(first, self._rows, size, row_size))
        self._found.long_row = max(self._found.long_row, longest, row_values * leaf.value_size)


def _decompress(stored: memoryview, size: int, codec: int) -> Bytes:
    if not codec or not size:
        return np.frombuffer(stored, np.uint8)
    if codec == _HADOOP_LZ4:
        blocks = _hadoop_blocks(stored) or [(stored, size)]
        if sum(length for _, length in blocks) != size:
            raise Damaged("an LZ4 page does not have the size that its header says")
        return np.concatenate([_expand(*block, "lz4_raw") for block in blocks])
    if codec not in CODEC_NAMES:
        raise Damaged(f"its compression codec, number {codec}, is not supported")
    name = "lz4_raw" if CODEC_NAMES[codec] == "lz4" else CODEC_NAMES[codec]
    return _expand(stored, size, name)


def _expand(stored: memoryview, size: int, codec: str) -> Bytes:
    """Unlike PyArrow's default allocator, the system's gives a large buffer back as soon as it is freed."""
    return np.frombuffer(pa.decompress(stored, size, codec, memory_pool=pa.system_memory_pool()), np.uint8)


def _hadoop_blocks(stored: memoryview) -> list[tuple[memoryview, int]]:
    """Each block and its size once decompressed. Empty if the page is plain LZ4, as with some writers."""
    blocks = []
    at = 0
    while at + 8 <= len(stored):
        size, length = int.from_bytes(stored[at : at + 4]), int.from_bytes(stored[at + 4 : at + 8])
        blocks.append((stored[at + 8 : at + 8 + length], size))
        at += 8 + length
    return blocks if at == len(stored) else []


def _cut_levels(page: Bytes, header: dict[str, int], kind: str, greatest: int) -> tuple[Bytes, Bytes]:
    """The levels that a page of the first format starts with, and the rest of it."""
    if header[f"{kind}_encoding"] == BIT_PACKED:
        end = (header["values"] * greatest.bit_length() + 7) // 8
        return page[:end], page[end:]
    end = 4 + int.from_bytes(page[:4].tobytes(), "little")
    return page[4:end], page[end:]


def _count_rows(levels: Bytes, header: dict[str, int], greatest: int) -> tuple[int, int]:
    """How many rows start in a page, and the most values that one row has there."""
    cursor, rows = np.zeros(1, np.int64), np.zeros(1, np.int64)
    if header["repetition_encoding"] == BIT_PACKED:
        # The deprecated encoding is one bit-packed run with no header.
        run = bytearray()
        write_varint(run, (header["values"] + 7) // 8 << 1 | 1)
        levels = np.append(np.frombuffer(run, np.uint8), levels)
    longest = longest_list(levels, cursor, len(levels), greatest.bit_length(), header["values"], rows)
    if longest == MALFORMED:
        raise Damaged("the repetition levels of a page cannot be decoded")
    return int(rows[0]), longest


def _longest_string(values: Bytes, encoding: int, count: int) -> int:
    """For DELTA_BYTE_ARRAY it is an upper bound: the longest shared prefix and the longest suffix."""
    if encoding == PLAIN or not len(values):
        return longest_plain(values, 0, len(values))
    cursor = np.zeros(1, np.int64)
    streams = 2 if encoding == DELTA_STRINGS else 1
    lengths = [greatest_delta(values, cursor, len(values), count) for _ in range(streams)]
    if MALFORMED in lengths:
        raise Damaged("the string lengths of a page cannot be decoded")
    return sum(lengths)
