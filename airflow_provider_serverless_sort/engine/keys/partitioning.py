"""`partition_by` as an order: each key starts with its row's partition, so a partition's rows come together.

For each level of folders, that prefix has one byte for the length of the value, or 255 for null, and then the
value as its folder spells it before escaping. So a reducer can name the folder from the key alone.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

import numpy as np
from numpy.typing import NDArray

from ..batch import Ints, PartitionBlock, Spans, padded
from ..shuffle.boundaries import Boundaries, Cut, Sample
from ..shuffle.geometry import Geometry
from ..shuffle.segment import Segment
from ..shuffle.window import Window
from .ordering import Bound, FirstOfEachGroup, RepeatFilter, Segments, group_of
from .ordering_kernels import first_disorder, prefix_end
from .partition_kernels import LONGEST_VALUE, NULL_LENGTH, prepend_values

_NUMPY_UNITS = {"year": "Y", "month": "M", "day": "D", "hour": "h"}


@dataclass(frozen=True)
class PartitionValues:
    """Each row's value for one level of folders. Rows may share their bytes."""

    texts: Spans
    nulls: NDArray[np.bool_] | None = None


def time_values(seconds: Ints, nulls: NDArray[np.bool_] | None, unit: str) -> PartitionValues:
    """Returns times since 1970 as `2027`, `2027-01`, `2027-01-02` or `2027-01-02-13`."""
    if nulls is not None:
        seconds = np.where(nulls, 0, seconds)
    step = 3600 if unit == "hour" else 86_400
    counts = seconds // step
    first = int(counts.min())
    if (span := int(counts.max()) - first + 1) <= len(counts):
        distinct = np.arange(first, first + span)
        rows = counts - first
    else:
        distinct, rows = np.unique(counts, return_inverse=True)
    times = (distinct * step).astype("datetime64[s]").astype(f"datetime64[{_NUMPY_UNITS[unit]}]")
    texts = Spans.of([text.replace("T", "-").encode() for text in np.datetime_as_string(times).tolist()])
    return PartitionValues(texts.chosen(rows), nulls)


def with_partitions(keys: Spans, levels: Sequence[PartitionValues], has_suffix: bool) -> Spans:
    """Returns the keys behind their partitions. `has_suffix` says that they are keys for `unique_by`."""
    count = len(keys)
    for level in reversed(levels):
        texts = level.texts
        nulls = np.zeros(count, np.uint8) if level.nulls is None else level.nulls.view(np.uint8)
        target = padded(int(texts.ends.sum() - texts.starts.sum()) + count + keys.extent)
        offsets = np.empty(count + 1, np.int64)
        prepend_values(texts, nulls, keys, count, has_suffix, target, offsets)
        keys = Spans(target, offsets[:-1], offsets[1:])
    return keys


def partition_prefix(values: Sequence[str | None]) -> bytes:
    """Returns what the keys of a partition start with."""
    texts = (None if value is None else value.encode(errors="surrogateescape") for value in values)
    return b"".join(
        bytes([NULL_LENGTH])
        if text is None
        else bytes([min(len(text), LONGEST_VALUE)]) + text[:LONGEST_VALUE]
        for text in texts
    )


def _partition_of(key: bytes, levels: int) -> tuple[str | None, ...]:
    """A sampled key may be cut short, and then so are its values."""
    values: list[str | None] = []
    at = 0
    while len(values) < levels and at < len(key):
        size = 0 if key[at] == NULL_LENGTH else key[at]
        values.append(
            None if key[at] == NULL_LENGTH else key[at + 1 : at + 1 + size].decode(errors="surrogateescape")
        )
        at += 1 + size
    return tuple(values)


@dataclass(frozen=True)
class ByPartition:
    """Yields `PartitionBlock`s, and cuts segments where partitions start."""

    levels: int
    #: A partition of more bytes of records is cut into equal shares, so that several reducers can write it.
    largest_share: int
    unique: FirstOfEachGroup | None

    def boundaries(self, sample: Sample, segments: Segments, bound: Bound, geometry: Geometry) -> Boundaries:
        assert isinstance(segments, int)
        offsets, cuts = self._possible_cuts(sample)
        edges = [Cut(b"", 0)] * (segments - 1)
        if cuts:
            total = offsets.pop()
            edges = [cuts[_nearest(offsets, total * segment / segments)] for segment in range(1, segments)]
        return sample.boundaries_at(edges, geometry.window_bytes).shortened(geometry.boundary_bytes)

    def _possible_cuts(self, sample: Sample) -> tuple[list[float], list[Cut]]:
        """Returns the places where a segment may start, and the bytes before each and before the end."""
        offsets = [0.0]
        cuts = []
        for values, grouped in groupby(sample.in_order(), lambda one: _partition_of(one.key, self.levels)):
            sampled = list(grouped)
            before = list(accumulate((one.bytes for one in sampled), initial=offsets.pop()))
            size = before[-1] - before[0]
            cuts.append(Cut(partition_prefix(values), 0))
            offsets.append(before[0])
            shares = min(math.ceil(size / self.largest_share), len(sampled))
            for share in range(1, shares):
                at = min(_nearest(before, before[0] + size * share / shares), len(sampled) - 1)
                key = sampled[at].key
                cuts.append(Cut(group_of(key), 0) if self.unique else Cut(key, sampled[at].position))
                offsets.append(before[at])
            offsets.append(before[-1])
        return offsets, cuts

    def records(self, segment: Segment, progress: Callable[[float], None]) -> Iterator[Spans]:
        drop_repeats = RepeatFilter(self.unique.guessed) if self.unique else None
        #: The partitions in the current window that have rows left, last first, each with their number.
        waiting: list[tuple[tuple[str | None, ...], int]] = []

        def find_partitions(window: Window, order: Ints) -> int:
            kept = drop_repeats(window, order) if drop_repeats else len(order)
            first = 0
            while first < kept:
                values = _partition_of(window.key(int(order[first])), self.levels)
                end = prefix_end(window.data, order, first, kept, len(partition_prefix(values)))
                waiting.append((values, end - first))
                first = end
            waiting.reverse()
            return kept

        for block in segment.records(progress, select=find_partitions):
            first = 0
            while first < len(block):
                values, left = waiting.pop()
                end = min(first + left, len(block))
                if end - first < left:
                    waiting.append((values, left - (end - first)))
                yield PartitionBlock(
                    block.data, block.starts[first:end], block.ends[first:end], values, block, first
                )
                first = end

    def first_disorder(self, keys: Spans) -> int:
        return first_disorder(keys, len(keys), bool(self.unique))


def _nearest(rising: Sequence[float], target: float) -> int:
    """Returns the index of the value that is closest to `target`."""
    after = min(bisect_left(rising, target), len(rising) - 1)
    return after - 1 if after and target - rising[after - 1] < rising[after] - target else after
