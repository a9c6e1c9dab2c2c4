"""How many workers a step uses, and how its work is cut into tasks."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from types import ModuleType
from typing import Self

import numpy as np

from ..engine.environment import Environment
from ..engine.execution import Job, backend_limits
from ..engine.sinks import choose_sink
from ..engine.storage import is_remote, normalise
from .options import StepOptions
from .ragged import Floats

#: The least work, in seconds, that is worth starting a worker for.
_LOCAL_SECONDS = 2.0
_REMOTE_SECONDS = 10.0
_LONGEST_TASK = 30.0
_TASKS_PER_WORKER = 4


@dataclass(frozen=True, slots=True)
class Workers:
    """The options that every step shares."""

    requested: int | None
    memory: int | None
    scratch_path: str | None
    environment: Environment

    @classmethod
    def of(cls, options: StepOptions) -> Self:
        scratch_path = normalise(options.scratch_path) if options.scratch_path else None
        return cls(options.num_workers, options.worker_memory, scratch_path, options.environment)

    def count_for(self, seconds: float) -> int:
        """Returns `num_workers`, or else as many workers as `seconds` of work can keep busy."""
        limits = backend_limits(self.environment, self.memory)
        useful = math.ceil(seconds / (_REMOTE_SECONDS if limits.remote else _LOCAL_SECONDS))
        return self.requested or max(1, min(limits.concurrency, useful))

    @contextmanager
    def job(self, count: int, tasks: ModuleType | None, output_path: str, *inputs: str) -> Iterator[Job]:
        """A job of `count` workers. With one, its tasks run in this process."""
        with Job(
            self.environment,
            beside=output_path,
            modules=[tasks, *choose_sink(output_path).modules] if tasks else [],
            scratch_path=self.scratch_path,
            worker_memory=self.memory,
            inline=count == 1,
            paths=inputs,
        ) as job:
            job.set_limits(workers=count)
            yield job


def transfer_seconds(path: str) -> float:
    """The time to read or write one 12-byte peak, at a cautious 40 MB/s for an object store."""
    return 12 / 40e6 if is_remote(path) else 0.0


def balanced_slices(seconds: Floats, workers: int) -> list[slice]:
    """Cuts items, given each one's seconds, into slices of about equal time, several for each worker."""
    ends = np.cumsum(seconds)
    total = float(seconds.sum())
    tasks = max(1 if workers == 1 else workers * _TASKS_PER_WORKER, math.ceil(total / _LONGEST_TASK))
    cuts = np.searchsorted(ends, np.linspace(0, total, tasks + 1)[1:-1]).tolist()
    return [slice(*pair) for pair in pairwise(sorted({0, *cuts, len(seconds)}))]
