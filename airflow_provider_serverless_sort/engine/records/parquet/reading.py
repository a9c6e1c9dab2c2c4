"""Reading a Parquet file's bare columns, a few megabytes at a time however large its row groups are."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import DataError
from ...storage import Entry, Store
from .contents import Contents, Encrypted
from .footer import MAGIC, TAIL, footer_size
from .selection import Damaged, Rows

MB = 2**20
#: Batches of this size stay in the processor's cache while they are turned into records.
BATCH_BYTES = MB
_FIRST_BATCH_ROWS, _MOST_BATCH_ROWS = 64, 2**15
_FOOTER_GUESS = 2**16
_ENCRYPTED_MAGIC = b"PARE"


def damage_error(path: str, reason: str) -> DataError:
    return DataError(f"{path} is a damaged Parquet file: {reason}. Restore it, or write it again.")


class StoredFile:
    """One version of one file."""

    def __init__(self, store: Store, entry: Entry) -> None:
        self._store, self.entry = store, entry
        with self._naming_damage():
            footer = self._read_footer()
            self.contents = Contents(footer, entry.size - TAIL - len(footer))
        self.schema, self.group_rows = self.contents.schema, self.contents.group_rows

    def _read_footer(self) -> bytes:
        path, size, version = self.entry.path, self.entry.size, self.entry.version
        end = self._store.read(path, max(0, size - _FOOTER_GUESS), size, version)
        if end.endswith(_ENCRYPTED_MAGIC):
            raise Encrypted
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
        except Encrypted:
            raise DataError(f"{self.entry.path} is an encrypted Parquet file. Decrypt it first.") from None
        except (Damaged, pa.ArrowException, OSError, UnicodeDecodeError) as error:
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            raise damage_error(self.entry.path, reason) from None

    def chunks(self, group: int, columns: Sequence[int] | None = None) -> Rows:
        """The metadata of a row group's column chunks: all, or those of some flat columns."""
        chunks: Rows = self.contents.chunks[group]
        return chunks if columns is None else chunks[[self.schema.first_leaf(column) for column in columns]]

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
        stored, unpacked = sum(chunks["stored"].tolist()), sum(chunks["unpacked"].tolist())
        most = min(_MOST_BATCH_ROWS, max(1, BATCH_BYTES * rows // max(unpacked, 1)))
        whole = self._store.remote and stored <= memory and end == rows
        buffer = max(MB // 16, min(memory // len(chunks), 16 * MB if self._store.remote else MB // 4))
        with self._naming_damage(), self._store.open(self.entry) as source:
            file = pq.ParquetFile(
                source,
                metadata=self.contents.bare_metadata(group),
                pre_buffer=whole,
                buffer_size=0 if whole else buffer,
                page_checksum_verification=True,
            )
            done = 0
            for batch in file.iter_batches(min(most, _FIRST_BATCH_ROWS), [0], names, use_threads=False):
                # A dictionary hides how large values are, so batches start small and follow what they find.
                fitting = BATCH_BYTES * len(batch) // max(batch.get_total_buffer_size(), 1)
                file.reader.set_batch_size(max(1, min(most, fitting, 32 * len(batch))))
                first, done = done, done + len(batch)
                batch.validate()
                if done > rows:
                    raise Damaged(f"row group {group} has more rows than its footer says")
                if done > start:
                    wanted = batch[max(start - first, 0) : end - first]
                    yield wanted.columns if names is None else [wanted.column(name) for name in names]
                if done >= end and end < rows:
                    return
            if done < end:
                raise Damaged(f"row group {group} lacks some of its rows")

    def table(self, group: int) -> Any:
        """A row group in the types that a user expects."""
        with self._naming_damage(), self._store.open(self.entry) as source:
            metadata = self.contents.metadata(group)
            table = pq.ParquetFile(source, metadata=metadata, page_checksum_verification=True).read_row_group(
                0
            )
            if len(table) != self.group_rows[group]:
                raise Damaged(f"row group {group} does not have the rows that its footer says")
            return table

    def categories(self, column: int, group: int) -> Any:
        """A string column's dictionary, in which pandas keeps a categorical's categories and their order."""
        name = self.schema.bare.names[column]
        with self._naming_damage(), self._store.open(self.entry) as source:
            file = pq.ParquetFile(
                source,
                metadata=self.contents.bare_metadata(group),
                read_dictionary=[name],
                pre_buffer=False,
                buffer_size=MB,
            )
            for batch in file.iter_batches(1, [0], [name], use_threads=False):
                return batch.column(0).dictionary
            raise Damaged(f"row group {group} lacks some of its rows")
