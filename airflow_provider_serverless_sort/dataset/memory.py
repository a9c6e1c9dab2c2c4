"""Taking a partition in portions that fit in memory, when nothing is known of its items' sizes."""

import sys
from collections.abc import Iterable, Iterator, Set
from itertools import islice
from typing import Any, TypeVar

from ..engine.execution import Context
from ..engine.memory import MemoryBudget

T = TypeVar("T")

_BLOCK_ITEMS = 2048
_BLOCK_BYTES = 2**19
_SAMPLED_MEMBERS = 8


def blocks(items: Iterable[T]) -> Iterator[list[T]]:
    """Yields the items in lists that fit in the CPU cache. Each is sized from the last item seen."""
    items = iter(items)
    size = 1
    while block := list(islice(items, size)):
        size = max(1, min(4 * size, _BLOCK_ITEMS, _BLOCK_BYTES // rough_size(block[-1])))
        yield block


def rough_size(value: Any, depth: int = 5) -> int:
    """Returns an estimate in bytes, which assumes that a collection's members are like its first few."""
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


class MemoryGauge:
    """Tells a step, after each block, whether it has used up its memory and must spill what it holds.

    It measures the process's resident size, which may not shrink after a spill. So it measures only once in
    a quarter of the step's memory, which keeps spills from becoming tiny.
    """

    def __init__(self, context: Context) -> None:
        import psutil

        share = MemoryBudget(context.memory).dataset_step
        self._process = psutil.Process()
        self._limit = min(self._process.memory_info().rss + share, context.memory - share)
        self._interval = share // 4 // _BLOCK_BYTES + 1
        self._blocks = 0

    def is_full(self) -> bool:
        self._blocks += 1
        return self._blocks % self._interval == 0 and self._process.memory_info().rss > self._limit


def portions(context: Context, items: Iterable[T]) -> Iterator[tuple[list[T], bool]]:
    """Yields `(items, is_last)`, with as many items as memory allows. The list is cleared and reused."""
    gauge = MemoryGauge(context)
    portion: list[T] = []
    for block in blocks(items):
        portion += block
        if gauge.is_full():
            yield portion, False
            portion.clear()
    yield portion, True
