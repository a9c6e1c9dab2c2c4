"""The end of a Parquet file. The numbers are the field ids of parquet.thrift."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from . import thrift
from .thrift import I64, LIST, STRUCT, Items, Struct

MAGIC = b"PAR1"
#: The footer's length and the magic.
TAIL = 8

# FileMetaData
VERSION, SCHEMA, ROWS, ROW_GROUPS, KEY_VALUES, CREATED_BY, COLUMN_ORDERS = range(1, 8)
# RowGroup
GROUP_ROWS = 3
# Type
INT32, INT64, INT96, BYTES, FIXED_BYTES = 1, 2, 3, 6, 7
# CompressionCodec
CODEC_NAMES = {0: "none", 1: "snappy", 2: "gzip", 4: "brotli", 6: "zstd", 7: "lz4"}


def framed(footer: bytes) -> bytes:
    return footer + len(footer).to_bytes(4, "little") + MAGIC


def footer_size(end: bytes | memoryview) -> int:
    """The length of the footer of a file that ends in these bytes."""
    return int.from_bytes(end[-TAIL:-4], "little")


def split(file: memoryview) -> tuple[memoryview, bytes]:
    """A whole file's pages and its footer."""
    start = len(file) - TAIL - footer_size(file)
    return file[len(MAGIC) : start], bytes(file[start:-TAIL])


def as_metadata(footer: bytes) -> Any:
    """The footer as PyArrow's `FileMetaData`."""
    return pq.read_metadata(pa.BufferReader(MAGIC + framed(footer)))


def with_groups(footer: Struct, groups: Sequence[bytes] = (), rows: int = 0) -> bytes:
    """The footer for a file of these encoded row groups. Decoded, they would take thirty times the memory."""
    whole = footer.only(footer)
    whole.put(ROW_GROUPS, LIST, Items(STRUCT, groups))
    whole.put(ROWS, I64, rows)
    return thrift.encode(whole)
