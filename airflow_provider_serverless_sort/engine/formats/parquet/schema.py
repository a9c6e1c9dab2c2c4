"""A Parquet schema as the file has it, and its *bare* form: the physical types, in which values are moved.

PyArrow changes some types on the way through: it wraps INT96 times past the year 2262, and forgets ENUM,
INTERVAL and the shape of older lists. So it is shown a schema with the annotations stripped, sees only
numbers, bytes, lists and structs, and the real schema goes back into the footer of what it writes.
Lists and structs have the same repetition and definition levels either way, so the pages fit both.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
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
        return cls(with_groups(split(memoryview(sink.getvalue()))[1]))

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

    def stored_type(self, column: int) -> Any:
        """A flat column's Arrow type, in the unit that is stored. Only Arrow's own schema knows durations."""
        if pa.types.is_duration(kind := self.logical.types[column]):
            return kind
        return Schema.of_file(self.footer, {}).logical.types[column]

    def has_fixed_size(self, columns: Sequence[int]) -> bool:
        return not any(pa.types.is_binary(self.bare.types[column]) for column in columns)

    def first_leaf(self, column: int) -> int:
        return next(index for index, leaf in enumerate(self.leaves) if leaf.column == column)

    @property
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
        spellings = [f"{field.name}: {_spelling(field.type, True)}" for field in self.logical]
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
        for index, name in enumerate(self.logical.names):
            for verb, named, mine, theirs in (
                ("is", True, self.logical, other.logical),
                ("is stored as", False, self.bare, other.bare),
            ):
                expected, found = _spelling(mine.types[index], named), _spelling(theirs.types[index], named)
                if found != expected:
                    return f'column "{name}" {verb} {found}, not {expected}'
        return None

    def widened(self, other: "Schema") -> "Schema":
        """A schema for the rows of both, which allows nulls wherever either does."""
        mine, theirs = ([element.get(REPETITION) for element in s.fields[SCHEMA][1:]] for s in (self, other))
        wanted = list(map(max, mine, theirs))
        if wanted in (mine, theirs):
            return self if wanted == mine else other
        fields = thrift.decode(self.footer)
        for element, repetition in zip(fields[SCHEMA][1:], wanted, strict=True):
            element[REPETITION] = repetition
        # Arrow's own copy of the schema would contradict the new one.
        metadata = {name: value for name, value in self.metadata.items() if name != ARROW_SCHEMA}
        return Schema.of_file(thrift.encode(fields), metadata)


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


def _spelling(kind: Any, named: bool) -> str:
    """An Arrow type without the choices that only concern its form in memory."""
    if pa.types.is_dictionary(kind):
        return _spelling(kind.value_type, named)
    if pa.types.is_struct(kind):
        members = [_spelling(field.type, named) for field in kind]
        if named:
            members = [f"{field.name}: {member}" for field, member in zip(kind, members, strict=True)]
        return f"struct<{', '.join(members)}>"
    if kind.num_fields:
        return f"list<{_spelling(kind.field(0).type, named)}>"
    if pa.types.is_timestamp(kind):
        return f"timestamp[{kind.unit}, UTC]" if kind.tz else f"timestamp[{kind.unit}]"
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision}, {kind.scale})"
    return str(kind).removeprefix("large_").removesuffix("_view")
