"""Finds stretches of tiny row groups, as streaming writers leave them, that can be read as one."""

import numpy as np

from ...memory import MB
from .footprint import FooterBounds, LeafSizes
from .selection import Rows

#: A row group is tiny if it surely takes less than this, decoded or as it lies in the file.
_TINY = MB // 4
#: A stretch ends once it takes this much.
_STRETCH = MB
#: A file of fewer row groups is read quickly enough one by one.
_FEWEST_GROUPS = 32
#: Bloom filters and copies of the metadata may lie between row groups.
_LARGEST_GAP = 4096
#: What PyArrow holds for a column chunk's metadata.
_CHUNK_BYTES = 512


def stretches(chunks: Rows, leaves: LeafSizes) -> list[range]:
    """Returns the numbers of all row groups, in ranges. Only tiny ones that lie together share a range."""
    count = len(chunks)
    if count < _FEWEST_GROUPS:
        return [range(group, group + 1) for group in range(count)]
    bounds = FooterBounds(chunks, leaves)
    starts = chunks["start"].min(axis=1)
    ends = (chunks["start"] + chunks["stored"]).max(axis=1)
    sizes = np.maximum((bounds.size + bounds.buffers).sum(axis=1), ends - starts)
    is_tiny = (sizes < _TINY) & (chunks["values"] > 0).all(axis=1)
    follows = (ends[:-1] <= starts[1:]) & (starts[1:] - ends[:-1] < _LARGEST_GAP)
    weights = np.where(is_tiny, sizes + _CHUNK_BYTES * chunks.shape[1], 0)
    same_share = np.diff(np.cumsum(weights) // _STRETCH) == 0
    joins = is_tiny[:-1] & is_tiny[1:] & follows & same_share
    edges = [0, *(np.flatnonzero(~joins) + 1).tolist(), count]
    return list(map(range, edges, edges[1:]))
