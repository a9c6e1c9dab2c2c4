"""What a finished sort tells its caller."""

from dataclasses import dataclass, field
from typing import Any

from ..execution import JobRecord
from ..storage import Entry
from .forecasting import Forecast

_SUMMARY = "output_path parts rows invalid_rows bytes seconds optimal_p mappers reducers speculated retried"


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
