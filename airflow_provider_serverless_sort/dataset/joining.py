"""The hash join of one partition, whose items are `(key, (is_right, value))` with the right side first."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from ..engine.execution import Context
from .arguments import check_pair
from .combining import Pair, append_values, tables
from .memory import blocks
from .spools import spool, spooled


def tag_side(is_right: bool, _context: Context, pairs: Iterator[Pair]) -> Iterator[Pair]:
    for block in blocks(pairs):
        check_pair(block[0])
        yield from [(key, (is_right, value)) for key, value in block]


def join_partition(context: Context, tagged: Iterator[Pair]) -> Iterator[Pair]:
    """Holds the right side in a table, and streams the left past it.

    A right side that is too large is cut into several tables, and the left is read once for each. So
    neither side has to fit in memory, even if all its pairs have one key.
    """
    table: dict[Any, list[Any]] = {}
    spills = []
    for is_right, side in groupby(tagged, lambda pair: pair[1][0]):
        pairs = ((key, value) for key, (_, value) in side)
        if is_right:
            for table, is_last in tables(context, pairs, append_values):
                if not is_last:
                    spills.append(spool(context, blocks(_pairs_of(table))))
        elif not spills:
            yield from _matches(pairs, table)
        else:
            left = spool(context, blocks(pairs))
            yield from _matches(spooled(context.store, [left]), table)
            for spill in spills:
                table.clear()
                append_values(table, spooled(context.store, [spill]))
                yield from _matches(spooled(context.store, [left]), table)


def _pairs_of(table: dict[Any, list[Any]]) -> Iterator[Pair]:
    return ((key, value) for key, values in table.items() for value in values)


def _matches(left: Iterable[Pair], right: dict[Any, list[Any]]) -> Iterator[Pair]:
    return ((key, (value, other)) for key, value in left for other in right.get(key, ()))
