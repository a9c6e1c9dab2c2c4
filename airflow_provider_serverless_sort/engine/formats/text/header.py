"""Infers a delimited file's delimiter and its preamble: the title lines and header above the records.

Each candidate delimiter parses the first rows, and the one whose rows agree best on a width (a number of
fields) wins. The header is the row that has the keys' names, or else text above numbers or dates.
"""

import codecs
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...batch import Ints, Spans
from ...errors import DataError, UsageError
from ...keys.columns import is_position, listed, loose, shown, unknown_column
from ...keys.encoding import forms_of
from ...keys.form_kernels import DATES, NULL, NUMBERS
from .scanner import Dialect, Scanner, buffer_of

#: In order of preference. Commas come last because they also occur in numbers and prose.
_DELIMITERS = (b"\t", b";", b"|", b",")
#: Tried only on a header that has none of the usual ones.
_RARE_DELIMITERS = (b"\x01", b"\x1f", b"~", b"^", b":", b" ")
_EXCEL_HINT = re.compile(rb'"?sep=([^\r\n])"?[,;]*(?:\r\n|\n|\r)', re.IGNORECASE)
_ROWS_PARSED = 300
#: The header must be among this many first rows.
_HEADER_WITHIN = 100
#: A column's type is judged by this many rows.
_TYPED_ROWS = 30


@dataclass(frozen=True)
class Preamble:
    dialect: Dialect
    #: The bytes of the byte order mark, title lines and header.
    size: int
    #: The header's names; None if there is none.
    names: tuple[str, ...] | None


def bom_size(head: bytes) -> int:
    return len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0


class Rows:
    """The first records of a file as one dialect reads them. A whole file must end with a line end."""

    def __init__(self, head: bytes, dialect: Dialect) -> None:
        hint = _EXCEL_HINT.match(head, bom_size(head))
        self.head = head
        self.dialect = dialect
        self.start = hint.end() if hint else bom_size(head)
        scanned = Scanner(dialect, room=_ROWS_PARSED).scan_all(head, self.start)
        self.starts: list[int] = scanned.records.starts.tolist()
        self.ends: list[int] = scanned.records.ends.tolist()
        self.widths: list[int] = scanned.widths.tolist()
        self._values: dict[int, Spans] = {}
        self._known_forms: dict[int, Ints] = {}

    def __len__(self) -> int:
        return len(self.starts)

    def text(self, row: int) -> bytes:
        return self.head[self.starts[row] : self.ends[row]]

    def values(self, row: int) -> Spans:
        if row not in self._values:
            text = self.text(row)
            width = self.widths[row]
            scanned = Scanner(self.dialect, range(width), room=1).scan(buffer_of(text), 0, 1, len(text))
            self._values[row] = scanned.fields.cut(0, width if scanned.records else 0)
        return self._values[row]

    def names(self, row: int) -> tuple[str, ...]:
        values = self.values(row)
        return tuple(values[at].decode(errors="replace") for at in range(len(values)))

    @cached_property
    def comments(self) -> int:
        """The number of `#` lines at the start."""
        return next((row for row in range(len(self)) if not self.text(row).startswith(b"#")), len(self))

    @cached_property
    def width(self) -> int:
        """The commonest width. In a tie the widest, since titles are narrow."""
        counts = Counter(self.widths[self.comments :] or self.widths)
        return max(counts, key=lambda width: (counts[width], width), default=0)

    def fit(self, row: int) -> float:
        """How common this row's width is in the rows below: 1 if it is the commonest, 0 if none has it."""
        counts = Counter(self.widths[row + 1 :])
        return counts[self.widths[row]] / max(counts.values()) if counts else 1.0

    def agreement(self, row: int, width: int) -> float:
        """The share of the rows from `row` on that have this width."""
        below = self.widths[row:]
        return below.count(width) / len(below) if below else 1.0

    def is_padded_title(self, row: int) -> bool:
        """Whether a line is one cell, or none, that a spreadsheet has padded with delimiters."""
        values = self.values(row)
        return len(values) > 1 and not (values.ends > values.starts)[1:].any()

    def _forms(self, row: int) -> Ints:
        """For each column, bit flags for the types that this row's value could have."""
        if row not in self._known_forms:
            found = forms_of(self.values(row))[: self.width]
            self._known_forms[row] = np.concatenate([found, np.full(self.width - len(found), NULL)])
        return self._known_forms[row]

    def _typed_columns(self, below: int) -> Ints:
        """The columns that hold mostly numbers or dates, judged by the last rows that were parsed."""
        rows = range(max(below, self.first_of_table) + 1, len(self))[-_TYPED_ROWS:]
        forms = np.array([self._forms(row) for row in rows], np.int64).reshape(-1, self.width)
        return np.flatnonzero(2 * (forms & (NUMBERS | DATES) > 0).sum(0) > (forms != NULL).sum(0))

    def is_header(self, row: int) -> bool | None:
        """Whether a row has text in a column of numbers or dates. None if there is no such column."""
        forms = self._forms(row)[self._typed_columns(row)]
        forms = forms[forms != NULL]
        return bool((forms & (NUMBERS | DATES) == 0).any()) if len(forms) else None

    @cached_property
    def first_of_table(self) -> int:
        """The first record that has the table's width and is no padded title."""
        fitting = [row for row in range(min(len(self), _HEADER_WITHIN)) if self.widths[row] == self.width]
        return next((row for row in fitting if not self.is_padded_title(row)), fitting[0] if fitting else 0)

    def first_record(self) -> int:
        """Where a file with no header starts: after the leading `#` lines that do not fit the table."""
        titles = [row for row in range(self.comments) if self.widths[row] != self.width]
        return self.ends[titles[-1]] if titles else self.start

    def preamble(self, header: int | None) -> Preamble:
        text = self.text(header or 0)
        line_end = b"\r\n" if text.endswith(b"\r\n") else text[-1:]
        if header is None:
            return Preamble(
                replace(self.dialect, line_end=line_end, width=self.width), self.first_record(), None
            )
        names = self.names(header)
        spaced = len(names) > 1 and all(name.startswith(" ") for name in names[1:])
        if spaced and self.dialect.delimiter != b" ":
            return Rows(self.head, replace(self.dialect, skip_spaces=True)).preamble(header)
        return Preamble(replace(self.dialect, line_end=line_end, width=len(names)), self.ends[header], names)


