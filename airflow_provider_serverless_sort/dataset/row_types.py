"""Rows that are dicts, as Arrow columns: finding their types, and converting them with no value changed."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import chain
from types import NoneType
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from ..engine.errors import DataError
from ..engine.keys.columns import shown

_LISTS = (list, tuple, np.ndarray)
#: Arrow stores these as they are, so they need no check.
_EXACT = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string(), bytes: pa.binary()}
_EMPTY_DICT = pa.struct([])
_ANY_INTEGER = pa.decimal128(20, 0)
_ARROW_ERRORS = (pa.ArrowException, OverflowError, TypeError, ValueError)


def columns_of(rows: Sequence[Any]) -> dict[str, list[Any]]:
    """Returns every column that any row has, in order of appearance. A row that lacks one has None."""
    for kind in set(map(type, rows)):
        if not issubclass(kind, Mapping):
            raise DataError(f"Expected rows that are dicts, and found a {kind.__name__}. Make them with map.")
    names = dict.fromkeys(chain.from_iterable(rows))
    for name in names:
        if not isinstance(name, str):
            raise DataError(f"A row has the key {reprlib.repr(name)}, but a column's name must be a string.")
    return {name: [row.get(name) for row in rows] for name in names}


def schema_of_rows(rows: Sequence[Any]) -> Any:
    fields = []
    for name, values in columns_of(rows).items():
        with _naming_column(name):
            fields.append((name, _type_of(values)))
    return pa.schema(fields)


def joined_schema(schemas: Iterable[Any]) -> Any:
    """Returns a schema with the columns of all of these, each in a type wide enough for all."""
    types: dict[str, Any] = {}
    for field in chain.from_iterable(schemas):
        with _naming_column(field.name):
            types[field.name] = _widest([types.get(field.name, pa.null()), field.type])
    return pa.schema(types)


@contextmanager
def _naming_column(name: str) -> Iterator[None]:
    try:
        yield
    except _ARROW_ERRORS as error:
        raise DataError(
            f"No one Parquet type holds the values of column {shown(name)}. Convert them with map. "
            f"PyArrow says: {error}"
        ) from None


def _widest(types: Sequence[Any]) -> Any:
    """Arrow joins the single values. Nested types are opened here, so that these rules hold at any depth."""
    types = [kind for kind in dict.fromkeys(types) if not pa.types.is_null(kind)] or [pa.null()]
    if any(map(pa.types.is_map, types)):
        types = [kind for kind in types if kind != _EMPTY_DICT]
    if all(map(pa.types.is_map, types)):
        return pa.map_(_widest([one.key_type for one in types]), _widest([one.item_type for one in types]))
    if all(map(pa.types.is_list, types)):
        return pa.list_(_widest([kind.value_type for kind in types]))
    if all(map(pa.types.is_struct, types)):
        members: dict[str, list[Any]] = {}
        for field in chain.from_iterable(types):
            members.setdefault(field.name, []).append(field.type)
        return pa.struct({name: _widest(kinds) for name, kinds in members.items()})
    if any(map(pa.types.is_decimal, types)):
        # Arrow would allow an integer one digit too few.
        types = [_ANY_INTEGER if pa.types.is_integer(kind) else kind for kind in types]
    schemas = [pa.schema({"value": kind}) for kind in types]
    return pa.unify_schemas(schemas, promote_options="permissive").types[0]


def _type_of(values: Sequence[Any]) -> Any:
    """Arrow's own inference goes by the first values, so each class is given to it by itself."""
    classes = [kind for kind in dict.fromkeys(map(type, values)) if kind is not NoneType]
    types = [_type_of_class([value for value in values if type(value) is kind]) for kind in classes]
    return _widest(types)


def _type_of_class(values: Sequence[Any]) -> Any:
    first = values[0]
    if isinstance(first, Mapping):
        keys = list(chain.from_iterable(values))
        if all(isinstance(key, str) for key in keys):
            return pa.struct({name: _type_of(members) for name, members in columns_of(values).items()})
        return pa.map_(_type_of(keys), _type_of([item for value in values for item in value.values()]))
    if isinstance(first, _LISTS):
        return pa.list_(_type_of(list(chain.from_iterable(values))))
    if isinstance(first, datetime):
        # A column has one zone, and pandas' Timestamp may have nanoseconds.
        unit = "ns" if any(getattr(value, "nanosecond", 0) for value in values) else "us"
        zones = {None if value.tzinfo is None else "UTC" for value in values}
        return _widest([pa.timestamp(unit, zone) for zone in zones])
    if isinstance(first, UUID):
        return pa.uuid()
    if type(first) is int and not -(2**63) <= min(values) <= max(values) < 2**63:
        return pa.decimal128(38, 0)
    return pa.infer_type(values)


def exact_array(name: str, values: Sequence[Any], kind: Any) -> Any:
    """Returns the values as an array of this type. Raises DataError if that would change any of them."""
    array = _array_if_exact(values, kind)
    if array is None:
        misfit = next((value for value in values if _array_if_exact([value], kind) is None), values)
        raise DataError(
            f"Column {shown(name)} is {kind}, which cannot hold {reprlib.repr(misfit)} unchanged. "
            "Convert the column's values with map, or give a schema that fits them."
        )
    return array


def _array_if_exact(values: Sequence[Any], kind: Any) -> Any:
    """Arrow by itself would drop a time of day, a zone, a fraction or a member without a word."""
    try:
        array = _as_array(values, kind)
        if all(one is NoneType or _EXACT.get(one) == kind for one in set(map(type, values))):
            return array
        return array if all(map(_is_same, values, array.to_pylist())) else None
    except _ARROW_ERRORS:
        return None


def _as_array(values: Sequence[Any], kind: Any) -> Any:
    storage = _without_extensions(kind)
    if storage == kind:
        return pa.array(values, kind)
    return pa.array(list(map(_uuids_as_bytes, values)), storage).cast(kind)


def _without_extensions(kind: Any) -> Any:
    """Arrow cannot build a nested column that has an extension type, such as UUID, but can cast to it."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_extensions(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(kind.value_field.with_type(_without_extensions(kind.value_type)))
    if pa.types.is_map(kind):
        item = kind.item_field.with_type(_without_extensions(kind.item_type))
        return pa.map_(_without_extensions(kind.key_type), item, kind.keys_sorted)
    return kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind


def _uuids_as_bytes(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_uuids_as_bytes(key): _uuids_as_bytes(item) for key, item in value.items()}
    if isinstance(value, _LISTS):
        return tuple(map(_uuids_as_bytes, value))
    return value.bytes if isinstance(value, UUID) else value


def _is_same(value: Any, stored: Any) -> bool:
    if isinstance(stored, dict):
        if not isinstance(value, Mapping) or not value.keys() <= stored.keys():
            return False
        return all(_is_same(value.get(name), member) for name, member in stored.items())
    if isinstance(stored, list | tuple):
        items = list(value.items()) if isinstance(value, Mapping) else value
        return isinstance(items, _LISTS) and len(items) == len(stored) and all(map(_is_same, items, stored))
    if isinstance(value, datetime) and isinstance(stored, datetime) and value.tzinfo and stored.tzinfo:
        # A time in a repeated hour equals none in another zone.
        return value.astimezone(UTC) == stored.astimezone(UTC)
    is_nan = value != value and stored != stored
    return bool(value == stored or is_nan)
