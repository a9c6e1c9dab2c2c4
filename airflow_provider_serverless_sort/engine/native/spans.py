"""Joining byte strings, a column at a time."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..batch import Ints, Spans, padded
from .span_kernels import spread


def offsets_for(sizes: NDArray[Any]) -> Ints:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def interleave(columns: Sequence[Spans]) -> Spans:
    """Row i is the values i of all the columns, end to end."""
    if len(columns) == 1:
        return columns[0]
    offsets = offsets_for(functools.reduce(np.add, (column.ends - column.starts for column in columns)))
    rows, cursors = padded(int(offsets[-1])), offsets[:-1].copy()
    for column in columns:
        spread(column, len(column), rows, cursors)
    return Spans(rows, offsets[:-1], offsets[1:])
