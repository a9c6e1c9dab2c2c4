"""Which type a CSV column gets in Parquet. Unless the user pins it, it is never one that changes a value."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from ...keys.form_kernels import CLOCK, COMMA, NUMBERS, POINT
from ..parquet.field_kernels import CODED, FRACTIONAL, GROUPED, INFINITE, TELLING, TIMED, ZONED
from ..parquet.fields import BELOW_ZERO, DATED, FAR, INEXACT, PAST_MIDNIGHT, PRESENT
from ..parquet.layout import BOOLEAN, Evidence, Extent, TextColumn

_DECIMAL_DIGITS = 38
_FRACTION_DIGITS = {"ms": 3, "us": 6, "ns": 9}
_CLOCK_DIRECTIVE = re.compile(r"%[HIMSfcX]")


def fitting_types(column: TextColumn, evidence: Evidence) -> dict[int, Any]:
    """The type that each reading would give the column, for those that give one."""
    exact = column.dtype.arrow_type() if column.dtype else None
    types = {
        reading: _inferred(column, reading, extent)
        if exact is None
        else exact
        if _fits(exact, extent)
        else None
        for reading, extent in evidence.items()
        if len(extent.units) <= 1
    }
    return {reading: kind for reading, kind in types.items() if kind is not None}


def rival_readings(column: TextColumn, evidence: Evidence) -> dict[int, Any]:
    """The readings to choose from. If there are several, their values differ and nothing tells which."""
    types = fitting_types(column, evidence)
    first = next(iter(types), None)
    if first is None:
        return {}
    # A point is decimal unless the column shows otherwise, and digits alone are a number before a date.
    if first != BOOLEAN and first & NUMBERS:
        commas = first == POINT and COMMA in types and evidence[COMMA].traits & FRACTIONAL
        doubtful = commas and not column.mark_given
    else:
        doubtful = first != BOOLEAN and evidence[first].traits & PRESENT
    return types if doubtful else {first: types[first]}


def _inferred(column: TextColumn, reading: int, extent: Extent) -> Any:
    traits = extent.traits
    if not column.dtype and (traits & CODED or not traits & PRESENT):
        return None
    if reading == BOOLEAN:
        return pa.bool_()
    if reading & NUMBERS:
        shown = traits & TELLING and traits & FRACTIONAL
        if (traits & GROUPED or reading == COMMA) and not (
            shown or column.key_reading or column.mark_given or column.dtype
        ):
            return None
        decimal = pa.decimal128(_DECIMAL_DIGITS, min(extent.scale, _DECIMAL_DIGITS))
        double = [] if traits & INEXACT else [pa.float64()]
        choices = [*(double if traits & FRACTIONAL else [pa.int64()]), decimal]
    elif reading == CLOCK:
        choices = [pa.time64("us"), pa.time64("ns")]
    elif _CLOCK_DIRECTIVE.search(column.pattern) if column.pattern else traits & TIMED:
        choices = [pa.timestamp(unit, "UTC" if traits & ZONED else None) for unit in ("us", "ns")]
    else:
        choices = [pa.date32()]
    return next((kind for kind in choices if _fits(kind, extent)), None)


def _fits(kind: Any, extent: Extent) -> bool:
    """Whether every value is in the type's range and precision. A float rounds, but may not overflow."""
    traits = extent.traits
    if pa.types.is_integer(kind):
        signed = pa.types.is_signed_integer(kind)
        whole = not extent.scale and not traits & INFINITE
        return whole and extent.bits <= kind.bit_width - signed and (signed or not traits & BELOW_ZERO)
    if pa.types.is_decimal(kind):
        return (
            not traits & INFINITE
            and extent.scale <= kind.scale
            and extent.whole <= kind.precision - kind.scale
        )
    if pa.types.is_floating(kind):
        largest = np.finfo(f"f{kind.byte_width}").max
        return bool(extent.whole <= np.log10(largest) or (kind.byte_width == 8 and not traits & INEXACT))
    if pa.types.is_date(kind):
        return not traits & PAST_MIDNIGHT
    if pa.types.is_boolean(kind):
        return True
    outside = DATED if pa.types.is_time(kind) else FAR if kind.unit == "ns" else 0
    return extent.scale <= _FRACTION_DIGITS[kind.unit] and not traits & outside
