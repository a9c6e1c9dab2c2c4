"""What a sort would do, without doing it."""

from dataclasses import dataclass, replace
from typing import Any

from ..environment import Environment
from ..execution import Job
from ..formats.parquet import modules_for
from ..formats.text.inspection import preview
from ..options import SortOptions
from ..shuffle.geometry import sample_reads
from .forecasting import Forecast
from .preparation import TASK_MODULES, Paths, find_files, predict


@dataclass(frozen=True)
class SortPlan:
    files: int
    #: Estimates, once the files are expanded.
    bytes: int
    rows: int
    #: The format, delimiter, header and columns.
    inferred: dict[str, Any]
    #: A sentence for each key, from a sample. The sort itself decides over every record.
    key_readings: list[str]
    forecast: Forecast

    @property
    def optimal_p(self) -> int:
        return self.forecast.optimal_p

    def summary(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("files", "bytes", "rows", "inferred", "key_readings")}
        return own | self.forecast.summary()


def plan(input_path: Paths, *, environment: Environment | None = None, **given: Any) -> SortPlan:
    """Inspect and sample an input, and predict its sort. Takes the options of `sort`, and writes nothing to
    the input's store. Without `scratch_path`, the shuffle is taken to go beside the input."""
    options, environment = SortOptions(input_path, "", **given), environment or Environment()
    files = find_files(input_path, options, environment, dry_run=True)
    if not options.scratch_path:
        environment = replace(environment, output_access=environment.input_access)
    here = replace(environment, in_process=True, lithops_config={"lithops": {"backend": "localhost"}})
    modules = [*TASK_MODULES, *modules_for(files.format)]
    with Job(here, beside=None, modules=modules, worker_memory=options.worker_memory) as job:
        source, scale = preview(job, files, options)
        source, _ = source.sample(job, sample_reads(1, 1, remote=True), options)
    size, rows = round(source.size * scale), round(source.estimated_rows * scale)
    encoded = (options.output_format or files.format) == "parquet" or options.compression not in (
        None,
        "none",
    )
    beside = files.entries[0].path
    prediction = predict(files, size, rows, beside, options, environment, may_profile=False, encoded=encoded)
    return SortPlan(len(files.entries), size, rows, source.inferred(), source.key_readings(), prediction)
