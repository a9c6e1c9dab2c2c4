"""The state of a running job, and one turn of its loop. Both clock and workers can be simulated."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from .backends import Limits
from .channel import Channel
from .ledger import Ledger
from .messages import Board, Parcel
from .record import RunRecord, WorkerRecord
from .roster import Roster
from .scheduler import Scheduler

log = logging.getLogger(__name__)

_LOG_SECONDS = 5.0


class Actions(NamedTuple):
    """What is left to do after a turn."""

    launch: list[int]
    kill: list[int]
    wake: set[int]


class Coordination:
    """Hold `changed` to use the ledger or the roster. It is notified when there are results or an error."""

    def __init__(
        self,
        channel: Channel,
        limits: Limits,
        journal: Callable[[dict[bytes, Parcel]], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.channel = channel
        self.changed = threading.Condition()
        self.ledger = Ledger(time.time())
        self.roster = Roster(self.ledger, limits.remote, limits.concurrency)
        self.scheduler = Scheduler(self.ledger, self.roster, limits.call_seconds)
        self.error: BaseException | None = None
        self.next_tick = 0.0
        #: Serial numbers of the attempts that ran in this process.
        self.inline_attempts: list[int] = []
        self._limits = limits
        self._journal = journal
        self._clock = clock
        self._origin = clock()
        self._renewed = 0.0
        self._logged = 0.0

    def now(self) -> float:
        return self._clock() - self._origin

    def turn(self, news: list[int], ended: Iterable[tuple[int, str]]) -> Actions:
        """Hears the workers with `news` (when it is time, all of them), plans, and writes the board."""
        roster, began = self.roster, self.now()
        ended = list(ended)
        # A call that has ended may have left a result first.
        news = [*news, *(worker for worker, _ in ended)]
        if ticking := began >= self.next_tick:
            with self.changed:
                roster.excuse(max(0.0, began - self.next_tick - roster.pace.tick))
                workers = list(roster.workers)
            news += self.channel.changed(workers)
        statuses = self.channel.read_statuses(sorted(set(news)))
        with self.changed:
            now = self.now()
            for worker, status in statuses.items():
                roster.hear(worker, status, now)
            for worker, reason in ended:
                roster.lose(worker, reason, now)
            if ticking:
                # By the time before the listing, in case the store was slow to answer.
                roster.check_deadlines(began)
            self.scheduler.plan(now)
            pace = roster.set_pace()
            if ticking:
                self.next_tick = now + pace.tick
            actions = Actions(roster.to_launch, roster.to_kill, self.ledger.touched)
            roster.to_launch, roster.to_kill, self.ledger.touched = [], [], set()
            due = actions.launch or actions.wake or now >= self._renewed + pace.renewal
            board = self._board() if due else None
            self._log_progress(now)
            if any(run.unseen or run.blocked for run in self.ledger.runs):
                self.changed.notify_all()
        if board:
            self.channel.write_board(board)
            self._renewed = now
        return actions

    def keep_results(self) -> None:
        with self.changed:
            results, self.ledger.to_keep = self.ledger.to_keep, {}
        self._journal(results)

    def record(self, backend: str, moved: int, requests: int) -> RunRecord:
        """The run so far. `moved` and `requests` are this process's traffic, without control."""
        ledger, roster = self.ledger, self.roster
        with self.changed:
            now = self.now()
            attempts = ledger.records | {
                serial: ledger.record(attempt, attempt.stopped or "discarded", now)
                for serial, attempt in ledger.open.items()
            }
            live = [WorkerRecord(w.number, w.launched, w.started, now) for w in roster.workers.values()]
            workers = sorted([*roster.records, *live], key=lambda worker: worker.number)
        here = [attempts[serial] for serial in self.inline_attempts]
        return RunRecord(
            began=ledger.began,
            seconds=now,
            backend=backend,
            billed_memory=self._limits.billed_memory,
            attempts=tuple(attempts[serial] for serial in sorted(attempts)),
            workers=tuple(workers),
            speculated=ledger.speculated,
            retried=ledger.retried,
            reused=ledger.reused,
            coordinator_bytes=max(0, moved - sum(attempt.bytes for attempt in here)),
            coordinator_requests=max(0, requests - sum(attempt.requests for attempt in here)),
            control_requests=self.channel.requests + roster.requests,
        )

    def _board(self) -> Board:
        workers = [worker for worker in self.roster.workers.values() if worker.dismissed_at is None]
        runs = {worker.attempt.task.run for worker in workers if worker.attempt}
        return Board(
            renewed=self.ledger.began + self.now(),
            pace=self.roster.pace,
            orders={worker.number: worker.attempt.order() if worker.attempt else None for worker in workers},
            notices={run.number: run.notice() for run in runs},
        )

    def _log_progress(self, now: float) -> None:
        if now >= self._logged + _LOG_SECONDS:
            self._logged = now
            for run in self.ledger.runs:
                if run.attempts:
                    counts = f"{run.done} of {len(run.tasks)} tasks done, {len(run.attempts)} running"
                    log.info("%s: %.0f%%, %s.", run.phase.name, 100 * run.fraction, counts)
