"""Infers a delimited file's delimiter, and which row has its column names.

Each candidate delimiter parses the first rows, and the one whose rows agree best on a width (a number of
fields) wins. The header is the row that has the keys' names, or else text above numbers or dates. Text inside
quotes is no evidence for either.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...errors import DataError, UsageError
from ...keys.columns import is_position, listed, loose, shown, unknown_column
from .faults import setting
from .first_rows import EXCEL_HINT, Rows, bom_size
from .scanner import Dialect

#: In order of preference. Commas come last because they also occur in numbers and prose.
DELIMITERS = (b"\t", b";", b"|", b",")
_CONTROL_DELIMITERS = (b"\x01", b"\x1f")
#: Tried only on a header that has none of the usual ones.
_RARE_DELIMITERS = (*_CONTROL_DELIMITERS, b"~", b"^", b":", b" ")
_SEPARATORS = b"".join((*DELIMITERS, *_RARE_DELIMITERS, b"\r\n"))
_AS_LETTERS = bytes.maketrans(_SEPARATORS, b"x" * len(_SEPARATORS))
#: Quoted text is hidden for this many lines below the comments, which covers the rows that are parsed.
_OUTLINED_LINES = 400


@dataclass(frozen=True)
class Hints:
    """What the user has said about the top of a file."""

    keys: Sequence[str]
    header: bool | None = None
    header_rows: int = 0
    names: Sequence[str] = ()


def find_header(head: bytes, base: Dialect, hints: Hints, file: str) -> tuple[Rows, int | None] | None:
    """Returns the rows under the best delimiter, and the index of the header, which is None if there is none.

    `base` has the user's settings and the line end. Returns None if `head` has no whole record. Raises
    DataError or UsageError if a key is not a column, or if several readings fit.
    """
    search = _Search(head, base, hints, file)
    if not any(search.candidates) and not search.one_column:
        return None
    rows, header = search.run()
    if search.outline == head:
        return rows, header
    real = Rows(head, rows.dialect, hints.header_rows)
    if header is None:
        return real, None
    return (
        (real, real.starts.index(rows.starts[header]))
        if rows.starts[header] in real.starts
        else (rows, header)
    )


def _outline(rows: Rows) -> bytes:
    """The text with letters in place of any delimiter or line end in a quoted field, under any delimiter."""
    head = rows.head
    quote = rows.dialect.quote
    if not quote or quote not in head:
        return head
    escape = rows.dialect.escape or b""
    parts = {
        b"quote": re.escape(quote),
        b"separators": re.escape(_SEPARATORS),
        b"special": re.escape(quote[:1] + escape),
        b"escaped": re.escape(escape) + b".|" if escape else b"",
    }
    quoted_field = re.compile(
        rb"%(quote)b(?<![^%(separators)b\xbf]%(quote)b)[^%(special)b]*"
        rb"(?:(?:%(escaped)b%(quote)b%(quote)b|(?!%(quote)b)(?=[\x80-\xff])[%(special)b])[^%(special)b]*)*"
        rb"%(quote)b(?![^%(separators)b])" % parts,
        re.DOTALL,
    )
    outline = bytearray(head)
    line_end = b"\r" if rows.dialect.cr_ends else b"\n"
    lines_left = _OUTLINED_LINES + rows.comments + rows.header_rows
    done = 0
    for field in quoted_field.finditer(head):
        lines_left -= head.count(line_end, done, field.start())
        if lines_left < 0:
            break
        outline[field.start() : field.end()] = field[0].translate(_AS_LETTERS)
        done = field.end()
    return bytes(outline)


class _Search:
    def __init__(self, head: bytes, base: Dialect, hints: Hints, file: str) -> None:
        self._head = head
        self._base = base
        self._hints = hints
        self._file = file
        excel = EXCEL_HINT.match(head, bom_size(head))
        self._given = base.delimiter or (excel[1] if excel else b"")
        self.one_column = Rows(head, replace(base, delimiter=self._given), hints.header_rows)
        self.outline = head if self._given else _outline(self.one_column)
        if self.outline != head:
            self.one_column = Rows(head, base, hints.header_rows, self.outline)
        self.candidates = self._parse([self._given] if self._given else DELIMITERS)

    def _parse(self, delimiters: Sequence[bytes]) -> list[Rows]:
        quote = self._base.quote
        present = [one for one in delimiters if self._given or (one in self.outline and one != quote)]
        dialects = [replace(self._base, delimiter=one) for one in present]
        spaced = [
            d for d in dialects if quote and d.delimiter + b" " + quote in self._head and d.delimiter != b" "
        ]
        dialects += [replace(dialect, skip_spaces=True) for dialect in spaced]
        # Only its quotes show whether a dialect skips spaces, so the outline must not hide them.
        outlines = {True: self._head, False: self.outline}
        delimiters_spaced = {dialect.delimiter for dialect in spaced}
        return [
            Rows(self._head, d, self._hints.header_rows, outlines[d.delimiter in delimiters_spaced])
            for d in dialects
        ]

    def _rare_candidates(self) -> list[Rows]:
        # In columns that are lined up with spaces, a field's position is not its column's.
        data = (
            self.outline[self.one_column.starts[self.one_column.first_record()] :] if self._has_data else b""
        )
        aligned = b"  " in data or b"\n " in data
        return self._parse([one for one in _RARE_DELIMITERS if not (aligned and one == b" ")])

    @property
    def _has_data(self) -> bool:
        return self.one_column.first_record() < len(self.one_column)

    def run(self) -> tuple[Rows, int | None]:
        tables = self._tables()
        best = tables[0] if tables else self.one_column
        keys = self._hints.keys
        if self._hints.names:
            return self._by_given_names(tables)
        if not self._given and all(is_position(key, 10**9) for key in keys):
            tables = self._with_rare_tables(tables)
            best = tables[0] if tables else best
        names = [key for key in keys if not is_position(key, max(best.widths, default=0))]
        if not names:
            last = max(map(int, keys), default=0)
            wide_enough = [rows for rows in tables if max(rows.widths) > last]
            return self._by_position(wide_enough or [best])
        if self._hints.header is not False and (found := self._by_names(names)):
            return found
        if not self._given and not tables and all(key.isdigit() for key in keys):
            rare = [rows for rows in self._rare_tables() if all(is_position(key, rows.width) for key in keys)]
            if rare:
                return self._by_position(rare)
        raise self._no_column(best or max(self.candidates, key=len), names)

    def _tables(self) -> list[Rows]:
        """The candidates that split most rows, and of those, the ones whose rows agree best."""
        tables = [rows for rows in self.candidates if _splits_most_rows(rows)]
        tables = [rows for rows in tables if rows.width > 1] or tables
        best = max(map(_agreement, tables), default=0)
        return [rows for rows in tables if _agreement(rows) == best]

    def _with_rare_tables(self, tables: list[Rows]) -> list[Rows]:
        """For keys by position: adds a table with Hive's delimiter, or one of numbers between spaces."""
        controls = [rows for rows in self._parse(_CONTROL_DELIMITERS) if rows.is_uniform(rows.comments)]
        if controls:
            return controls + [rows for rows in tables if _agreement(rows) == 1]
        if tables or not self.one_column or len(self.one_column.typed_columns(0)):
            return tables
        numeric = [rows for rows in self._rare_tables() if list(rows.typed_columns(0)[:2]) == [0, 1]]
        # They may yet be one column, as phone numbers are. A delimiter that the rows lack stands for that.
        return [*numeric, Rows(self._head, replace(self._base, delimiter=b","))] if numeric else []

    def _rare_tables(self) -> list[Rows]:
        return [rows for rows in self._rare_candidates() if rows.width > 1 and _agreement(rows) == 1]

    def _by_given_names(self, tables: list[Rows]) -> tuple[Rows, int | None]:
        """The number of names chooses among the delimiters. A delimiter may also end each line."""
        count = len(self._hints.names)
        if not tables and not self._given and count > 1:
            tables = [rows for rows in self._rare_candidates() if rows.width == count]
        fitting = [rows for rows in tables if rows.width == count]
        return self._by_position(fitting or tables or [self.one_column])

    def _by_position(self, tables: list[Rows]) -> tuple[Rows, int | None]:
        """Raises DataError if there is no header, and these tables have different delimiters."""
        rows = tables[0]
        header = self._header_by_position(rows)
        delimiters = list(dict.fromkeys(one.dialect.delimiter.decode() for one in tables))
        if header is None and len(delimiters) > 1:
            row = min(rows.first_record(), len(rows) - 1)
            options = " or ".join(setting("delimiter", delimiter) for delimiter in delimiters)
            raise DataError(
                f"{self._file}, line {rows.line(row)}: with no header, several delimiters fit rows such as "
                f"{shown(rows.text(row).rstrip())}. Use {options}."
            )
        return rows, header

    def _header_by_position(self, rows: Rows) -> int | None:
        hints = self._hints
        if hints.header is False or not rows:
            return None
        first = rows.first_of_table
        if hints.names:
            wanted = list(map(loose, hints.names))
            if list(map(loose, rows.names(first))) == wanted:
                return first
        above = [row for row in rows.top if min(rows.comments, first) <= row <= first]
        verdicts = {row: rows.is_header(row) for row in above}
        headers = [row for row, verdict in verdicts.items() if verdict]
        if hints.header and not verdicts[first] and _is_below_short_header(rows, first):
            return first - 1
        if hints.header:
            return headers[-1] if headers else first
        if headers and (not hints.names or headers[-1] < rows.comments):
            return headers[-1]
        if headers or (verdicts[first] is None and not hints.names):
            remedy = "Name the key, or use" if hints.keys and not hints.names else "Use"
            raise DataError(
                f"{self._file}, line {rows.line(first)}: nothing tells whether the row "
                f"{listed(rows.names(first))} is a header. {remedy} header=True or header=False."
            )
        return None

    def _by_names(self, names: Sequence[str]) -> tuple[Rows, int] | None:
        """Tries the usual delimiters, then one column, then rare delimiters unless the user has given one."""
        found = [
            (rows, row) for rows in self.candidates if (row := _header_by_names(rows, names)) is not None
        ]
        wide = [(rows, row) for rows, row in found if self._given or _is_table_header(rows, row)]
        if wide:
            return max(wide, key=lambda pair: _agreement_with_header(*pair))
        if self._given:
            return None
        only = _header_by_names(self.one_column, names)
        if only is not None and self.one_column.widths[only] > 1:
            only = None
        if only is not None and not self._has_usual_delimiter(self.one_column, only):
            return self.one_column, only
        for rows in self._rare_candidates():
            at = _header_by_names(rows, names)
            if at is None or self._has_usual_delimiter(rows, at):
                continue
            if rows.fit(at) == 1 or _is_below_short_header(rows, at + 1):
                return rows, at
        return None if only is None else (self.one_column, only)

    def _has_usual_delimiter(self, rows: Rows, row: int) -> bool:
        return any(one in self.outline[rows.starts[row] : rows.ends[row]] for one in DELIMITERS)

    def _no_column(self, rows: Rows, names: Sequence[str]) -> Exception:
        if self._hints.header is False:
            return UsageError(
                f"{self._file} has no header, so a key is a position from 0 to {rows.width - 1}, not "
                f"{shown(names[0])}. Give names to name its columns."
            )
        first = rows.first_of_table
        columns = rows.names(first)
        missing = [name for name in names if loose(name) not in map(loose, columns)] or names
        message = str(unknown_column(missing[0], columns, self._file))
        remedy = _header_remedy(rows, missing[0])
        return DataError(f"{message} {remedy}" if remedy else message)


