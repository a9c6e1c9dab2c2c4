"""The first rows of a delimited file, as one dialect reads them: their widths, values and types."""

import codecs
import re
from collections import Counter
from functools import cached_property

import numpy as np

from ...batch import Ints, Spans
from ...keys.encoding import forms_of
from ...keys.form_kernels import DATES, NULL, NUMBERS
from .scanner import LINE_END, Dialect, Scanner, buffer_of

EXCEL_HINT = re.compile(rb'"?sep=([^\r\n])"?[,;]*(?:\r\n|\n|\r)', re.IGNORECASE)
#: Beyond the comments and `header_rows`: the rows that are parsed, and those that may be the header.
_ROWS_PARSED = 300
_HEADER_WITHIN = 100
#: A column's type is judged by this many rows.
_TYPED_ROWS = 30
#: Lines of SAM's header count as comments.
_SAM_HEADER = rb"@(?:HD|SQ|RG|PG|CO)\t"
_COMMENTS = re.compile(rb"(?:(?:#|%b)[^\r\n]*[\r\n]+)*" % _SAM_HEADER)
#: A comment that is no record, as `#ff0000,red` may be.
_PROSE = re.compile(rb"#[#\s]|%b" % _SAM_HEADER)
_PROSE_LINE = re.compile(rb"(?<![^\r\n\xbf])#[# ][^\r\n]*")
#: How W3C logs (IIS, CloudFront) and Zeek introduce their column names.
_FIELDS_LABEL = re.compile(rb"#fields:?[ \t]", re.IGNORECASE)


def bom_size(head: bytes) -> int:
    return len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0


def comments_end(head: bytes, start: int) -> int:
    """Where the run of whole `#` lines from `start` ends."""
    run = _COMMENTS.match(head, start)
    return run.end() if run else start


def is_only_comments(text: bytes) -> bool:
    start = bom_size(text)
    return bool(_PROSE.match(text, start)) and comments_end(text, start) == len(text)


def _without_lone_quote(line: re.Match[bytes]) -> bytes:
    return line[0].replace(b'"', b" ") if line[0].count(b'"') % 2 else line[0]


