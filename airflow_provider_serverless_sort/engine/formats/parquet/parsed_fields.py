"""Parses columns of text fields under one reading, to summarise their values or make an Arrow array."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...batch import Ints, Spans, padded
from ...keys.form_kernels import ABSENT, FRACTIONAL, INFINITE, NEGATIVE, NUMBERS, POINT, TRUE
from .arrays import assemble, spans_of, values_of
from .field_kernels import SPELLING_BYTES, Parsed, read_columns, spell_numbers
from .summary_kernels import (
    BITS,
    CHECK_BITS,
    CHECK_DOUBLES,
    DAY,
    DOUBLE_DIGITS,
    EXTRA_DIGITS,
    INEXACT,
    MIXED_UNITS,
    POWERS,
    PRESENT,
    SUMMARY_WORDS,
    TRAITS,
    summarise,
)

#: A double holds powers of ten exactly up to this one.
_EXACT_POWER = 22
_FLOAT_POWERS = np.array([float(10**power) for power in range(_EXACT_POWER + 1)])
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
NAN = b"NaN"


@dataclass(frozen=True)
class ValueSummary:
    """The traits and the range of some values under one reading. `|` combines two summaries."""

    #: Those of all the fields together, and PRESENT if there was a value.
    traits: int = 0
    #: The most digits before and after the decimal mark, and the most bits in a whole number, sign apart.
    whole: int = 0
    scale: int = 0
    bits: int = 0
    #: The hash of a unit that the numbers carry, or 0.
    unit: int = 0

    def __or__(self, other: "ValueSummary") -> "ValueSummary":
        is_mixed = self.traits & other.traits & PRESENT and self.unit != other.unit
        return ValueSummary(
            self.traits | other.traits | (MIXED_UNITS if is_mixed else 0),
            max(self.whole, other.whole),
            max(self.scale, other.scale),
            max(self.bits, other.bits),
            max(self.unit, other.unit),
        )


class ParsedFields:
    """The fields of `columns` columns of equal length, one column after another."""

    def __init__(self, fields: Spans, reading: int, columns: int = 1, has_nans: bool = False) -> None:
        """`has_nans` says that `NaN` among numbers is a float, and no word for null."""
        self._fields = fields
        self._reading = reading
        self._count = len(fields)
        self._columns = columns
        self._rows = self._count // columns
        self.parsed = Parsed(*np.empty((4, self._count), np.int64))
        self._spare = padded(int((fields.ends - fields.starts).max(initial=0)))
        self._readable = np.empty(columns, np.uint8)
        read_columns(fields, columns, self._rows, reading, self.parsed, self._spare, self._readable)
        #: For each column, whether every field could be read. If not, its values have no meaning.
        self.readable_columns = self._readable.view(np.bool_)
        self.readable = bool(self._readable.all())
        self._nans = np.empty(0, np.int64)
        if has_nans and reading & NUMBERS:
            self._nans = np.flatnonzero(self._nulls & (fields.ends - fields.starts == len(NAN)))
            for offset, letter in enumerate(NAN):
                self._nans = self._nans[fields.data[fields.starts[self._nans] + offset] == letter]
            # Only a float holds it, as is true of an infinity.
            self.parsed.traits[self._nans] = FRACTIONAL | INFINITE

    @property
    def _nulls(self) -> NDArray[np.bool_]:
        nulls = np.asarray(self.parsed.traits == ABSENT)
        nulls[self._nans] = False
        return nulls

    def summary(self) -> ValueSummary:
        """That of the first column."""
        summaries = np.zeros((self._columns, SUMMARY_WORDS), np.int64)
        self.add_to(summaries)
        return ValueSummary(*summaries[0].tolist())

    def add_to(self, summaries: Ints) -> None:
        """Adds each readable column to its row of `summaries`, which has the fields of a `ValueSummary`."""
        summarise(
            self.parsed, self._columns, self._rows, self._reading, self._readable, summaries.reshape(-1)
        )
        traits = summaries[:, TRAITS]
        if not (traits & (CHECK_DOUBLES | CHECK_BITS)).any():
            return
        for column in np.flatnonzero(traits & CHECK_BITS):
            summaries[column, BITS] = max(summaries[column, BITS], self._only(np.array([column]))._bits())
        if len(long := np.flatnonzero(traits & CHECK_DOUBLES)):
            traits[long] |= self._only(long)._double_traits()
        traits &= ~(CHECK_DOUBLES | CHECK_BITS)

    def _only(self, columns: Ints) -> "ParsedFields":
        if len(columns) == self._columns:
            return self
        starts = self._fields.starts.reshape(self._columns, -1)[columns].reshape(-1)
        ends = self._fields.ends.reshape(self._columns, -1)[columns].reshape(-1)
        return ParsedFields(Spans(self._fields.data, starts, ends), self._reading, len(columns))

    def _bits(self) -> int:
        if (self.parsed.traits & INFINITE).any():
            return 0
        import pyarrow.compute as pc

        low, high = (int(end) for end in pc.min_max(self._spelled().cast(pa.decimal128(38))).as_py().values())
        return max(~low, high, 0).bit_length()

    def _double_traits(self) -> Ints:
        """For each column: 0, EXTRA_DIGITS, or INEXACT if it has a number that no double prints as."""
        _, values, scales, digits = self.parsed
        # Most writers print a double's shortest digits, and Arrow can do that for all values at once.
        spelled = self._spelled()
        doubles = spelled.cast(pa.float64())
        again = ParsedFields(spans_of(doubles.cast(pa.string()), pad=True), POINT).parsed
        differs = (again.values != values) | (again.scales != scales) | (again.digits != digits)
        by_column = differs.reshape(self._columns, -1)
        texts, numbers = spans_of(spelled), values_of(doubles).view(np.float64)
        traits = np.zeros(self._columns, np.int64)
        for column in np.flatnonzero(by_column.any(axis=1)):
            rows = (column * self._rows + np.flatnonzero(by_column[column])).tolist()
            is_exact = all(_prints_as(float(numbers[row]), texts[row]) for row in rows)
            traits[column] = EXTRA_DIGITS if is_exact else INEXACT
        return traits

    def _spelled(self) -> Any:
        """The numbers as plain strings."""
        fields = self._fields
        count = self._count
        ends = np.zeros(self._count + 1, np.int64)
        texts = Spans(padded(int(self.parsed.digits.sum()) + SPELLING_BYTES * count), ends[:-1], ends[1:])
        spell_numbers(fields, count, self._reading, self.parsed, self._spare, texts)
        return assemble(pa.string(), count, None, ends.astype(np.int32), texts.data)

    def _integers(self) -> NDArray[np.int64]:
        magnitudes = self.parsed.values * POWERS[self.parsed.scales]
        return np.where(self.parsed.traits & NEGATIVE, -magnitudes, magnitudes)

    def _doubles(self) -> NDArray[np.float64]:
        traits, values, scales, digits = self.parsed
        if digits.max() > DOUBLE_DIGITS or np.abs(scales).max() > _EXACT_POWER or (traits & INFINITE).any():
            return values_of(self._spelled().cast(pa.float64())).view(np.float64)
        # The digits and the power of ten are both exact, so one operation rounds as it should.
        magnitudes = values * _FLOAT_POWERS[np.maximum(scales, 0)] / _FLOAT_POWERS[np.maximum(-scales, 0)]
        return np.asarray(np.where(traits & NEGATIVE, -magnitudes, magnitudes))

    def _floats(self, size: int) -> NDArray[Any]:
        """Raises ArrowInvalid for a number that is too large."""
        with np.errstate(over="ignore"):
            floats = self._doubles().astype(f"f{size}", copy=bool(len(self._nans)))
        if (is_infinite := np.isinf(floats)).any() and not (self.parsed.traits[is_infinite] & INFINITE).all():
            raise pa.ArrowInvalid("a number is too large for its type")
        if len(self._nans):
            floats[self._nans] = np.nan
        return floats

    def array(self, kind: Any, bare: Any) -> Any:
        """Returns the values as the type `kind`, which they must fit, in an array of the type `bare`."""
        traits, values, scales, _ = self.parsed
        stored: NDArray[Any]
        if pa.types.is_boolean(kind):
            stored = traits & TRUE > 0
        elif pa.types.is_integer(kind):
            stored = self._integers().astype(f"i{bare.byte_width}", copy=False)
        elif pa.types.is_floating(kind):
            stored = self._floats(bare.byte_width)
        elif pa.types.is_decimal(kind):
            stored = values_of(self._spelled().cast(bare))
        elif pa.types.is_date(kind):
            stored = (values // DAY).astype(np.int32)
        else:
            stored = values * PER_SECOND[kind.unit] + scales // (10**9 // PER_SECOND[kind.unit])
        return assemble(bare, self._count, self._nulls, stored)


def _prints_as(double: float, spelled: bytes) -> bool:
    digits, _, exponent = spelled.lstrip(b"-").decode().partition("e")
    printed = f"{abs(double):.{len(digits) - 1}e}".replace(".", "")
    return printed == f"{digits}e{int(exponent) + len(digits) - 1:+03}"
