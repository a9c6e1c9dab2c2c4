"""Reading a Parquet file's bare columns, a few megabytes at a time however large its row groups are."""

import contextlib
import functools
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import DataError
from ...memory import MB
from ...storage import Entry, Store
from .arrays import LARGE_BUFFER, release_freed_memory
from .budget import ParquetBudget
from .contents import Contents, Encrypted
from .footer import MAGIC, TAIL, footer_size
from .footprint import FooterBounds, Footprint, LeafSizes
from .pages import ChunkPages, PageSurvey, Read
from .pyarrow_internals import READ_PAST_CHUNK, open_with_metadata, resize_batches, stored_dictionary
from .schema import Schema
from .selection import Damaged
from .small_groups import stretches

#: Batches of this size stay in the processor's cache while they are turned into records.
BATCH_BYTES = MB
MOST_BATCH_ROWS = 2**15
_FIRST_BATCH_ROWS = 64
_FOOTER_GUESS = 2**16
_ENCRYPTED_MAGIC = b"PARE"
_SMALLEST_BUFFER = 16 * 1024
#: A survey of pages fetches this much at a time from an object store.
_SURVEY_BLOCK = 256 * 1024
#: A refusal allows for row groups that are this much heavier than the one that caused it.
_MARGIN = 1.25


@dataclass(frozen=True)
class ReadLimits:
    #: The bytes that reading may take in all, and the most to fetch at a time.
    memory: int
    fetch: int


class TooLarge(Exception):
    """A row group cannot be read within the limit."""

    def __init__(self, place: str, needed: int, long_row: int) -> None:
        super().__init__(f"{place}: reading its pages takes about {needed / MB:,.0f} MB")
        self.needed, self.long_row = needed, long_row


@contextlib.contextmanager
def naming_memory(
    budget: ParquetBudget, share: Callable[[ParquetBudget], int] = lambda budget: budget.reader
) -> Iterator[None]:
    """Turns `TooLarge` into an error that names a `worker_memory` whose `share` is large enough."""
    try:
        yield
    except TooLarge as error:
        needed, row = _MARGIN * error.needed, _MARGIN * error.long_row
        raise budget.refusal(
            str(error), lambda one: share(one) >= needed and one.longest_row >= row
        ) from None


def damage_error(path: str, reason: str) -> DataError:
    return DataError(f"{path} is a damaged Parquet file: {reason}. Restore it, or write it again.")


