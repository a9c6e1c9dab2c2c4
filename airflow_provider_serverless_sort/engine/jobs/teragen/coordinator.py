"""Sharing TeraGen's rows among workers, and committing what they write."""

import logging
import time
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from ...errors import UsageError
from ...execution import Job, JobRecord, Limits, Phase, backend_limits
from ...options import TeraGenOptions, accepts
from ...sinks import RawOutput, choose_sink
from ...storage import is_remote, normalise
from ...storage.store import MB
from ...tagged import Tagged
from . import tasks
from .layouts import RECORD_BYTES
from .tasks import Rows

log = logging.getLogger(__name__)

#: About what a worker writes in the time that it takes to start one.
_WORKER_BYTES_TO_STORE = 128 * MB
_WORKER_BYTES_TO_DISK = 1024 * MB
#: At 30 MB/s, a task of this size ends well inside a cloud function's time limit.
_MAX_TASK_BYTES = 4096 * MB
_OTHER_FORMATS = (".gz", ".zst", ".bz2", ".xz", ".parquet")


@dataclass(frozen=True, slots=True)
class TeraGenResult:
    output_path: str
    parts: list[str]
    rows: int
    bytes: int
    seconds: float
    layout: str
    workers: int
    record: JobRecord = field(repr=False)

    def summary(self) -> dict[str, Any]:
        names = ("output_path", "parts", "rows", "bytes", "seconds", "layout", "workers")
        attempts = {"speculated": self.record.speculated, "retried": self.record.retried}
        return {name: getattr(self, name) for name in names} | attempts


@accepts(TeraGenOptions)
def teragen(options: TeraGenOptions) -> TeraGenResult:
    """Write `rows` records of 100 bytes. The bytes are the same for any number of workers."""
    began = time.monotonic()
    path = normalise(options.output_path)
    if path.lower().endswith(_OTHER_FORMATS):
        raise UsageError(f"TeraGen writes plain records, which {path} would misname. Use .txt or .dat.")
    rows = options.rows
    layout = options.layout
    size = rows * RECORD_BYTES
    limits = backend_limits(options.environment, options.worker_memory)
    workers = options.num_workers or _useful_workers(size, path, limits)
    count = max(1, min(workers, rows), -(-size // _MAX_TASK_BYTES))
    cuts = [rows * task // count for task in range(count + 1)]
    shares = [Rows(number, layout, *ends) for number, ends in enumerate(pairwise(cuts))]
    sink = choose_sink(path)
    output = RawOutput("txt" if layout == "text" else "dat", exact_preamble=0)
    with Job(
        options.environment,
        beside=path,
        modules=[tasks, *sink.modules],
        scratch_path=options.scratch_path,
        job_id=options.job_id,
        worker_memory=options.worker_memory,
        inline=workers == 1 and not limits.remote,
    ) as job:
        job.set_limits(workers=options.num_workers)
        sink.check(job)
        sink = sink.prepare(job, output, [share.size for share in shares])
        written = job.run(Phase("generate", tasks.write_rows, Tagged.of(sink), shares, speculative=True))
        parts = sink.commit(job, written).paths
    seconds = round(time.monotonic() - began, 3)
    log.info("Wrote %s rows to %s in %.1f s", f"{rows:,}", path, seconds)
    return TeraGenResult(path, parts, rows, size, seconds, layout, workers, job.record)


def _useful_workers(size: int, path: str, limits: Limits) -> int:
    each = _WORKER_BYTES_TO_STORE if is_remote(path) else _WORKER_BYTES_TO_DISK
    return max(1, min(limits.concurrency, -(-size // each)))
