"""The end of a Parquet file. The numbers are the field ids of parquet.thrift."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from . import thrift
from .thrift import I32, I64, LIST, STRUCT, TRUE, Items, Struct

MAGIC = b"PAR1"
#: The footer's length and the magic.
TAIL = 8

# FileMetaData
VERSION, SCHEMA, ROWS, ROW_GROUPS, KEY_VALUES, CREATED_BY, COLUMN_ORDERS = range(1, 8)
# RowGroup
_COLUMNS, GROUP_ROWS, _SORTING, _GROUP_OFFSET, _ORDINAL = 1, 3, 4, 5, 7
# ColumnChunk and its ColumnMetaData
_CHUNK_OFFSET, _CHUNK = 2, 3
_TYPE, _PATH, _STATISTICS = 1, 3, 12
_PAGE_OFFSETS = (9, 10, 11)
# Type
INT32, INT64, INT96, BYTES, FIXED_BYTES = 1, 2, 3, 6, 7
# CompressionCodec
CODEC_NAMES = {0: "none", 1: "snappy", 2: "gzip", 4: "brotli", 6: "zstd", 7: "lz4"}


def framed(footer: bytes) -> bytes:
    return footer + len(footer).to_bytes(4, "little") + MAGIC


def footer_size(end: bytes | memoryview) -> int:
    """The length of the footer of a file that ends in these bytes."""
    return int.from_bytes(end[-TAIL:-4], "little")


def split(file: memoryview) -> tuple[memoryview, Struct]:
    """A whole file's pages and its footer."""
    start = len(file) - TAIL - footer_size(file)
    return file[len(MAGIC) : start], thrift.decode(bytes(file[start:-TAIL]))


def as_metadata(footer: bytes) -> Any:
    """The footer as PyArrow's `FileMetaData`."""
    return pq.read_metadata(pa.BufferReader(MAGIC + framed(footer)))


def shift(group: Struct, distance: int) -> None:
    """Moves a row group within its file."""
    chunks = group[_COLUMNS]
    places = [(group, _GROUP_OFFSET), *((chunk, _CHUNK_OFFSET) for chunk in chunks)]
    places += [(chunk[_CHUNK], number) for chunk in chunks for number in _PAGE_OFFSETS]
    for struct, number in places:
        if struct.get(number):
            struct[number] += distance
    group.pop(_ORDINAL, None)


def label(group: Struct, leaf: int, path: Sequence[bytes], int96: bool, ordered: bool) -> None:
    """Gives a column chunk its real name and type. A type with no order must have no statistics."""
    chunk = group[_COLUMNS][leaf][_CHUNK]
    chunk[_PATH][:] = path
    if int96:
        chunk[_TYPE] = INT96
    if not ordered:
        chunk.pop(_STATISTICS, None)


def declare_order(group: Struct, leaves: Sequence[tuple[int, bool, bool]]) -> None:
    """Says by which columns the row group is sorted: (leaf, descending, nulls first) for each."""
    columns = [Struct((1, I32, leaf), (2, TRUE, down), (3, TRUE, first)) for leaf, down, first in leaves]
    if columns:
        group.put(_SORTING, LIST, Items(STRUCT, columns))


def with_groups(footer: Struct, groups: Sequence[bytes] = (), rows: int = 0) -> bytes:
    """The footer for a file of these encoded row groups. Decoded, they would take thirty times the memory."""
    whole = footer.only(footer)
    whole.put(ROW_GROUPS, LIST, Items(STRUCT, groups))
    whole.put(ROWS, I64, rows)
    return thrift.encode(whole)


def merged(footers: Sequence[tuple[int, bytes]]) -> bytes:
    """One footer for (size of the pages, footer) pairs of one schema, whose pages lie end to end."""
    groups: list[bytes] = []
    distance = rows = 0
    for size, encoded in footers:
        footer = thrift.decode(encoded)
        for group in footer[ROW_GROUPS]:
            shift(group, distance)
            groups.append(thrift.encode(group))
            rows += group[GROUP_ROWS]
        distance += size
    return with_groups(footer, groups, rows)
