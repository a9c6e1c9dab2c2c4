"""A Parquet schema as the file has it, and its *bare* form: the physical types, in which values are moved.

PyArrow changes some types on the way through: it wraps INT96 times past the year 2262, and forgets ENUM,
INTERVAL and the shape of older lists. So it is shown a schema with the annotations stripped, sees only
numbers, bytes, lists and structs, and the real schema goes back into the footer of what it writes.
Lists and structs have the same repetition and definition levels either way, so the pages fit both.
"""

import base64
import functools
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from . import thrift
from .footer import (
    COLUMN_ORDERS,
    CREATED_BY,
    FIXED_BYTES,
    INT32,
    INT64,
    INT96,
    KEY_VALUES,
    SCHEMA,
    VERSION,
    as_metadata,
    split,
    with_groups,
)
from .pyarrow_internals import override_fields
from .selection import Damaged
from .thrift import BINARY, I32, LIST, STRUCT, Items, Struct

# SchemaElement
TYPE, LENGTH, REPETITION, NAME, CHILDREN, CONVERTED, SCALE, PRECISION, FIELD_ID, LOGICAL = range(1, 11)
REQUIRED, OPTIONAL, REPEATED = range(3)
# Annotations, as converted and as logical types, that decide how values compare: decimals, unsigned, float16.
_DECIMAL, _UNSIGNED, _INTERVAL = 5, range(11, 15), 21
_LOGICAL_DECIMAL, _LOGICAL_INTEGER, _LOGICAL_FLOAT16 = 5, 10, 15
_LOGICAL_SHAPES = {17, 18}
ARROW_SCHEMA = b"ARROW:schema"
_NUMBER_BYTES, _DECIMAL_BYTES, _LEVEL_BYTES = 8, 32, 4
_BARE_TYPES = (
    pa.types.is_boolean,
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_decimal,
    pa.types.is_binary,
    pa.types.is_fixed_size_binary,
)


@dataclass(frozen=True)
class Leaf:
    """A column of values. A flat column is one leaf; a nested one has several."""

    path: tuple[bytes, ...]
    element: Struct
    #: Which top-level column it is part of.
    column: int
    #: Its greatest repetition and definition levels.
    repetitions: int
    definitions: int

    @property
    def value_size(self) -> int:
        """At most the bytes of a decoded value, with its levels and offsets but without a string's text."""
        size = int(self.element.get(LENGTH, 0)) if self.element[TYPE] == FIXED_BYTES else _NUMBER_BYTES
        if _is_decimal(self.element):
            size = max(size, _DECIMAL_BYTES)
        return size + _LEVEL_BYTES * (1 + self.repetitions)

    @property
    def flat(self) -> bool:
        return len(self.path) == 1 and self.element[REPETITION] != REPEATED

    @property
    def int96(self) -> bool:
        return bool(self.element[TYPE] == INT96)

    @property
    def has_statistics(self) -> bool:
        """Whether the least and greatest stored values mean anything to readers."""
        shape = _LOGICAL_SHAPES & self.element.get(LOGICAL, {}).keys()
        return not self.int96 and self.element.get(CONVERTED) != _INTERVAL and not shape


@dataclass(frozen=True)
class Column:
    """A top-level column: its elements of the Parquet schema, depth first, and its Arrow field."""

    elements: list[Struct]
    field: Any
    #: How many categories a dictionary-typed column has in all, if they were counted.
    categories: int | None = None

    @staticmethod
    def of_arrow(field: Any) -> "Column":
        return Schema.of_arrow(pa.schema([field])).columns[0]

    def renamed(self, name: str) -> "Column":
        top = self.elements[0].only(self.elements[0])
        top[NAME] = name.encode()
        return Column([top, *self.elements[1:]], self.field.with_name(name))


@dataclass(frozen=True)
class ValueField:
    """A column of single values, or such a member of a struct."""

    #: With a dot before each member's name.
    name: str
    #: Its Arrow types: see `Schema.logical`, `Schema.stored_types` and `Schema.bare`.
    logical: Any
    stored: Any
    bare: Any
    #: Its position in `Schema.leaves`.
    leaf: int


