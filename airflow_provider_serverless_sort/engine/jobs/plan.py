"""What a sort would do, without doing it."""

from dataclasses import dataclass, replace
from typing import Any

from ..execution import Job
from ..model.demand import Workload
from ..options import PlanOptions, accepts
from ..shuffle.geometry import sample_reads
from .forecasting import Forecast
from .preparation import again_if_compressed, find_files, make_plan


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


@accepts(PlanOptions)
@again_if_compressed
def plan(options: PlanOptions, expand_all: bool) -> SortPlan:
    """Inspects and samples an input, and predicts its sort. It writes nothing to the input's store.

    Without `scratch_path`, the shuffle is taken to go beside the input.
    """
    found = find_files(options.input_path, options, output_path="", expand_all=expand_all)
    files = found.files
    if not options.scratch_path:
        options.environment = replace(options.environment, output_access=options.environment.input_access)
    here = replace(options.environment, in_process=True, lithops_config={"lithops": {"backend": "localhost"}})
    with Job(here, beside=None, modules=found.format.modules, worker_memory=options.worker_memory) as job:
        source, scale = found.format.preview(job, files, options)
        source, _ = source.sample(job, sample_reads(1, 1, remote=True), options)
    size = round(source.size * scale)
    rows = round(source.estimated_rows * scale)
    is_encoded = not found.format.keeps_bytes or options.compression not in (None, "none")
    forecast = make_plan(files, Workload(size, rows, encoded=is_encoded), files.entries[0].path, options)
    return SortPlan(len(files.entries), size, rows, source.describe(), source.describe_keys(), forecast)
