"""Which Arrow type holds a CSV column's values under a reading. Only a pinned float may round them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ...keys.dtypes import Dtype, parse_dtype
from ...keys.form_kernels import (
    BOOLEAN,
    CLOCK,
    FRACTIONAL,
    INFINITE,
    LOSSY,
    NUMBERS,
    SCIENTIFIC,
    TIMED,
    ZONED,
)
from ...keys.type_inference import candidate_readings, is_safe_guess
from ..parquet.parsed_fields import ValueSummary
from ..parquet.summary_kernels import BELOW_ZERO, DATED, FAR, INEXACT, MIXED_UNITS, PAST_MIDNIGHT, PRESENT

_DECIMAL_DIGITS = 38
_FRACTION_DIGITS = {"ms": 3, "us": 6, "ns": 9}
_CLOCK_DIRECTIVE = re.compile(r"%[HIMSfcX]")

#: For each reading that fits all of a column's values so far, their summary.
ColumnSummary = dict[int, ValueSummary]


@dataclass(frozen=True)
class TextColumn:
    """A column of a CSV file on its way to Parquet."""

    name: str
    #: The readings that mappers try on its values. With none, it stays text.
    readings: tuple[int, ...]
    dtype: Dtype | None
    #: For a key that is not text, the reading that it is sorted by. It is stored by that one, or as text.
    key_reading: int | None
    #: Whether it is an error if the values do not fit `dtype`. Otherwise they stay text.
    must_fit: bool
    #: Whether the user gave `decimal`, and whether the file's delimiter is a comma.
    decimal_given: bool
    comma_separated: bool
    #: Whether neither the file nor the user names it, so that it may be a spreadsheet's padding.
    unnamed: bool
    #: Whether `dtype` comes from the option `schema`.
    in_schema: bool = False
    #: The hash of the unit that every value must have, with 0 for none. If None, the first value decides.
    unit: int | None = None

    @property
    def pattern(self) -> str | None:
        return self.dtype.pattern if self.dtype else None


def fitting_types(column: TextColumn, summaries: ColumnSummary) -> dict[int, Any]:
    """Returns the column's Arrow type under each reading, leaving out readings under which none fits."""
    pinned = column.dtype.arrow_type() if column.dtype else None
    is_key = column.key_reading is not None
    types = {}
    for reading, summary in summaries.items():
        guessable = summary.traits & PRESENT and is_safe_guess(
            reading, summary.traits, column.decimal_given, is_key
        )
        if not summary.traits & MIXED_UNITS and (column.dtype or guessable):
            choices = _choices(reading, summary, column.pattern) if pinned is None else [pinned]
            if fitting := [kind for kind in choices if fits(kind, summary, column.in_schema)]:
                types[reading] = fitting[0]
    return types


def inferred_type(reading: int, summary: ValueSummary, pattern: str | None = None) -> Any:
    """Returns the preferred type that holds the values, or None."""
    return next((kind for kind in _choices(reading, summary, pattern) if fits(kind, summary)), None)


def parsed_type(kind: Any) -> Any:
    """Returns the type that text is parsed as, to be cast to `kind`. None if `kind` is not parsed."""
    if pa.types.is_duration(kind):
        return pa.int64()
    if pa.types.is_time32(kind):
        return pa.time64("us")
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    return kind if is_number or pa.types.is_boolean(kind) or pa.types.is_temporal(kind) else None


def dtype_of(kind: Any, pattern: str | None = None) -> Dtype:
    """Returns the dtype that pins a column to `parsed_type(kind)`, or else to text."""
    parsed = parsed_type(kind)
    if parsed is None:
        return parse_dtype("text")
    if pa.types.is_decimal(parsed):
        function = "decimal256" if pa.types.is_decimal256(parsed) else "decimal128"
        return Dtype(str(kind), "number", None, function, (parsed.precision, parsed.scale))
    if pa.types.is_time(parsed):
        return Dtype(str(kind), "datetime", None, "time64", (parsed.unit,))
    name = f"float{parsed.bit_width}" if pa.types.is_floating(parsed) else str(parsed).removesuffix("[day]")
    return replace(parse_dtype(name), pattern=pattern if pa.types.is_temporal(parsed) else None)


def holds_unchanged(kind: Any, reading: int, summary: ValueSummary) -> bool:
    """Whether a type that other files have holds these values too, without rounding or dropping anything."""
    parsed = parsed_type(kind)
    if parsed is None or reading not in candidate_readings(dtype_of(kind), None):
        return False
    if summary.traits & LOSSY and reading != BOOLEAN:
        return False
    if pa.types.is_temporal(parsed) and summary.traits & ZONED and not getattr(parsed, "tz", None):
        return False
    if pa.types.is_floating(parsed):
        digits = np.finfo(f"f{parsed.byte_width}").precision
        if summary.traits & INEXACT or (parsed != pa.float64() and summary.whole + summary.scale > digits):
            return False
    return fits(parsed, summary)


def with_wider_decimal(kind: Any, summaries: Iterable[ValueSummary]) -> list[Any]:
    """Returns `kind` and, if it is a decimal, one that may also hold these numbers, as a double would not."""
    if not pa.types.is_decimal(kind):
        return [kind]
    scale = max([kind.scale, *(summary.scale for summary in summaries)])
    return [kind, pa.decimal128(_DECIMAL_DIGITS, min(scale, _DECIMAL_DIGITS))]


def _choices(reading: int, summary: ValueSummary, pattern: str | None) -> list[Any]:
    """Returns the types to try, the preferred first."""
    traits = summary.traits
    if reading == BOOLEAN:
        return [pa.bool_()]
    if reading & NUMBERS:
        decimal = pa.decimal128(_DECIMAL_DIGITS, min(summary.scale, _DECIMAL_DIGITS))
        if not traits & (FRACTIONAL | SCIENTIFIC):
            return [pa.int64(), decimal]
        return [decimal] if traits & INEXACT else [pa.float64(), decimal]
    if reading == CLOCK:
        return [pa.time64("us"), pa.time64("ns")]
    has_time = _CLOCK_DIRECTIVE.search(pattern) if pattern else traits & TIMED
    if has_time:
        return [pa.timestamp(unit, "UTC" if traits & ZONED else None) for unit in ("us", "ns")]
    return [pa.date32()]


def fits(kind: Any, summary: ValueSummary, is_checked_later: bool = False) -> bool:
    """Whether every value is in the type's range and precision. A float rounds, but may not overflow.

    A summary cannot tell that of a value with as many digits as the largest float, which counts as fitting
    only if it `is_checked_later`.
    """
    traits = summary.traits
    if pa.types.is_integer(kind):
        signed = pa.types.is_signed_integer(kind)
        whole = not summary.scale and not traits & INFINITE
        return whole and summary.bits <= kind.bit_width - signed and (signed or not traits & BELOW_ZERO)
    if pa.types.is_decimal(kind):
        return (
            not traits & INFINITE
            and summary.scale <= kind.scale
            and summary.whole <= kind.precision - kind.scale
        )
    if pa.types.is_floating(kind):
        digits = np.log10(np.finfo(f"f{kind.byte_width}").max) + is_checked_later
        return bool(summary.whole <= digits or (kind.byte_width == 8 and not traits & INEXACT))
    if pa.types.is_date(kind):
        return not traits & PAST_MIDNIGHT
    if pa.types.is_boolean(kind):
        return True
    if summary.scale > _FRACTION_DIGITS[kind.unit]:
        return False
    if pa.types.is_time(kind):
        return not traits & (DATED | ZONED)
    return kind.unit != "ns" or not traits & FAR
