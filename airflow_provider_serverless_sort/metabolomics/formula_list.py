"""The user's molecules: one formula a line, or a table with a `formula` column."""

import _csv
import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..engine.errors import DataError, UsageError
from ..engine.storage import Access, open_store
from .formulas import Composition, FormulaError, parse_formula, tidy

MAX_FORMULAS = 100_000
_MAX_BYTES = 256 << 20
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 100
_HEADINGS = re.compile(r"((sum|molecular|chemical)[ _-]?)?formula[es]?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Molecule:
    """One distinct formula, as first spelled, with the other cells of each row that gave it."""

    formula: str
    composition: Composition
    rows: tuple[tuple[str, ...], ...]


@dataclass(frozen=True, slots=True)
class Rejected:
    line: int
    formula: str
    reason: str


@dataclass(frozen=True, slots=True)
class FormulaList:
    path: str
    molecules: tuple[Molecule, ...]
    #: The table's other columns, which name the cells of `Molecule.rows`.
    columns: tuple[str, ...]
    rejected: tuple[Rejected, ...]


def read_formula_list(path: str, access: Access, encoding: str = "utf-8") -> FormulaList:
    store = open_store(path, access)
    entry = store.stat(path)
    if entry.size > _MAX_BYTES:
        raise DataError(f"{path} is over {_MAX_BYTES >> 20} MB, which is more than a formula list may be.")
    data = store.read(path, version=entry.version)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise DataError(f"{path} is a workbook or an archive. Save the formulas as CSV.")
    try:
        text = data.decode(encoding)
    except LookupError:
        raise UsageError(f'"{encoding}" is not a text encoding.') from None
    except UnicodeError:
        raise DataError(
            f"{path} is not {encoding} text. Save it as UTF-8, or give its encoding, "
            'such as encoding="cp1252" or "utf-16".'
        ) from None
    return parse_formula_list(text.removeprefix("\ufeff"), path)


def parse_formula_list(text: str, path: str) -> FormulaList:
    """Each row that is not empty joins a molecule or is rejected. Raises DataError if all are rejected."""
    lines = list(io.StringIO(text, newline=""))
    columns, rows = _table(lines, path) or ((), _plain_list(lines))
    found: dict[Composition, tuple[str, dict[tuple[str, ...], None]]] = {}
    rejected = []
    for line, formula, cells in rows:
        try:
            composition = parse_formula(formula)
        except FormulaError as error:
            rejected.append(Rejected(line, formula, str(error)))
            continue
        found.setdefault(composition, (tidy(formula), {}))[1][cells] = None
        if len(found) > MAX_FORMULAS:
            raise DataError(f"{path} has more than {MAX_FORMULAS:,} distinct formulas. Search it in parts.")
    if not found:
        first = "".join(f' Line {row.line}, "{row.formula[:60]}": {row.reason}.' for row in rejected[:1])
        raise DataError(
            f"{path} has no formula that can be read.{first} "
            'Give one formula a line, or a table with a column headed "formula".'
        )
    molecules = (Molecule(formula, atoms, tuple(cells)) for atoms, (formula, cells) in found.items())
    return FormulaList(path, tuple(molecules), columns, tuple(rejected))


_Rows = Iterator[tuple[int, str, tuple[str, ...]]]


def _plain_list(lines: Sequence[str]) -> _Rows:
    for number, line in enumerate(lines, 1):
        # A spreadsheet may add quotes, and separators for empty columns.
        if formula := line.strip().strip(_DELIMITERS + '" '):
            yield number, formula, ()


def _table(lines: Sequence[str], path: str) -> tuple[tuple[str, ...], _Rows] | None:
    """Returns the other columns and the rows, or None if no line has a formula heading.

    If several lines have one, the line with most cells is the header, and the others are titles.
    """
    candidates = []
    for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
        for delimiter in _DELIMITERS:
            cells = [cell.strip() for cell in next(_reader([line[:100_000]], delimiter, strict=False), [])]
            if any(map(_HEADINGS.fullmatch, cells)):
                candidates.append((number, delimiter, cells))
    if not candidates:
        return None
    number, delimiter, header = max(candidates, key=lambda candidate: sum(map(bool, candidate[2])))
    matches = (at for at, cell in enumerate(header) if _HEADINGS.fullmatch(cell))
    at = min(matches, key=lambda at: header[at].lower() != "formula")
    others = [other for other, cell in enumerate(header) if cell and other != at]
    return tuple(header[other] for other in others), _rows(lines, number, delimiter, [at, *others], path)


def _rows(lines: Sequence[str], header_line: int, delimiter: str, wanted: list[int], path: str) -> _Rows:
    reader = _reader(lines[header_line:], delimiter, strict=True)
    line = header_line + 1
    try:
        for row in reader:
            if any(cell.strip() for cell in row):
                formula, *cells = (row[at].strip() if at < len(row) else "" for at in wanted)
                yield line, formula, tuple(cells)
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{path}, line {line}: a quote is unclosed or misplaced ({error}).") from None


def _reader(lines: Sequence[str], delimiter: str, *, strict: bool) -> _csv.Reader:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
