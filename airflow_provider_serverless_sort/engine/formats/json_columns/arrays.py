"""JSON values, and the texts of single values, as Arrow arrays of a given type. Every value is checked.

Types are as `marks.marked_types` gives them. The arrays have those types' storage.
"""

import binascii
import bisect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from ...batch import Ints, Spans
from ...keys.columns import shown
from ...keys.encoding import iso_dates
from ...keys.form_kernels import BOOLEAN, CLOCK, ISO, POINT
from ...native.spans import offsets_for
from ..conversion.column_types import fits, parsed_type
from ..parquet.arrays import Flags, assemble, binary_of
from ..parquet.casting import Misfit
from ..parquet.parsed_fields import ParsedFields
from ..parquet.schema import spelling
from .syntax_kernels import ARRAY, OBJECT, UNPAIRED
from .values import Unsplittable, Values

#: Objects that are converted have been surveyed, or have the names of a schema or a map's keys.
_MOST_NAMES = 2**20


def is_spelled_as_string(kind: Any) -> bool:
    """Whether JSON holds values of this type as strings."""
    is_bytes = kind.id in (pa.string().id, pa.binary().id, pa.binary(1).id) or kind == pa.uuid()
    return is_bytes or (pa.types.is_temporal(kind) and not pa.types.is_duration(kind))


@dataclass(frozen=True)
class JsonConverter:
    """Its methods raise Misfit for a value that the type cannot hold. `path` names the values' place."""

    #: The `strptime` patterns of `dtypes`, by dotted path.
    patterns: Mapping[str, str]
    null_values: tuple[str, ...]

    def array(self, values: Values, kind: Any, path: str) -> Any:
        values = values.with_nulls(self.null_values)
        nulls = values.nulls
        if isinstance(kind, pa.JsonType):
            return binary_of(_blanked(values.texts, nulls), nulls).view(pa.string())
        if not kind.num_fields:
            if not pa.types.is_string(kind):
                _refuse(values.texts, values.kinds & (OBJECT | ARRAY) > 0, kind, path)
            _refuse(values.texts, values.kinds & UNPAIRED > 0, kind, path)
            return scalar_array(_blanked(values.plain(), nulls), nulls, kind, path, self.patterns.get(path))
        expected = ARRAY if pa.types.is_list(kind) else OBJECT
        _refuse(values.texts, ~nulls & (values.kinds != expected), kind, path)
        rows = np.flatnonzero(~nulls)
        present = values.present()
        if pa.types.is_list(kind):
            sizes, items = present.items()
            return _lists(rows, sizes, nulls, self.array(items, kind.value_type, f"{path}[]"))
        try:
            members = present.members(_MOST_NAMES)
        except Unsplittable:
            raise Misfit(
                f"an object in column {shown(path)} has a name twice, or one that is no text."
            ) from None
        if pa.types.is_map(kind):
            return self._maps(members, rows, nulls, kind, path)
        for name in members.keys() - set(kind.names):
            raise Misfit(f"column {shown(path)} has the member {shown(name)}, which the schema lacks.")
        children = []
        for field in kind:
            own, member = members.get(field.name) or (rows[:0], present.chosen(rows[:0]))
            children.append(
                self.array(member.spread(rows[own], len(values)), field.type, f"{path}.{field.name}")
            )
        return _structs(kind.names, children, nulls)

    def _maps(
        self, members: dict[str, tuple[Ints, Values]], rows: Ints, nulls: Flags, kind: Any, path: str
    ) -> Any:
        names = kind.field(0).type.names
        if not members:
            entries = _structs(names, [pa.nulls(0), pa.nulls(0)], None)
            return _lists(rows, np.zeros(len(rows), np.int64), nulls, entries)
        owners, columns = zip(*members.values(), strict=True)
        starts = np.concatenate([column.texts.starts for column in columns])
        ends = np.concatenate([column.texts.ends for column in columns])
        kinds = np.concatenate([column.kinds for column in columns])
        in_order = np.argsort(starts)
        items = Values(Spans(columns[0].texts.data, starts, ends), kinds).chosen(in_order)
        numbers = np.repeat(np.arange(len(members)), [len(column) for column in columns])[in_order]
        keys = Spans.of([name.encode() for name in members]).chosen(numbers)
        children = [
            scalar_array(keys, np.zeros(len(keys), np.bool_), kind.key_type, path),
            self.array(items, kind.item_type, f"{path}[]"),
        ]
        sizes = np.bincount(np.concatenate(owners), minlength=len(rows))
        return _lists(rows, sizes, nulls, _structs(names, children, None))


