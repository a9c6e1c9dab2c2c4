"""The coordinator's side of sample and map, with reducers starting meanwhile."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from typing import Any, Generic, TypeVar

import msgspec

from ..environment import Environment
from ..errors import DamagedScratch, NotFound, UsageError
from ..execution import Context, Job, Phase, PhaseRun
from ..formats.parquet.shares import shuffle_memory
from ..formats.protocols import Split, SplitReport
from ..formats.text.inspection import AnyInput
from ..memory import MemoryBudget
from ..options import MAX_TASKS, SortOptions
from ..shuffle.boundaries import Boundaries
from ..shuffle.geometry import ENTRY_OVERHEAD, geometry, sample_reads
from ..shuffle.runs import Announcer, IndexBatch, MapOutput, write_index
from ..sinks import Sink
from ..storage import join, normalise, open_store
from ..tagged import Tagged
from .splits import confirmed, explained
from .tasks import Mapped, MapPlan, News, ReducePlan, ReduceTask, map_split
from .uniqueness import Uniqueness, plan_unique

log = logging.getLogger(__name__)

R = TypeVar("R")
#: A task whose output is found damaged this many times fails the job.
_MOST_REPAIRS = 4


@dataclass(frozen=True)
class Shuffled(Generic[R]):
    """All map tasks are confirmed. Reducers block until `reduce` sends the last run index."""

    source: AnyInput
    reports: list[SplitReport]
    segment_bytes: list[int]
    mappers: PhaseRun[Split, Mapped]
    outputs: dict[int, MapOutput]
    reducers: PhaseRun[ReduceTask, R]
    last_runs: IndexBatch

    def reduce(self, job: Job, destination: Tagged[Sink] | None = None) -> list[R]:
        """Lets the reducers finish, and gives their results. If one finds a run damaged, the mapper that
        wrote it runs again, and then that reducer."""
        job.seal(self.reducers, News(self.last_runs, sealed=True, destination=destination))
        repairs: Counter[tuple[str, int]] = Counter()
        while True:
            try:
                return job.wait(self.reducers)
            except DamagedScratch as damage:
                if damage.reader is None:
                    raise
                mapper = next((n for n, output in self.outputs.items() if damage.path in output.paths), None)
                # No mapper owns an index, a reducer's own runs, or a run that has been made again since.
                culprit = ("reduce", damage.reader) if mapper is None else ("map", mapper)
                repairs[culprit] += 1
                if repairs[culprit] >= _MOST_REPAIRS + (len(repairs) if mapper is None else 0):
                    raise
                log.warning("%s is damaged, so %s task %d runs again.", damage.path, *culprit)
                if mapper is not None:
                    self.outputs[mapper] = job.repeat(self.mappers, mapper).output
                path = join(job.folder, f"index-repaired-{repairs.total()}")
                task = ReduceTask(damage.reader, write_index(job.store, path, self.outputs))
                job.redo(self.reducers, damage.reader, task)


def shuffle(
    job: Job,
    source: AnyInput,
    options: SortOptions,
    mappers: int,
    segments: int | Sequence[Sequence[Any]],
    reduce: Callable[[Context, ReducePlan, ReduceTask], R],
    propose: bool = True,
) -> Shuffled[R]:
    """`segments` is their number, or the values of the boundaries between them."""
    source, plan, unique = _sample(job, source, options, mappers, segments, propose)
    splits, count = source.splits(mappers), len(plan.boundaries.segments) - 1
    start_at = options.reduce_start if options.asynchronous else None
    maps = job.submit(
        Phase("map", map_split, plan, splits, speculative=options.speculative_map, resumable=True)
    )
    memory = shuffle_memory(source, job.limits.memory).reducer
    reduce_plan = ReducePlan(plan.boundaries.segments, unique, memory)
    reducers = job.submit(
        Phase(
            "reduce",
            reduce,
            reduce_plan,
            [ReduceTask(segment) for segment in range(count)],
            options.speculative_reduce,
            fed_by=maps,
            start_at=start_at,
        )
    )
    announcer = Announcer(job.store, join(job.folder, f"index-{job.run_id}-{propose:d}"), mappers, start_at)
    results = {}
    with explained(job, source, [reducers, maps]):
        for index, mapped in confirmed(job, maps, splits):
            results[index] = mapped
            if batch := announcer.add(index, mapped.output):
                job.publish(reducers, News(batch))
        reports = [results[index].report for index in range(mappers)]
        reviewed = source.review(job, reports, options)
    if reviewed != source and propose:
        log.info("The sample misjudged a key's type, so the input is read again.")
        job.drop(reducers)
        job.drop(maps)
        return shuffle(job, reviewed, options, mappers, segments, reduce, propose=False)
    sizes = [
        sum(column) for column in zip(*(one.output.record_bytes for one in results.values()), strict=True)
    ]
    outputs = {mapper: mapped.output for mapper, mapped in results.items()}
    return Shuffled(source, reports, sizes, maps, outputs, reducers, announcer.rest())


def _sample(
    job: Job,
    source: AnyInput,
    options: SortOptions,
    mappers: int,
    segments: int | Sequence[Sequence[Any]],
    propose: bool,
) -> tuple[AnyInput, MapPlan, Uniqueness | None]:
    count = segments if isinstance(segments, int) else len(segments) + 1
    budget = MemoryBudget(job.limits.memory)
    shares = shuffle_memory(source, budget.total)
    memory, remote, rows = shares.reducer, job.store.remote, source.estimated_rows
    windows = geometry(source.size + ENTRY_OVERHEAD * rows, mappers, count, memory, remote, rows).windows
    source, sample = source.sample(job, sample_reads(count, windows, remote), options if propose else None)
    shape = geometry(sample.shuffle_bytes, mappers, count, memory, remote, sample.rows)
    cuts = segments if isinstance(segments, int) else _bounds(source, segments)
    run_bytes = min(shape.run_bytes, shares.mapper * 2 // 3)

    def cut_at(edges: int | Sequence[bytes]) -> Boundaries:
        boundaries = sample.boundaries(edges, shape.window_bytes, bool(options.unique_by))
        return boundaries.shortened(budget.longest_record // 8)

    if not options.unique_by:
        return source, MapPlan(source, cut_at(cuts), run_bytes), None
    boundaries, unique = plan_unique(source, segments, len(options.unique_by), cut_at)
    return source, MapPlan(source, boundaries, run_bytes), unique


def _bounds(source: AnyInput, values: Sequence[Sequence[Any]]) -> list[bytes]:
    keys = [source.bound(value) for value in values]
    for (before, low), (after, high) in pairwise(zip(values, keys, strict=True)):
        if low > high:
            raise UsageError(
                f"segment_ranges must be in the sort's order, but {list(after)} follows {list(before)}."
            )
    return keys


def given_boundaries(options: SortOptions, environment: Environment) -> list[list[Any]] | None:
    """`segment_ranges`, each as values for the leading keys. A file has one a line, or is a JSON list."""
    given = options.segment_ranges
    if given is None:
        return None
    if isinstance(given, str):
        given = _read_boundaries(given, environment)
    elif not hasattr(given, "__iter__"):
        given = [given]
    values = [list(value) if isinstance(value, list | tuple) else [value] for value in given]
    if any(not 1 <= len(value) <= max(len(options.key), 1) or None in value for value in values):
        raise UsageError(
            "Each of segment_ranges is a value of the first key, or a list of values of leading keys."
        )
    if len(values) >= MAX_TASKS:
        raise UsageError(f"segment_ranges may make at most {MAX_TASKS:,} segments.")
    if options.num_reducers not in (None, len(values) + 1):
        raise UsageError(f"segment_ranges makes {len(values) + 1} segments, so num_reducers cannot differ.")
    return values


def _read_boundaries(name: str, environment: Environment) -> list[Any]:
    path = normalise(name)
    try:
        text = open_store(path, environment.input_access).read(path).decode("utf-8-sig", "surrogateescape")
    except NotFound:
        if name.startswith(("/", ".")) or "://" in name or name.endswith((".txt", ".csv", ".json")):
            raise
        return [name]
    if not name.endswith(".json"):
        return [line for line in text.replace("\r", "\n").split("\n") if line.strip()]
    try:
        return msgspec.json.Decoder(list[Any], float_hook=Decimal).decode(text)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UsageError(f"{name} is not a JSON list of boundaries: {error}") from None
