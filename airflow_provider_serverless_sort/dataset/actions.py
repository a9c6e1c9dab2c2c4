"""The actions that take several stages: `take` and `reduce`."""

import functools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from ..engine.execution import Context
from ..engine.sinks import ScratchFile
from .graph import Branch, Partitions
from .running import ActionJob, user_code
from .spools import read_spools, spool, spooled

#: Each round of `take` looks at this many times the partitions seen so far.
_TAKE_GROWTH = 4


def exhaust(items: Iterator[Any]) -> None:
    deque(items, maxlen=0)


def take(action: ActionJob, branches: Sequence[Branch], count: int) -> list[Any]:
    taken: list[Any] = []
    seen = 0
    while len(taken) < count and seen < action.count_partitions(branches):
        numbers = slice(seen, max(1, _TAKE_GROWTH * seen))
        for items in action.stage("take", branches, functools.partial(_first, count - len(taken)), numbers):
            taken += items
        seen = numbers.stop
    return taken[:count]


def _first(count: int, _context: Context, _number: int, items: Iterator[Any]) -> list[Any]:
    return list(islice(items, count))


def reduce_as_tree(
    action: ActionJob,
    branches: Sequence[Branch],
    function: Callable[[Any, Any], Any],
    initial: list[Any],
    arity: int,
) -> list[Any]:
    """Returns the result in a list, which is empty if there are no items and no `initial` one.

    Partial results stay in scratch. Workers reduce `arity` neighbours at a time, until few are left.
    """
    consume = functools.partial(_reduce_partition, function)
    files = [file for file in action.stage("reduce", branches, consume) if file]
    while len(files) > arity:
        groups = [files[at : at + arity] for at in range(0, len(files), arity)]
        files = action.stage("join", [Branch(Partitions(read_spools, groups))], consume)
    with user_code():
        return _reduced(function, iter([*initial, *spooled(action.job.store, files)]))


def _reduce_partition(
    function: Callable[[Any, Any], Any], context: Context, _number: int, items: Iterator[Any]
) -> ScratchFile | None:
    value = _reduced(function, items)
    return spool(context, [value]) if value else None


def _reduced(function: Callable[[Any, Any], Any], items: Iterator[Any]) -> list[Any]:
    return [functools.reduce(function, items, first) for first in islice(items, 1)]
