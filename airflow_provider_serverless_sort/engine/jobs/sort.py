"""The sort, as the calling process runs it."""

import logging
import math
import time

from ..errors import EmptyInput, UsageError
from ..memory import MB
from ..model.demand import Workload
from ..options import MAX_TASKS, SortOptions, accepts
from ..sinks import choose_sink
from ..storage import normalise
from .preparation import again_if_compressed, find_files, inspect, make_plan, open_job, start_workers
from .result import SortResult, describe_input
from .segment_ranges import given_boundaries
from .shuffling import map_input, reduce, sample
from .tasks import reduce_segment

log = logging.getLogger(__name__)
_MAX_PARTS = 100_000


@accepts(SortOptions)
@again_if_compressed
def sort(options: SortOptions, expand_all: bool) -> SortResult:
    """Sorts a file, a folder, a glob or a list of them into one file, or into a folder of parts if
    `output_path` ends in `/`.

    Raises a `SortError` that says what to do, and then leaves any earlier output whole.
    """
    started = time.perf_counter()
    part_bytes = math.ceil(options.part_size * MB) if options.part_size else None
    sink = choose_sink(normalise(options.output_path), part_bytes)
    found = find_files(options.input_path, options, output_path=sink.path, expand_all=expand_all)
    files = found.files
    target = found.format.target(sink.path, sink.has_parts, files, options)
    is_encoded = bool(target.compression) or not found.format.keeps_bytes
    boundaries = given_boundaries(options)

    with open_job([found], sink.path, options, sink.modules) as job:
        sink.check(job, files.entries)
        source = inspect(job, found, options, sink.path)

        workload = Workload(source.size, source.estimated_rows, parts=sink.has_parts, encoded=is_encoded)
        plan = make_plan(files, workload, sink.path, options, may_profile=True)
        start_workers(job, plan, options)
        reducers = _count_reducers(options.num_reducers or plan.workers, workload, options)

        sampled = sample(job, source, options, plan.workers, reducers if boundaries is None else boundaries)

        mapped = map_input(job, sampled, options, reduce_segment)
        mapped_rows = sum(report.rows for report in mapped.reports)
        empty_rows = sum(report.empty_rows for report in mapped.reports)
        dialect = {name: value for name, value in mapped.source.describe().items() if name != "columns"}
        log.info("%s", describe_input(files.entries, mapped_rows + empty_rows, dialect))
        for sentence in mapped.source.describe_keys():
            log.info("%s", sentence)
        if options.on_empty and not mapped_rows:
            raise EmptyInput(f"There are no rows in {options.input_path}.")

        segment_bytes = mapped.driver.segment_bytes
        sink = sink.prepare(job, mapped.source.output(target, mapped.reports, options), segment_bytes)
        written = [one for segment in reduce(job, mapped, sink) for one in segment]

        committed = sink.commit(job, written, files.entries, options.input_paths)

    rows = sum(one.rows for one in written)
    return SortResult(
        output_path=sink.path,
        parts=committed.paths,
        rows=rows,
        invalid_rows=sum(report.invalid_rows for report in mapped.reports),
        bytes=committed.size,
        seconds=time.perf_counter() - started,
        optimal_p=plan.optimal_p,
        mappers=plan.workers,
        reducers=len(segment_bytes),
        speculated=job.record.speculated,
        retried=job.record.retried,
        input_files=len(files.entries),
        input_bytes=sum(entry.size for entry in files.entries),
        input_rows=mapped_rows + empty_rows,
        duplicate_rows=mapped_rows - rows,
        empty_rows=empty_rows,
        dialect=dialect,
        key_readings=mapped.source.describe_keys(),
        inputs=files.entries,
        segment_bytes=segment_bytes,
        worker_memory=job.limits.memory // MB,
        forecast=plan,
        record=job.record,
    )


def _count_reducers(workers: int, workload: Workload, options: SortOptions) -> int:
    """One reducer for each worker, unless that would leave many parts well under `part_size`.

    A reducer's last part is short. So either each reducer writes exactly one part, or each writes many.
    """
    if not options.part_size:
        return workers
    parts = workload.bytes / (options.part_size * MB)
    if parts > _MAX_PARTS:
        raise UsageError(f"part_size={options.part_size} would make over {_MAX_PARTS:,} parts. Raise it.")
    if workload.encoded or options.unique_by:
        # The output may be a third of the input's size or less, and a reducer should still hold three parts.
        return max(1, min(workers, int(parts / 10)))
    return workers if parts > 8 * workers else max(1, min(math.ceil(parts), MAX_TASKS))