def _header_remedy(rows: Rows, name: str) -> str | None:
    """The option that may bring out a column that the header seems to lack."""
    columns = rows.names(rows.first_of_table)
    if any("\N{REPLACEMENT CHARACTER}" in column for column in columns):
        return 'The header is not UTF-8: give its encoding, as in encoding="cp1252".'
    for column in columns:
        if len(column) > 2 and column[0] == column[-1] and loose(column[1:-1]) == loose(name):
            return f"If its fields are quoted, use {setting('quote', column[0])}."
    field = rb"(?:^|[\r\n\t;|,\"])%b[\r\n\t;|,\"]" % re.escape(name.encode(errors="replace"))
    if later := re.compile(field, re.IGNORECASE).search(rows.head, rows.ends[rows.top[-1]]):
        line = rows.line_at(later.end() - 1)
        return f"If its header is on line {line}, use header_rows={line}."
    if rows.is_header(rows.first_of_table) is False:
        return "If it has no header, give names for its columns."
    return None


def _splits_most_rows(rows: Rows) -> bool:
    widths = rows.widths[rows.comments :] or rows.widths
    return 2 * sum(width > 1 for width in widths) >= len(widths) > 0


def _agreement(rows: Rows) -> float:
    return rows.agreement(rows.comments if rows.comments < len(rows) else 0, rows.width)


