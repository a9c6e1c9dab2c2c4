"""What sort, plan and validate all begin with: find the files, choose p, and open a job."""

import os
from collections.abc import Sequence

from ..environment import Environment
from ..errors import EmptyInput
from ..execution import Job
from ..formats.target import choose_target
from ..formats.text.inspection import Files, identify
from ..model.demand import Workload
from ..options import SortOptions
from ..storage import PlannedOutput, normalise, search_inputs
from .forecasting import Forecast, forecast
from .partition_columns import check_partition_columns

Path = str | os.PathLike[str]
Paths = Path | Sequence[Path]

_ENGINE = __name__.rsplit(".", 2)[0]
#: Workers import these as they start.
TASK_MODULES = (
    "llvmlite.binding",
    *(
        f"{_ENGINE}.{name}"
        for name in ("jobs.tasks", "formats.text.expansion", "formats.text.input", "sinks.file")
    ),
)


def find_files(
    path: Paths,
    options: SortOptions,
    environment: Environment,
    output_path: str = "",
    as_output: bool = False,
    dry_run: bool = False,
) -> Files:
    """Finds the files and their format. Refuses a sort to `output_path` that would lose or double data.

    `as_output` reads with the output's credentials. `dry_run` checks a sort whose output has no name yet.
    """
    access = environment.output_access if as_output else environment.input_access
    output = (
        PlannedOutput(output_path, environment.output_access, bool(options.unique_by))
        if output_path
        else None
    )
    found = search_inputs(path, access, output)
    if not found.entries:
        raise EmptyInput(f"There are no files in {path}.")
    files = identify(found.entries, options, environment, as_output)
    if found.partition_columns:
        output_format = None
        if output_path:
            output_format = choose_target(output_path, files, options).format
        elif dry_run:
            output_format = options.output_format or files.format
        check_partition_columns(found.partition_columns, files, options, access, output_format)
    return files


def predict(
    files: Files,
    size: int,
    rows: int | None,
    beside: str,
    options: SortOptions,
    environment: Environment,
    may_profile: bool = True,
    encoded: bool = False,
) -> Forecast:
    return forecast(
        Workload(size, rows, len(files.entries), parts=beside.endswith("/"), encoded=encoded),
        files.entries[0].path,
        f"{normalise(options.scratch_path).rstrip('/')}/" if options.scratch_path else beside,
        environment,
        worker_memory=options.worker_memory,
        granularity=options.granularity,
        max_workers=options.max_workers,
        workers=options.num_mappers,
        reducers=options.num_reducers,
        prices=options.prices,
        profile_path=options.profile_path,
        may_profile=may_profile,
    )


def open_job(
    paths: Sequence[str],
    beside: str | None,
    prediction: Forecast,
    options: SortOptions,
    environment: Environment,
    modules: Sequence[str] = (),
) -> Job:
    job = Job(
        environment,
        beside=beside,
        scratch_path=options.scratch_path,
        job_id=options.job_id,
        worker_memory=options.worker_memory,
        modules=[*TASK_MODULES, *modules],
        inline=prediction.inline,
        paths=paths,
    )
    job.set_limits(workers=options.max_workers, request_rate=prediction.request_rate)
    return job
