"""Items kept in scratch, as one pickled block after another, and sorting more of them than memory holds."""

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
from .graph import note_read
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
    """The next block of a spool, checked before it is unpickled."""
    size = int.from_bytes(file.read(_SIZE_BYTES))
    if size > stored.size - file.tell():
        raise DamagedScratch(stored.path)
    block: list[Any] = pickle.loads(verified(file.read(size), stored.path))
    return block


def unpickled(file: BinaryIO) -> Iterator[Any]:
    """Each pickle in a file. One that is cut short raises, which catching EOFError alone would hide."""
    while file.peek(1):  # type: ignore[attr-defined]
        yield pickle.load(file)


def spooled(store: Store, spools: Sequence[ScratchFile], progress: Callable[[float], None]) -> Iterator[Any]:
    def item_blocks() -> Iterator[list[Any]]:
        for number, stored in enumerate(spools):
            with store.open(store.stat(stored.path)) as file:
                while file.tell() < stored.size:
                    yield _read_block(file, stored)
                    progress((number + file.tell() / stored.size) / len(spools))

    return chain.from_iterable(item_blocks())


def read_spools(context: Context, spools: Sequence[ScratchFile]) -> Iterator[Any]:
    return spooled(context.store, spools, partial(note_read, context))


def merged(
    context: Context,
    runs: Sequence[ScratchFile],
    last: list[Any],
    key: Callable[[Any], Any],
    reverse: bool = False,
) -> Iterator[Any]:
    """Sorted runs, and one more in memory, as one. Of equal items, the earlier run's come first."""
    readers = [spooled(context.store, [run], lambda share: None) for run in runs]
    return heapq.merge(*readers, last, key=key, reverse=reverse)


def in_order(
    context: Context, items: Iterator[Any], key: Callable[[Any], Any], reverse: bool
) -> Iterable[Any]:
    """A stable sort, which goes through scratch if it must."""
    runs = []
    for portion, is_last in portions(context, items):
        portion.sort(key=key, reverse=reverse)
        if not is_last:
            runs.append(spool(context, blocks(portion)))
    return merged(context, runs, portion, key, reverse) if runs else portion
