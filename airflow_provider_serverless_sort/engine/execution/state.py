"""What the coordinator knows about phases, tasks, attempts and workers."""

from collections import OrderedDict, deque
from typing import Any, Generic

from .messages import Notice, Order, Parcel, Report
from .phase import Phase, R, T
from .record import Outcome


class PhaseRun(Generic[T, R]):
    """A phase that has been submitted."""

    def __init__(self, number: int, phase: Phase[Any, T, R], shared: Parcel, folder: str) -> None:
        self.number = number
        self.phase = phase
        self.shared = shared
        self.folder = folder
        #: Identifies the function and the shared value across tries, if the results can be reused.
        self.fingerprint: bytes | None = None
        self.tasks: list[Task] = []
        #: Tasks that need an attempt, by index.
        self.pending: OrderedDict[int, Task] = OrderedDict()
        #: Tasks whose result the caller has not seen yet.
        self.unseen: deque[Task] = deque()
        self.done = 0
        #: Tasks that read a damaged scratch file, with its path. They wait for the caller to repair it.
        self.blocked: deque[tuple[Task, str]] = deque()
        #: Attempts that hold a worker.
        self.attempts: dict[int, Attempt] = {}
        #: Work done a second by the latest attempts to finish.
        self.rates: deque[float] = deque(maxlen=2000)
        self.longest = 0.0
        self.backups = 0
        self.feed: tuple[Parcel, ...] = ()
        self.sealed = phase.fed_by is None

    @property
    def may_start_early(self) -> bool:
        source, share = self.phase.fed_by, self.phase.start_at
        # An early start can end in giving way and starting again.
        if source is None or share is None or not self.phase.retry:
            return False
        return source.done >= share * len(source.tasks)

    @property
    def fraction(self) -> float:
        best: dict[int, float] = {}
        for attempt in self.attempts.values():
            if attempt.report and not attempt.stopped:
                best[attempt.task.index] = max(attempt.report.progress, best.get(attempt.task.index, 0.0))
        return min(1.0, (self.done + sum(best.values())) / len(self.tasks)) if self.tasks else 1.0

    def notice(self) -> Notice:
        task = self.phase.task
        return Notice(task.__module__, task.__name__, self.shared, self.folder, self.feed, self.sealed)


class Task:
    def __init__(self, run: PhaseRun[Any, Any], index: int) -> None:
        self.run = run
        self.index = index
        self.size = max(run.phase.sizes[index], 1e-9) if run.phase.sizes else 1.0
        self.item: Parcel = b""
        self.fingerprint: bytes | None = None
        self.result: Parcel | None = None
        #: Attempts that may still win.
        self.attempts: list[Attempt] = []
        self.launched = 0
        self.failures = 0
        #: Whether its next attempt is a retry.
        self.failed = False

    def __str__(self) -> str:
        return f"{self.run.phase.name} task {self.index}"


class Attempt:
    def __init__(self, serial: int, task: Task, worker: "Worker", now: float) -> None:
        self.serial = serial
        self.task = task
        self.item = task.item
        self.number = task.launched
        self.backup = bool(task.attempts)
        self.worker = worker
        self.launched = now
        self.report: Report | None = None
        #: Seconds of work after which its progress last grew.
        self.advanced_at = 0.0
        #: Why it was told to stop, and when.
        self.stopped: Outcome | None = None
        self.stopped_at = 0.0
        #: Seconds of work after which it began to look like a straggler, if it still does.
        self.slow_since: float | None = None

    @property
    def waiting(self) -> bool:
        return bool(self.report and self.report.waiting)

    def order(self) -> Order:
        task = self.task
        return Order(self.serial, task.run.number, task.index, self.number, self.item, bool(self.stopped))


class Worker:
    def __init__(self, number: int, now: float) -> None:
        self.number = number
        self.launched = now
        self.started: float | None = None
        self.heard = now
        self.idle_since = now
        self.attempt: Attempt | None = None
        #: It is off the board, but holds its slot until its call is known to have ended.
        self.dismissed_at: float | None = None
        self.requests = 0
