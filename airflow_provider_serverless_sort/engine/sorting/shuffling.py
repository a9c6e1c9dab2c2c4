"""The coordinator's side of sample and map, with reducers starting meanwhile."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from typing import Any, Generic, TypeVar

import msgspec

from ..environment import Environment
from ..errors import NotFound, UsageError
from ..execution import Context, Job, Phase, PhaseRun
from ..shuffle.geometry import ENTRY_OVERHEAD, geometry, sample_reads
from ..shuffle.runs import Announcer, IndexBatch
from ..storage import join, normalise, open_store
from .formats import SplitReport
from .inspection import AnyInput
from .options import MAX_TASKS, SortOptions
from .splits import confirmed, explained
from .tasks import MapPlan, News, ReducePlan, map_split

log = logging.getLogger(__name__)

R = TypeVar("R")


@dataclass(frozen=True)
class Shuffled(Generic[R]):
    """Every mapper stands, and the reducers wait for a seal that carries `last_runs`."""

    source: AnyInput
    reports: list[SplitReport]
    segment_bytes: list[int]
    reducers: PhaseRun[int, R]
    last_runs: IndexBatch


def shuffle(
    job: Job,
    source: AnyInput,
    options: SortOptions,
    mappers: int,
    segments: int | Sequence[Sequence[Any]],
    reduce: Callable[[Context, ReducePlan, int], R],
    propose: bool = True,
) -> Shuffled[R]:
    """`segments` is their number, or the values of the boundaries between them."""
    source, plan = _sample(job, source, options, mappers, segments, propose)
    splits, count = source.splits(mappers), len(plan.boundaries.segments) - 1
    start_at = options.reduce_start if options.asynchronous else None
    maps = job.submit(
        Phase("map", map_split, plan, splits, speculative=options.speculative_map, resumable=True)
    )
    reduce_plan = ReducePlan(plan.boundaries.segments, bool(options.unique_by))
    reducers = job.submit(
        Phase(
            "reduce",
            reduce,
            reduce_plan,
            range(count),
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
    return Shuffled(source, reports, sizes, reducers, announcer.rest())


def _sample(
    job: Job,
    source: AnyInput,
    options: SortOptions,
    mappers: int,
    segments: int | Sequence[Sequence[Any]],
    propose: bool,
) -> tuple[AnyInput, MapPlan]:
    count = segments if isinstance(segments, int) else len(segments) + 1
    memory, remote, rows = job.limits.memory, job.store.remote, source.estimated_rows
    windows = geometry(source.size + ENTRY_OVERHEAD * rows, mappers, count, memory, remote, rows).windows
    source, sample = source.sample(job, sample_reads(count, windows, remote), options if propose else None)
    shape = geometry(sample.shuffle_bytes, mappers, count, memory, remote, sample.rows)
    cuts = segments if isinstance(segments, int) else _bounds(source, segments)
    boundaries = sample.boundaries(cuts, shape.window_bytes, bool(options.unique_by))
    return source, MapPlan(source, boundaries, shape.run_bytes)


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
