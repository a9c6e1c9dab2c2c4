"""Turns bare arrays (see `schema`) into arrays of the types that users see, and such arrays into bare ones.

Parquet stores a list or a map as a group around a repeated field, so its bare type is a struct around a
list. In the usual form of a list, each item is inside one more struct; older writers leave that out.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import DataError
from .arrays import assemble, nulls_of, offsets_of, values_of
from .keys import INT96, JULIAN_EPOCH, NANOSECONDS_A_DAY

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


class Misfit(DataError):
    """A value cannot be converted. Whoever knows the rows' positions adds the place to the message."""


def from_bare(array: Any, stored: Any) -> Any:
    """Returns a bare array in the type that `Schema.stored_types` gives its column.

    INT96 times may be given any unit. Raises ArrowInvalid for one that the unit cannot hold.
    """
    if pa.types.is_null(stored):
        return pa.nulls(len(array))
    nulls = nulls_of(array)
    if pa.types.is_struct(stored):
        members = [from_bare(one, field.type) for one, field in zip(array.flatten(), stored, strict=True)]
        return assemble(stored, len(array), nulls, children=members)
    if stored.num_fields:
        offsets, items = _items(array.field(0) if pa.types.is_struct(array.type) else array)
        item_type = stored.field(0).type
        if _wraps(items.type, item_type):
            items = items.field(0)
        return assemble(stored, len(array), nulls, offsets, children=[from_bare(items, item_type)])
    if array.type == pa.binary(INT96.itemsize) and pa.types.is_timestamp(stored):
        return _from_int96(array, stored)
    return array.cast(stored) if pa.types.is_integer(stored) else array.view(stored)


def to_bare(array: Any, stored: Any, bare: Any) -> Any:
    """Returns any Arrow array as the bare array of a column whose types are `stored` and `bare`.

    Members of structs are matched by name, and absent ones are null. Raises ArrowInvalid for a value that
    the type cannot hold unchanged. The types must have the same shape.
    """
    if pa.types.is_null(array.type) or pa.types.is_null(stored):
        return pa.nulls(len(array), bare)
    nulls = nulls_of(array)
    if pa.types.is_struct(stored):
        given = dict(zip(array.type.names, array.flatten(), strict=True))
        members = [
            to_bare(given.get(field.name, pa.nulls(len(array))), field.type, bare_field.type)
            for field, bare_field in zip(stored, bare, strict=True)
        ]
        return assemble(bare, len(array), nulls, children=members)
    if stored.num_fields:
        repeated = bare.field(0).type if pa.types.is_struct(bare) else bare
        offsets, items = _items(array)
        item_type = stored.field(0).type
        if _wraps(repeated.value_type, item_type):
            inner = to_bare(items, item_type, repeated.value_type.field(0).type)
            items = assemble(repeated.value_type, len(inner), None, children=[inner])
        else:
            items = to_bare(items, item_type, repeated.value_type)
        lists = assemble(repeated, len(array), None, offsets, children=[items])
        return assemble(bare, len(array), nulls, children=[lists]) if pa.types.is_struct(bare) else lists
    array = _cast(array, stored)
    if bare == pa.binary(INT96.itemsize) and pa.types.is_timestamp(stored):
        return _to_int96(array, bare)
    return array.cast(bare) if pa.types.is_integer(stored) else array.view(bare)


def _cast(array: Any, kind: Any) -> Any:
    """Arrow's checked cast, which by itself would round floats and drop the time of day."""
    types = (array.type, kind)
    if any(map(pa.types.is_floating, types)) and any(map(pa.types.is_decimal, types)):
        # Digits decide: the double 19.9 is the decimal 19.90.
        cast = array.cast(pa.string()).cast(kind)
        if pa.types.is_floating(kind) and cast.cast(pa.string()).cast(array.type) != array:
            raise pa.ArrowInvalid(f"a value would change as {kind}")
        return cast
    cast = array.cast(kind)
    is_checked = array.type in (kind, pa.float16(), pa.string(), pa.binary())
    if not is_checked and not (pa.types.is_integer(array.type) and pa.types.is_integer(kind)):
        import pyarrow.compute as pc

        back = cast.cast(array.type)
        # NaN differs from itself, and stays NaN.
        if pc.any(pc.and_(pc.not_equal(back, array), pc.equal(array, array))).as_py():
            raise pa.ArrowInvalid(f"a value would change as {kind}")
    return cast


def has_forbidden_nulls(array: Any, field: Any, parent_nulls: int = 0) -> bool:
    """Whether a bare array has a null, at any depth, where its field allows none."""
    if not field.nullable and array.null_count > parent_nulls:
        return True
    if pa.types.is_struct(field.type):
        members = zip(array.flatten(), field.type, strict=True)
        return any(has_forbidden_nulls(member, own, array.null_count) for member, own in members)
    return pa.types.is_list(field.type) and has_forbidden_nulls(array.flatten(), field.type.value_field)


def _items(lists: Any) -> tuple[Any, Any]:
    """Returns a list or map array's 32-bit offsets, from 0, and just the items that they span."""
    offsets = offsets_of(lists)
    return (offsets - offsets[0]).astype(np.int32), lists.values[offsets[0] : offsets[-1]]


def _wraps(bare_item: Any, item: Any) -> bool:
    """Whether the items of a bare list are structs around the real items."""
    is_single = pa.types.is_struct(bare_item) and bare_item.num_fields == 1
    return is_single and _has_shape(bare_item.field(0).type, item)


def _has_shape(bare: Any, stored: Any) -> bool:
    if pa.types.is_struct(stored):
        if not pa.types.is_struct(bare) or bare.num_fields != stored.num_fields:
            return False
        return all(_has_shape(one.type, other.type) for one, other in zip(bare, stored, strict=True))
    if not stored.num_fields:
        return not bare.num_fields
    repeated = bare.field(0).type if pa.types.is_struct(bare) and bare.num_fields == 1 else bare
    item = stored.field(0).type
    return pa.types.is_list(repeated) and (
        _wraps(repeated.value_type, item) or _has_shape(repeated.value_type, item)
    )


def _from_int96(array: Any, kind: Any) -> Any:
    step = _NANOSECONDS[kind.unit]
    a_day = NANOSECONDS_A_DAY // step
    times = values_of(array).view(INT96)
    days = times["day"].astype(np.int64) - JULIAN_EPOCH
    within_day, lost = np.divmod(times["nanoseconds"], step)
    misfits = (lost != 0) | (np.abs(days * float(a_day) + within_day) >= 2**63)
    nulls = nulls_of(array)
    if (misfits if nulls is None else misfits & ~nulls).any():
        raise pa.ArrowInvalid(f"an INT96 time does not fit {kind}")
    return assemble(kind, len(array), nulls, days * a_day + within_day)


def _to_int96(array: Any, bare: Any) -> Any:
    step = _NANOSECONDS[array.type.unit]
    days, within_day = np.divmod(values_of(array).view(np.int64), NANOSECONDS_A_DAY // step)
    times = np.empty(len(array), INT96)
    times["nanoseconds"] = within_day * step
    times["day"] = days + JULIAN_EPOCH
    return assemble(bare, len(array), nulls_of(array), times)
