"""The categories of dictionary-typed columns, which pandas keeps in each row group's dictionary page."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from .schema import Column
from .stored_file import StoredFile

_MOST_CATEGORIES = 2**15
#: In a file of more row groups, only this many dictionaries are read.
_MOST_GROUPS = 4


@dataclass(frozen=True)
class Categories:
    """The distinct dictionaries of one column of one file."""

    dictionaries: list[list[bytes]]
    #: Whether the column can have no other values.
    is_complete: bool


def read_categories(file: StoredFile) -> dict[int, Categories]:
    """By column, for the dictionary-typed ones. Only dictionaries of strings are read."""
    groups = [number for number, rows in enumerate(file.contents.group_rows) if rows]
    found = {}
    for column, kind in enumerate(file.schema.logical.types):
        if pa.types.is_dictionary(kind) and pa.types.is_binary(file.schema.bare.types[column]):
            dictionaries: list[list[bytes]] = []
            is_complete = len(groups) <= _MOST_GROUPS
            for group in groups[:_MOST_GROUPS]:
                dictionary = file.categories(column, group)
                if len(dictionary) > _MOST_CATEGORIES:
                    found[column] = Categories([], is_complete=False)
                    break
                if (values := dictionary.to_pylist()) not in dictionaries:
                    dictionaries.append(values)
            found.setdefault(column, Categories(dictionaries, is_complete))
    return found


def with_categories(column: Column, by_file: Sequence[Categories | None]) -> tuple[Column, list[bytes]]:
    """Returns a dictionary-typed column whose codes have room for all files' categories, and those.

    None stands for a file that has values in this column, but no dictionary type. The column stays ordered
    only if one file's categories include all the others' in the same order.
    """
    dictionaries = [values for found in by_file if found for values in found.dictionaries]
    longest = max(dictionaries, key=len, default=[])
    places = {value: place for place, value in enumerate(longest)}
    is_one_order = all(by_file) and all(
        _rises([places.get(value, -1) for value in one]) for one in dictionaries
    )
    values = longest if is_one_order else list(dict.fromkeys(value for one in dictionaries for value in one))

    kind = column.field.type
    codes = kind.index_type
    is_complete = all(found and found.is_complete for found in by_file)
    if codes.bit_width < 32 and (not is_complete or len(values) >= 2 ** (codes.bit_width - 1)):
        codes = pa.int32()
    field = column.field.with_type(pa.dictionary(codes, kind.value_type, kind.ordered and is_one_order))
    counted = replace(column, field=field, categories=len(values) or None)
    return counted, values if len(values) <= _MOST_CATEGORIES else []


def _rises(places: list[int]) -> bool:
    return all(before < after for before, after in zip([-1, *places], places, strict=False))
