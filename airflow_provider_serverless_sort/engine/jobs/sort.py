"""The sort, from the caller's side."""

import logging
import math
import os
import time
from typing import Any

from ..environment import Environment
from ..errors import EmptyInput, UsageError
from ..formats.conversion.input import CsvForParquet
from ..formats.parquet import modules_for
from ..formats.target import Target, choose_target, output_for
from ..formats.text.input import TextInput
from ..formats.text.inspection import inspect
from ..options import MAX_TASKS, MB, SortOptions
from ..sinks import choose_sink
from ..storage import normalise
from ..tagged import Tagged
from .preparation import Path, Paths, find_files, open_job, predict
from .result import SortResult
from .shuffling import given_boundaries, shuffle
from .tasks import reduce_segment

log = logging.getLogger(__name__)

_MAX_PARTS = 100_000


def sort(
    input_path: Paths, output_path: Path, *, environment: Environment | None = None, **given: Any
) -> SortResult:
    """Sort a file, a folder, a glob or a list of them into one file, or a folder of parts if `output_path`
    ends in `/`. The other arguments are the fields of `SortOptions`, starting with `key`.

    Raises a `SortError` that says what to do, and then leaves any earlier output whole.
    """
    started = time.perf_counter()
    options, environment, output_path = (
        SortOptions(input_path, output_path, **given),
        environment or Environment(),
        normalise(output_path),
    )
    files = find_files(input_path, options, environment, output_path)
    target = choose_target(output_path, files, options)
    sink = choose_sink(output_path, math.ceil(options.part_size * MB) if options.part_size else None)
    boundaries = given_boundaries(options, environment)
    prediction = predict(
        files, files.estimated_size, None, output_path, options, environment, encoded=target.is_encoded
    )
    paths = [entry.path for entry in files.entries]
    modules = [*modules_for(files.format, target.format), *sink.modules, Target.__module__]

    with open_job(paths, output_path, prediction, options, environment, modules) as job:
        sink.check(job, files.entries)
        job.use_workers(0 if prediction.inline else prediction.workers)
        source = inspect(job, files, options, prediction.workers)
        if target.format == "parquet" and isinstance(source, TextInput):
            source = CsvForParquet.of(source, options)
        prediction = predict(
            files,
            source.size,
            source.estimated_rows,
            output_path,
            options,
            environment,
            encoded=target.is_encoded,
        )
        mappers = prediction.workers
        segments = _segments(options.num_reducers or mappers, source.size, target, options)

        shuffled = shuffle(
            job, source, options, mappers, segments if boundaries is None else boundaries, reduce_segment
        )
        for reading in shuffled.source.key_readings():
            log.info("%s", reading)
        if options.on_empty == "skip" and not any(report.rows for report in shuffled.reports):
            raise EmptyInput(f"There are no rows in {input_path}.")

        output = output_for(shuffled.source, target, shuffled.reports, options)
        sink = sink.prepare(job, output, shuffled.segment_bytes)
        written = [one for segment in shuffled.reduce(job, Tagged.of(sink)) for one in segment]
        committed = sink.commit(job, written, files.entries, _named(input_path))

    return SortResult(
        output_path=output_path,
        parts=committed.paths,
        rows=sum(one.rows for one in written),
        invalid_rows=sum(report.invalid_rows for report in shuffled.reports),
        bytes=committed.size,
        seconds=time.perf_counter() - started,
        optimal_p=prediction.optimal_p,
        mappers=mappers,
        reducers=len(shuffled.segment_bytes),
        speculated=job.record.speculated,
        retried=job.record.retried,
        key_readings=shuffled.source.key_readings(),
        inputs=files.entries,
        segment_bytes=shuffled.segment_bytes,
        worker_memory=job.limits.memory // MB,
        forecast=prediction,
        record=job.record,
    )


def _named(input_path: Paths) -> list[str]:
    paths = [input_path] if isinstance(input_path, str | os.PathLike) else input_path
    return [normalise(path) for path in paths]


def _segments(workers: int, size: int, target: Target, options: SortOptions) -> int:
    """How many reducers there are. With `part_size`, each must hold one part, or enough to cut evenly."""
    if not options.part_size:
        return workers
    parts = size / (options.part_size * MB)
    if parts > _MAX_PARTS:
        raise UsageError(f"part_size={options.part_size} would make over {_MAX_PARTS:,} parts. Raise it.")
    if target.is_encoded or options.unique_by:
        # The output may be a third of the input's size or less, and a reducer should still hold three parts.
        return max(1, min(workers, int(parts / 10)))
    return workers if parts > 8 * workers else max(1, min(math.ceil(parts), MAX_TASKS))
