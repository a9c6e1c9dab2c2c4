"""Every use of a PyArrow name or behaviour that PyArrow does not document."""

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...memory import MB

#: Early versions of parquet-mr understated a column chunk's size, so PyArrow may read this far past one.
READ_PAST_CHUNK = 100
#: PyArrow refuses longer page headers.
LONGEST_PAGE_HEADER = 16 * MB
#: What PyArrow's reader holds for each string of a dictionary (a pointer and a length), and for each string
#: of a delta-coded page (two lengths).
DICTIONARY_ENTRY_BYTES, DELTA_ENTRY_BYTES = 16, 8


def open_with_metadata(source: Any, metadata: Any, **options: Any) -> Any:
    """Returns a `ParquetFile` that reads the source's pages as `metadata` describes them.

    PyArrow never compares that with the file's own footer. It may leave out row groups, give the columns
    other names and annotations, and count more rows than the pages have.
    """
    return pq.ParquetFile(source, metadata=metadata, page_checksum_verification=True, **options)


def resize_batches(file: Any, rows: int) -> None:
    """Sets the size of the next batches of an `iter_batches` that is under way."""
    file.reader.set_batch_size(rows)


def override_fields(struct: bytes, fields: bytes) -> bytes:
    """Replaces fields of an encoded Thrift struct without decoding it. `fields` is from `thrift.appended`.

    They are appended, and PyArrow keeps the last of a field that is repeated, even a list.
    """
    return struct[:-1] + fields


def stored_dictionary(source: Any, metadata: Any, column: str) -> Any:
    """Returns a column's dictionary in the first row group, or None if that has no rows.

    A batch of one row comes with the whole dictionary page, in order and with unused entries.
    """
    file = open_with_metadata(source, metadata, read_dictionary=[column], pre_buffer=False, buffer_size=MB)
    for batch in file.iter_batches(1, [0], [column], use_threads=False):
        return batch.column(0).dictionary
    return None


def with_dictionary(column: Any, entries: Any) -> Any:
    """Returns a chunked column as an array that PyArrow writes with `entries` first in its dictionary page.

    PyArrow numbers values as it first meets them, and writes a dictionary as it is, with unused entries.
    """
    return pa.concat_arrays([entries, *column.chunks]).dictionary_encode()[len(entries) :]
