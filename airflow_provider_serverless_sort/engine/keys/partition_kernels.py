"""Writes keys behind their partitions. `partitioning` describes the layout."""

from ..batch import Bytes, Ints, Spans
from ..native import kernel
from ..native.primitives import load, store
from ..native.span_kernels import copy

NULL_LENGTH = 255
#: A longer value is cut to this size, which is still too long for a folder's name. The sink refuses it.
LONGEST_VALUE = 254


@kernel
def prepend_values(
    values: Spans, nulls: Bytes, keys: Spans, count: int, has_suffix: bool, target: Bytes, offsets: Ints
) -> int:
    """Writes each value's length, the value and the key. A `unique_by` suffix then counts the value too."""
    at = 0
    for row in range(count):
        offsets[row] = at
        size = 0 if nulls[row] else min(values.ends[row] - values.starts[row], LONGEST_VALUE)
        target[at] = NULL_LENGTH if nulls[row] else size
        at = copy(target, at + 1, values.data, values.starts[row], size)
        at = copy(target, at, keys.data, keys.starts[row], keys.ends[row] - keys.starts[row])
        if has_suffix:
            store(target, at - 4, load(target, at - 4) + 1 + size)
    offsets[count] = at
    return at
