"""The types that text files' columns take from elsewhere: from `schema`, or from the other files."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pyarrow as pa

from ...keys.columns import loose
from ..parquet.marks import marked_types
from ..parquet.schema import Schema


@dataclass(frozen=True)
class KnownTypes:
    by_name: dict[str, Any]
    #: Whether they are those of `schema`. If not, a column takes its type only if its values fit.
    are_fixed: bool = False

    @classmethod
    def of(cls, schema: Schema, are_fixed: bool = False) -> Self:
        pairs = zip(schema.logical.names, marked_types(schema), strict=True)
        return cls({name: kind for name, kind in pairs if are_fixed or not pa.types.is_null(kind)}, are_fixed)

    @cached_property
    def _by_loose_name(self) -> dict[str, Any]:
        return {loose(name): kind for name, kind in self.by_name.items()}

    def type_of(self, name: str) -> Any:
        return self.by_name.get(name, self._by_loose_name.get(loose(name)))
