"""From a sort's options to its sink, and to how many reducers write there."""

import math
from dataclasses import dataclass, replace

from ..errors import UsageError
from ..keys.partition_fields import PartitionField
from ..memory import MB
from ..model.demand import Workload
from ..options import MAX_TASKS, SortOptions
from ..sinks import Sink, TableWrite, choose_sink
from ..storage import normalise

_MAX_PARTS = 100_000
#: Without `part_size`, a partition of more bytes of records may be written by several reducers.
_LARGEST_SHARE = 512 * MB
#: Encoded output may be this many times smaller than its records.
_MOST_SHRINKING = 10


@dataclass(frozen=True)
class Destination:
    path: str
    part_bytes: int | None
    #: Set for a folder that is written with `partition_by` or a `mode`.
    table: TableWrite | None

    @classmethod
    def of(cls, options: SortOptions) -> "Destination":
        """Call it before looking for the inputs: a file that arrives later is then never deleted unread."""
        part_bytes = math.ceil(options.part_size * MB) if options.part_size else None
        plain = cls(normalise(options.output_path), part_bytes, None)
        if not plain.sink().has_parts:
            if options.partition_by or options.mode == "append":
                option = "partition_by" if options.partition_by else 'mode="append"'
                raise UsageError(f"{option} needs a folder of parts: end the output with a /.")
        elif options.partition_by or options.mode:
            access = options.environment.output_access
            return replace(plain, table=TableWrite.begin(plain.path, access, options.mode, options.job_id))
        return plain

    def sink(self) -> Sink:
        return choose_sink(self.path, self.part_bytes, self.table)

    def partitioned(self, fields: tuple[PartitionField, ...]) -> "Destination":
        """Inspecting the input finds how its columns spell their names."""
        table = self.table and replace(self.table, partitioning={one.name: str(one) for one in fields})
        return replace(self, table=table)


def largest_share(workload: Workload, options: SortOptions) -> int:
    """The bytes of a partition's records that one reducer writes, so that its files are few."""
    if not options.part_size:
        return _LARGEST_SHARE
    shrinks = workload.encoded or options.unique_by
    # A sample tells a partition's size only roughly, and each share that is cut off ends in a short file.
    return math.ceil(options.part_size * MB * (_MOST_SHRINKING if shrinks else 1) * 8)


def count_reducers(workers: int, workload: Workload, options: SortOptions) -> int:
    """One reducer for each worker, unless that would leave many parts well under `part_size`.

    A reducer's last part is short. So either each reducer writes exactly one part, or each writes many.
    """
    if not options.part_size:
        return workers
    parts = workload.bytes / (options.part_size * MB)
    if parts > _MAX_PARTS:
        raise UsageError(f"part_size={options.part_size} would make over {_MAX_PARTS:,} parts. Raise it.")
    if options.partition_by:
        return workers
    if workload.encoded or options.unique_by:
        # The output may be a third of the input's size or less, and a reducer should still hold three parts.
        return max(1, min(workers, int(parts / _MOST_SHRINKING)))
    return workers if parts > 8 * workers else max(1, min(math.ceil(parts), MAX_TASKS))
