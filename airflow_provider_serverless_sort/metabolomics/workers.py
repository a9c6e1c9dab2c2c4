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

#: Seconds of work that repay starting a worker, here and on a remote back end.
_LOCAL_WORTH, _REMOTE_WORTH = 2.0, 10.0
_LONGEST_TASK = 30.0
_TASKS_PER_WORKER = 4


@dataclass(frozen=True, slots=True)
class Workers:
    """The options that every step shares."""

    asked: int | None
    memory: int
    scratch_path: str | None
    environment: Environment

    @classmethod
    def of(cls, options: StepOptions) -> Self:
        scratch_path = normalise(options.scratch_path) if options.scratch_path else None
        return cls(options.num_workers, options.worker_memory, scratch_path, options.environment)

    def count_for(self, seconds: float) -> int:
        """The workers that were asked for, or else as many as this much work repays."""
        limits = backend_limits(self.environment, self.memory)
        repaid = math.ceil(seconds / (_REMOTE_WORTH if limits.remote else _LOCAL_WORTH))
        return self.asked or max(1, min(limits.concurrency, repaid))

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
    """What moving one peak to or from this place adds, at a cautious 40 MB/s for an object store."""
    return 12 / 40e6 if is_remote(path) else 0.0


def cut(seconds: Floats, workers: int) -> list[slice]:
    """Consecutive runs of items that take about equally long, several for each worker."""
    ends = np.cumsum(seconds)
    total = float(seconds.sum())
    tasks = max(1 if workers == 1 else workers * _TASKS_PER_WORKER, math.ceil(total / _LONGEST_TASK))
    cuts = np.searchsorted(ends, np.linspace(0, total, tasks + 1)[1:-1]).tolist()
    return [slice(*pair) for pair in pairwise(sorted({0, *cuts, len(seconds)}))]
