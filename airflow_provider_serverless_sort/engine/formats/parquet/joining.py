"""One schema for files whose columns differ: they are matched by name, and their types are widened."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ...errors import DataError
from ...keys.columns import loose, shown
from .schema import OPTIONAL, REPEATED, REPETITION, Column, Schema, spelling
from .widening import NoCommonType, widened

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FileSchema:
    path: str
    schema: Schema
    #: The columns in which every row is null, according to the statistics. Their types mean nothing.
    all_null: frozenset[int] = frozenset()


def matched(names: Sequence[str], table: Sequence[str]) -> list[int | None]:
    """Returns, for each of a file's columns, its position among the table's, or None.

    A name that is not there exactly may differ in letter case or surrounding spaces. Repeated names match in
    their order.
    """
    places: list[int | None] = [None] * len(names)
    free = dict(enumerate(table))
    for form in (str, loose):
        waiting: dict[str, list[int]] = {}
        for place, name in reversed(free.items()):
            waiting.setdefault(form(name), []).append(place)
        for column, name in enumerate(names):
            if places[column] is None and waiting.get(form(name)):
                places[column] = place = waiting[form(name)].pop()
                del free[place]
    return places


def join_columns(files: Sequence[FileSchema], supplied: Collection[str] = ()) -> list[Column]:
    """Returns every column that any file has, in the order in which they first appear.

    A file that lacks a column has nulls there, unless that is one of the `supplied` columns, which get their
    values elsewhere. Raises DataError, which names two files, for types that have no common one.
    """
    names: list[str] = []
    for file in files:
        own = file.schema.logical.names
        names += [name for name, place in zip(own, matched(own, names), strict=True) if place is None]
    holders: list[list[tuple[FileSchema, int]]] = [[] for _ in names]
    for file in files:
        for column, place in enumerate(matched(file.schema.logical.names, names)):
            assert place is not None
            holders[place].append((file, column))
    for name, having in zip(names, holders, strict=True):
        if len(having) < len(files) and name not in supplied:
            present = {id(file) for file, _ in having}
            example = next(file.path for file in files if id(file) not in present)
            log.info("Column %s is null in the files that lack it, such as %s.", shown(name), example)
    return [
        _joined(name, having, len(having) < len(files)) for name, having in zip(names, holders, strict=True)
    ]


def _joined(name: str, having: Sequence[tuple[FileSchema, int]], is_ever_absent: bool) -> Column:
    """Keeps the column exactly as it is stored if all files that have values in it agree."""
    filled = [(file, column) for file, column in having if column not in file.all_null]
    typed = [(file, column) for file, column in having if not pa.types.is_null(_type(file, column))]
    deciding = filled or typed[:1] or having[:1]
    lead, lead_column = deciding[0]
    expected = lead.schema.spellings[lead_column]
    alike = [(file, column) for file, column in having if file.schema.spellings[column] == expected]
    is_bare_list = lead.schema.columns[lead_column].elements[0][REPETITION] == REPEATED
    needs_nulls = is_ever_absent or len(alike) < len(having)
    differs = any(file.schema.spellings[column] != expected for file, column in deciding)
    if differs or (is_bare_list and needs_nulls):
        return Column.of_arrow(pa.field(name, _common_type(name, deciding)))

    first = lead.schema.columns[lead_column]
    elements = [element.only(element) for element in first.elements]
    for file, column in alike:
        for element, other in zip(elements, file.schema.columns[column].elements, strict=True):
            element[REPETITION] = max(element[REPETITION], other[REPETITION])
    field = first.field
    if elements[1:] != first.elements[1:]:
        field = field.with_type(widened(_type(lead, lead_column), pa.null()))
    if needs_nulls:
        elements[0][REPETITION] = OPTIONAL
    return Column(elements, field).renamed(name)


def _type(file: FileSchema, column: int) -> Any:
    return file.schema.stored_types[column]


def _common_type(name: str, having: Sequence[tuple[FileSchema, int]]) -> Any:
    by_type: dict[Any, str] = {}
    for file, column in having:
        kind = _type(file, column)
        if file.schema.leaves[file.schema.leaves_of(column)[0]].int96 and not kind.num_fields:
            # Such a column says neither its unit nor its zone. Spark writes microseconds in UTC.
            others = (_type(*other) for other in having)
            zone = next((other.tz for other in others if pa.types.is_timestamp(other) and other.tz), None)
            kind = pa.timestamp("us", zone)
        by_type.setdefault(kind, file.path)
    common = pa.null()
    for kind, path in by_type.items():
        try:
            common = widened(common, kind)
        except NoCommonType:
            other = next((one for one in by_type if not _can_join(one, kind)), next(iter(by_type)))
            raise DataError(
                f"Column {shown(name)} is {spelling(other)} in {by_type[other]}, but {spelling(kind)} in "
                f"{path}, and no type holds both. Write one of them again, or sort them apart."
            ) from None
    return common


def _can_join(one: Any, other: Any) -> bool:
    try:
        widened(one, other)
    except NoCommonType:
        return False
    return True