def read_preamble(
    head: bytes, base: Dialect, keys: Sequence[str], header: bool | None, file: str
) -> Preamble | None:
    """Finds the dialect and header. `base` has the user's settings and a guess at the line end.

    Returns None if `head` has no whole record. Raises DataError or UsageError if a key is not a column, or
    if nothing shows whether there is a header.
    """
    hint = _EXCEL_HINT.match(head, bom_size(head))
    given = base.delimiter or (hint[1] if hint else b"")
    candidates = _candidates(head, base, [given] if given else [d for d in _DELIMITERS if d in head])
    one_column = candidates[0] if given else Rows(head, base)
    if not any(candidates) and not one_column:
        return None
    tables = [
        rows for rows in candidates if 2 * sum(w > 1 for w in rows.widths) >= len(rows) - rows.comments > 0
    ]
    tables = [rows for rows in tables if rows.width > 1] or tables
    best = max(tables, key=lambda rows: rows.agreement(rows.comments, rows.width), default=one_column)
    names = [key for key in keys if not is_position(key, max(best.widths, default=0))]
    if not names:
        return best.preamble(_header_by_position(best, header, file))
    if header is not False and (preamble := _preamble_by_names(names, candidates, one_column, bool(given))):
        return preamble
    if not given and best is one_column and all(key.isdigit() for key in keys):
        for rows in _rare_candidates(head, base):
            if rows.agreement(0, rows.width) == 1 and all(is_position(key, rows.width) for key in keys):
                return rows.preamble(_header_by_position(rows, header, file))
    if header is False:
        raise UsageError(
            f"With no header, a key is a position from 0 to {best.width - 1}, not {shown(names[0])}."
        )
    best = best or max(candidates, key=len)
    columns = best.names(best.first_of_table)
    missing = [name for name in names if loose(name) not in map(loose, columns)]
    error = unknown_column((missing or names)[0], columns, file)
    if any("\N{REPLACEMENT CHARACTER}" in column for column in columns):
        remedy = 'The header is not UTF-8: give its encoding, as in encoding="cp1252".'
        raise DataError(f"{error} {remedy}")
    raise error


