"""Taking a partition in portions that fit in memory, when nothing is known of its items' sizes."""

import sys
from collections.abc import Iterable, Iterator, Set
from itertools import islice
from typing import Any, TypeVar

from ..engine.execution import Context
from ..engine.memory import MemoryBudget

T = TypeVar("T")

_BLOCK_ITEMS, _BLOCK_BYTES = 2048, 2**19
_SAMPLED_MEMBERS = 8


def blocks(items: Iterable[T]) -> Iterator[list[T]]:
    """Lists that fit in the processor's cache, going by the last item of the one before."""
    items, size = iter(items), 1
    while block := list(islice(items, size)):
        size = max(1, min(4 * size, _BLOCK_ITEMS, _BLOCK_BYTES // rough_size(block[-1])))
        yield block


def rough_size(value: Any, depth: int = 5) -> int:
    """Bytes, taking a collection's first few members to be like the rest."""
    size = sys.getsizeof(value, 1)
    if isinstance(value, str | bytes | int | float) or not depth:
        return size
    if hasattr(type(value), "nbytes") and isinstance(value.nbytes, int):
        return max(size, value.nbytes)
    members = getattr(value, "__dict__", None) or value
    members = members.items() if isinstance(members, dict) else members
    if not isinstance(members, tuple | list | Set) or not members:
        return size
    sizes = [rough_size(member, depth - 1) for member in islice(members, _SAMPLED_MEMBERS)]
    return size + sum(sizes) * len(members) // len(sizes)


def allowance(context: Context) -> int:
    """The bytes that one step of a task may hold."""
    return MemoryBudget(context.memory).dataset_step


class Gauge:
    """Tells a step, after each block, whether to empty what it holds.

    It goes by the size of the process, which may not shrink afterwards. So it looks only once enough blocks
    have come in to be worth emptying, and those then fit in what was freed.
    """

    def __init__(self, context: Context) -> None:
        import psutil

        self._process, share = psutil.Process(), allowance(context)
        self._limit = min(self._process.memory_info().rss + share, context.memory - share)
        self._interval, self._blocks = share // 4 // _BLOCK_BYTES + 1, 0

    def is_full(self) -> bool:
        self._blocks += 1
        return self._blocks % self._interval == 0 and self._process.memory_info().rss > self._limit


def portions(context: Context, items: Iterable[T]) -> Iterator[tuple[list[T], bool]]:
    """Lists that are as long as memory allows, each with whether it is the last. Each is then cleared."""
    gauge, portion = Gauge(context), []
    for block in blocks(items):
        portion += block
        if gauge.is_full():
            yield portion, False
            portion.clear()
    yield portion, True