def field_array(texts: Spans, nulls: Flags, kind: Any, path: str) -> Any:
    """For CSV fields that lie end to end. They hold a nested value as JSON."""
    if not kind.num_fields and not isinstance(kind, pa.JsonType):
        return scalar_array(texts, nulls, kind, path)
    values = Values.of_texts(texts)
    _refuse(texts, (values.kinds == 0) & (texts.starts < texts.ends), kind, path)
    return JsonConverter({}, ()).array(values, kind, path)


def scalar_array(texts: Spans, nulls: Flags, kind: Any, path: str, pattern: str | None = None) -> Any:
    """The texts of nulls must be empty."""

    def converted(count: int) -> Any:
        try:
            return _scalars(texts.cut(0, count), nulls[:count], kind, pattern)
        except (ValueError, IndexError):
            return None

    if (array := converted(len(texts))) is None:
        row = bisect.bisect(range(len(texts)), False, key=lambda row: converted(row + 1) is None)
        raise _misfit(texts[row], kind, path)
    return array


def _scalars(texts: Spans, nulls: Flags, kind: Any, pattern: str | None) -> Any:
    """Returns None, or raises ValueError or IndexError, if a value does not fit."""
    if pa.types.is_string(kind):
        return binary_of(texts, nulls).view(kind)
    if nulls.all():
        return pa.nulls(len(nulls))
    if pa.types.is_null(kind):
        return None
    if (parsed_as := parsed_type(kind)) is None:
        rows = range(len(texts))
        if kind == pa.uuid():
            decoded = [b"" if nulls[row] else UUID(texts[row].decode()).bytes for row in rows]
            return binary_of(Spans.of(decoded), nulls).cast(kind.storage_type)
        decoded = [binascii.a2b_base64(texts[row], strict_mode=True) for row in rows]
        return binary_of(Spans.of(decoded), nulls).cast(kind)
    reading = _reading(parsed_as)
    parsed = ParsedFields(Spans.of(iso_dates(texts, pattern)) if pattern else texts, reading, has_nans=True)
    if not parsed.readable or not fits(parsed_as, parsed.summary(), is_checked_later=True):
        return None
    return parsed.array(parsed_as, parsed_as).cast(kind)


def _reading(kind: Any) -> int:
    if pa.types.is_boolean(kind):
        return BOOLEAN
    if pa.types.is_time(kind):
        return CLOCK
    return ISO if pa.types.is_temporal(kind) else POINT


def _blanked(texts: Spans, nulls: Flags) -> Spans:
    return (
        Spans(texts.data, texts.starts, np.where(nulls, texts.starts, texts.ends)) if nulls.any() else texts
    )


def _structs(names: list[str], children: list[Any], nulls: Flags | None) -> Any:
    kind = pa.struct([(name, child.type) for name, child in zip(names, children, strict=True)])
    return assemble(kind, len(children[0]), nulls, children=children)


def _lists(rows: Ints, sizes: Ints, nulls: Flags, items: Any) -> Any:
    """`sizes` are those of the lists at `rows`. The others are null."""
    all_sizes = np.zeros(len(nulls), np.int64)
    all_sizes[rows] = sizes
    offsets = offsets_for(all_sizes).astype(np.int32)
    return assemble(pa.list_(items.type), len(nulls), nulls, offsets, children=[items])


def _refuse(texts: Spans, misfits: Flags, kind: Any, path: str) -> None:
    if misfits.any():
        raise _misfit(texts[int(misfits.argmax())], kind, path)


def _misfit(value: bytes, kind: Any, path: str) -> Misfit:
    return Misfit(
        f'{shown(value)} in column {shown(path)} does not fit the type "{spelling(kind)}". '
        "Give the column another type in schema or dtypes."
    )
