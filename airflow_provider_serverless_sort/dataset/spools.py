"""Spools, which are scratch files of pickled blocks of items, and an external sort that uses them."""

import heapq
import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

from ..engine.errors import DamagedScratch
from ..engine.execution import Context
from ..engine.sinks import ScratchFile, ScratchWriter
from ..engine.storage import Store
from ..engine.storage.checksums import verified, with_checksum
from .graph import report_read
from .memory import blocks, portions
from .shipping import dumps

#: Each block is stored as its size, its pickle and its checksum.
_SIZE_BYTES = 8


def spool(context: Context, item_blocks: Iterable[list[Any]]) -> ScratchFile:
    with ScratchWriter(context, f"spool-{os.urandom(8).hex()}") as writer:
        for block in item_blocks:
            data = with_checksum(dumps(block))
            writer.write(len(data).to_bytes(_SIZE_BYTES))
            writer.write(data)
    return writer.file


def _read_block(file: BinaryIO, stored: ScratchFile) -> list[Any]:
    """Returns the next block of a spool. Raises DamagedScratch, before unpickling, on a wrong checksum."""
    size = int.from_bytes(file.read(_SIZE_BYTES))
    if size > stored.size - file.tell():
        raise DamagedScratch(stored.path)
    block: list[Any] = pickle.loads(verified(file.read(size), stored.path))
    return block


def spooled(
    store: Store, spools: Sequence[ScratchFile], progress: Callable[[float], None] = lambda share: None
) -> Iterator[Any]:
    def item_blocks() -> Iterator[list[Any]]:
        for number, stored in enumerate(spools):
            with store.open(store.stat(stored.path)) as file:
                while file.tell() < stored.size:
                    yield _read_block(file, stored)
                    progress((number + file.tell() / stored.size) / len(spools))

    return chain.from_iterable(item_blocks())


def read_spools(context: Context, spools: Sequence[ScratchFile]) -> Iterator[Any]:
    return spooled(context.store, spools, partial(report_read, context))


def merged(
    context: Context,
    spills: Sequence[ScratchFile],
    last: list[Any],
    key: Callable[[Any], Any],
    reverse: bool = False,
) -> Iterator[Any]:
    """Merges sorted spools and a sorted list. Equal items keep their order."""
    readers = [spooled(context.store, [spill]) for spill in spills]
    return heapq.merge(*readers, last, key=key, reverse=reverse)


def external_sort(
    context: Context, items: Iterator[Any], key: Callable[[Any], Any], reverse: bool
) -> Iterable[Any]:
    """Sorts stably, spilling to scratch if the items do not fit in memory."""
    spills = []
    for portion, is_last in portions(context, items):
        portion.sort(key=key, reverse=reverse)
        if not is_last:
            spills.append(spool(context, blocks(portion)))
    return merged(context, spills, portion, key, reverse) if spills else portion
