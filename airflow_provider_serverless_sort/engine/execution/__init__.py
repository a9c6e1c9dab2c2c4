"""Runs phases of tasks on Lithops workers: launches, watches, retries, backs up and cancels attempts.

It knows nothing about sorting. `Job` is the way in, and the rest is arranged like this:

- Policies, with no I/O and no clock of their own: `scheduler`, `speculation` and `pace`, over `state`.
- The coordinator: `loop` (or `inline`) applies them, and `scratch` looks after the job's folder.
- Between the two sides: `messages` through `channel`, and on one machine `bells`.
- The worker: `worker` takes orders, and `attempt` runs one.
- Lithops: `backends` configures it, `launcher` calls it, and `pool` is the coordinator's end of that.
"""

from .attempt import Context
from .backends import Limits, backend_limits
from .job import Job
from .pace import pace_for
from .phase import Phase
from .record import AttemptRecord, RunRecord, WorkerRecord
from .state import PhaseRun

__all__ = [
    "AttemptRecord",
    "Context",
    "Job",
    "Limits",
    "Phase",
    "PhaseRun",
    "RunRecord",
    "WorkerRecord",
    "backend_limits",
    "pace_for",
]
