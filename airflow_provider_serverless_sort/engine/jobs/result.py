"""What a finished sort tells its caller."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..execution import JobRecord
from ..keys.columns import shown
from ..storage import Entry
from .forecasting import Forecast

_SUMMARY = (
    "output_path parts rows invalid_rows bytes seconds optimal_p mappers reducers speculated retried "
    "input_files input_bytes input_rows duplicate_rows empty_rows dialect key_readings"
)


@dataclass(frozen=True)
class SortResult:
    output_path: str
    #: The files written, in order.
    parts: list[str]
    rows: int
    invalid_rows: int
    bytes: int
    seconds: float
    optimal_p: int
    mappers: int
    reducers: int
    speculated: int
    retried: int
    input_files: int
    #: As they are stored.
    input_bytes: int
    #: `rows`, and those that the next counts say were left out.
    input_rows: int
    duplicate_rows: int
    empty_rows: int
    #: The input's format, and for text its delimiter, quote, header and encoding.
    dialect: dict[str, Any] = field(repr=False)
    #: A sentence for each key, on how it was read.
    key_readings: list[str] = field(repr=False)
    inputs: list[Entry] = field(repr=False)
    segment_bytes: list[int] = field(repr=False)
    worker_memory: int = field(repr=False)
    forecast: Forecast = field(repr=False)
    record: JobRecord = field(repr=False)

    def summary(self) -> dict[str, Any]:
        """The JSON and XCom keys."""
        return {name: getattr(self, name) for name in _SUMMARY.split()}

    @property
    def input_reading(self) -> str:
        return describe_input(self.inputs, self.input_rows, self.dialect)


def describe_input(entries: Sequence[Entry], rows: int, dialect: dict[str, Any]) -> str:
    """Returns a sentence in which a wrong glob or a wrong delimiter can be seen."""
    files = f"{len(entries):,} files, {entries[0].path} to {entries[-1].path}"
    if len(entries) == 1:
        files = entries[0].path
    size = sum(entry.size for entry in entries)
    details = [str(dialect.get("format", "records"))]
    for name, value in dialect.items():
        label = name.replace("_", " ")
        if isinstance(value, bool):
            details.append(label if value else f"no {label}")
        elif value and name != "format" and (name, value) != ("header_rows", 1):
            details.append(f"{label} {shown(value) if isinstance(value, str) else value}")
    return (
        f"Read {rows:,} row{'' if rows == 1 else 's'} in {size:,} bytes from {files}: {', '.join(details)}."
    )
