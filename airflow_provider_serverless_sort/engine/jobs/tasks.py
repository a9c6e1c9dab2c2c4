"""What the workers do: a mapper turns a split into runs, and a reducer turns a segment into output."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..batch import Spans
from ..execution import Context
from ..formats.protocols import Input, Split, SplitReport
from ..keys.ordering import Ordering
from ..shuffle.driver import ReduceTask, open_segment
from ..shuffle.exchange import Exchange
from ..shuffle.runs import MapOutput
from ..sinks import Written
from ..tagged import Tagged


@dataclass(frozen=True)
class MapPlan:
    source: Tagged[Input]
    exchange: Tagged[Exchange]


@dataclass(frozen=True)
class MapResult:
    report: SplitReport
    output: MapOutput


@dataclass(frozen=True)
class ReducePlan:
    exchange: Tagged[Exchange]
    ordering: Tagged[Ordering]


def map_split(context: Context, plan: MapPlan, split: Split) -> MapResult:
    reader = plan.source.value.read(context, split)
    output = plan.exchange.value.write(context, reader)
    return MapResult(reader.report(), output)


def sorted_records(context: Context, plan: ReducePlan, task: ReduceTask) -> tuple[Iterator[Spans], Any]:
    """Waits for the mappers. Returns the segment's records in blocks, and the sink that they go to."""
    segment, sink = open_segment(context, plan.exchange.value, task)
    return plan.ordering.value.records(segment, context.progress), sink


def reduce_segment(context: Context, plan: ReducePlan, task: ReduceTask) -> list[Written]:
    blocks, sink = sorted_records(context, plan, task)
    return list(sink.write(context, task.segment, blocks))