def _agreement_with_header(rows: Rows, header: int) -> float:
    below = max(header + 1, rows.comments if rows.comments < len(rows) else 0)
    return rows.agreement(below, rows.widths[header])


def _is_table_header(rows: Rows, row: int) -> bool:
    """Whether the delimiter splits this header, unless `#Fields:` has done that and no other row is split."""
    return rows.widths[row] > 1 and (rows.dialect.delimiter in rows.text(row) or rows.fit(row) == 1)


def _is_below_short_header(rows: Rows, row: int) -> bool:
    """Whether a row and all below it have one field more than the row above, as R writes row names."""
    return (
        rows.comments < row < len(rows)
        and rows.is_uniform(row)
        and 1 < rows.widths[row - 1] == rows.width - 1
    )


def _header_by_names(rows: Rows, names: Sequence[str]) -> int | None:
    """Of the lines with a field for every name, the first that fits the table."""
    wanted = {loose(name) for name in names}
    words = [max(re.split(r'["\\]', name), key=len) for name in wanted]
    texts = {row: rows.text(row).decode(errors="replace").casefold() for row in rows.top}
    lines = [
        row
        for row, text in texts.items()
        if all(word in text for word in words) and wanted <= set(map(loose, rows.names(row)))
    ]
    last_title = max(rows.first_of_table, rows.comments, rows.header_rows - 1)
    # A name that turns up as a value in the data does not make its record the header.
    lines = [row for row in lines if row <= last_title or not _is_data(rows, row)]
    fitting = [row for row in lines if rows.fit(row) == 1]
    titled = [row for row in fitting[:-1] if rows.is_padded_title(row)]
    return next((row for row in fitting if row not in titled), max(lines, key=rows.fit, default=None))


def _is_data(rows: Rows, row: int) -> bool:
    """Whether a record below the table's first is one of its records, and not a header under wide titles."""
    if rows.starts[row] > rows.ends[row - 1] and row + 1 < len(rows):
        # A blank line sets titles apart.
        return False
    verdict = rows.is_header(row)
    above = rows.first_of_table
    if verdict is None:
        return "" not in rows.names(above) and rows.fit(above) == 1 and row > above + 1
    return not verdict and not (row == above + 1 and "" in rows.names(above))
