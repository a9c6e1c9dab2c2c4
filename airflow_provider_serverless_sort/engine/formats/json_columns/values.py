"""A column of JSON values, and the columns of their members and items."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from ...batch import Bytes, Ints, Spans, padded
from ...native.spans import offsets_for
from ..parquet.arrays import Flags
from ..text.field_kernels import Grid, blank_nulls
from .split_kernels import (
    FAULT,
    FAULTY_ROW,
    NAME_COUNT,
    REPEATED_NAME,
    TOO_MANY_NAMES,
    Members,
    Names,
    group_by_name,
    split_arrays,
    split_objects,
    unquote,
)
from .syntax_kernels import DEEPEST, NULL, OBJECT, classify

#: The least bytes that a member and an item take, with their commas.
_SHORTEST_MEMBER, _SHORTEST_ITEM = len('"":0,'), len("0,")


class Unsplittable(Exception):
    """An object's members cannot be columns. `row` is its index."""

    def __init__(self, row: int, fault: int, most_names: int) -> None:
        messages = {
            REPEATED_NAME: "this record has one name twice, and a column holds only one of its values.",
            TOO_MANY_NAMES: f"the records up to here have over {most_names:,} names, too many for columns.",
        }
        super().__init__(messages.get(fault, "this record is not valid JSON. Mend it, or remove it."))
        self.row = row


@dataclass(frozen=True)
class Values:
    """JSON texts in a buffer of their own, which `members` and `plain` rewrite. So call those only once."""

    texts: Spans
    #: See `syntax_kernels`.
    kinds: Bytes

    @classmethod
    def of_records(cls, records: Spans) -> Self:
        """Takes each record for an object. `members` checks that."""
        return cls(_copied(records), np.full(len(records), OBJECT, np.uint8))

    @classmethod
    def of_texts(cls, texts: Spans) -> Self:
        """Text that is not valid JSON gets the kind 0."""
        values = cls(_copied(texts), np.empty(len(texts), np.uint8))
        classify(values.texts, len(texts), values.kinds, padded(DEEPEST))
        return values

    def __len__(self) -> int:
        return len(self.kinds)

    @property
    def all_kinds(self) -> int:
        return int(np.bitwise_or.reduce(self.kinds))

    @property
    def nulls(self) -> Flags:
        """Which values are null or absent."""
        return np.asarray(self.kinds <= NULL)

    def chosen(self, rows: NDArray[Any]) -> "Values":
        return Values(self.texts.chosen(rows), self.kinds[rows])

    def present(self) -> "Values":
        nulls = self.nulls
        return self.chosen(~nulls) if nulls.any() else self

    def spread(self, rows: Ints, count: int) -> "Values":
        """Returns `count` values: these at `rows`, and absent ones elsewhere."""
        if len(rows) == count:
            return self
        starts, ends = np.zeros((2, count), np.int64)
        kinds = np.zeros(count, np.uint8)
        starts[rows] = self.texts.starts
        ends[rows] = self.texts.ends
        kinds[rows] = self.kinds
        return Values(Spans(self.texts.data, starts, ends), kinds)

    def plain(self, unescapes: bool = True) -> Spans:
        """Strings without their quotes, and other values as they are."""
        plain = Spans(self.texts.data, *np.empty((2, len(self)), np.int64))
        unquote(self.texts, self.kinds, len(self), unescapes, plain)
        return plain

    def with_nulls(self, null_values: Sequence[str]) -> "Values":
        """Returns these values, with null for each that spells one of `null_values`."""
        if not null_values:
            return self
        spellings = Spans.of([msgspec.json.encode(null)[1:-1] for null in null_values])
        plain = self.plain(unescapes=False)
        was_filled = plain.starts < plain.ends
        blank_nulls(plain, Grid(1, len(self), len(self)), spellings, len(spellings))
        is_null = (plain.starts == plain.ends) & (was_filled | ("" in null_values))
        return Values(self.texts, np.where(is_null, NULL, self.kinds).astype(np.uint8))

    def members(self, most_names: int) -> dict[str, tuple[Ints, "Values"]]:
        """For objects. Returns by name the rows that have a member, and its values. Raises Unsplittable."""
        data = self.texts.data
        room = self._size // _SHORTEST_MEMBER + 1
        most = min(most_names, room)
        slots = np.zeros(2 << most.bit_length(), np.int64)
        starts, ends, counts, last_rows = np.empty((4, most), np.int64)
        names = Names(starts, ends, counts, last_rows, most, slots, len(slots) - 1)
        found = _room_for_members(data, room)
        numbers = np.empty(room, np.int64)
        state = np.zeros(3, np.int64)
        total = split_objects(self.texts, len(self), found, numbers, names, padded(DEEPEST), state)
        if total < 0:
            raise Unsplittable(int(state[FAULTY_ROW]), int(state[FAULT]), most_names)
        edges = offsets_for(counts[: state[NAME_COUNT]])
        grouped = _room_for_members(data, total)
        group_by_name(found, numbers, total, edges.copy(), grouped)
        spelled = Spans(data, starts, ends)
        by_name = {}
        for number, (first, end) in enumerate(zip(edges.tolist(), edges[1:].tolist(), strict=False)):
            values = Values(grouped.texts.cut(first, end), grouped.kinds[first:end])
            by_name[spelled[number].decode(errors="replace")] = grouped.rows[first:end], values
        return by_name

    def items(self) -> tuple[Ints, "Values"]:
        """For arrays. Returns the number of items in each, and all the items."""
        room = self._size // _SHORTEST_ITEM + 1
        items = Spans(self.texts.data, *np.empty((2, room), np.int64))
        kinds = np.empty(room, np.uint8)
        sizes = np.empty(len(self), np.int64)
        total = split_arrays(self.texts, len(self), items, kinds, sizes, padded(DEEPEST))
        return sizes, Values(items.cut(0, total), kinds[:total])

    @property
    def _size(self) -> int:
        return int((self.texts.ends - self.texts.starts).sum())


def _room_for_members(data: Bytes, count: int) -> Members:
    starts, ends, rows = (np.empty(count, np.int64) for _ in range(3))
    return Members(Spans(data, starts, ends), np.empty(count, np.uint8), rows)


def _copied(texts: Spans) -> Spans:
    """For texts in buffer order."""
    data = padded(texts.extent)
    data[: texts.extent] = np.frombuffer(texts.joined, np.uint8)
    return Spans(data, texts.starts - texts.starts[:1], texts.ends - texts.starts[:1])
