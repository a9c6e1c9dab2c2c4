"""Refuses the top of a delimited file where another reading fits it, and names the option that settles it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...errors import DataError
from ...keys.columns import listed, shown
from ...keys.form_kernels import DATES, NULL, NUMBERS
from .faults import setting
from .first_rows import Rows
from .header import DELIMITERS
from .scanner import Dialect, Scanner

#: A row of units is told from a record by this many rows below it.
_LEAST_RECORDS = 2
_OPENING_SINGLE_QUOTE = re.compile(rb"'(?<![^\t;|,\r\n\xbf]')")


def refuse_other_dialect(head: bytes, start: int, base: Dialect, file: str) -> None:
    """Refuses rows, from `start` on, that form a table only with another quote or with backslash escapes."""
    text = head[start:]
    others = list(_other_dialects(text, base))
    if not others:
        return
    delimiters = [base.delimiter] if base.delimiter else [one for one in DELIMITERS if one in text]
    line_ends = [b"\n", b"\r"] if b"\r" in text else [b"\n"]
    usual = [
        Rows(text, replace(base, delimiter=one, line_end=end)) for end in line_ends for one in delimiters
    ]
    ragged = [rows for rows in usual if len(rows) < 2 or not rows.is_uniform(0)]
    for other in others:
        for rows in ragged:
            table = Rows(text, replace(rows.dialect, quote=other.quote, escape=other.escape))
            if len(table) > 1 and table.is_uniform(0) and not table.has_open_quote:
                raise _other_dialect_error(rows, table, head.count(b"\n", 0, start), file)


def _other_dialects(text: bytes, base: Dialect) -> Iterator[Dialect]:
    """The likeliest first."""
    may_escape = base.escape is None and b"\\" in text
    has_single_quotes = not base.quote_given and _OPENING_SINGLE_QUOTE.search(text)
    if has_single_quotes:
        yield replace(base, quote=b"'")
    if may_escape:
        yield replace(base, escape=b"\\")
    if may_escape and has_single_quotes:
        yield replace(base, quote=b"'", escape=b"\\")
    if (may_escape or base.escape) and not base.quote_given and b'"' in text:
        yield replace(base, quote=b"", escape=base.escape or b"\\")


def _other_dialect_error(usual: Rows, table: Rows, lines_above: int, file: str) -> DataError:
    agreeing = set(zip(usual.starts, usual.ends, usual.widths, strict=True))
    shapes = zip(table.starts, table.ends, table.widths, strict=True)
    row = next((row for row, shape in enumerate(shapes) if shape not in agreeing), 0)
    fitting = []
    present = []
    if table.dialect.quote != usual.dialect.quote:
        fitting.append(setting("quote", table.dialect.quote.decode() or "none"))
        present.append("quote='\"'")
    if table.dialect.escape != usual.dialect.escape:
        fitting.append(setting("escape", "\\"))
        present.append(setting("escape", "none"))
    return DataError(
        f"{file}, line {lines_above + table.line(row)}: {shown(table.text(row).rstrip())} fits the table "
        f"only with {' and '.join(fitting)}. Use that, or {' and '.join(present)} if rows differ in width."
    )


def refuse_short_header(rows: Rows, header: int, first: int, file: str) -> None:
    """The names may belong to the first columns, or to the last ones, as after R's row names."""
    names = list(rows.names(header))
    widths = rows.widths[first:]
    if not rows.dialect.delimiter or not widths or min(widths) <= len(names):
        return
    if _contradicts_dialect(rows, first) or rows.ends_lines_with_delimiter(first):
        return
    extra = max(set(widths), key=widths.count) - len(names)
    before = [f"column{number}" for number in range(extra)] + names
    after = names + [f"column{len(names) + number}" for number in range(extra)]
    raise DataError(
        f"{file}, line {rows.line(header)}: the header {listed(names)} has fewer fields than every row, such "
        f"as {shown(rows.text(first).rstrip())}. Use header=True, with {setting('names', before)} if the "
        f"first columns have no name, or with {setting('names', after)} if the last have none."
    )


def _contradicts_dialect(rows: Rows, first: int) -> bool:
    """Whether the mappers will stop at one of these rows, with a better reason for its width."""
    dialect = replace(rows.dialect, width=rows.widths[first - 1])
    return bool(Scanner(dialect).scan_all(rows.head[: rows.ends[-1]], rows.starts[first], strict=True).fault)


def refuse_units(rows: Rows, first: int, null_values: Sequence[str], file: str) -> None:
    """Refuses a first record that has only text above the numbers and dates, as a row of units does."""
    if len(rows) <= first + _LEAST_RECORDS or (rows.forms(first) & (NUMBERS | DATES)).any():
        return
    values = rows.names(first)
    filled = [
        at for at, form in enumerate(rows.forms(first)) if form != NULL and values[at] not in null_values
    ]
    units = [int(at) for at in rows.typed_columns(first) if at in filled]
    # One such value beside other text is more likely a bad value. As a key, it stops the sort later.
    if not units or (len(units) == 1 and len(filled) > 1):
        return
    below = [rows.names(row) for row in range(first + 1, len(rows))]
    is_marker = [any(row[at : at + 1] == (values[at],) for row in below) for at in units]
    if all(is_marker) or not any(re.search(r"[^\s.?*-]", values[at]) for at in units):
        return
    count = 2
    while len(rows) > first + count and rows.is_header(first + count - 1):
        count += 1
    raise DataError(
        f"{file}, line {rows.line(first)}: the row {listed(values)} has text above numbers or dates. Use "
        f"header_rows={count} if it belongs to the header, as units do, or header_rows=1 if it is a record."
    )
