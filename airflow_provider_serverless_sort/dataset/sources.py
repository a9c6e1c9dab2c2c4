"""Where items come from: the caller's own, or files that workers read for themselves."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from ..engine.errors import EmptyInput
from ..engine.execution import Context
from ..engine.memory import MemoryBudget
from ..engine.options import MAX_TASKS
from ..engine.storage import Access, Entry, PlannedOutput, Store, find_inputs, open_store, read_chunks
from ..engine.storage.compression import decompressed, split_extension
from ..engine.storage.manifest import read_manifest
from .graph import Partitions, note_read
from .spools import unpickled

if TYPE_CHECKING:
    from .running import Run

MB = 2**20

#: Opening a file costs about as much as working through this many bytes.
_FILE_COST = 16 * 1024
#: On one machine tasks are cheap, and a few for each worker even out their ends.
_LOCAL_WAVES = 4
_LEAST_LOCAL_SPLIT, _LEAST_REMOTE_SPLIT = MB // 4, 32 * MB
_PROGRESS_STEPS = 100


@dataclass(frozen=True, eq=False)
class Items:
    items: Sequence[Any]
    partitions: int | None
    files: tuple[Files, ...] = ()

    def prepare(self, run: Run) -> Partitions:
        count = self.partitions or max(1, min(len(self.items), _usual_count(run)))
        return Partitions(_read_items, _slices(self.items, count))


def _usual_count(run: Run) -> int:
    return run.workers * (1 if run.job.limits.remote else _LOCAL_WAVES)


def _slices(items: Sequence[Any], count: int) -> list[Sequence[Any]]:
    return [items[start:end] for start, end in pairwise(len(items) * n // count for n in range(count + 1))]


def _read_items(context: Context, items: Sequence[Any]) -> Iterator[Any]:
    def steps() -> Iterator[Sequence[Any]]:
        count = max(1, min(len(items), _PROGRESS_STEPS))
        for number, step in enumerate(_slices(items, count)):
            note_read(context, number / count)
            yield step

    return chain.from_iterable(steps())


class Range(NamedTuple):
    """Bytes of a file. Each item that starts among them is theirs."""

    entry: Entry
    start: int
    end: int


#: Gives a range's items in blocks, and tells the share of the range that is done.
RangeReader = Callable[[Store, Range, Callable[[float], None]], Iterable[Iterable[Any]]]


@dataclass(frozen=True, eq=False)
class Files:
    paths: tuple[str, ...]
    partitions: int | None
    read: RangeReader
    #: Whether a file can be cut into ranges.
    splittable: Callable[[Entry], bool] = lambda entry: False

    @property
    def files(self) -> tuple[Files, ...]:
        return (self,)

    def find(self, access: Access, output: PlannedOutput | None) -> list[Entry]:
        entries = find_inputs(self.paths, access, output)
        # An empty data set that was saved has a manifest to show for it.
        if entries or any(read_manifest(open_store(path, access), path) for path in self.paths):
            return entries
        raise EmptyInput(f"There are no files in {', '.join(self.paths)}.")

    def prepare(self, run: Run) -> Partitions:
        entries, limits, read = run.inputs[self], run.job.limits, self.read
        size = sum(entry.size + _FILE_COST for entry in entries)
        least = _LEAST_REMOTE_SPLIT if limits.remote else _LEAST_LOCAL_SPLIT
        usual = max(
            min(_usual_count(run), size // least), math.ceil(size / MemoryBudget(limits.memory).dataset_split)
        )
        splits = cut(entries, self.partitions or min(usual, MAX_TASKS), self.splittable) or [[]]
        return Partitions(
            lambda context, split: chain.from_iterable(_read_ranges(read, context, split)), splits
        )


def cut(entries: Sequence[Entry], count: int, splittable: Callable[[Entry], bool]) -> list[list[Range]]:
    """Up to `count` splits of about equal size, in the files' order."""
    splits: dict[int, list[Range]] = {}
    # A few files count by their size alone, so that even a tiny one is cut as often as was asked.
    weights = [entry.size + _FILE_COST * (len(entries) > count) for entry in entries]
    total, offset = max(sum(weights), 1), 0
    for entry, weight in zip(entries, weights, strict=True):
        start = 0
        while True:
            number = (offset + start) * count // total
            next_split = -(-(number + 1) * total // count) - offset
            end = min(next_split, entry.size) if splittable(entry) else entry.size
            splits.setdefault(min(number, count - 1), []).append(Range(entry, start, end))
            if (start := end) == entry.size:
                break
        offset += weight
    return list(splits.values())


def _read_ranges(read: RangeReader, context: Context, ranges: list[Range]) -> Iterator[Iterable[Any]]:
    total, done, size = sum(end - start for _, start, end in ranges) or 1, 0, 0

    def progress(share: float) -> None:
        note_read(context, (done + share * size) / total)

    for part in ranges:
        size = part.end - part.start
        progress(0.0)
        yield from read(context.input_store(part.entry.path), part, progress)
        done += size


def read_size(store: Store) -> int:
    return 8 * MB if store.remote else MB


def read_byte_chunks(
    chunk_size: int, store: Store, part: Range, progress: Callable[[float], None]
) -> Iterator[list[bytes]]:
    start, end = (-(-offset // chunk_size) * chunk_size for offset in (part.start, part.end))
    size = max(1, read_size(store) // chunk_size) * chunk_size
    for number, view in enumerate(read_chunks(store, part.entry, start, end, size)):
        progress(number * size / (end - start))
        yield [bytes(view[at : at + chunk_size]) for at in range(0, len(view), chunk_size)]


def codec_of(entry: Entry) -> str | None:
    return split_extension(entry.path)[1]


@contextmanager
def expanded(store: Store, entry: Entry) -> Iterator[BinaryIO]:
    with store.open(entry) as file, decompressed(file, entry.path) as stream:
        yield stream


def read_pickles(store: Store, part: Range, progress: Callable[[float], None]) -> Iterator[list[Any]]:
    with expanded(store, part.entry) as file:
        for value in unpickled(file):
            yield value if isinstance(value, list) else [value]
