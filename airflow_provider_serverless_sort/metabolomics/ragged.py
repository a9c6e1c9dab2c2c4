"""Index arithmetic for many arrays of different lengths that lie end to end."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ..engine.batch import Ints

Floats = NDArray[np.float64]


def ranges(starts: Ints, counts: Ints) -> Ints:
    """`arange(start, start + count)` for each pair, joined, without a Python loop."""
    ends = np.cumsum(counts)
    indices = np.repeat(starts - (ends - counts), counts)
    indices += np.arange(len(indices))
    return indices


def batches(sizes: Ints, limit: int) -> Iterator[slice]:
    """Consecutive slices of items whose sizes sum to at most `limit`. A larger item goes alone."""
    ends = np.cumsum(sizes)
    start = 0
    while start < len(sizes):
        stop = max(start + 1, int(np.searchsorted(ends, ends[start] - sizes[start] + limit, "right")))
        yield slice(start, stop)
        start = stop


def ranks(groups: Ints, values: Floats) -> Ints:
    """Each value's place in its group, 0 for the largest. `groups` is sorted, and values are in [0, 1]."""
    order = np.argsort(2 * groups - values, kind="stable")
    places = np.empty(len(groups), np.int64)
    sizes = np.bincount(groups)
    places[order] = ranges(np.zeros_like(sizes), sizes)
    return places