@dataclass(frozen=True)
class Schema:
    #: The footer of a file with these columns and this metadata, and no rows.
    footer: bytes

    @classmethod
    def of_file(cls, footer: bytes, metadata: dict[bytes, bytes]) -> "Schema":
        head = thrift.decode(footer, until=SCHEMA).only([VERSION, SCHEMA])
        if metadata:
            pairs = (Struct((1, BINARY, key), (2, BINARY, value)) for key, value in metadata.items())
            head.put(KEY_VALUES, LIST, Items(STRUCT, pairs))
        return schema_of(with_groups(head))

    @classmethod
    def of_arrow(cls, schema: Any) -> Self:
        sink = pa.BufferOutputStream()
        pq.ParquetWriter(sink, schema, store_decimal_as_integer=True).close()
        return cls(with_groups(thrift.decode(split(memoryview(sink.getvalue()))[1])))

    @functools.cached_property
    def fields(self) -> Struct:
        return thrift.decode(self.footer)

    @functools.cached_property
    def metadata(self) -> dict[bytes, bytes]:
        return {pair[1]: pair[2] for pair in self.fields.get(KEY_VALUES, [])}

    @functools.cached_property
    def logical(self) -> Any:
        """The Arrow schema that a user sees."""
        return as_metadata(self.footer).schema.to_arrow_schema()

    @functools.cached_property
    def bare(self) -> Any:
        """The Arrow schema in which values are read, shuffled and written."""
        return self.bare_metadata(self.footer).schema.to_arrow_schema()

    @functools.cached_property
    def leaves(self) -> list[Leaf]:
        elements = iter(self.fields[SCHEMA])

        def below(parents: tuple[Struct, ...], column: int) -> Iterator[Leaf]:
            element = next(elements)
            lineage = (*parents, element)
            if not element.get(CHILDREN):
                path = tuple(one[NAME] for one in lineage)
                kinds = [one[REPETITION] for one in lineage]
                yield Leaf(path, element, column, kinds.count(REPEATED), len(kinds) - kinds.count(REQUIRED))
            for _ in range(element.get(CHILDREN, 0)):
                yield from below(lineage, column)

        return [leaf for column in range(next(elements).get(CHILDREN, 0)) for leaf in below((), column)]

    @functools.cached_property
    def stored_types(self) -> list[Any]:
        """Each column's Arrow type as Parquet's own annotations give it: in the unit that is stored, and
        with no dictionaries, extension types or named zones."""
        annotated = Schema.of_file(self.footer, {}).logical.types
        return [_stored(*pair) for pair in zip(annotated, self.logical.types, strict=True)]

    def value_field(self, column: int, members: Sequence[int] = ()) -> ValueField:
        """`members` steps into structs, with a position for each level."""
        name = self.logical.names[column]
        logical = self.logical.types[column]
        stored = self.stored_types[column]
        bare = self.bare.types[column]
        leaf = self.leaves_of(column)[0]
        for member in members:
            name += f".{stored.field(member).name}"
            leaf += sum(_count_leaves(bare.field(before).type) for before in range(member))
            logical = _storage(logical).field(member).type
            stored = stored.field(member).type
            bare = bare.field(member).type
        return ValueField(name, logical, stored, bare, leaf)

    def leaves_of(self, column: int) -> range:
        """The positions of a column's leaves."""
        by_column = attrgetter("column")
        return range(
            bisect_left(self.leaves, column, key=by_column), bisect_right(self.leaves, column, key=by_column)
        )

    @functools.cached_property
    def decimals_are_integers(self) -> bool:
        return any(_is_decimal(leaf.element) and leaf.element[TYPE] in (INT32, INT64) for leaf in self.leaves)

    def bare_metadata(self, footer: bytes) -> Any:
        """PyArrow's metadata for a file of this schema, such that it reads the bare values."""
        return as_metadata(override_fields(footer, self._bare_fields))

    @functools.cached_property
    def _bare_fields(self) -> bytes:
        elements = Items(STRUCT, (_bare(element, n) for n, element in enumerate(self.fields[SCHEMA])))
        return thrift.appended(Struct((SCHEMA, LIST, elements), (KEY_VALUES, LIST, Items(STRUCT))))

    def check(self) -> None:
        """Raises `Damaged` or a PyArrow error if the names, the types or the metadata are invalid."""
        if self._contradictory:
            raise Damaged("its schema gives a column two types that contradict each other")

    @functools.cached_property
    def _contradictory(self) -> bool:
        spellings = [f"{field.name}: {spelling(field.type)}" for field in self.logical]
        return len(spellings) != len(self.bare) or not all(map(_is_bare, self.bare.types))

    def as_written(self, written: Struct) -> Struct:
        """This schema's footer for pages that PyArrow wrote under the footer `written`.

        A decimal keeps its precision and scale, but PyArrow chooses how many bytes hold it.
        """
        fields = thrift.decode(self.footer)
        mine, theirs = (
            [element for element in f[SCHEMA][1:] if TYPE in element and not element.get(CHILDREN)]
            for f in (fields, written)
        )
        for element, stored in zip(mine, theirs, strict=True):
            if _is_decimal(element):
                element[TYPE] = stored[TYPE]
                element.pop(LENGTH, None)
                if stored[TYPE] == FIXED_BYTES:
                    element.put(LENGTH, I32, stored[LENGTH])
        for number in (CREATED_BY, COLUMN_ORDERS):
            fields.put(number, written.kinds[number], written[number])
        return fields

    def difference(self, other: "Schema") -> str | None:
        """Returns how the other's columns differ, in words, or None. Nullability is no difference."""
        if other.logical.names != self.logical.names:
            return f"its columns are {other.logical.names}, not {self.logical.names}"
        for column, name in enumerate(self.logical.names):
            for verb, expected, found in zip(
                ("is", "is stored as"), self.spellings[column], other.spellings[column], strict=True
            ):
                if found != expected:
                    return f'column "{name}" {verb} {found}, not {expected}'
        return None

    @functools.cached_property
    def spellings(self) -> list[tuple[str, str]]:
        """Each column's type and its bare type, in words. Columns that agree in both can share records."""
        pairs = zip(self.logical.types, self.bare.types, strict=True)
        return [(spelling(logical), spelling(bare, named=False)) for logical, bare in pairs]

    @functools.cached_property
    def columns(self) -> list[Column]:
        columns: list[list[Struct]] = []
        awaited = 0
        for element in self.fields[SCHEMA][1:]:
            if not awaited:
                columns.append([])
                awaited = 1
            columns[-1].append(element)
            awaited += element.get(CHILDREN, 0) - 1
        return [Column(*pair) for pair in zip(columns, self.logical, strict=True)]

    def rebuilt(self, columns: Sequence[Column], metadata: dict[bytes, bytes]) -> "Schema":
        """Returns a schema of these columns. Arrow's copy of the schema, if there is one, is made anew."""
        fields = self.fields.only([VERSION, SCHEMA])
        root = fields[SCHEMA][0].only(fields[SCHEMA][0])
        root[CHILDREN] = len(columns)
        fields[SCHEMA] = Items(STRUCT, [root, *(element for one in columns for element in one.elements)])
        pairs = {name: value for name, value in metadata.items() if name != ARROW_SCHEMA}
        if ARROW_SCHEMA in metadata:
            nullable = [one.field.with_nullable(one.elements[0][REPETITION] == OPTIONAL) for one in columns]
            arrow = pa.schema(nullable, pairs)
            pairs[ARROW_SCHEMA] = base64.b64encode(arrow.serialize())
        return Schema.of_file(thrift.encode(fields), pairs)


