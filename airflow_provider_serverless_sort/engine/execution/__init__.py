"""Runs phases of tasks on Lithops workers: launches, watches, retries, backs up and cancels attempts.

It knows nothing about sorting, and `Job` is the way in. The coordinator is `loop` (or `inline`, without
workers), which repeats a step of `coordination`. A worker is `worker`, which runs one `attempt` at a time.
"""

from .attempt import Context
from .control.pace import pace_for
from .job import Job
from .lithops.backends import Limits, backend_limits, find_backend
from .record import AttemptRecord, JobRecord, WorkerRecord
from .scheduling.state import Phase, SubmittedPhase

__all__ = [
    "AttemptRecord",
    "Context",
    "Job",
    "JobRecord",
    "Limits",
    "Phase",
    "SubmittedPhase",
    "WorkerRecord",
    "backend_limits",
    "find_backend",
    "pace_for",
]
