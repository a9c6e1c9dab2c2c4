"""Sharing TeraGen's rows among workers, and committing what they write."""

import logging
import os
import time
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from ... import sinks as output
from ...environment import Environment
from ...errors import UsageError
from ...execution import Job, Limits, Phase, RunRecord, backend_limits
from ...storage import is_remote, join, normalise
from ...storage.store import MB
from . import tasks
from .layouts import LAYOUTS, RECORD_BYTES
from .tasks import Rows

log = logging.getLogger(__name__)

#: About what a worker writes in the time that it takes to start one.
_WORKER_BYTES_TO_STORE = 128 * MB
_WORKER_BYTES_TO_DISK = 1024 * MB
#: At 30 MB/s, a task of this size ends well inside a cloud function's time limit.
_MAX_TASK_BYTES = 4096 * MB
_MAX_ROWS = 10**12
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
    record: RunRecord = field(repr=False)

    def summary(self) -> dict[str, Any]:
        names = ("output_path", "parts", "rows", "bytes", "seconds", "layout", "workers")
        attempts = {"speculated": self.record.speculated, "retried": self.record.retried}
        return {name: getattr(self, name) for name in names} | attempts


def teragen(
    output_path: str | os.PathLike[str],
    *,
    rows: int,
    layout: str = "text",
    num_workers: int | None = None,
    worker_memory: int = 2048,
    job_id: str | None = None,
    environment: Environment | None = None,
) -> TeraGenResult:
    """Write `rows` records of 100 bytes. The bytes are the same for any number of workers.

    `layout` is `text` (tab-separated), `gensort` (as `gensort -a` writes) or `hadoop`. An `output_path`
    that ends in `/` gets a part for each task.
    """
    began = time.monotonic()
    path, environment = normalise(output_path), environment or Environment()
    _check_options(path, rows, layout, num_workers, worker_memory)
    size, limits = rows * RECORD_BYTES, backend_limits(environment, worker_memory)
    workers = num_workers or _useful_workers(size, path, limits)
    count = max(1, min(workers, rows), -(-size // _MAX_TASK_BYTES))
    shares = [Rows(layout, *ends) for ends in pairwise(rows * task // count for task in range(count + 1))]
    with Job(
        environment,
        beside=path,
        modules=[tasks, output.file],
        job_id=job_id,
        worker_memory=worker_memory,
        inline=workers == 1 and not limits.remote,
    ) as job:
        job.set_limits(workers=num_workers)
        parts = (_write_folder if path.endswith("/") else _write_file)(job, path, shares)
    seconds = round(time.monotonic() - began, 3)
    log.info("Wrote %s rows to %s in %.1f s", f"{rows:,}", path, seconds)
    return TeraGenResult(path, parts, rows, size, seconds, layout, workers, job.record)


def _check_options(path: str, rows: int, layout: str, num_workers: int | None, worker_memory: int) -> None:
    for name, value, least in (
        ("rows", rows, 0),
        ("num_workers", 1 if num_workers is None else num_workers, 1),
        ("worker_memory", worker_memory, 1),
    ):
        if type(value) is not int or value < least:
            raise UsageError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    if rows > _MAX_ROWS:
        raise UsageError(f"TeraGen writes at most {_MAX_ROWS:,} rows (100 TB).")
    if layout not in LAYOUTS:
        raise UsageError(f"layout must be one of {', '.join(LAYOUTS)}, not {layout!r}.")
    if path.lower().endswith(_OTHER_FORMATS):
        raise UsageError(f"TeraGen writes plain records, which {path} would misname. Use .txt or .dat.")


def _useful_workers(size: int, path: str, limits: Limits) -> int:
    each = _WORKER_BYTES_TO_STORE if is_remote(path) else _WORKER_BYTES_TO_DISK
    return max(1, min(limits.concurrency, -(-size // each)))


def _write_file(job: Job, path: str, shares: list[Rows]) -> list[str]:
    shared = output.begin_file(job, path, shares[-1].end * RECORD_BYTES)
    job.run(Phase("generate", tasks.write_span, shared, shares, speculative=True))
    output.finish_file(job, shared)
    return [path]


def _write_folder(job: Job, folder: str, shares: list[Rows]) -> list[str]:
    output.check_folder(job, folder)
    extension = "txt" if shares[0].layout == "text" else "dat"
    items = [
        (join(folder, output.part_name(number, job.run_id, extension)), share)
        for number, share in enumerate(shares)
    ]
    staged = job.run(Phase("generate", tasks.write_part, None, items, speculative=True))
    parts = [output.Part(part.name, part.size // RECORD_BYTES, part.size) for part in staged]
    output.commit_folder(job, folder, staged, output.Manifest(inputs=[], parts=parts, rows=shares[-1].end))
    return [part.path for part in staged]
