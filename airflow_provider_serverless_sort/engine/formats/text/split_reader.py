"""Reads one split of a text input, in blocks that stay in the processor's cache."""

import bisect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import msgspec
import numpy as np

from ...batch import Batch
from ...errors import DataError, MixedLineEnds, UnnamedCompression
from ...keys.encoding import Tally
from ...memory import MB, MemoryBudget, memory_for_record
from ...storage.signatures import refuse_binary
from ..protocols import BadInput, BadRecord, Split, SplitReport
from .faults import EXCERPT, MAKE_LINE_ENDS_ALIKE, explain, unclosed_quote
from .preamble import first_line_end, later_preamble_size, lines_size, terminated
from .scan_kernels import MIXED_LINE_ENDS, STRAY_QUOTE
from .scanner import MAX_RECORD, Scanned, Scanner, scan_buffer
from .sources import OVERRUN, Source, SourceReader
from .table import KeyBuilder, Table

BLOCK = 2**20
#: A later file's preamble may be longer than the first file's by at most this many bytes.
_LATER_HEAD = 256 * 1024
#: A key's value may be copied once to unquote it, and may double in size as a key.
_KEY_COPIES = 3
#: The buffer for a long record grows by this fraction at a time, so that little is read past its end.
_GROWTH = 16


def enough_memory(file_size: int, key_repeats: int = 1) -> int:
    """A `worker_memory` that fits any record that a file may hold, even if all of it is a key."""
    longest = min(MAX_RECORD, file_size)
    return memory_for_record((1 + _KEY_COPIES * key_repeats) * (longest + longest // _GROWTH + BLOCK))


def _mixed_line_ends(source: Source) -> MixedLineEnds:
    return MixedLineEnds(f"{source.name} has rows that end in CR, after others in LF. {MAKE_LINE_ENDS_ALIKE}")


class TextStatistics(msgspec.Struct):
    tallies: list[Tally]
    #: For JSON, a bit for each key that some record has.
    seen: int


class TextReader:
    """Implements `Reader`. A split may cover several files, whose preambles are checked and skipped."""

    def __init__(
        self,
        table: Table,
        sources: Sequence[Source],
        reader: SourceReader,
        split: Split,
        chunk: int,
        memory: MemoryBudget,
        progress: Callable[[float], None],
        key_builder: KeyBuilder,
    ) -> None:
        self._table = table
        self._reader = reader
        self._split = split
        first = bisect.bisect_right(sources, split.start, key=lambda source: source.end)
        last = bisect.bisect_left(sources, split.end, key=lambda source: source.base)
        self._sources = sources[first:last]
        self._all_sources = sources
        self._memory = memory
        self._longest = min(MAX_RECORD, memory.longest_record)
        #: The most that the buffer has held for a long record, and the most bytes of key values among them.
        self._most_text = self._most_keys = 0
        self._ahead = reader.read_ahead(self._sources, split.start, split.end, chunk)
        self._progress = progress
        self._key_builder = key_builder
        self._block = min(BLOCK, max(chunk, 64))
        self._capacity = self._block
        self._buffer = scan_buffer(self._capacity + 2)
        #: The buffer holds `_size` bytes of the current file, from its offset `_origin`.
        self._origin = self._size = 0
        self._began = self._ended = split.start
        self._rows = self._seen = 0
        self._bad_record: BadRecord | None = None

    def __iter__(self) -> Iterator[Batch]:
        with closing(self._ahead):
            try:
                for source in self._sources:
                    yield from self._read(source)
            except BadInput as bad:
                self._bad_record = bad.record

    def report(self) -> SplitReport:
        writer = self._key_builder.writer
        statistics = msgspec.msgpack.encode(TextStatistics(writer.tallies(), self._seen))
        return SplitReport(
            self._began, self._ended, self._rows, writer.invalid_rows, self._bad_record, statistics
        )

    def _read(self, source: Source) -> Iterator[Batch]:
        stop = min(self._split.end - source.base, source.size)
        at = self._first_record(source, stop)
        while at < stop:
            self._fill(source, at, min(self._block, stop - at + OVERRUN))
            size = self._size
            final = self._origin + size == source.size
            if final:
                size += self._terminate(source)
            start = at
            while at < stop:
                scanned = self._key_builder.scanner.scan(
                    self._buffer, at - self._origin, stop - self._origin, size, final, strict=True
                )
                self._rows += len(scanned.records)
                self._seen |= scanned.seen
                if scanned.records:
                    self._check_memory(source, scanned)
                    yield self._key_builder.batch(scanned, source.base + self._origin)
                at = self._origin + scanned.end
                if scanned.fault == MIXED_LINE_ENDS and self._crs_end_rows(scanned.end, size):
                    raise _mixed_line_ends(source)
                if scanned.fault:
                    is_cut = scanned.fault == STRAY_QUOTE and self._is_cut_short(scanned.end, size)
                    record_start = source.base + at if is_cut else None
                    raise BadInput(BadRecord(self._explain(scanned, size), source.base + at, record_start))
                if len(scanned.records) < self._key_builder.scanner.room:
                    break
            if at < stop and (final or at == start):
                self._grow(source, at, scanned, final)
            done = source.base + min(at, stop) - self._split.start
            self._progress(done / (self._split.end - self._split.start))
        self._ended = source.base + min(at, source.size)

    def _crs_end_rows(self, start: int, size: int) -> bool:
        """Whether the record at `start` in the buffer is whole rows with lone CRs between them."""
        dialect = self._table.dialect
        end = Scanner(dialect).scan(self._buffer, start, start + 1, size).end
        rows = Scanner(replace(dialect, line_end=b"\r")).scan(self._buffer, start, end, size)
        return rows.has_only_rows_of(dialect.width)

    def _is_cut_short(self, start: int, size: int) -> bool:
        """Whether the record at `start` in the buffer is a line that ends inside quotes, and then whole rows.

        The quote that seems to close the first line's field is then one that opens a later row's.
        """
        dialect = self._table.dialect
        end = Scanner(dialect).scan(self._buffer, start, start + 1, size).end
        record = self._buffer[start:end].tobytes()
        rows = Scanner(dialect).scan_all(record, dialect.line_after(record, 0))
        return bool(rows.records) and not rows.anomalies and rows.has_only_rows_of(dialect.width)

    def _explain(self, scanned: Scanned, size: int) -> str:
        text = self._buffer[scanned.end : min(size, scanned.end + EXCERPT)].tobytes()
        return explain(scanned.fault, text, self._table.dialect)

    def _fill(self, source: Source, offset: int, size: int) -> None:
        """Makes the buffer start at `offset`, and hold at least `size` bytes unless the file ends."""
        kept = self._buffer[offset - self._origin : self._size]
        size = min(max(size, len(kept) + min(self._block, OVERRUN) // 2), source.size - offset)
        if size > self._capacity:
            # Pages that are never touched cost nothing, and growing step by step would hold two copies.
            self._capacity = max(size, self._longest + 2 * BLOCK) if size > BLOCK else 2 * size
            self._buffer = scan_buffer(self._capacity + 2)
        self._buffer[: len(kept)] = kept
        filled = len(kept)
        filled += self._ahead.copy_into(source.base + offset + filled, self._buffer[filled:size])
        if filled < size:
            self._reader.read_into(source, offset + filled, self._buffer[filled:size])
        self._origin = offset
        self._size = size

    def _grow(self, source: Source, at: int, scanned: Scanned, final: bool) -> None:
        """Makes room for the record at `at`, which does not end in the buffer, or raises `BadInput`."""
        held = self._origin + self._size - at
        if not final and held <= self._longest:
            step = max(min(held, BLOCK), held // _GROWTH)
            self._fill(source, at, min(held + step, self._longest + 1))
            return
        if self._longest == MAX_RECORD:
            limit = f"{MAX_RECORD // MB} MB, the limit for one record"
            advice = ""
        else:
            limit = f"{self._longest / MB:.0f} MB, the most that fits in a worker's memory"
            advice = f" For records that long, use worker_memory={self._enough_memory()}."
        if scanned.open_quote >= 0:
            record = self._buffer.data[scanned.end : scanned.end + held]
            within = "" if final else f" within {limit}"
            message = unclosed_quote(record, scanned.open_quote - scanned.end, within, self._table.dialect)
            message += "" if final else advice
            raise BadInput(
                BadRecord(message, source.base + self._origin + scanned.open_quote, source.base + at)
            )
        problem = "ends in an escape character." if final else f"is longer than {limit}.{advice}"
        raise BadInput(BadRecord(f"this record {problem}", source.base + at))

    def _check_memory(self, source: Source, scanned: Scanned) -> None:
        """Refuses a long record whose keys would not fit in memory beside it."""
        if self._size <= BLOCK + OVERRUN:
            return
        columns = (self._key_builder.scanner.values(scanned, key.column) for key in self._table.keys)
        key_bytes = sum(int((values.ends - values.starts).sum()) for values in columns)
        self._most_text = max(self._most_text, scanned.records.extent)
        self._most_keys = max(self._most_keys, key_bytes)
        if self._most_text + _KEY_COPIES * self._most_keys > self._memory.longest_record + BLOCK:
            message = (
                "this record and its keys are too long for a worker's memory. "
                f"Use worker_memory={self._enough_memory()}."
            )
            raise BadInput(BadRecord(message, source.base + self._origin + int(scanned.records.starts[0])))

    def _enough_memory(self) -> int:
        largest = max(source.size for source in self._all_sources)
        return enough_memory(largest, max(Counter(key.column for key in self._table.keys).values()))

    def _terminate(self, source: Source) -> int:
        """Appends a line end if the file's last record has none. Returns the number of bytes added."""
        dialect = self._table.dialect
        line_end = dialect.line_end
        last = self._buffer[self._size - 1 : self._size].tobytes()
        ends_in_cr = last == b"\r" and dialect.cr_ends
        ends_in_lf = last == b"\n" and (dialect.format != "lines" or line_end != b"\r")
        if dialect.format == "terasort" or ends_in_cr or ends_in_lf:
            return 0
        if last == b"\r":
            line_end = b"\n"
        elif source != self._all_sources[0] and line_end != b"\r":
            # A later file may have CRLF where the first has LF, or the reverse.
            if self._origin:
                head = self._reader.read(source, 0, _LATER_HEAD)
            else:
                head = self._buffer[: self._size].tobytes()
            line_end = first_line_end(head, dialect)
        self._buffer[self._size : self._size + len(line_end)] = np.frombuffer(line_end, np.uint8)
        return len(line_end)

    def _first_record(self, source: Source, stop: int) -> int:
        """The offset in a file at which this split's records begin."""
        offset = self._split.start - source.base
        # A guess needs the byte before the split, which may be a line end.
        self._origin = max(offset if self._split.exact else offset - 1, 0)
        self._size = 0
        if offset <= 0:
            return self._preamble_size(source)
        if self._split.exact:
            return offset
        self._fill(source, offset - 1, min(self._block, stop - offset + OVERRUN))
        while (
            start := self._key_builder.scanner.guess_start(self._buffer, self._size, self._origin)
        ) is None:
            if self._origin + self._size >= stop:
                start = self._size
                break
            self._fill(source, self._origin + self._size, self._block)
        self._began = source.base + self._origin + start
        return self._origin + start

    def _preamble_size(self, source: Source) -> int:
        """Where a file's records start. Raises `BadInput` if its columns are not the first file's."""
        table = self._table
        if source == self._all_sources[0] or table.dialect.format == "terasort":
            return len(table.preamble)
        self._fill(source, 0, len(table.preamble) + _LATER_HEAD)
        is_same = self._buffer[: min(self._size, len(table.preamble))].tobytes() == table.preamble
        if is_same and table.header and table.preamble.endswith((b"\n", b"\r")):
            return len(table.preamble)
        if is_same and source.size == len(table.preamble):
            return source.size
        head = self._buffer[: min(self._size, len(table.preamble) + _LATER_HEAD)].tobytes()
        try:
            refuse_binary(head, source.name)
            if table.dialect.format != "csv":
                return lines_size(head, table.top_lines or 0, table.dialect)
            if not table.dialect.cr_ends and b"\n" not in head and b"\r" in head[:-1]:
                raise _mixed_line_ends(source)
            text = terminated(head, table.dialect.line_end) if len(head) == source.size else head
            size = later_preamble_size(
                text, table.dialect, table.header, table.top_lines, source.name, self._all_sources[0].name
            )
            return min(size, source.size)
        except (UnnamedCompression, MixedLineEnds):
            raise
        except DataError as error:
            raise BadInput(BadRecord(str(error))) from None
