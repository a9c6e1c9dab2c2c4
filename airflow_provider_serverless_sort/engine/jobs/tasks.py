"""What the workers do: a mapper turns a split into runs, and a reducer turns a segment into output."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from ..batch import Spans
from ..execution import Context
from ..formats.parquet.shares import shuffle_memory
from ..formats.protocols import Split, SplitReport
from ..formats.text.inspection import AnyInput
from ..shuffle.boundaries import Boundaries
from ..shuffle.runs import IndexBatch, MapOutput, RunWriter
from ..shuffle.segment import Segment
from ..sinks import Sink, Written
from ..tagged import Tagged
from .uniqueness import Uniqueness, unique_records


@dataclass(frozen=True)
class MapPlan:
    source: AnyInput
    boundaries: Boundaries
    run_bytes: int


@dataclass(frozen=True)
class Mapped:
    report: SplitReport
    output: MapOutput


@dataclass(frozen=True)
class ReducePlan:
    #: See `Boundaries.segments`.
    segments: tuple[int, ...]
    unique: Uniqueness | None
    #: Bytes for sorting windows.
    memory: int


@dataclass(frozen=True)
class ReduceTask:
    segment: int
    #: After a damaged run was made again: an index of every run, to use in place of those announced.
    repaired: IndexBatch | None = None


@dataclass(frozen=True)
class News:
    """A message to the reducers. The last one seals the mappers, and says where the output goes."""

    runs: IndexBatch
    sealed: bool = False
    destination: Tagged[Sink] | None = None


def map_split(context: Context, plan: MapPlan, split: Split) -> Mapped:
    reader = plan.source.read(context, split)
    memory = shuffle_memory(plan.source, context.memory).mapper
    with closing(RunWriter(context.store, context.folder, plan.boundaries, plan.run_bytes, memory)) as writer:
        for batch in reader:
            writer.add(batch)
        return Mapped(reader.report(), writer.finish())


def sorted_segment(context: Context, plan: ReducePlan, task: ReduceTask) -> tuple[Iterator[Spans], News]:
    """Prefetches until the mappers are sealed, and gives the segment's records with the sealing message."""
    first, last = plan.segments[task.segment : task.segment + 2]
    start = plan.unique.group_starts[task.segment] if plan.unique else first
    segment = Segment(context.store, context.folder, start, last, plan.memory)
    for news in context.feed(News, idle=segment.prefetch):
        if not task.repaired:
            segment.add(news.runs)
    if task.repaired:
        segment.add(task.repaired)
    if plan.unique:
        return unique_records(segment, first, plan.unique, context.progress), news
    return segment.records(context.progress), news


def reduce_segment(context: Context, plan: ReducePlan, task: ReduceTask) -> list[Written]:
    blocks, news = sorted_segment(context, plan, task)
    assert news.destination
    return news.destination.value.write(context, task.segment, blocks)
