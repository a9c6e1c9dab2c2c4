"""Parses a column of text fields under one reading, to summarise its values or make an Arrow array."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...batch import Spans, padded
from ...keys.form_kernels import (
    ABSENT,
    BOOLEAN,
    FORM_BITS,
    INFINITE,
    NEGATIVE,
    NUMBERS,
    POINT,
    SCIENTIFIC,
    TRUE,
)
from .arrays import assemble, spans_of, values_of
from .field_kernels import SPELLING_BYTES, Parsed, read_booleans, read_dates, read_numbers

#: Traits of a whole column: it has a value; one that a double would change; one below zero; a time other
#: than midnight; an instant outside the range of timestamp[ns]; and one that is not on 1970-01-01.
PRESENT, INEXACT, BELOW_ZERO, PAST_MIDNIGHT, FAR, DATED = (1 << FORM_BITS + bit for bit in range(6))
#: A value is a double printed with more digits than it needs, as 0.10000000000000001 is for 0.1.
EXTRA_DIGITS = DATED << 1

#: A double gives back any decimal of this many digits, and holds powers of ten exactly up to this one.
_DOUBLE_DIGITS, _EXACT_POWER = 15, 22
_LARGEST_POWER, _INT64_DIGITS = 307, 18
_DAY, _LAST_NANOSECOND = 86_400, 2**63 // 10**9 - 1
_POWERS = np.array([10**power for power in range(20)], np.uint64).view(np.int64)
_FLOAT_POWERS = np.array([float(10**power) for power in range(_EXACT_POWER + 1)])
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


@dataclass(frozen=True)
class ValueSummary:
    """The traits and the range of some values under one reading. `|` combines two summaries."""

    #: Those of all the fields together, and PRESENT if there was a value.
    traits: int = 0
    #: The most digits before and after the decimal mark, and the most bits in a whole number, sign apart.
    whole: int = 0
    scale: int = 0
    bits: int = 0
    #: Hashes of up to two of the units that numbers carry.
    units: frozenset[int] = frozenset()

    def __or__(self, other: "ValueSummary") -> "ValueSummary":
        return ValueSummary(
            self.traits | other.traits,
            max(self.whole, other.whole),
            max(self.scale, other.scale),
            max(self.bits, other.bits),
            frozenset(sorted(self.units | other.units)[-2:]),
        )


class ParsedFields:
    def __init__(self, fields: Spans, reading: int) -> None:
        self._fields = fields
        self._reading = reading
        self._count = len(fields)
        self.parsed = Parsed(*np.empty((4, self._count), np.int64))
        if reading == BOOLEAN:
            read = read_booleans(fields, self._count, self.parsed)
        elif reading & NUMBERS:
            read = read_numbers(fields, self._count, reading, self.parsed, self._spare(), False, fields)
        else:
            read = read_dates(fields, self._count, reading, self.parsed)
        #: Whether every field could be read. If not, nothing else here has a meaning.
        self.readable = read == self._count

    def _spare(self) -> NDArray[np.uint8]:
        return padded(int((self._fields.ends - self._fields.starts).max(initial=0)))

    @property
    def _nulls(self) -> NDArray[np.bool_]:
        return np.asarray(self.parsed.traits == ABSENT)

    def summary(self) -> ValueSummary:
        traits, values, scales, digits = self.parsed
        present = ~self._nulls
        if not present.any():
            return ValueSummary()
        common = int(np.bitwise_or.reduce(traits))
        found = common & (1 << FORM_BITS) - 1 | PRESENT
        if self._reading == BOOLEAN:
            return ValueSummary(found)
        if not self._reading & NUMBERS:
            low, high = values.min(), values.max()
            if (values % _DAY).any() or scales.any():
                found |= PAST_MIDNIGHT
            if max(-low, high) > _LAST_NANOSECOND:
                found |= FAR
            if low < 0 or high >= _DAY:
                found |= DATED
            return ValueSummary(found, scale=int(digits.max()))
        whole, scale = max(0, int((digits + scales).max())), max(0, -int(scales.min()))
        units = np.unique(traits[present] >> FORM_BITS)[-2:].tolist() if common >> FORM_BITS else [0]
        found |= self._double_traits(whole, scale)
        if found & NEGATIVE and (traits[digits > 0] & NEGATIVE).any():
            found |= BELOW_ZERO
        bits = 0 if scale or found & INFINITE else self._bits(whole)
        return ValueSummary(found, whole, scale, bits, frozenset(units))

    def _bits(self, whole: int) -> int:
        if whole > 20:
            return 65
        if whole <= _INT64_DIGITS:
            integers = self._integers()
            low, high = int(integers.min()), int(integers.max())
        else:
            import pyarrow.compute as pc

            low, high = (
                int(end) for end in pc.min_max(self._spelled().cast(pa.decimal128(38))).as_py().values()
            )
        return max(~low, high, 0).bit_length()

    def _double_traits(self, whole: int, scale: int) -> int:
        """Returns 0, EXTRA_DIGITS, or INEXACT for a long id or a number that no double prints as."""
        traits, values, scales, digits = self.parsed
        longest = int(digits.max())
        if longest <= _DOUBLE_DIGITS and whole <= _DOUBLE_DIGITS and scale <= _LARGEST_POWER:
            return 0
        if (digits + scales)[traits & SCIENTIFIC == 0].max(initial=0) > _DOUBLE_DIGITS:
            return INEXACT
        # Most writers print a double's shortest digits, and Arrow can do that for the whole column.
        spelled = self._spelled()
        doubles = spelled.cast(pa.float64())
        again = ParsedFields(spans_of(doubles.cast(pa.string()), pad=True), POINT).parsed
        others = np.flatnonzero(
            (again.values != values) | (again.scales != scales) | (again.digits != digits)
        )
        texts, numbers = spans_of(spelled), values_of(doubles).view(np.float64)
        if not all(_prints_as(float(numbers[row]), texts[row]) for row in others.tolist()):
            return INEXACT
        return EXTRA_DIGITS if len(others) else 0

    def _spelled(self) -> Any:
        """The numbers as plain strings."""
        fields = self._fields
        count = self._count
        ends = np.zeros(self._count + 1, np.int64)
        texts = Spans(padded(int(self.parsed.digits.sum()) + SPELLING_BYTES * count), ends[:-1], ends[1:])
        read_numbers(fields, count, self._reading, self.parsed, self._spare(), True, texts)
        return assemble(pa.string(), count, None, ends.astype(np.int32), texts.data)

    def _integers(self) -> NDArray[np.int64]:
        magnitudes = self.parsed.values * _POWERS[self.parsed.scales]
        return np.where(self.parsed.traits & NEGATIVE, -magnitudes, magnitudes)

    def _doubles(self) -> NDArray[np.float64]:
        traits, values, scales, digits = self.parsed
        if digits.max() > _DOUBLE_DIGITS or np.abs(scales).max() > _EXACT_POWER or (traits & INFINITE).any():
            return values_of(self._spelled().cast(pa.float64())).view(np.float64)
        # The digits and the power of ten are both exact, so one operation rounds as it should.
        magnitudes = values * _FLOAT_POWERS[np.maximum(scales, 0)] / _FLOAT_POWERS[np.maximum(-scales, 0)]
        return np.asarray(np.where(traits & NEGATIVE, -magnitudes, magnitudes))

    def array(self, kind: Any, bare: Any) -> Any:
        """Returns the values as the type `kind`, which they must fit, in an array of the type `bare`."""
        traits, values, scales, _ = self.parsed
        stored: NDArray[Any]
        if pa.types.is_boolean(kind):
            stored = traits & TRUE > 0
        elif pa.types.is_integer(kind):
            stored = self._integers().astype(f"i{bare.byte_width}", copy=False)
        elif pa.types.is_floating(kind):
            stored = self._doubles().astype(f"f{bare.byte_width}", copy=False)
        elif pa.types.is_decimal(kind):
            stored = values_of(self._spelled().cast(bare))
        elif pa.types.is_date(kind):
            stored = (values // _DAY).astype(np.int32)
        else:
            stored = values * PER_SECOND[kind.unit] + scales // (10**9 // PER_SECOND[kind.unit])
        return assemble(bare, self._count, self._nulls, stored)


def _prints_as(double: float, spelled: bytes) -> bool:
    digits, _, exponent = spelled.lstrip(b"-").decode().partition("e")
    printed = f"{abs(double):.{len(digits) - 1}e}".replace(".", "")
    return printed == f"{digits}e{int(exponent) + len(digits) - 1:+03}"
