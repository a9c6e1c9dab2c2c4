"""Chosen fields of a Thrift struct as a NumPy table, at native speed and safely whatever the bytes hold."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .thrift import LIST, STRUCT
from .thrift_kernels import (
    FRAME_WIDTH,
    KIND,
    MALFORMED,
    MAX_DEPTH,
    MAX_FIELDS,
    NODE_WIDTH,
    ROOT,
    VALUE,
    Choice,
    select_fields,
)

#: In a path of field numbers, each item of a list.
ITEM = 0
Rows = NDArray[Any]


class Damaged(Exception):
    """How a file breaks the Parquet format. The reader adds the file's name."""


class Field(NamedTuple):
    path: tuple[int, ...]
    #: Its wire type: FALSE for a boolean, and I64 for any integer in a list.
    kind: int
    #: VALUE, BIT, START or END.
    take: int = VALUE


class Selection:
    """One row for each struct at the path `each`. The paths of the fields start from there."""

    def __init__(self, each: tuple[int, ...], **fields: Field) -> None:
        self._dtype = np.dtype([(name, np.int64) for name in ["unused", *fields]])
        paths = [each, *(each + field.path for field in fields.values())]
        prefixes = sorted({path[:length] for path in paths for length in range(len(path) + 1)})
        node_of = {path: node for node, path in enumerate(prefixes, ROOT)}
        children = np.zeros((ROOT + len(prefixes), MAX_FIELDS), np.int64)
        nodes = np.zeros((ROOT + len(prefixes), NODE_WIDTH), np.int64)
        for path in prefixes[1:]:
            parent = node_of[path[:-1]]
            children[parent, path[-1]] = node_of[path]
            nodes[parent, KIND] = LIST if path[-1] == ITEM else STRUCT
        for column, field in enumerate(fields.values(), 1):
            nodes[node_of[each + field.path], [KIND, field.take]] = field.kind, column
        self._choice = Choice(children.ravel(), nodes.ravel(), node_of[each], 1 + len(fields))

    def read(self, data: bytes | memoryview, capacity: int = 1) -> Rows | None:
        """The rows in the struct that `data` starts with, with ABSENT for a field that is missing.

        None if the struct is malformed or cut short, has a field of the wrong type, or has too many rows.
        """
        table = np.empty((capacity + 1) * self._choice.width, np.int64)
        cursor, stack = np.zeros(1, np.int64), np.empty(MAX_DEPTH * FRAME_WIDTH, np.int64)
        encoded = np.frombuffer(data, np.uint8)
        count = select_fields(encoded, cursor, len(encoded), self._choice, stack, table, capacity)
        return None if count == MALFORMED else table.view(self._dtype)[1 : count + 1]
