"""How much memory reading a row group takes, and how many rows a batch may have to stay within a limit.

Stored sizes say little: a dictionary, shared prefixes or a run of equal values can decode to a million times
as much. The footer gives an upper bound, which is enough for most files. Where it is too high, the pages of
the heaviest columns are surveyed for a closer one.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .footer import BYTES
from .pages import DELTA_STRINGS, PLAIN_DICTIONARY, RLE_DICTIONARY, ChunkPages
from .schema import TYPE, Leaf
from .selection import Rows

Floats = NDArray[np.float64]
#: A batch exists as growing Arrow buffers, as records and as keys, while the batch before is still held.
_BATCH_COPIES = 5
#: PyArrow's reader and arrays for one column, and our views of them.
_COLUMN_BYTES = 24 * 1024
_EXPANDING = 1 << PLAIN_DICTIONARY | 1 << RLE_DICTIONARY | 1 << DELTA_STRINGS


class LeafSizes:
    """What the bounds need to know of some leaves, as arrays."""

    def __init__(self, leaves: Sequence[Leaf]) -> None:
        self.value_size = np.array([leaf.value_size for leaf in leaves], np.float64)
        self.strings = np.array([leaf.element[TYPE] == BYTES for leaf in leaves])
        self.lists = np.array([leaf.repetitions > 0 for leaf in leaves])


class FooterBounds:
    """Upper bounds from the footer alone. Each array has the shape of `chunks`, whose last axis is leaves."""

    def __init__(self, chunks: Rows, leaves: LeafSizes) -> None:
        values, unpacked = chunks["values"].astype(np.float64), chunks["unpacked"].astype(np.float64)
        stored_strings = np.where(leaves.strings, unpacked, 0)
        # One value can be as long as the chunk, and these encodings can repeat it in every row.
        repeated = np.where(chunks["encodings"] & _EXPANDING, stored_strings, 0)
        # PyArrow leaves shared prefixes out of this count.
        told = (
            leaves.strings & (chunks["string_bytes"] >= 0) & (chunks["encodings"] & 1 << DELTA_STRINGS == 0)
        )
        strings = np.where(told, chunks["string_bytes"], np.maximum(stored_strings, repeated * values))
        #: Decoded, all rows take `size`, and any n of them at most `base` + n * `row_size`.
        self.size: Floats = values * leaves.value_size + strings
        self.base: Floats = np.where(leaves.lists, self.size, stored_strings)
        self.row_size: Floats = leaves.value_size + repeated
        #: A page as stored and decompressed, and a dictionary, if they were the whole chunk.
        self.buffers: Floats = 2 * unpacked + stored_strings
        self.stored: Floats = chunks["stored"].astype(np.float64)

    def cost(self, batch_rows: int) -> Floats:
        """The memory for reading each chunk in batches of this many rows."""
        batch: Floats = np.minimum(self.size, self.base + batch_rows * self.row_size)
        return self.buffers + self.stored + _BATCH_COPIES * batch


class Footprint:
    """One row group, read in batches of up to `batch_rows` within `room` bytes, of which `held` are taken.

    If the footer's bound exceeds `room`, it calls `survey` with the indices of the heaviest column chunks to
    measure their pages. The caller compares `needed` with `room`.
    """

    def __init__(
        self,
        bounds: FooterBounds,
        rows: int,
        batch_rows: int,
        held: int,
        room: int,
        survey: Callable[[list[int]], list[ChunkPages]],
    ) -> None:
        self._bounds, self._rows, self._room = bounds, rows, room
        cost = bounds.cost(batch_rows)
        self._held = held + _COLUMN_BYTES * len(cost)
        self._surveyed: dict[int, ChunkPages] = {}
        #: `float64[5, pages]`: first row, end row, size, base and row size. None if any batch fits.
        self._pages: Any = None
        self._batch_limit = 0.0
        #: An upper bound on the memory with which the row group can be read.
        self.needed = int(self._held + cost.sum())
        lightest_first = np.argsort(cost)
        for unsurveyed in ((room - self._held) * 3 / 4, 0):
            if self.needed > room:
                heavy = lightest_first[np.cumsum(cost[lightest_first]) > unsurveyed].tolist()
                wanted = [leaf for leaf in heavy if leaf not in self._surveyed]
                self._surveyed.update(zip(wanted, survey(wanted), strict=True))
                self._tighten()

    @property
    def long_row(self) -> int:
        """About the longest value or list that the survey came across."""
        return max((chunk.long_row for chunk in self._surveyed.values()), default=0)

    @property
    def largest_page(self) -> int:
        """Of those that were surveyed."""
        return max((chunk.largest for chunk in self._surveyed.values()), default=0)

    def _tighten(self) -> None:
        bounds = self._bounds
        surveyed = self._surveyed.values()
        others = [leaf for leaf in range(len(bounds.size)) if leaf not in self._surveyed]
        # A chunk that was not surveyed counts as one page.
        pages = [(0, self._rows, bounds.size[n], bounds.base[n], bounds.row_size[n]) for n in others]
        pages += [
            (page.first_row, page.end_row, page.size, 0, page.row_size)
            for chunk in surveyed
            for page in chunk.pages
        ]
        self._pages = np.array(pages, np.float64).reshape(-1, 5).T
        buffers = self._held + bounds.buffers[others].sum()
        buffers += sum(chunk.dictionary + chunk.largest + chunk.largest_stored_data for chunk in surveyed)
        # One page at a time is fetched, and copied once on its way to PyArrow.
        buffers += 2 * max([*bounds.stored[others], *(chunk.largest_stored for chunk in surveyed)])
        buffers += max((chunk.outgrown for chunk in surveyed), default=0)
        self._batch_limit = (self._room - buffers) / _BATCH_COPIES
        self.needed = int(buffers + _BATCH_COPIES * self._largest_row())

    def _largest_row(self) -> float:
        """The greatest sum of row sizes over pages that share a row, by a sweep over their edges."""
        first, end, size, base, row_size = self._pages
        one_row = np.minimum(size, base + row_size)
        edges, steps = np.concatenate([first, end]), np.concatenate([one_row, -one_row])
        return float(np.cumsum(steps[np.lexsort((steps, edges))]).max(initial=0))

    def fitting_rows(self, start: int, wanted: int) -> int:
        """How many of `wanted` rows from row `start` on can be decoded at once. At least one."""
        if self._pages is None:
            return wanted
        first, end, size, base, row_size = self._pages
        while wanted > 1:
            rows = np.minimum(end, start + wanted) - np.maximum(first, start)
            if np.minimum(size, base + rows * row_size)[rows > 0].sum() <= self._batch_limit:
                break
            wanted //= 2
        return wanted
