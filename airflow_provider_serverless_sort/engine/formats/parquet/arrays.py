"""Arrow arrays as NumPy views, and back. `pyarrow.array` and `to_numpy` would import pandas."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...batch import Bytes, Ints, Spans, padded
from ...native.span_kernels import take
from ...native.spans import offsets_for

Flags = NDArray[np.bool_]
#: Once buffers pass this size, what PyArrow's allocator keeps of them counts against the memory budget.
LARGE_BUFFER = 8 * 2**20


def release_freed_memory() -> None:
    """PyArrow's allocator keeps freed memory for a while. Taking it back costs page faults later."""
    pa.default_memory_pool().release_unused()


def _buffer(array: Any, index: int) -> Bytes:
    return np.frombuffer(array.buffers()[index] or b"", np.uint8)


def _bits(array: Any, index: int) -> Flags:
    first, skip = divmod(array.offset, 8)
    bits = np.unpackbits(_buffer(array, index)[first:], count=skip + len(array), bitorder="little")
    return bits[skip:].view(np.bool_)


def nulls_of(array: Any) -> Flags | None:
    return ~_bits(array, 0) if array.null_count else None


def value_dtype(kind: Any) -> np.dtype[Any]:
    """A NumPy type that holds the bits of a fixed-width value."""
    size = max(kind.bit_width // 8, 1)
    return np.dtype(f"u{size}" if size in (1, 2, 4, 8) else f"V{size}")


def values_of(array: Any) -> NDArray[Any]:
    """A fixed-width array's values, as `value_dtype`. Those of nulls are arbitrary."""
    if pa.types.is_boolean(array.type):
        return _bits(array, 1).view(np.uint8)
    dtype = value_dtype(array.type)
    return np.frombuffer(_buffer(array, 1), dtype, len(array), array.offset * dtype.itemsize)


def offsets_of(array: Any) -> Ints:
    if not len(array):
        return np.zeros(1, np.int64)
    return np.frombuffer(_buffer(array, 1), np.int32, len(array) + 1, array.offset * 4).astype(np.int64)


def spans_of(array: Any, pad: bool = False) -> Spans:
    """A binary array's values. Their buffer is padded only on request, since that may take a copy."""
    data, offsets = _buffer(array, 2), offsets_of(array)
    return Spans.packed(data, offsets) if pad else Spans(data, offsets[:-1], offsets[1:])


@functools.lru_cache(16)
def _multiples(step: int, count: int) -> Ints:
    return np.arange(count, dtype=np.int64) * step


def multiples(step: int, count: int) -> Ints:
    """Returns over `count` multiples of `step`, from 0. The array is cached, so do not write to it."""
    return _multiples(step, 1 << count.bit_length())


def gathered(values: Spans, size: int) -> Bytes:
    """Returns the values, whose sizes add up to `size`, end to end in a padded buffer."""
    target = padded(size)
    take(values, multiples(1, len(values)), len(values), target)
    return target


def binary_of(values: Spans, nulls: Flags | None = None) -> Any:
    offsets = offsets_for(values.ends - values.starts)
    data = gathered(values, int(offsets[-1]))
    return assemble(pa.binary(), len(values), nulls, offsets.astype(np.int32), data)


def assemble(kind: Any, count: int, nulls: Flags | None, *buffers: NDArray[Any], children: Any = None) -> Any:
    """An Arrow array over `buffers`, which are not copied. Booleans are given a byte each."""
    if pa.types.is_boolean(kind):
        buffers = (np.packbits(buffers[0], bitorder="little"),)
    validity = (
        pa.py_buffer(np.packbits(~nulls, bitorder="little")) if nulls is not None and nulls.any() else None
    )
    wrapped = [pa.py_buffer(buffer.view(np.uint8)) for buffer in buffers]
    return pa.Array.from_buffers(kind, count, [validity, *wrapped], children=children)
