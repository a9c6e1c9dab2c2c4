"""Keys such as 00123 or $5.25, which a conversion sorts as numbers or dates but stores as text.

The file's metadata says how they were read, so that `validate` and `read_range` read them alike.
"""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from ...keys.encoding import Key
from ..text.stored_layout import StoredKey
from .fields import dotted_members
from .schema import Schema
from .stored_file import damage_error

_ENTRY = b"serverless-sort:text-keys:1"


def with_text_keys(schema: Schema, keys: Sequence[Key]) -> Schema:
    stored = msgspec.json.encode([StoredKey.of(key) for key in keys])
    return Schema.of_file(schema.footer, schema.metadata | {_ENTRY: stored}) if keys else schema


def without_text_keys(schema: Schema) -> Schema:
    kept = {name: value for name, value in schema.metadata.items() if name != _ENTRY}
    return schema if kept == schema.metadata else Schema.of_file(schema.footer, kept)


def text_keys(schema: Schema, path: str) -> dict[tuple[int, tuple[int, ...]], Key]:
    """By column and members. A program that rewrote the file may have kept the entry, and moved columns."""
    try:
        stored = msgspec.json.decode(schema.metadata.get(_ENTRY, b"[]"), type=list[StoredKey])
    except (msgspec.DecodeError, UnicodeError):
        raise damage_error(path, "its metadata on how the keys were read cannot be decoded") from None
    fields = {
        name: (column, members)
        for column, top in enumerate(schema.logical.names if stored else ())
        for name, members in dotted_members(top, schema.stored_types[column])
    }
    return {
        fields[key.name]: replace(key.as_key(), column=fields[key.name][0])
        for key in stored
        if key.name in fields and schema.value_field(*fields[key.name]).bare == "binary"
    }
