"""The peaks table: Parquet with the columns x, y, mz and intensity.

What its rows cannot tell is in the schema's metadata, which a sort keeps.
"""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from ..engine.errors import DataError
from .grid import Grid

COLUMNS = ("x", "y", "mz", "intensity")

_KEY = b"serverless_sort.peaks"
_VERSION = 1


@dataclass(frozen=True, slots=True)
class Acquisition:
    """The data set that peaks came from."""

    name: str
    grid: Grid
    polarity: str | None
    synthetic: bool


def peak_schema(acquisition: Acquisition, intensity_dtype: str) -> Any:
    """Intensities are 32-bit floats where the file's are, and otherwise 64-bit, so that none is rounded."""
    intensity = pa.float32() if np.dtype(intensity_dtype) == np.float32 else pa.float64()
    types = (pa.int32(), pa.int32(), pa.float64(), intensity)
    label = msgspec.json.encode({"version": _VERSION, **msgspec.to_builtins(acquisition)})
    fields = [pa.field(name, kind, nullable=False) for name, kind in zip(COLUMNS, types, strict=True)]
    return pa.schema(fields, {_KEY: label})


def acquisition_of(schema: Any, path: str) -> Acquisition:
    label = (schema.metadata or {}).get(_KEY)
    if label is None or not set(COLUMNS) <= set(schema.names):
        raise DataError(
            f"{path} is not a peaks table. Make one with ImzMLToPeaksOperator, and sort it by mz."
        )
    if (version := msgspec.json.decode(label)["version"]) != _VERSION:
        raise DataError(f"{path} has peaks format version {version}. Upgrade this package to read it.")
    return msgspec.json.decode(label, type=Acquisition)
