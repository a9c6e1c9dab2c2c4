"""Types in which JSON and UUID columns can be told from other strings and bytes."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from .schema import CONVERTED, LOGICAL, Leaf, Schema

_CONVERTED_JSON, _LOGICAL_JSON, _LOGICAL_UUID = 19, 12, 14


def marked_types(schema: Schema) -> list[Any]:
    """Returns `Schema.stored_types`, with Arrow's extension types for JSON and UUID at any depth."""
    leaves = iter(schema.leaves)
    return [_marked(kind, leaves) for kind in schema.stored_types]


def _marked(kind: Any, leaves: Iterator[Leaf]) -> Any:
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _marked(field.type, leaves)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_marked(kind.key_type, leaves), _marked(kind.item_type, leaves))
    if kind.num_fields:
        return pa.list_(_marked(kind.value_type, leaves))
    element = next(leaves).element
    if element.get(CONVERTED) == _CONVERTED_JSON or _LOGICAL_JSON in element.get(LOGICAL, {}):
        return pa.json_()
    return pa.uuid() if _LOGICAL_UUID in element.get(LOGICAL, {}) else kind
