"""Converts between a Parquet key column's values, their JSON in a manifest, and the keys of range bounds."""

import math
from datetime import date, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from ...batch import Spans
from ...errors import UsageError
from ...keys.columns import shown
from ...keys.encoding import bound_key
from ...keys.form_kernels import CLOCK, ISO
from .arrays import assemble, binary_of, spans_of, values_of
from .file_layout import KeyColumn
from .keys import INT96, JULIAN_EPOCH, NANOSECONDS_A_DAY, encode_keys, nans_of
from .parsed_fields import PER_SECOND, ParsedFields
from .schema import Schema

#: A manifest leaves out longer values, and says UNKNOWN.
LONGEST_LISTED = 1024
UNKNOWN: dict[str, str] = {}
_WORDS = {"true": "1", "false": "0"}


def successor(key: bytes) -> bytes:
    """The least byte string that follows all that start with `key`."""
    stem = key.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1])


class KeyValues:
    def __init__(self, schema: Schema, key: KeyColumn) -> None:
        self.key = key
        field = schema.value_field(key.column, key.members)
        self._name = field.name
        self._bare = field.bare
        self._kind = field.stored
        # Arrow counts decimals among the fixed-size binaries.
        self._bytes = self._bare.id in (pa.binary().id, pa.binary(1).id) and not key.int96

    def keys(self, array: Any) -> Spans:
        return encode_keys([self.key], [array])

    def spell(self, array: Any) -> Any:
        """Returns a bare array's first value as JSON that `place` accepts, or None if it is missing."""
        kind = self._kind
        one = array[:1]
        if one.null_count or nans_of(one) is not None:
            return None
        if self._bytes:
            return _spell_bytes(
                spans_of(one)[0] if pa.types.is_binary(self._bare) else values_of(one).tobytes()
            )
        if pa.types.is_floating(kind):
            number = float(values_of(one).view(f"f{kind.byte_width}")[0])
            return number if math.isfinite(number) else str(number)
        if self.key.int96:
            nanoseconds, day = values_of(one).view(INT96)[0].tolist()
            return _spell_instant((day - JULIAN_EPOCH) * NANOSECONDS_A_DAY + nanoseconds, 10**9)
        value = one[0].as_py()
        if pa.types.is_date(kind):
            spelled = _spell_instant(value * 86_400, 1)
            return spelled[:10] if spelled else UNKNOWN
        if pa.types.is_timestamp(kind):
            return _spell_instant(value, PER_SECOND[kind.unit], "Z" if kind.tz else "")
        if pa.types.is_time(kind):
            spelled = _spell_instant(value, PER_SECOND[kind.unit])
            return spelled[11:] if str(spelled).startswith("1970-01-01") else UNKNOWN
        return str(value) if isinstance(value, Decimal) else value

    def own_key(self, spelled: Any) -> bytes:
        """Returns the key of a value that `spell` returned."""
        return self.keys(self._nearest(spelled)[0])[0]

    def place(self, value: Any) -> tuple[bytes, bool]:
        """Returns the first key that is not before `value`, and whether the column's type holds it exactly.

        Raises UsageError if the value cannot be compared with the column.
        """
        if self.key.text_key:
            return bound_key(self.key.text_key, value), True
        try:
            array, excess = self._nearest(value)
        except (ArithmeticError, TypeError, ValueError):
            raise UsageError(
                f"{value!r} cannot bound the key {shown(self._name)}, which is {self._kind}."
            ) from None
        key = self.keys(array)[0]
        before = excess > 0 if self.key.descending else excess < 0
        return successor(key) if before else key, not excess

    def _nearest(self, value: Any) -> tuple[Any, int]:
        """Returns a neighbour of `value` in the column's type, and the sign of neighbour minus value."""
        bare = self._bare
        if self._bytes:
            wanted = _as_bytes(value, bare)
            if pa.types.is_binary(bare):
                return binary_of(Spans.of([wanted])), 0
            stored = wanted[: bare.byte_width].ljust(bare.byte_width, b"\0")
            return assemble(bare, 1, None, np.frombuffer(stored, np.uint8)), len(stored) - len(wanted)
        if pa.types.is_floating(bare):
            if math.isnan(number := float(value)):
                raise ValueError(value)
            with np.errstate(over="ignore"):
                return assemble(bare, 1, None, np.array([number], f"f{bare.byte_width}")), 0
        units = self._in_units(value)
        low, high = self._range()
        whole = math.floor(min(max(units, low), high))
        if self.key.int96:
            day, nanoseconds = divmod(whole, NANOSECONDS_A_DAY)
            stored = np.array([(nanoseconds, day + JULIAN_EPOCH)], INT96).tobytes()
        else:
            stored = whole.to_bytes(max(bare.bit_width // 8, 1), "little", signed=low < 0)
        return assemble(bare, 1, None, np.frombuffer(stored, np.uint8)), (whole > units) - (whole < units)

    def _range(self) -> tuple[int, int]:
        bare = self._bare
        if self.key.int96:
            return -JULIAN_EPOCH * NANOSECONDS_A_DAY, (2**32 - JULIAN_EPOCH) * NANOSECONDS_A_DAY - 1
        if pa.types.is_decimal(bare):
            return 1 - 10**bare.precision, 10**bare.precision - 1
        low = -(2 ** (bare.bit_width - 1)) if pa.types.is_signed_integer(bare) else 0
        return low, low + 2**bare.bit_width - 1

    def _in_units(self, value: Any) -> Fraction | float:
        """The value as an exact count of the column's smallest step."""
        kind = self._kind
        if pa.types.is_duration(kind) and isinstance(value, timedelta):
            return Fraction(value // timedelta(microseconds=1), 10**6) * PER_SECOND[kind.unit]
        if pa.types.is_temporal(kind) and not pa.types.is_duration(kind):
            text = value.isoformat() if isinstance(value, date | time) else str(value)
            fields = ParsedFields(Spans.of([text.encode()]), CLOCK if pa.types.is_time(kind) else ISO)
            if not fields.readable or not fields.summary().traits:
                raise ValueError(value)
            seconds = int(fields.parsed.values[0]) + Fraction(int(fields.parsed.scales[0]), 10**9)
            return seconds / 86_400 if pa.types.is_date(kind) else seconds * PER_SECOND[kind.unit]
        number = Decimal(_WORDS.get(str(value).lower(), str(value)))
        if number.is_infinite() or number.adjusted() > 100:
            return math.copysign(math.inf, number)
        return Fraction(number) * Fraction(10) ** (kind.scale if pa.types.is_decimal(kind) else 0)


def _as_bytes(value: Any, bare: Any) -> bytes:
    if isinstance(value, dict):
        return bytes.fromhex(value["hex"])
    if bare == pa.binary(16) and (isinstance(value, UUID) or (isinstance(value, str) and len(value) == 36)):
        return UUID(str(value)).bytes
    return value if isinstance(value, bytes) else str(value).encode(errors="surrogateescape")


def _spell_bytes(value: bytes) -> Any:
    if len(value) > LONGEST_LISTED:
        return UNKNOWN
    text = value.decode(errors="replace")
    return text if text.encode() == value else {"hex": value.hex()}


def _spell_instant(count: int, per_second: int, zone: str = "") -> Any:
    seconds, fraction = divmod(count, per_second)
    text = str(np.datetime64(seconds, "s")) if abs(seconds) < 2**40 else ""
    if len(text) != len("2000-01-01T00:00:00") or text.startswith("-"):
        return UNKNOWN
    return text + f".{fraction * 10**9 // per_second:09}".rstrip("0").rstrip(".") + zone
