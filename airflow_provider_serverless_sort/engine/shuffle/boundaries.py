"""The boundaries between windows and between segments, and how a sample of keys chooses them."""

import bisect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..batch import PAD, Batch, Ints, Spans, padded
from ..native.span_kernels import take
from .geometry import ORDER_BYTES
from .partition_kernels import GUIDE_CELLS, Search, boundary_words, find_windows
from .window import stable_order

#: A boundary of up to this many bytes is never shortened.
_ALWAYS_KEPT = 256


@dataclass(frozen=True)
class Boundaries:
    """Ascending (key, input position) pairs. A record at or after boundary i is in window i + 1 or later.

    The position lets one heavy key span windows. Segment s is windows `segments[s]` up to `segments[s + 1]`.
    """

    keys: tuple[bytes, ...]
    positions: tuple[int, ...]
    segments: tuple[int, ...]
    #: For each segment, how many of the preceding windows its reducer also reads, to find the first row of a
    #: `unique_by` group that a boundary cuts. Empty if no reducer needs any.
    borrowed: tuple[int, ...] = ()

    @classmethod
    def at(cls, keys: Sequence[bytes]) -> "Boundaries":
        """One window for each segment, cut at exactly these keys."""
        return cls(tuple(keys), (0,) * len(keys), tuple(range(len(keys) + 2)))

    def shortened(self, total_bytes: int) -> "Boundaries":
        """These boundaries with the longest keys inside segments cut short, so that all fit in about
        `total_bytes`. Any string is a valid boundary; a shorter one may only make windows less even."""
        longest = max(_ALWAYS_KEPT, total_bytes // self.windows)
        segment_edges = {window - 1 for window in self.segments}
        cuts: list[tuple[bytes, int]] = []
        for number, cut in enumerate(zip(self.keys, self.positions, strict=True)):
            if len(cut[0]) > longest and number not in segment_edges:
                cut = max([(cut[0][:longest], 0), *cuts[-1:]])
            cuts.append(cut)
        return Boundaries(tuple(key for key, _ in cuts), tuple(at for _, at in cuts), self.segments)

    @property
    def windows(self) -> int:
        return len(self.keys) + 1


class WindowFinder:
    """Assigns records to windows. `Search` describes the look-up tables that it builds."""

    def __init__(self, boundaries: Boundaries) -> None:
        keys = Spans.of(boundaries.keys)
        size = len(keys)
        words = np.full(3 * size + 2, np.iinfo(np.int64).max)
        shared = boundary_words(keys, size, words) if size else 0
        known = words[:size]
        span = int(words[max(size - 1, 0)]) - int(words[0])
        shift = max(2, (span // (GUIDE_CELLS - 2)).bit_length())
        first_cell = int(words[0]) >> shift
        guide = np.searchsorted((known >> shift) - first_cell, np.arange(GUIDE_CELLS))
        self._search = Search(
            keys=keys,
            positions=np.array(boundaries.positions, np.int64),
            size=size,
            shared=shared,
            words=words,
            guide=guide,
            shift=shift,
            first_cell=first_cell,
            reach=1 << int(np.diff(guide, append=size).max()).bit_length(),
            tie_ends=np.searchsorted(known, known, "right"),
        )
        self._windows = np.empty(0, np.int64)

    def windows_of(self, batch: Batch) -> Ints:
        """Each record's window. Valid until the next call."""
        if len(self._windows) < len(batch):
            self._windows = np.empty(len(batch), np.int64)
        find_windows(batch, len(batch), self._search, self._windows)
        return self._windows[: len(batch)]


class Sample:
    """Keys drawn from the input, in input order, each with the number of records that it stands for."""

    def __init__(self) -> None:
        self._keys: list[bytes] = []
        #: Key sizes, record sizes, input positions and weights, each as an array for every `add`.
        self._columns: list[list[np.ndarray]] = [[np.empty(0, np.int64)] for _ in range(4)]

    def add(self, batch: Batch, scale: float = 1.0, stride: int = 1, positions: Ints | None = None) -> None:
        """Samples every `stride`-th record. The batch represents `scale` times as many records as it has.

        Give each record's input position in `positions` if they were not consecutive in the input.
        """
        rows = np.arange(0, len(batch), stride)
        key_sizes = batch.keys.ends[rows] - batch.keys.starts[rows]
        keys = padded(int(key_sizes.sum()))
        self._keys.append(keys[: take(batch.keys, rows, len(rows), keys)].tobytes())
        record_sizes = batch.records.ends[rows] - batch.records.starts[rows]
        weights = np.full(len(rows), scale * len(batch) / max(len(rows), 1))
        places = batch.positions(rows) if positions is None else positions[rows]
        for column, value in zip(self._columns, (key_sizes, record_sizes, places, weights), strict=True):
            column.append(value)

    def __len__(self) -> int:
        return sum(map(len, self._columns[0]))

    @property
    def key_bytes(self) -> int:
        return sum(map(len, self._keys))

    def _merged(self) -> list[np.ndarray]:
        self._columns = [[np.concatenate(column)] for column in self._columns]
        return [column[0] for column in self._columns]

    @property
    def rows(self) -> int:
        """The estimated number of records in the input."""
        return int(self._merged()[3].sum())

    @property
    def shuffle_bytes(self) -> int:
        """The estimated size of all the runs."""
        key_sizes, record_sizes, _, weights = self._merged()
        return int(((key_sizes + record_sizes + 2) * weights).sum())

    def boundaries(
        self,
        segments: int | Sequence[bytes],
        window_bytes: int,
        group_of: Callable[[bytes], bytes] | None = None,
    ) -> Boundaries:
        """Cuts the key space into segments, and each segment into windows of about `window_bytes`.

        `segments` is either a number of equal segments, or the keys between them. Keys for which `group_of`
        returns the same prefix stay in one segment.
        """
        key_sizes, record_sizes, positions, weights = self._merged()
        offsets = np.concatenate([[0], np.cumsum(key_sizes)])
        keys = Spans.packed(np.frombuffer(b"".join([*self._keys, bytes(PAD)]), np.uint8), offsets)
        if not len(keys):
            return Boundaries.at([b""] * (segments - 1) if isinstance(segments, int) else segments)
        order = stable_order(keys)

        def quantiles(rows: Ints, sizes: np.ndarray, count: int) -> list[tuple[bytes, int]]:
            """The boundaries that cut these sorted rows into `count` ranges of equal total size."""
            middles = np.cumsum(sizes[rows]) - sizes[rows] / 2
            ranks = np.searchsorted(middles, np.arange(1, count) * sizes[rows].sum() / count)
            return [
                (keys[row], int(positions[row])) for row in rows[np.minimum(ranks, len(rows) - 1)].tolist()
            ]

        if isinstance(segments, int):
            edges = quantiles(order, record_sizes * weights, segments)
            if group_of:
                edges = [(group_of(key), 0) for key, _ in edges]
        else:
            edges = [(key, 0) for key in segments]
        footprints = (key_sizes + record_sizes + 2 + ORDER_BYTES) * weights
        ranks = [_rank(edge, order, keys, positions) for edge in edges]
        cuts: list[tuple[bytes, int]] = []
        first_windows = [0]
        for segment, rows in enumerate(np.split(order, ranks)):
            windows = min(math.ceil(footprints[rows].sum() / window_bytes), len(rows))
            if windows > 1:
                cuts += quantiles(rows, footprints, windows)
            first_windows.append(len(cuts) + 1)
            cuts += edges[segment : segment + 1]
        return Boundaries(tuple(key for key, _ in cuts), tuple(at for _, at in cuts), tuple(first_windows))


def _rank(edge: tuple[bytes, int], order: Ints, keys: Spans, positions: Ints) -> int:
    """How many of the sampled records are before a boundary."""
    return bisect.bisect_left(
        range(len(order)), edge, key=lambda at: (keys[int(order[at])], positions[order[at]])
    )
