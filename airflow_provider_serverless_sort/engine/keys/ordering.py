"""Which rows a sort keeps, and where their order may be cut.

Formats encode each row's key as bytes that order as the values do. For `unique_by`, a key has a suffix, which
only this module and its kernels read:

    columns... | 0, spellings, 0 | uint32 size of the `unique_by` columns

The spellings are there only if the type of a `unique_by` column was inferred. Rows that tie in the
`unique_by` columns are a group.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from ..batch import MISSING, Ints, Spans
from ..errors import TiedSpellings
from ..shuffle.boundaries import Boundaries, Sample
from ..shuffle.geometry import Geometry
from ..shuffle.segment import Segment
from ..shuffle.window import Window
from .columns import shown
from .encoding import Key, guessed_columns, write_values
from .form_kernels import NUMBERS
from .key_kernels import PLAIN_DIGITS, SPELLING_SEPARATOR
from .modifiers import Modifiers
from .ordering_kernels import drop_repeats, first_disorder

#: A number of segments of equal size, or for each boundary between segments, values of the leading keys.
Segments = int | Sequence[Sequence[Any]]
#: Returns the first key that has these values in its leading columns.
Bound = Callable[[Sequence[Any]], bytes]
SIZE_BYTES = 4


class Ordering(Protocol):
    """A frozen dataclass that travels to the reducers."""

    def boundaries(self, sample: Sample, segments: Segments, bound: Bound, geometry: Geometry) -> Boundaries:
        """Cuts the key space into segments, and those into windows."""

    def records(self, segment: Segment, progress: Callable[[float], None]) -> Iterator[Spans]:
        """Yields the records of a segment that belong in the output, in order."""

    def first_disorder(self, keys: Spans) -> int:
        """The index of the first key that may not follow the one before it, or -1."""


def choose_ordering(unique_columns: int, inferred_keys: Sequence[Key]) -> "AllRows | FirstOfEachGroup":
    if not unique_columns:
        return AllRows()
    keys = inferred_keys[:unique_columns]
    return FirstOfEachGroup(unique_columns, tuple(keys[number] for number in guessed_columns(keys)))


@dataclass(frozen=True)
class AllRows:
    """Every row. Equal keys stay in input order, and may span segments."""

    def boundaries(self, sample: Sample, segments: Segments, bound: Bound, geometry: Geometry) -> Boundaries:
        edges = segments if isinstance(segments, int) else [bound(values) for values in segments]
        return sample.boundaries(edges, geometry.window_bytes).shortened(geometry.boundary_bytes)

    def records(self, segment: Segment, progress: Callable[[float], None]) -> Iterator[Spans]:
        return segment.records(progress)

    def first_disorder(self, keys: Spans) -> int:
        return first_disorder(keys, len(keys), False)


@dataclass(frozen=True)
class FirstOfEachGroup:
    """`unique_by`: the first row for each value of the leading `columns` keys."""

    columns: int
    #: Those of them whose type was inferred. Two spellings that tie in one of these stop the sort.
    guessed: tuple[Key, ...]

    def boundaries(self, sample: Sample, segments: Segments, bound: Bound, geometry: Geometry) -> Boundaries:
        """Sampled boundaries never cut a group. If one of the user's does, the reducer after it also reads
        the windows from the start of that group, to learn whether an earlier reducer has its first row."""

        def cut_at(edges: int | Sequence[bytes]) -> Boundaries:
            return sample.boundaries(edges, geometry.window_bytes, group_of).shortened(
                geometry.boundary_bytes
            )

        if isinstance(segments, int):
            return cut_at(segments)
        edges = [bound(values) for values in segments]
        groups = [bound(values[: self.columns]) for values in segments]
        cuts = sorted([*edges, *set(groups).difference(edges)])
        fine = cut_at(cuts)
        starts, borrowed, at = [0], [0], 0
        for edge, group in zip(edges, groups, strict=True):
            at = cuts.index(edge, at) + 1
            group_start = fine.segments[at if group == edge else bisect_left(cuts, group) + 1]
            starts.append(fine.segments[at])
            borrowed.append(fine.segments[at] - group_start)
        return replace(fine, segments=(*starts, fine.windows), borrowed=tuple(borrowed))

    def records(self, segment: Segment, progress: Callable[[float], None]) -> Iterator[Spans]:
        """Raises `TiedSpellings` if a group has a value in two spellings."""
        # The borrowed windows hold one group at most, and an earlier reducer writes its row.
        skip = int(segment.has_borrowed_records())
        for block in segment.records(progress, select=RepeatFilter(self.guessed)):
            if len(block) > skip:
                yield block.cut(skip, len(block))
            skip = 0

    def first_disorder(self, keys: Spans) -> int:
        return first_disorder(keys, len(keys), True)


class RepeatFilter:
    """Drops repeats from one sorted window after another. A group may go on in the next window."""

    def __init__(self, guessed: Sequence[Key]) -> None:
        self._guessed = guessed
        self._last_key = b""

    def __call__(self, window: Window, order: Ints) -> int:
        def key(index: int) -> bytes:
            return window.key(int(order[index])) if index >= 0 else self._last_key

        previous = Spans.of([self._last_key]).data
        kept = drop_repeats(
            window.data, order, len(order), previous, len(self._last_key), bool(self._guessed)
        )
        # The kernel moves kept entries forwards, so those where it stopped are still in their places.
        if kept < 0:
            repeat = -1 - kept
            raise TiedSpellings(_question(self._guessed, key(repeat), key(repeat - 1)), key(repeat))
        self._last_key = key(len(order) - 1)
        return kept


def group_of(key: bytes) -> bytes:
    """The part of a key that `unique_by` compares."""
    return key[: int.from_bytes(key[-SIZE_BYTES:], "little")]


def _spellings(key: bytes) -> list[bytes]:
    return key[: -SIZE_BYTES - 1].rpartition(b"\0")[2].split(SPELLING_SEPARATOR)


def shortened_key(key: bytes, size: int, has_suffix: bool) -> bytes:
    """A key cut to about `size` bytes, for a sample. It still has a valid suffix if it had one."""
    if len(key) <= size or not has_suffix:
        return key[:size]
    return key[:size] + min(len(group_of(key)), size).to_bytes(SIZE_BYTES, "little")


def _question(keys: Sequence[Key], first_key: bytes, second_key: bytes) -> str:
    firsts = _spellings(first_key)
    seconds = _spellings(second_key)
    key, first, second = next(it for it in zip(keys, firsts, seconds, strict=True) if it[1] != it[2])
    values = [first or _left_out(key, second), second or _left_out(key, first)]
    dtype = "number" if key.reading & NUMBERS else "datetime"
    return (
        f"{shown(values[0])} and {shown(values[1])} in column {shown(key.name)} are spelled differently but "
        f'tie as {dtype}s, so unique_by would drop one of their rows. Use dtypes={{"{key.name}": "text"}} to '
        f'keep both, or dtypes={{"{key.name}": "{dtype}"}} if they are the same value.'
    )


def _left_out(key: Key, other: bytes) -> bytes:
    """The spelling that a key left out, given another that ties with it: empty, or a plain integer."""

    def sort_key(spelling: bytes) -> bytes:
        return write_values(replace(key, descending=False, modifiers=Modifiers()), [spelling])[0]

    wanted = sort_key(other)
    if wanted[0] == MISSING:
        return b""
    return b"%d" % bisect_left(range(10**PLAIN_DIGITS), wanted, key=lambda number: sort_key(b"%d" % number))