class StoredFile:
    """One version of a Parquet file. Its methods raise DataError, with its name, if it is damaged.

    With `joins_groups`, a stretch of tiny row groups counts as one, here and in `group_rows`.
    """

    def __init__(self, store: Store, entry: Entry, joins_groups: bool = True) -> None:
        self._store, self.entry = store, entry
        with self._naming_damage():
            footer = self._read_footer()
            self.contents = Contents(footer, entry.size - TAIL - len(footer))
        self.schema = self.contents.schema
        stored_rows = self.contents.group_rows
        #: For each row group, the numbers of the stored ones that it stands for.
        self._stretches = [range(number, number + 1) for number in range(len(stored_rows))]
        if joins_groups:
            self._stretches = stretches(self.contents.chunks, _leaf_sizes(self.schema, None))
        self.group_rows = [sum(stored_rows[stretch.start : stretch.stop]) for stretch in self._stretches]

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

    def heaviest_group(self) -> tuple[float, int]:
        """The greatest size of a row group's buffers, as far as the footer tells, and that group's number."""
        firsts = [stretch.start for stretch in self._stretches]
        bounds = FooterBounds(self.contents.chunks[firsts], _leaf_sizes(self.schema, None))
        costs = np.where(np.array(self.group_rows) > 0, bounds.buffers.sum(axis=1) + 1, 0)
        return (float(costs.max()), int(costs.argmax())) if len(costs) else (0.0, 0)

    def check_memory(self, group: int, limits: ReadLimits) -> None:
        """Raises `TooLarge` if `batches` would."""
        with self._naming_damage():
            self._plan(group, limits, None).footprint(self._read)

    def _read(self, start: int, end: int) -> bytes:
        size = self.entry.size
        return self._store.read(self.entry.path, min(start, size), min(end, size), self.entry.version)

    def _plan(self, group: int, limits: ReadLimits, columns: Sequence[int] | None) -> "_ReadPlan":
        leaves = tuple(leaf for column in columns or () for leaf in self.schema.leaves_of(column))
        return _ReadPlan(self._store, self, self._stretches[group].start, leaves or None, limits)

    def batches(
        self,
        group: int,
        limits: ReadLimits,
        columns: Sequence[int] | None = None,
        start: int = 0,
        end: int | None = None,
    ) -> Iterator[list[Any]]:
        """Yields rows `start` up to `end` of a row group, as arrays: of all columns, or of some.

        Pages cannot be found by row, so the rows before `start` are decoded too. Raises `TooLarge` before it
        takes more memory than the limit.
        """
        rows = self.group_rows[group]
        end = rows if end is None else end
        if start >= end:
            return
        names = None if columns is None else [self.schema.bare.names[column] for column in columns]
        if len(self._stretches[group]) > 1:
            yield [array[start:end] for array in self._read_stretch(group, names)]
            return
        plan = self._plan(group, limits, columns)
        number = self._stretches[group].start
        with self._naming_damage(), contextlib.ExitStack() as stack:
            source: Any
            if plan.fits_one_request and end == rows:
                source = _FetchedRange(self._read(*plan.span), plan.span[0], self.entry.size)
                footprint = plan.footprint(source.read_range)
                buffer = 0
            else:
                source = stack.enter_context(self._store.open(self.entry))
                footprint = plan.footprint(self._read)
                buffer = plan.column_buffer
            metadata = self.contents.bare_metadata(self._stretches[group])
            file = open_with_metadata(source, metadata, pre_buffer=False, buffer_size=buffer)
            done = 0
            size = footprint.fitting_rows(0, min(plan.batch_rows, _FIRST_BATCH_ROWS))
            for batch in file.iter_batches(size, [0], names, use_threads=False):
                first, done = done, done + len(batch)
                batch.validate()
                if done > rows:
                    raise Damaged(f"row group {number} has more rows than its footer says")
                # The limit is for the worst case. Batches are fastest when they follow the sizes found.
                fitting = BATCH_BYTES * len(batch) // max(batch.get_total_buffer_size(), 1)
                size = max(1, min(plan.batch_rows, fitting, 32 * len(batch)))
                resize_batches(file, footprint.fitting_rows(done, size))
                if max(footprint.largest_page, batch.get_total_buffer_size()) > LARGE_BUFFER:
                    release_freed_memory()
                if done > start:
                    wanted = batch[max(start - first, 0) : end - first]
                    yield wanted.columns if names is None else [wanted.column(name) for name in names]
                if done >= end and end < rows:
                    return
            if done < end:
                raise Damaged(f"row group {number} lacks some of its rows")

    def _read_stretch(self, group: int, names: list[str] | None) -> list[Any]:
        """Reads tiny row groups at once, with one request."""
        stretch = self._stretches[group]
        chunks = self.contents.chunks[stretch.start : stretch.stop]
        first = int(chunks["start"].min())
        data = self._read(first, int((chunks["start"] + chunks["stored"]).max()) + READ_PAST_CHUNK)
        with self._naming_damage():
            source = _FetchedRange(data, first, self.entry.size)
            file = open_with_metadata(source, self.contents.bare_metadata(stretch), pre_buffer=True)
            table = file.read(names, use_threads=False)
            table.validate()
            if len(table) != self.group_rows[group]:
                raise Damaged(
                    f"row groups {stretch[0]} to {stretch[-1]} do not have the rows that the footer says"
                )
            return [table.column(name).combine_chunks() for name in names or table.column_names]

    def table(self, group: int) -> Any:
        """A row group in the types that a user expects, in a file that was opened without `joins_groups`."""
        with self._naming_damage(), self._store.open(self.entry) as source:
            table = open_with_metadata(source, self.contents.metadata(group)).read_row_group(0)
            if len(table) != self.group_rows[group]:
                raise Damaged(f"row group {group} does not have the rows that its footer says")
            return table

    def categories(self, column: int, group: int) -> Any:
        """A string column's dictionary, in which pandas keeps a categorical's categories and their order.

        `group` is the number of a row group as it is stored.
        """
        name = self.schema.bare.names[column]
        with self._naming_damage(), self._store.open(self.entry) as source:
            dictionary = stored_dictionary(source, self.contents.bare_metadata(range(group, group + 1)), name)
            if dictionary is None:
                raise Damaged(f"row group {group} lacks some of its rows")
            return dictionary


