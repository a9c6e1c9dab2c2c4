"""The coordinator's side of a shuffle: collects the mappers' runs, and tells reducers where they are."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from ..errors import DamagedScratch
from ..execution import Context, Job, SubmittedPhase
from ..storage import join
from ..tagged import Tagged
from .exchange import Exchange
from .geometry import INDEX_BATCHES
from .runs import MapOutput, RunIndex, write_index
from .segment import Segment

log = logging.getLogger(__name__)
R = TypeVar("R")
#: A task whose output is found damaged this many times fails the job.
_MOST_REPAIRS = 4


@dataclass(frozen=True)
class ReduceTask:
    segment: int
    #: An index of every run. A reducer that has none waits for `RunIndexUpdate`s.
    index: RunIndex | None = None


@dataclass(frozen=True)
class RunIndexUpdate:
    """A message to reducers that started early. The last one also says where their output goes."""

    index: RunIndex
    sink: Tagged[Any] | None = None


def open_segment(context: Context, exchange: Exchange, task: ReduceTask) -> tuple[Segment, Any]:
    """Prefetches until all mappers are done. Returns the segment, and the sink from the last update."""
    segment = exchange.open(context, task.segment)
    sink = None
    for update in context.feed(RunIndexUpdate, idle=segment.prefetch):
        if not task.index:
            segment.add(update.index)
        sink = update.sink and update.sink.value
    if task.index:
        segment.add(task.index)
    return segment, sink


class ShuffleDriver:
    """Call `add` as each mapper finishes, then `finish`, or `reduce_tasks` to start reducers yourself."""

    def __init__(self, job: Job, mappers: int) -> None:
        self._job = job
        self._mappers = mappers
        self._outputs: dict[int, MapOutput] = {}
        #: Mappers whose output no update has named yet.
        self._unpublished: set[int] = set()
        self._updates = 0
        #: How many mappers had finished at the last update.
        self._published = 0

    def add(self, mapper: int, output: MapOutput) -> None:
        """Records a mapper's output, replacing that of an earlier attempt."""
        self._outputs[mapper] = output
        self._unpublished.add(mapper)

    @property
    def segment_bytes(self) -> list[int]:
        """The bytes of each segment's records."""
        by_mapper = (output.record_bytes for output in self._outputs.values())
        return [sum(sizes) for sizes in zip(*by_mapper, strict=True)]

    def reduce_tasks(self, segments: Iterable[int]) -> list[ReduceTask]:
        """Tasks for reducers that start once every mapper has finished."""
        index = self._write_index(self._outputs)
        return [ReduceTask(segment, index) for segment in segments]

    def publish_if_due(self, reducers: SubmittedPhase[ReduceTask, Any]) -> None:
        """Tells the waiting reducers about newly finished mappers, if an update is due.

        Each update costs every reducer a read, so there are few: one when the reducers start, and then one
        whenever the number of mappers still running has halved.
        """
        start_at = reducers.definition.start_at
        finished = len(self._outputs)
        if start_at is None or finished == self._mappers or self._updates == INDEX_BATCHES - 1:
            return
        due_at = (self._published + self._mappers) // 2 if self._updates else start_at * self._mappers
        if finished >= due_at:
            self._job.publish(reducers, RunIndexUpdate(self._write_index(self._unpublished)))
            self._unpublished.clear()
            self._updates += 1
            self._published = finished

    def finish(
        self, reducers: SubmittedPhase[ReduceTask, R], sink: object, map_again: Callable[[int], MapOutput]
    ) -> list[R]:
        """Sends the last update, and returns the reducers' results.

        If a reducer finds a run damaged, the mapper that wrote it runs again, and then that reducer.
        Raises DamagedScratch if the damage keeps coming back.
        """
        last = RunIndexUpdate(self._write_index(self._unpublished), Tagged.of(sink) if sink else None)
        self._job.seal(reducers, last)
        repairs: Counter[tuple[str, int]] = Counter()
        while True:
            try:
                return self._job.wait(reducers)
            except DamagedScratch as damage:
                if damage.reader is None:
                    raise
                mapper = next((n for n, output in self._outputs.items() if damage.path in output.paths), None)
                # No mapper owns an index, a reducer's own runs, or a run that has been replaced meanwhile.
                culprit = ("reduce", damage.reader) if mapper is None else ("map", mapper)
                repairs[culprit] += 1
                if repairs[culprit] >= _MOST_REPAIRS + (len(repairs) if mapper is None else 0):
                    raise
                log.warning("%s is damaged, so %s task %d runs again.", damage.path, *culprit)
                if mapper is not None:
                    self.add(mapper, map_again(mapper))
                self._job.redo(reducers, damage.reader, *self.reduce_tasks([damage.reader]))

    def _write_index(self, mappers: Iterable[int]) -> RunIndex:
        path = join(self._job.folder, f"index-{os.urandom(8).hex()}")
        return write_index(self._job.store, path, {mapper: self._outputs[mapper] for mapper in mappers})
