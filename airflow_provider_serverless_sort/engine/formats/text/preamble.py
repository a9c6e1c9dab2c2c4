"""Finds a delimited file's preamble: the titles, comments and header rows that stay above its records."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...errors import DataError, UsageError
from ...keys.columns import is_position, listed, loose, shown
from ...options import JobOptions
from .ambiguities import refuse_other_dialect, refuse_short_header, refuse_units
from .first_rows import Rows, bom_size
from .header import DELIMITERS, Hints, find_header
from .scanner import LINE_END, Dialect, Scanner

#: The values in each row of a header, with the names first. Empty if there is no header.
Header = tuple[tuple[str, ...], ...]

_LONE_CR = re.compile(rb"\r(?![\r\n])")
_LF = re.compile(rb"\n")


@dataclass(frozen=True)
class Preamble:
    dialect: Dialect
    #: The bytes of the byte order mark, title lines and header.
    size: int
    #: The columns' names, from the user or the header. None if there are none.
    names: tuple[str, ...] | None
    header: Header = ()
    #: The lines above the header, or above the records if there is no header.
    title_lines: int = 0


def terminated(text: bytes, line_end: bytes) -> bytes:
    """`text` with a line end after its last line."""
    if text.endswith(b"\r"):
        return text if line_end == b"\r" else text + b"\n"
    return text if text.endswith(b"\n") else text + line_end


def first_line_end(head: bytes, dialect: Dialect) -> bytes:
    """How the first record ends. `dialect.line_end` if no record does."""
    records = Scanner(dialect, room=1).scan_all(head, bom_size(head)).records
    return _line_end(records[0]) if records else dialect.line_end


def _line_end(record: bytes) -> bytes:
    return b"\r\n" if record.endswith(b"\r\n") else record[-1:]


def lines_size(head: bytes, count: int, dialect: Dialect) -> int:
    """The bytes of the byte order mark and the first `count` lines, or of all that `head` has."""
    end = bom_size(head)
    for _ in range(count):
        line = (LINE_END if dialect.cr_ends else _LF).search(head, end)
        end = line.end() if line else len(head)
    return end


def top_lines(options: JobOptions) -> int | None:
    """The number of lines above the records, if the user has said that and that none has the names."""
    return options.header_rows if options.header is False or options.header_rows == 0 else None


def read_preamble(
    head: bytes, is_whole: bool, base: Dialect, keys: Sequence[str], options: JobOptions, file: str
) -> Preamble | None:
    """Finds the dialect and the preamble. `base` has the user's settings.

    Returns None if `head` has no whole record. Raises DataError or UsageError if a key is not a column, or
    if several readings fit.
    """
    top = lines_size(head, top_lines(options) or 0, base)
    text = terminated(head, b"\n") if is_whole and not head.endswith(b"\r") else head
    try:
        found = _read_with_any_line_end(head, is_whole, base, keys, options, file)
    except (DataError, UsageError):
        refuse_other_dialect(text, top, base, file)
        raise
    if not found or not _is_plain_table(text, found):
        refuse_other_dialect(text, top, base, file)
    if found and found.title_lines:
        refuse_other_dialect(text, lines_size(head, found.title_lines, found.dialect), found.dialect, file)
    return found


def _is_plain_table(head: bytes, found: Preamble) -> bool:
    """Whether there are no titles, and all records have the same width, of several fields."""
    scanned = Scanner(found.dialect).scan_all(head, found.size)
    return not found.title_lines and scanned.open_quote < 0 and scanned.has_only_rows_of(found.dialect.width)


def _read_with_any_line_end(
    head: bytes, is_whole: bool, base: Dialect, keys: Sequence[str], options: JobOptions, file: str
) -> Preamble | None:
    def read(line_end: bytes) -> Preamble | None:
        text = terminated(head, line_end) if is_whole else head
        return _read(text, replace(base, line_end=line_end), keys, options, file)

    def with_cr_ends(found: Preamble) -> Preamble:
        return replace(found, dialect=replace(found.dialect, line_end=b"\r"))

    if base.cr_ends:
        found = read(b"\r")
        return found and with_cr_ends(found)
    lone_crs = len(_LONE_CR.findall(head))
    if lone_crs:
        try:
            found = read(b"\r")
        except (DataError, UsageError):
            if lone_crs > head.count(b"\n"):
                raise
        else:
            if found and _ends_lines_with_cr(head, found):
                return with_cr_ends(found)
    return read(b"\n")


def _ends_lines_with_cr(head: bytes, found: Preamble) -> bool:
    """Whether it was right to take lone CRs for line ends.

    It was if the header ends in one, if every record does, or if they cut the lines into whole rows.
    """
    is_inside_line = head[found.size : found.size + 1] in (*DELIMITERS, b"\r") and b"\n" in head
    if found.header and found.dialect.cr_ends and not is_inside_line:
        return True
    scanned = Scanner(replace(found.dialect, line_end=b"\r")).scan_all(head, found.size)
    records = scanned.records
    with_cr = records.data[records.ends - 1] == ord("\r")
    if with_cr.all():
        return bool(found.header or records)
    return bool(with_cr[:-1].any()) and scanned.has_only_rows_of(found.dialect.width)


def _read(head: bytes, base: Dialect, keys: Sequence[str], options: JobOptions, file: str) -> Preamble | None:
    if (count := top_lines(options)) is not None:
        # Blank lines stand in for the top, so that line numbers stay true.
        size = lines_size(head, count, base)
        body = base.line_end * count + head[size:]
        found = find_header(body, base, Hints(keys, False, 0, options.names), file)
        if found:
            return _without_header(found[0], size, options, file, count)
        if not count or head[size:].strip():
            return None
        return Preamble(replace(base, width=len(options.names)), size, options.names or None, (), count)
    hints = Hints(
        keys, True if options.header_rows else options.header, options.header_rows or 0, options.names
    )
    if not (found := find_header(head, base, hints, file)):
        return None
    rows, header = found
    if header is not None:
        return _with_header(rows, header, keys, options, file)
    first = rows.first_record()
    titles = rows.line(first - 1) if first else 0
    return _without_header(rows, rows.ends[first - 1] if first else rows.start, options, file, titles)


def _without_header(rows: Rows, size: int, options: JobOptions, file: str, titles: int) -> Preamble:
    dialect = replace(rows.dialect, line_end=_line_end(rows.text(0)), width=rows.width)
    names = _given_names(rows, min(rows.first_record(), len(rows) - 1), options.names, file)
    return Preamble(replace(dialect, width=len(names)) if names else dialect, size, names, (), titles)


def _with_header(rows: Rows, header: int, keys: Sequence[str], options: JobOptions, file: str) -> Preamble:
    names = rows.names(header)
    is_spaced = len(names) > 1 and all(name.startswith(" ") for name in names[1:])
    if is_spaced and rows.dialect.delimiter != b" ":
        rows = Rows(rows.head, replace(rows.dialect, skip_spaces=True), rows.header_rows)
        names = rows.names(header)
    count = _header_rows(rows, header, options.header_rows or 1)
    first = rows.first_record(header + count) if header < rows.comments else header + count
    if options.names and first < len(rows):
        names = _given_names(rows, first, options.names, file) or names
    elif options.names:
        names = options.names
    elif not all(is_position(key, rows.width) for key in keys):
        refuse_short_header(rows, header, first, file)
    if options.header_rows is None and options.invalid != "last":
        refuse_units(rows, first, options.null_values, file)
    dialect = replace(rows.dialect, line_end=_line_end(rows.text(header)), width=len(names))
    values = tuple(rows.names(row) for row in range(header, header + count))
    return Preamble(dialect, rows.ends[first - 1], names, values, rows.line(header) - 1)


def _header_rows(rows: Rows, header: int, given: int) -> int:
    """How many of the `given` rows lie from the names on. The others are above them, such as group names."""
    last = header + given - 1
    verdict = rows.is_header(last) if given > 1 and last < len(rows) else None
    if verdict:
        return given
    above = range(max(header - given + 1, 0), header)
    if verdict is None and last < len(rows):
        # With no numbers to tell, only rows as wide as the names count as header.
        return given - sum(rows.widths[row] == rows.widths[header] for row in above)
    return max(1, min(given - (rows.line(header) - 1), len(rows) - header))


def _given_names(rows: Rows, first: int, names: tuple[str, ...], file: str) -> tuple[str, ...] | None:
    if not names or len(names) in (rows.width, max(rows.widths[first:])):
        return names or None
    if len(names) == rows.width - 1 and rows.ends_lines_with_delimiter(first):
        return (*names, "")
    row = rows.widths.index(rows.width, first) if rows.width in rows.widths[first:] else first
    raise DataError(
        f"{file}, line {rows.line(row)}: {shown(rows.text(row).rstrip())} has {rows.widths[row]} fields, but "
        f"there are {len(names)} names. Give names for every column, or another delimiter."
    )


def later_preamble_size(
    head: bytes, dialect: Dialect, header: Header, top: int | None, file: str, first_file: str
) -> int:
    """Where a later file's records start. Raises DataError unless it has the first file's columns.

    `top` is what `top_lines` returned.
    """
    size = 0 if top is None else lines_size(head, top, dialect)
    rows = Rows(head[size:], dialect, len(header))
    if not rows:
        return size + rows.start
    if not header:
        if dialect.width not in rows.widths:
            raise DataError(f"{file} has {rows.width} columns, but {first_file} has {dialect.width}.")
        first = rows.first_record() if top is None else 0
        return size + (rows.ends[first - 1] if first else rows.start)
    row = next((row for row in rows.top if _has_values(rows, row, header[0])), None)
    if row is None:
        raise DataError(
            f"{file} has the columns {listed(rows.names(rows.first_of_table))}, but {first_file} has "
            f"{listed(header[0])}. The files of one sort must share one header, unless they are joined by "
            "name: give schema, columns or a Parquet output."
        )
    end = min(row + len(header), len(rows))
    for below, values in zip(range(row + 1, end), header[1:], strict=False):
        if not _has_values(rows, below, values):
            raise DataError(
                f"{file}, line {rows.line(below)}: this header row has {listed(rows.names(below))}, but that "
                f"of {first_file} has {listed(values)}. The files of one sort must share one header."
            )
    return rows.ends[(rows.first_record(end) if row < rows.comments else end) - 1]


def _has_values(rows: Rows, row: int, values: Sequence[str]) -> bool:
    return rows.widths[row] == len(values) and list(map(loose, rows.names(row))) == list(map(loose, values))
