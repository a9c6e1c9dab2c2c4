"""Spells single values, before any quoting. `json_columns.arrays` reads these spellings back."""

import binascii
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from ...batch import Spans
from ...native.spans import interleave
from ..parquet.arrays import Flags, nulls_of, spans_of, values_of
from ..parquet.casting import Misfit
from ..parquet.parsed_fields import NAN, PER_SECOND
from .quoting_kernels import flag_whole

_CLOCK_SIZE = len("00:00:00")


def repeated(text: bytes, where: Flags) -> Spans:
    """Returns `text` in the rows that are flagged, and nothing in the others."""
    return Spans(Spans.of([text]).data, np.zeros(len(where), np.int64), where * np.int64(len(text)))


def only(texts: Spans, where: Flags) -> Spans:
    """Returns the texts of the rows that are flagged, and nothing in the others."""
    return Spans(texts.data, texts.starts, np.where(where, texts.ends, texts.starts))


def present(array: Any) -> Flags:
    if pa.types.is_null(array.type):
        return np.zeros(len(array), np.bool_)
    nulls = nulls_of(array)
    return np.ones(len(array), np.bool_) if nulls is None else ~nulls


def spelled(array: Any, kind: Any, infinity: bytes) -> Spans:
    """`kind` is the array's type as `marks.marked_types` gives it. The texts of nulls have no meaning.

    Raises Misfit for a value that has no spelling.
    """
    if pa.types.is_floating(kind):
        return _floats(array, infinity)
    if pa.types.is_decimal(kind):
        return _decimals(array)
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind) or pa.types.is_date(kind):
        return _times(array)
    if kind == pa.uuid():
        return Spans.of([str(UUID(bytes=value)).encode() if value else b"" for value in array.to_pylist()])
    if kind.id in (pa.binary().id, pa.binary(1).id):
        return Spans.of([binascii.b2a_base64(value or b"", newline=False) for value in array.to_pylist()])
    texts = _as_strings(array)
    if pa.types.is_string(array.type) and texts.data[: texts.extent + texts.starts[0]].max(initial=0) > 127:
        try:
            array.validate(full=True)
        except pa.ArrowInvalid:
            raise Misfit("this row has a string that is not UTF-8.") from None
    return texts


def _as_strings(array: Any) -> Spans:
    return spans_of(array.cast(pa.string()), pad=True)


def _floats(array: Any, infinity: bytes) -> Spans:
    """The shortest digits that give the float back. A whole one gets `.0`, so that it is read as a float."""
    texts = _as_strings(array)
    is_whole = np.empty(len(array), np.uint8)
    flag_whole(texts, len(texts), is_whole)
    pieces = [texts, repeated(b".0", is_whole.view(np.bool_))]
    numbers = values_of(array).view(f"f{array.type.byte_width}")
    if not (is_finite := np.isfinite(numbers)).all():
        pieces[0] = only(texts, is_finite)
        pieces += [repeated(b"-", np.isneginf(numbers)), repeated(infinity, np.isinf(numbers))]
        pieces.append(repeated(NAN, np.isnan(numbers)))
    return interleave(pieces)


def _decimals(array: Any) -> Spans:
    """Every digit of the scale, and no exponent, which Arrow would give a small value."""
    kind = array.type
    unscaled = (
        pa.decimal256(kind.precision) if pa.types.is_decimal256(kind) else pa.decimal128(kind.precision)
    )
    texts = _as_strings(array.view(unscaled))
    if not kind.scale:
        return texts
    first_digits = texts.starts + ((texts.data[texts.starts] == ord("-")) & (texts.starts < texts.ends))
    points = np.maximum(texts.ends - kind.scale, first_digits)
    zeros = Spans.of([b"0." + b"0" * kind.scale]).data
    has_whole = (points > first_digits).astype(np.int64)
    filling = Spans(zeros, has_whole, len(b"0.") + kind.scale - (texts.ends - points))
    return interleave(
        [Spans(texts.data, texts.starts, points), filling, Spans(texts.data, points, texts.ends)]
    )


def _times(array: Any) -> Spans:
    """ISO 8601, with as many groups of three digits after the seconds as the value needs."""
    kind = array.type
    is_timestamp = pa.types.is_timestamp(kind)
    texts = _as_strings(array.view(pa.timestamp(kind.unit)) if is_timestamp else array)
    is_present = present(array)
    if (texts.data[texts.starts[is_present]] == ord("<")).any():
        raise Misfit("this row has a date or a time that ISO 8601 cannot spell. Leave it out with columns.")
    if pa.types.is_date(kind):
        return texts
    digits = len(str(PER_SECOND[kind.unit])) - 1
    counts = values_of(array).view(f"i{kind.byte_width}")
    ends = texts.ends - (counts % PER_SECOND[kind.unit] == 0)
    for zeros in range(3, digits + 1, 3):
        ends -= 3 * (counts % 10**zeros == 0)
    data = texts.data.copy()
    trimmed = only(Spans(data, texts.starts, ends), is_present)
    if not is_timestamp:
        return trimmed
    data[texts.ends[is_present] - digits - _CLOCK_SIZE - 2] = ord("T")
    return interleave([trimmed, repeated(b"Z", is_present)]) if kind.tz else trimmed