class Rows:
    """A whole file's `head` must end with a line end.

    `outline` is a text of the same length to cut into rows and fields, if that should not be `head` itself.
    """

    def __init__(self, head: bytes, dialect: Dialect, header_rows: int = 0, outline: bytes = b"") -> None:
        hint = EXCEL_HINT.match(head, bom_size(head))
        self.head = head
        self.dialect = dialect
        self.header_rows = header_rows
        self.start = hint.end() if hint else bom_size(head)
        outline = outline or head
        end = comments_end(head, self.start)
        comments = _PROSE_LINE.sub(_without_lone_quote, outline[:end])
        room = _ROWS_PARSED + header_rows + max(comments.count(b"\n"), comments.count(b"\r"))
        scanned = Scanner(dialect, room=room).scan_all(comments + outline[end:], self.start)
        self.starts: list[int] = scanned.records.starts.tolist()
        self.ends: list[int] = scanned.records.ends.tolist()
        self.widths: list[int] = scanned.widths.tolist()
        self.has_open_quote = (
            scanned.open_quote >= 0 and len(self.starts) < room and head.endswith((b"\n", b"\r"))
        )
        #: The number of `#` lines at the start.
        self.comments = int(np.searchsorted(scanned.records.starts, end))
        self._values: dict[int, Spans] = {}
        self._known_forms: dict[int, Ints] = {}
        for row in range(self.comments):
            if label := _FIELDS_LABEL.match(head, self.starts[row]):
                self._set_names(row, head[label.end() : self.ends[row]].split())
            elif dialect.delimiter == b" " and head.startswith(b"# ", self.starts[row]):
                self._set_names(row, self.text(row).split()[1:])

    def _set_names(self, row: int, names: list[bytes]) -> None:
        self._values[row] = Spans.of(names)
        self.widths[row] = len(names)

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

    @property
    def top(self) -> list[int]:
        """The rows that may be the header: the first ones, and those around the end of the comments."""
        last = min(len(self), self.comments + self.header_rows + _HEADER_WITHIN)
        return [row for row in range(last) if not _HEADER_WITHIN <= row < self.comments - _HEADER_WITHIN]

    @cached_property
    def width(self) -> int:
        """The commonest width. In a tie the widest, since titles are narrow."""
        counts = Counter(self.widths[max(self.comments, self.header_rows) :] or self.widths)
        return max(counts, key=lambda width: (counts[width], width), default=0)

    def fit(self, row: int) -> float:
        """How common this row's width is in the rows below: 1 if it is the commonest, 0 if none has it."""
        counts = Counter(self.widths[max(row + 1, self.comments) :] or self.widths[row + 1 :])
        return counts[self.widths[row]] / max(counts.values()) if counts else 1.0

    def agreement(self, row: int, width: int) -> float:
        """The share of the rows from `row` on that have this width."""
        below = self.widths[row:]
        return below.count(width) / len(below) if below else 1.0

    def is_uniform(self, row: int) -> bool:
        """Whether there are rows from `row` on, and all have the same width, of several fields."""
        widths = set(self.widths[row:])
        return len(widths) == 1 and widths != {1}

    def ends_lines_with_delimiter(self, first: int) -> bool:
        texts = (self.text(row).rstrip(b" \r\n") for row in range(first, len(self)))
        return all(text.endswith(self.dialect.delimiter) for text in texts)

    def line(self, row: int) -> int:
        """A row's line number."""
        return self.line_at(self.starts[row])

    def line_at(self, offset: int) -> int:
        above = self.head[:offset]
        return 1 + (len(LINE_END.findall(above)) if self.dialect.cr_ends else above.count(b"\n"))

    def is_padded_title(self, row: int) -> bool:
        """Whether a line is one cell, or none, that a spreadsheet has padded with delimiters."""
        values = self.values(row)
        return len(values) > 1 and not (values.ends > values.starts)[1:].any()

    def forms(self, row: int) -> Ints:
        """For each column, bit flags for the types that this row's value could have."""
        if row not in self._known_forms:
            found = forms_of(self.values(row))[: self.width]
            self._known_forms[row] = np.concatenate([found, np.full(self.width - len(found), NULL)])
        return self._known_forms[row]

    @property
    def _below_comments(self) -> int:
        return self.comments if self.comments < len(self) else 0

    def typed_columns(self, below: int) -> Ints:
        """The columns that hold mostly numbers or dates, judged by the last rows that were parsed."""
        rows = range(max(below + 1, self.first_of_table + 1, self._below_comments), len(self))[-_TYPED_ROWS:]
        forms = np.array([self.forms(row) for row in rows], np.int64).reshape(-1, self.width)
        return np.flatnonzero(2 * (forms & (NUMBERS | DATES) > 0).sum(0) > (forms != NULL).sum(0))

    def is_header(self, row: int) -> bool | None:
        """Whether a row has text in a column of numbers or dates. None if there is no such column."""
        forms = self.forms(row)[self.typed_columns(row)]
        forms = forms[forms != NULL]
        return bool((forms & (NUMBERS | DATES) == 0).any()) if len(forms) else None

    @cached_property
    def first_of_table(self) -> int:
        """The first record that has the table's width and is no padded title."""
        fitting = [row for row in self.top if self.widths[row] == self.width]
        return next((row for row in fitting if not self.is_padded_title(row)), fitting[0] if fitting else 0)

    def first_record(self, below: int = 0) -> int:
        """The first row, from `below` on, that is not one of the leading comments."""
        misfits = [row for row in range(below, self.comments) if self.widths[row] != self.width]
        misfits += [row for row in range(below, self.comments) if self.text(row).startswith(b"@")]
        row = max(misfits, default=below - 1) + 1
        later = range(self.comments, len(self))
        if not later or any(self.text(one).startswith(b"#") for one in later):
            return row
        # These `#` lines fit the table. Their values tell, or else how they look.
        sizes = {self.ends[one] - self.starts[one] for one in range(row, len(self))}
        if len(sizes) == 1 and len(later) > _TYPED_ROWS:
            return row
        first_fitting = row
        while row < self.comments:
            is_comment = self.is_header(row)
            if is_comment is None:
                ends_comments = row > 0 and row == self.comments - 1
                is_comment = ends_comments or bool(_PROSE.match(self.text(row)))
            if not is_comment:
                # Where records start with `#`, one that starts with `##` is only the first in their order.
                return first_fitting if self.text(first_fitting).startswith(b"##") else row
            row += 1
        return row
