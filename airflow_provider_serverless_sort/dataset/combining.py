"""Combining the values of equal keys: before the shuffle, so that less goes through it, and again after."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby
from typing import Any, TypeAlias

from ..engine.execution import Context
from .memory import MemoryGauge, blocks
from .spools import merged, spool

Pair: TypeAlias = tuple[Any, Any]
#: Adds some items to a table of keys and combined values.
Fold: TypeAlias = Callable[[dict[Any, Any], Iterable[Any]], None]


def folding(merge: Callable[[Any, Any], Any], create: Callable[[Any], Any] | None = None) -> Fold:
    """Returns a fold that starts a new key with `create(value)`, and adds later values with `merge`."""

    def fold(table: dict[Any, Any], pairs: Iterable[Pair]) -> None:
        look_up = table.get
        absent = object()
        for key, value in pairs:
            known = look_up(key, absent)
            if known is not absent:
                table[key] = merge(known, value)
            else:
                table[key] = value if create is None else create(value)

    return fold


def count(table: dict[Any, Any], items: Iterable[Any]) -> None:
    """Counter's loop is in C, and works on any dict."""
    Counter.update(table, items)  # type: ignore[call-overload]


def add_counts(total: Counter[Any], more: Counter[Any]) -> Counter[Any]:
    total.update(more)
    return total


def add_keys(table: dict[Any, Any], items: Iterable[Any]) -> None:
    table.update(dict.fromkeys(items))


def append_values(table: dict[Any, list[Any]], pairs: Iterable[Pair]) -> None:
    for key, value in pairs:
        table.setdefault(key, []).append(value)


def tables(context: Context, items: Iterator[Any], fold: Fold) -> Iterator[tuple[dict[Any, Any], bool]]:
    """Yields `(table, is_last)`, with as many keys as memory allows. The table is cleared and reused."""
    gauge = MemoryGauge(context)
    table: dict[Any, Any] = {}
    for block in blocks(items):
        fold(table, block)
        if gauge.is_full():
            yield table, False
            table.clear()
    yield table, True


def combine_some(context: Context, items: Iterator[Any], fold: Fold) -> Iterator[Pair]:
    """Returns combined pairs. A key appears again only if memory filled up."""
    return chain.from_iterable(table.items() for table, _ in tables(context, items, fold))


def combine_all(context: Context, pairs: Iterator[Pair], fold: Fold, merge: Fold) -> Iterable[Pair]:
    """Returns one pair per key. `merge` folds the pairs of tables that were spilled.

    Keys need not be comparable, so those tables are sorted by hash.
    """
    spills = []
    for table, is_last in tables(context, pairs, fold):
        if not is_last:
            spills.append(spool(context, blocks(sorted(table.items(), key=_key_hash))))
    if not spills:
        return table.items()
    return _fold_groups(merged(context, spills, sorted(table.items(), key=_key_hash), _key_hash), merge)


def _key_hash(pair: Pair) -> int:
    return hash(pair[0])


def _fold_groups(pairs: Iterator[Pair], fold: Fold) -> Iterator[Pair]:
    for _, group in groupby(pairs, _key_hash):
        table: dict[Any, Any] = {}
        fold(table, group)
        yield from table.items()
