"""Text records as an Arrow table."""

from io import BytesIO
from typing import Any

import pyarrow as pa
import pyarrow.json

from ..text.scanner import Scanner
from ..text.table import Table
from .columns import csv_table


def arrow_table(table: Table, text: bytes) -> Any:
    """`text` is whole records, with no header."""
    kind = table.dialect.format
    if kind == "jsonl":
        whole = pa.json.ReadOptions(block_size=min(len(text), 2**30))
        return pa.json.read_json(BytesIO(text), whole) if text else pa.table({})
    if kind == "csv":
        return csv_table(table, text)
    scanner = Scanner(table.dialect, [0], room=len(text) + 1)
    scanned = scanner.scan_all(text)
    rows = range(len(scanned.records))
    if kind == "terasort":
        return pa.table({"record": pa.array([scanned.records[row] for row in rows], pa.binary())})
    lines = [scanned.fields[row].decode(errors="replace") for row in rows]
    return pa.table({"line": pa.array(lines, pa.string())})
