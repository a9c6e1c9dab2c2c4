"""`unique_by`: keeps the first row of each group, a group being the rows that tie in those columns."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..batch import MISSING, Spans
from ..errors import DataError
from ..formats.text.input import TextInput
from ..formats.text.inspection import AnyInput
from ..keys.columns import shown
from ..keys.encoding import Key, guessed_columns, write_values
from ..keys.form_kernels import NUMBERS
from ..keys.key_kernels import PLAIN_DIGITS, SPELLING_SEPARATOR
from ..shuffle.boundaries import Boundaries
from ..shuffle.segment import Segment
from ..shuffle.window import SpellingsDiffer, spellings


@dataclass(frozen=True)
class Uniqueness:
    """What reducers need in order to drop repeats."""

    #: The columns of `unique_by` whose type was guessed. Two spellings that tie in one stop the sort.
    guessed: tuple[Key, ...]
    #: For each segment, the window in which its first group starts. That is before the segment's own first
    #: window if a boundary of `segment_ranges` lies inside the group.
    group_starts: tuple[int, ...]


def plan_unique(
    source: AnyInput,
    segments: int | Sequence[Sequence[Any]],
    columns: int,
    cut_at: Callable[[int | Sequence[bytes]], Boundaries],
) -> tuple[Boundaries, Uniqueness]:
    """`segments` is their number or the values of their boundaries. `columns` is how many keys must tie.
    `cut_at` gives the windows for a number of segments, or for segments that start at given keys."""
    keys = source.table.keys[:columns] if isinstance(source, TextInput) else ()
    guessed = tuple(keys[number] for number in guessed_columns(keys))
    if isinstance(segments, int):
        boundaries = cut_at(segments)
        return boundaries, Uniqueness(guessed, boundaries.segments[:-1])

    # A window must also start at each group that a boundary cuts, so that reducers can look back to it.
    edges = [source.bound(values) for values in segments]
    groups = [source.bound(values[:columns]) for values in segments]
    cuts = sorted([*edges, *set(groups).difference(edges)])
    fine = cut_at(cuts)
    starts = [0]
    group_starts = [0]
    at = 0
    for edge, group in zip(edges, groups, strict=True):
        at = cuts.index(edge, at) + 1
        starts.append(fine.segments[at])
        group_starts.append(fine.segments[at if group == edge else bisect_left(cuts, group) + 1])
    return replace(fine, segments=(*starts, fine.windows)), Uniqueness(guessed, tuple(group_starts))


def unique_records(
    segment: Segment, first_window: int, unique: Uniqueness, progress: Callable[[float], None]
) -> Iterator[Spans]:
    """The first row of each group, if that row is in `first_window` or later. `segment` starts at its entry
    in `group_starts`. Raises `DataError` if a group has a value in two spellings."""
    # Earlier windows hold one group at most, and an earlier reducer writes its row.
    skip = int(segment.has_records_before(first_window))
    try:
        for block in segment.records(progress, unique=True, spelled=bool(unique.guessed)):
            if len(block) > skip:
                yield block.cut(skip, len(block))
            skip = 0
    except SpellingsDiffer as tie:
        raise DataError(_question(unique.guessed, *tie.keys)) from None


def _question(keys: Sequence[Key], first_key: bytes, second_key: bytes) -> str:
    firsts = spellings(first_key).split(SPELLING_SEPARATOR)
    seconds = spellings(second_key).split(SPELLING_SEPARATOR)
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
        return write_values(replace(key, descending=False), [spelling])[0]

    wanted = sort_key(other)
    if wanted[0] == MISSING:
        return b""
    return b"%d" % bisect_left(range(10**PLAIN_DIGITS), wanted, key=lambda number: sort_key(b"%d" % number))
