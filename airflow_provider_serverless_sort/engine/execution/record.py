"""What happened in a job, for the report and the model. Times are seconds since the job began."""

from dataclasses import dataclass
from typing import Literal

#: done: its result was accepted. failed: it raised. lost: its worker died, went silent or never started.
#: beaten: another attempt finished first. yielded: its slot was needed, or a worker was free sooner.
#: discarded: its task was redone or dropped, or the job ended.
Outcome = Literal["done", "failed", "lost", "beaten", "yielded", "discarded"]

#: Stands for the back end when tasks ran in the calling process.
INLINE = "inline"


@dataclass(frozen=True, slots=True)
class AttemptRecord:
    phase: str
    task: int
    #: Counts the task's attempts from 0.
    number: int
    backup: bool
    launched: float
    #: None if no worker ever reported working on it.
    started: float | None
    ended: float
    #: Read and written, without control traffic.
    bytes: int
    requests: int
    outcome: Outcome
    worker: int
    #: Seconds between start and end that it spent waiting for published messages.
    waited: float = 0.0


@dataclass(frozen=True, slots=True)
class WorkerRecord:
    """One Lithops call."""

    number: int
    launched: float
    started: float | None
    ended: float


@dataclass(frozen=True, slots=True)
class JobRecord:
    #: Unix time.
    began: float
    seconds: float
    #: Lithops' name for it, or "inline".
    backend: str
    #: MB that the back end bills for each worker.
    billed_memory: int
    attempts: tuple[AttemptRecord, ...]
    workers: tuple[WorkerRecord, ...]
    #: Backups launched.
    speculated: int
    #: Attempts launched because an earlier one failed or was lost.
    retried: int
    #: Results taken from an earlier try.
    reused: int
    #: The calling process's own traffic, such as samples and the commit.
    coordinator_bytes: int
    coordinator_requests: int
    #: Heartbeats, assignments and results, on both sides.
    control_requests: int

    @property
    def worker_seconds(self) -> float:
        """How long the calls ran, which is what a cloud charges for."""
        return sum(worker.ended - worker.started for worker in self.workers if worker.started is not None)

    @property
    def requests(self) -> int:
        by_tasks = sum(attempt.requests for attempt in self.attempts)
        return by_tasks + self.coordinator_requests + self.control_requests