@functools.lru_cache(64)
def _leaf_sizes(schema: Schema, leaves: tuple[int, ...] | None) -> LeafSizes:
    return LeafSizes(schema.leaves if leaves is None else [schema.leaves[leaf] for leaf in leaves])


class _ReadPlan:
    """The sizes of the requests, buffers and batches through which some leaves of a row group are read."""

    def __init__(
        self, store: Store, file: StoredFile, group: int, leaves: tuple[int, ...] | None, limits: ReadLimits
    ) -> None:
        self._store = store
        self._file = file
        self._group = group
        self._room = limits.memory
        self._leaves = range(len(file.schema.leaves)) if leaves is None else leaves
        chunks = file.contents.chunks[group]
        self._chunks = chunks = chunks if leaves is None else chunks[list(leaves)]
        self._bounds = FooterBounds(chunks, _leaf_sizes(file.schema, leaves))
        unpacked = max(int(chunks["unpacked"].sum(dtype=float)), 1)
        self.batch_rows = min(
            MOST_BATCH_ROWS, max(1, BATCH_BYTES * file.contents.group_rows[group] // unpacked)
        )
        fetch = min(limits.fetch, limits.memory // 8)
        self.span = (
            int(chunks["start"].min()),
            int((chunks["start"] + chunks["stored"]).max()) + READ_PAST_CHUNK,
        )
        span_bytes = self.span[1] - self.span[0]
        dense = span_bytes <= 2 * chunks["stored"].sum() + _SURVEY_BLOCK
        self.fits_one_request = store.slow_requests and dense and span_bytes <= fetch
        largest_buffer = 16 * MB if store.slow_requests else MB // 4
        self.column_buffer = max(_SMALLEST_BUFFER, min(fetch // len(chunks), largest_buffer))
        buffers = int(np.minimum(chunks["stored"], self.column_buffer).sum())
        self._held = file.contents.memory + (span_bytes if self.fits_one_request else buffers)

    def footprint(self, read: Read) -> Footprint:
        file, store = self._file, self._store
        block = _SURVEY_BLOCK if store.slow_requests else _SMALLEST_BUFFER

        def survey_chunk(position: int) -> ChunkPages:
            leaf = file.schema.leaves[self._leaves[position]]
            return PageSurvey(read, block, self._chunks[position], leaf, self._room - self._held).run()

        def survey(positions: list[int]) -> list[ChunkPages]:
            return list(store.overlap(survey_chunk, positions))

        rows = file.contents.group_rows[self._group]
        footprint = Footprint(self._bounds, rows, self.batch_rows, self._held, self._room, survey)
        if footprint.needed > self._room:
            raise TooLarge(
                f"{file.entry.path}, row group {self._group}", footprint.needed, footprint.long_row
            )
        return footprint


class _FetchedRange(io.RawIOBase):
    """A file of which only one range is read, and that from memory."""

    def __init__(self, data: bytes, start: int, file_size: int) -> None:
        self._data = memoryview(data)
        self._start = start
        self._file_size = file_size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file_size)[whence]
        return self._position

    def read(self, size: int = -1) -> Any:
        data = self.read_range(self._position, self._position + size)
        self._position += len(data)
        return data

    def read_range(self, start: int, end: int) -> memoryview:
        return self._data[start - self._start : end - self._start]