def _candidates(head: bytes, base: Dialect, delimiters: Sequence[bytes]) -> list[Rows]:
    dialects = [replace(base, delimiter=delimiter) for delimiter in delimiters]
    spaced = [d for d in dialects if d.delimiter + b' "' in head and d.delimiter != b" "]
    return [Rows(head, dialect) for dialect in dialects + [replace(d, skip_spaces=True) for d in spaced]]


def _rare_candidates(head: bytes, base: Dialect) -> list[Rows]:
    # In columns that are lined up with spaces, a field's position is not its column's.
    aligned = b"  " in head or b"\n " in head
    return _candidates(head, base, [d for d in _RARE_DELIMITERS if d in head and not (aligned and d == b" ")])


def _header_by_position(rows: Rows, header: bool | None, file: str) -> int | None:
    if header is False:
        return None
    first = rows.first_of_table
    verdicts = {row: rows.is_header(row) for row in range(min(rows.comments, first), first + 1)}
    if headers := [row for row, verdict in verdicts.items() if verdict]:
        return headers[-1]
    if header:
        return first
    if verdicts[first] is None:
        raise DataError(
            f"{file}: nothing tells whether the row {listed(rows.names(first))} is a header. "
            "Name the key, or give header=True (--header) or header=False (--no-header)."
        )
    return None


def _preamble_by_names(
    names: Sequence[str], candidates: list[Rows], one_column: Rows, given: bool
) -> Preamble | None:
    """Tries the usual delimiters, then one column, then rare delimiters unless the user has `given` one."""
    found = [(rows, row) for rows in candidates if (row := _header_by_names(rows, names)) is not None]
    wide = [(rows, row) for rows, row in found if given or rows.widths[row] > 1]
    if wide:
        rows, row = max(wide, key=lambda pair: pair[0].agreement(pair[1] + 1, pair[0].widths[pair[1]]))
        return rows.preamble(row)
    if given:
        return None
    only = _header_by_names(one_column, names)
    if only is not None and not any(
        d in one_column.text(only) for d in _DELIMITERS if b'"' not in one_column.text(only)
    ):
        return one_column.preamble(only)
    for rows in _rare_candidates(one_column.head, one_column.dialect):
        at = _header_by_names(rows, names)
        if at is not None and rows.fit(at) == 1 and not any(d in rows.text(at) for d in _DELIMITERS):
            return rows.preamble(at)
    return None if only is None else one_column.preamble(only)


def _header_by_names(rows: Rows, names: Sequence[str]) -> int | None:
    """Of the lines with a field for every name, the first that fits the table."""
    wanted = {loose(name) for name in names}
    words = [max(re.split(r'["\\]', name), key=len) for name in wanted]
    texts = (
        rows.text(row).decode(errors="replace").casefold() for row in range(min(len(rows), _HEADER_WITHIN))
    )
    lines = [
        row
        for row, text in enumerate(texts)
        if all(word in text for word in words) and wanted <= set(map(loose, rows.names(row)))
    ]
    # A name that turns up as a value in the data does not make its record the header.
    lines = [row for row in lines if row <= rows.first_of_table or not _is_data(rows, row)]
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


def later_preamble_size(
    head: bytes, dialect: Dialect, names: Sequence[str] | None, file: str, first_file: str
) -> int:
    """Where a later file's records start. Raises DataError unless it has the first file's columns."""
    rows = Rows(head, dialect)
    if not rows:
        return rows.start
    if names is None:
        if dialect.width in rows.widths:
            return rows.first_record()
        raise DataError(f"{file} has {rows.width} columns, but {first_file} has {dialect.width}.")
    for row in range(min(len(rows), _HEADER_WITHIN)):
        if rows.widths[row] == len(names) and list(map(loose, rows.names(row))) == list(map(loose, names)):
            return rows.ends[row]
    raise DataError(
        f"{file} has the columns {listed(rows.names(rows.first_of_table))}, but {first_file} has "
        f"{listed(names)}. The files of one sort must share one header."
    )
