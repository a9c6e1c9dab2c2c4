"""Where items come from: the caller's own, or files that workers read for themselves."""

from __future__ import annotations

import math
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar

from ..engine.errors import EmptyInput
from ..engine.execution import Context
from ..engine.memory import MB, MemoryBudget
from ..engine.options import MAX_TASKS
from ..engine.storage import (
    Access,
    Entry,
    Inputs,
    PlannedOutput,
    Store,
    open_store,
    read_chunks,
    search_inputs,
)
from ..engine.storage.compression import MOST_LAYERS, decompressed
from ..engine.storage.manifest import read_manifest
from .graph import Partitions, report_read

if TYPE_CHECKING:
    from .running import ActionJob

#: Opening a file costs about as much as working through this many bytes.
_FILE_COST = 16 * 1024
#: On one machine tasks are cheap, and a few per worker let the workers finish together.
_LOCAL_TASKS_PER_WORKER = 4
_LEAST_LOCAL_SPLIT = MB // 4
_LEAST_REMOTE_SPLIT = 32 * MB
_PROGRESS_STEPS = 100


@dataclass(frozen=True, eq=False)
class Items:
    items: Sequence[Any]
    partitions: int | None
    files: tuple[Files, ...] = ()

    def prepare(self, action: ActionJob) -> Partitions:
        count = self.partitions or max(1, min(len(self.items), _usual_count(action)))
        return Partitions(_read_items, _slices(self.items, count))


def _usual_count(action: ActionJob) -> int:
    return action.workers * (1 if action.job.limits.remote else _LOCAL_TASKS_PER_WORKER)


def _slices(items: Sequence[Any], count: int) -> list[Sequence[Any]]:
    return [items[start:end] for start, end in pairwise(len(items) * n // count for n in range(count + 1))]


def _read_items(context: Context, items: Sequence[Any]) -> Iterator[Any]:
    def steps() -> Iterator[Sequence[Any]]:
        count = max(1, min(len(items), _PROGRESS_STEPS))
        for number, step in enumerate(_slices(items, count)):
            report_read(context, number / count)
            yield step

    return chain.from_iterable(steps())


@dataclass(frozen=True)
class Range:
    """A byte range of a file. It owns every item that starts in it."""

    entry: Entry
    start: int
    end: int


@dataclass(frozen=True)
class OpenRange(Range):
    """A range, with what a task needs to read it."""

    store: Store
    memory: MemoryBudget
    #: Takes the share of the range that has been read.
    progress: Callable[[float], None]

    @property
    def read_size(self) -> int:
        return 8 * MB if self.store.slow_requests else MB

    @contextmanager
    def decompressed(self, layers: int = MOST_LAYERS) -> Iterator[BinaryIO]:
        """Opens the whole file."""
        with (
            self.store.open(self.entry) as file,
            decompressed(file, self.entry.path, self.memory, layers) as stream,
        ):
            yield stream


#: Returns a range's items, in blocks.
RangeReader = Callable[[OpenRange], Iterable[Iterable[Any]]]


@dataclass(frozen=True, eq=False)
class Files:
    paths: tuple[str, ...]
    partitions: int | None
    read: RangeReader
    #: Whether a file can be cut into ranges.
    splittable: Callable[[Entry], bool] = lambda entry: False

    modules: ClassVar[tuple[str, ...]] = ()

    @property
    def files(self) -> tuple[Files, ...]:
        return (self,)

    def find(self, access: Access, output: PlannedOutput | None) -> Inputs:
        inputs = search_inputs(self.paths, access, output)
        # An empty data set that was saved still has a manifest.
        if inputs.entries or any(read_manifest(open_store(path, access), path) for path in self.paths):
            return inputs
        raise EmptyInput(f"There are no files in {', '.join(self.paths)}.")

    def prepare(self, action: ActionJob) -> Partitions:
        entries = action.inputs[self].entries
        read = self.read  # The function below is pickled, and should not carry all of `self`.
        size = sum(entry.size + _FILE_COST for entry in entries)
        splits = cut(entries, self.partitions or split_count(action, size), self.splittable) or [[]]
        return Partitions(
            lambda context, split: chain.from_iterable(_read_ranges(read, context, split)), splits
        )


def split_count(action: ActionJob, size: int) -> int:
    """Returns the default number of partitions for `size` bytes of input."""
    limits = action.job.limits
    least = _LEAST_REMOTE_SPLIT if limits.remote else _LEAST_LOCAL_SPLIT
    for_workers = min(_usual_count(action), size // least)
    for_memory = math.ceil(size / MemoryBudget(limits.memory).dataset_split)
    return min(max(for_workers, for_memory, 1), MAX_TASKS)


def cut(entries: Sequence[Entry], count: int, splittable: Callable[[Entry], bool]) -> list[list[Range]]:
    """Returns up to `count` splits of about equal size, in the files' order."""
    splits: dict[int, list[Range]] = {}
    # A few files count by their size alone, so that even a tiny one is cut as often as was asked.
    file_cost = _FILE_COST if len(entries) > count else 0
    weights = [entry.size + file_cost for entry in entries]
    total = max(sum(weights), 1)
    offset = 0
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
    total = sum(one.end - one.start for one in ranges) or 1
    done = size = 0

    def progress(share: float) -> None:
        report_read(context, (done + share * size) / total)

    for one in ranges:
        size = one.end - one.start
        progress(0.0)
        store = context.input_store(one.entry.path)
        yield from read(
            OpenRange(one.entry, one.start, one.end, store, MemoryBudget(context.memory), progress)
        )
        done += size


def read_byte_chunks(chunk_size: int, source: OpenRange) -> Iterator[list[bytes]]:
    # Chunks start at multiples of `chunk_size`, so both ends are rounded up to one.
    start, end = (-(-offset // chunk_size) * chunk_size for offset in (source.start, source.end))
    size = max(1, source.read_size // chunk_size) * chunk_size
    for number, view in enumerate(read_chunks(source.store, source.entry, start, end, size)):
        source.progress(number * size / (end - start))
        yield [bytes(view[at : at + chunk_size]) for at in range(0, len(view), chunk_size)]


def read_pickles(source: OpenRange) -> Iterator[list[Any]]:
    with source.decompressed() as file:
        # Catching EOFError instead would hide a pickle that is cut short.
        while file.peek(1):  # type: ignore[attr-defined]
            value = pickle.load(file)
            yield value if isinstance(value, list) else [value]
