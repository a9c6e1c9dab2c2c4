"""Reading a Parquet file's bare columns, a few megabytes at a time however large its row groups are."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import DataError
from ...storage import Entry, Store
from .footer import MAGIC, TAIL, as_metadata, footer_size
from .schema import Schema

MB = 2**20
#: Batches of this size stay in the processor's cache while they are turned into records.
BATCH_BYTES = MB
_FIRST_BATCH_ROWS, _MOST_BATCH_ROWS = 64, 2**15
_FOOTER_GUESS = 2**16
_ENCRYPTED_MAGIC = b"PARE"


class StoredFile:
    """One version of one file."""

    def __init__(self, store: Store, entry: Entry) -> None:
        self._store, self.entry = store, entry
        self._footer = footer = self._read_footer()
        with self._naming_damage():
            self.schema = Schema.of_file(footer, as_metadata(footer).metadata or {})
            self.metadata = self.schema.bare_metadata(footer)
        self.group_rows = [self.metadata.row_group(n).num_rows for n in range(self.metadata.num_row_groups)]

    def _read_footer(self) -> bytes:
        path, size, version = self.entry.path, self.entry.size, self.entry.version
        end = self._store.read(path, max(0, size - _FOOTER_GUESS), size, version)
        if end.endswith(_ENCRYPTED_MAGIC):
            raise DataError(f"{path} is an encrypted Parquet file. Decrypt it first.")
        length = footer_size(end) + TAIL
        if not end.endswith(MAGIC) or length > size:
            raise DataError(
                f"{path} does not end as a Parquet file does. It is cut short, or in another format."
            )
        if length > len(end):
            end = self._store.read(path, size - length, size, version)
        return end[-length:-TAIL]

    @contextlib.contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except (pa.ArrowException, OSError) as error:
            reason = str(error).strip().splitlines()[0]
            raise DataError(f"{self.entry.path} is a damaged Parquet file: {reason}") from None

    def chunks(self, group: int, columns: Sequence[int] | None = None) -> list[Any]:
        """The metadata of a row group's column chunks: all, or those of some flat columns."""
        row_group = self.metadata.row_group(group)
        leaves = range(row_group.num_columns) if columns is None else map(self.schema.first_leaf, columns)
        return [row_group.column(leaf) for leaf in leaves]

    def batches(
        self,
        group: int,
        memory: int,
        columns: Sequence[int] | None = None,
        start: int = 0,
        end: int | None = None,
    ) -> Iterator[list[Any]]:
        """Rows `start` up to `end` of a row group, as arrays, through buffers of about `memory` bytes in all.

        Pages cannot be found by row, so the rows before `start` are decoded too.
        """
        rows, chunks = self.group_rows[group], self.chunks(group, columns)
        end = rows if end is None else end
        if start >= end:
            return
        names = None if columns is None else [self.schema.bare.names[column] for column in columns]
        stored, unpacked = (
            sum(c.total_compressed_size for c in chunks),
            sum(c.total_uncompressed_size for c in chunks),
        )
        most = min(_MOST_BATCH_ROWS, max(1, BATCH_BYTES * rows // max(unpacked, 1)))
        whole = self._store.remote and stored <= memory and end == rows
        buffer = max(MB // 16, min(memory // len(chunks), 16 * MB if self._store.remote else MB // 4))
        with self._naming_damage(), self._store.open(self.entry) as source:
            file = pq.ParquetFile(
                source,
                metadata=self.metadata,
                pre_buffer=whole,
                buffer_size=0 if whole else buffer,
                page_checksum_verification=True,
            )
            done = 0
            for batch in file.iter_batches(min(most, _FIRST_BATCH_ROWS), [group], names, use_threads=False):
                # A dictionary hides how large values are, so batches start small and follow what they find.
                fitting = BATCH_BYTES * len(batch) // max(batch.get_total_buffer_size(), 1)
                file.reader.set_batch_size(max(1, min(most, fitting, 32 * len(batch))))
                first, done = done, done + len(batch)
                if done > start:
                    wanted = batch[max(start - first, 0) : end - first]
                    yield wanted.columns if names is None else [wanted.column(name) for name in names]
                if done >= end:
                    return
        raise DataError(
            f"{self.entry.path} is a damaged Parquet file: row group {group} lacks some of its rows."
        )

    def table(self, group: int) -> Any:
        """A row group in the types that a user expects."""
        with self._naming_damage(), self._store.open(self.entry) as source:
            return pq.ParquetFile(source, metadata=as_metadata(self._footer)).read_row_group(group)

    def categories(self, column: int, group: int) -> Any:
        """A string column's dictionary, in which pandas keeps a categorical's categories and their order."""
        name = self.schema.bare.names[column]
        with self._naming_damage(), self._store.open(self.entry) as source:
            file = pq.ParquetFile(
                source, metadata=self.metadata, read_dictionary=[name], pre_buffer=False, buffer_size=MB
            )
            return next(file.iter_batches(1, [group], [name], use_threads=False)).column(0).dictionary