@functools.lru_cache(64)
def schema_of(footer: bytes) -> Schema:
    """Returns a shared `Schema`, so that its cached properties are computed once in a process."""
    return Schema(footer)


def _is_decimal(element: Struct) -> bool:
    return element.get(CONVERTED) == _DECIMAL or _LOGICAL_DECIMAL in element.get(LOGICAL, {})


def _bare(element: Struct, number: int) -> Struct:
    """The element with a name of its own, and only an annotation that its statistics depend on."""
    logical = element.get(LOGICAL, {})
    unsigned = element.get(CONVERTED) in _UNSIGNED or not logical.get(_LOGICAL_INTEGER, {2: True})[2]
    keeps = _is_decimal(element) or unsigned or _LOGICAL_FLOAT16 in logical
    annotations = [CONVERTED, SCALE, PRECISION, LOGICAL] if keeps else []
    bare = element.only([TYPE, LENGTH, REPETITION, CHILDREN, *annotations])
    bare.put(NAME, BINARY, b"c%d" % number)
    if element.get(TYPE) == INT96:
        bare[TYPE] = FIXED_BYTES
        bare.put(LENGTH, I32, 12)
    return bare


def _is_bare(kind: Any) -> bool:
    if pa.types.is_struct(kind) or pa.types.is_list(kind):
        return all(_is_bare(kind.field(number).type) for number in range(kind.num_fields))
    return any(test(kind) for test in _BARE_TYPES)


def _count_leaves(bare: Any) -> int:
    return sum(_count_leaves(bare.field(number).type) for number in range(bare.num_fields)) or 1


def _storage(kind: Any) -> Any:
    return kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind


def _with_members(kind: Any, members: Sequence[Any]) -> Any:
    """Returns a struct, a list or a map like `kind`, of other fields. A map has one: a struct of two."""
    if pa.types.is_struct(kind):
        return pa.struct(members)
    return pa.map_(*members[0].type) if pa.types.is_map(kind) else pa.list_(members[0])


def _stored(annotated: Any, logical: Any) -> Any:
    """Parquet has no annotation for durations, so those are taken from Arrow's own copy of the schema."""
    annotated = _storage(annotated)
    logical = _storage(logical)
    if pa.types.is_duration(logical):
        return logical
    if not annotated.num_fields:
        return annotated
    pairs = ((annotated.field(number), logical.field(number)) for number in range(annotated.num_fields))
    return _with_members(annotated, [own.with_type(_stored(own.type, other.type)) for own, other in pairs])


def spelling(kind: Any, named: bool = True) -> str:
    """An Arrow type without the choices that only concern its form in memory."""
    if pa.types.is_dictionary(kind):
        return spelling(kind.value_type, named)
    if pa.types.is_struct(kind):
        members = [spelling(field.type, named) for field in kind]
        if named:
            members = [f"{field.name}: {member}" for field, member in zip(kind, members, strict=True)]
        return f"struct<{', '.join(members)}>"
    if kind.num_fields:
        return f"list<{spelling(kind.field(0).type, named)}>"
    if pa.types.is_timestamp(kind):
        return f"timestamp[{kind.unit}, UTC]" if kind.tz else f"timestamp[{kind.unit}]"
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision}, {kind.scale})"
    return str(kind).removeprefix("large_").removesuffix("_view")
