"""Finds a column, or a member of a struct, by its dotted name."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ...keys.columns import find_column, loose, unknown_column
from .schema import Schema


def find_field(name: str, schema: Schema, path: str) -> tuple[int, tuple[int, ...]]:
    """Returns a column and the members of structs below it. A dot may also be part of a name."""
    names = schema.logical.names
    if "." in name and loose(name) not in map(loose, names):
        for form in (str, loose):
            for column, kind in enumerate(schema.stored_types):
                for dotted, members in dotted_members(names[column], kind):
                    if form(dotted) == form(name):
                        return column, members
        paths = [
            dotted
            for top, kind in zip(names, schema.stored_types, strict=True)
            for dotted, _ in dotted_members(top, kind)
        ]
        raise unknown_column(name, paths, path)
    return find_column(name, names, path), ()


def dotted_members(name: str, kind: Any) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Yields the dotted name and the positions of a column and of every member of the structs in it."""
    yield name, ()
    for position, member in enumerate(kind if pa.types.is_struct(kind) else ()):
        for dotted, below in dotted_members(f"{name}.{member.name}", member.type):
            yield dotted, (position, *below)
