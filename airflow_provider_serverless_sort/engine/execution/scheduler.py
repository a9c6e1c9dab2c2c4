"""Gives each free slot to the work that needs it most. No I/O and no clock.

In order: tasks that have no attempt, tasks whose worker is late to start, backups, and last the tasks of
phases whose feed is not sealed. Only these last can wait for other tasks, and they give way to all the
rest, so no mix of limits, retries and backups can deadlock.
"""

import math
import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

from .ledger import Ledger
from .roster import Roster
from .speculation import Score, budget, stragglers
from .state import Attempt, PhaseRun, Task, Worker


class Scheduler:
    def __init__(self, ledger: Ledger, roster: Roster, call_seconds: float) -> None:
        self._ledger = ledger
        self._roster = roster
        self._call_seconds = call_seconds
        self._ready: list[Worker] = []
        self._starting: list[Worker] = []

    def plan(self, now: float) -> None:
        self._gather_idle(now)
        firm = [run for run in self._ledger.runs if run.sealed]
        early = [run for run in self._ledger.runs if not run.sealed]
        unmet = sum(self._start_pending(run, now) for run in firm)
        unmet += sum(self._take_from_late(run, now) for run in firm)
        for run in firm:
            unmet += sum(not self._place(task, now) for task in self._to_back_up(run))
        if unmet:
            self._make_way(unmet, early, now)
        else:
            for run in early:
                if run.may_start_early:
                    self._start_early(run, now)
        self._roster.dismiss_idle(now)

    def _gather_idle(self, now: float) -> None:
        roster = self._roster
        idle = sorted(roster.idle(), key=lambda worker: worker.started is not None)
        staying = sum(worker.dismissed_at is None for worker in roster.workers.values())
        surplus = max(0, staying - roster.limit)
        for worker in idle[:surplus]:
            roster.dismiss(worker, now)
        self._ready = [worker for worker in reversed(idle[surplus:]) if worker.started is not None]
        self._starting = [worker for worker in reversed(idle[surplus:]) if worker.started is None]

    def _start_pending(self, run: PhaseRun[Any, Any], now: float, most: int = sys.maxsize) -> int:
        """Returns how many more tasks could run if there were workers for them."""
        wanted = min(len(run.pending), _free_slots(run), most)
        available = len(self._ready) + len(self._starting) + max(0, self._roster.room(now))
        tasks = list(islice(run.pending.values(), min(wanted, available)))
        return wanted - sum(self._place(task, now) for task in tasks)

    def _place(self, task: Task, now: float) -> bool:
        if worker := self._ready_worker(task.run, now):
            self._ledger.assign(task, worker, now)
            return True
        if not self._starting and self._roster.room(now) <= 0:
            return False
        worker = self._starting.pop() if self._starting else self._roster.launch(now)
        # An order that is waiting when its worker starts saves a round trip. But it may have to be moved,
        # and then the task could start twice.
        if task.run.phase.retry:
            self._ledger.assign(task, worker, now)
        return True

    def _ready_worker(self, run: PhaseRun[Any, Any], now: float) -> Worker | None:
        """An idle worker whose call has time enough left. Those that have not are replaced."""
        needed = min(2 * run.longest or self._call_seconds, 0.75 * self._call_seconds)
        while self._ready:
            worker = self._ready.pop()
            # On Kubernetes the time runs from the launch, not from the start.
            if worker.launched + self._call_seconds - now >= needed:
                return worker
            self._roster.dismiss(worker, now)
        return None

    def _take_from_late(self, run: PhaseRun[Any, Any], now: float) -> int:
        """Moves tasks from workers that have not started to idle ones. Returns how many others are overdue.

        The back end may have fewer slots than we believe, and then a call starts only when another ends.
        """
        overdue, patience = 0, 2 * self._roster.start_up + 4 * self._roster.pace.tick
        for attempt in list(run.attempts.values()):
            if attempt.worker.started is not None or attempt.stopped or len(attempt.task.attempts) > 1:
                continue
            if worker := self._ready_worker(run, now):
                self._ledger.stop(attempt, "yielded", now)
                self._ledger.assign(attempt.task, worker, now)
            else:
                overdue += now - attempt.worker.launched > patience
        return overdue

    def _start_early(self, run: PhaseRun[Any, Any], now: float) -> None:
        """No call is launched for a task that could have a feeding task's worker nearly as soon."""
        assert run.phase.fed_by
        soon = now + 2 * self._roster.start_up + self._roster.pace.heartbeat
        feeding = run.phase.fed_by.attempts.values() if run.pending else ()
        coming = sum(_expected_end(attempt, now) < soon for attempt in feeding if not attempt.stopped)
        self._start_pending(
            run, now, most=max(len(self._ready) + len(self._starting), len(run.pending) - coming)
        )
        self._take_from_late(run, now)

    def _to_back_up(self, run: PhaseRun[Any, Any]) -> Iterator[Task]:
        allowed = min(budget(len(run.tasks)) - run.backups, _free_slots(run))
        if not (run.phase.speculative and run.phase.retry) or allowed <= 0 or run.pending:
            return
        attempts, scores = _scores(run)
        delay = self._roster.pace.poll if self._ready else self._roster.start_up
        patience = dict(stragglers(scores, run.rates, delay))
        for position, attempt in enumerate(attempts):
            if position not in patience:
                attempt.slow_since = None
            elif attempt.slow_since is None:
                attempt.slow_since = scores[position].seconds
        believed = (
            attempts[position].task
            for position, seconds in patience.items()
            if scores[position].seconds - (attempts[position].slow_since or 0.0) >= seconds
        )
        yield from islice((task for task in believed if len(task.attempts) == 1), allowed)

    def _make_way(self, needed: int, early: list[PhaseRun[Any, Any]], now: float) -> None:
        holders = [a for run in early for a in run.attempts.values() if a.worker.started is not None]
        coming = sum(bool(attempt.stopped) for attempt in holders)
        holders = [attempt for attempt in holders if not attempt.stopped]
        # Those that wait, and of them the latest, have the least to lose.
        holders.sort(key=lambda attempt: (attempt.waiting, attempt.serial), reverse=True)
        for attempt in holders[: max(0, needed - coming)]:
            self._ledger.stop(attempt, "yielded", now)


def _free_slots(run: PhaseRun[Any, Any]) -> int:
    return max(0, run.phase.slots - len(run.attempts)) if run.phase.slots else len(run.tasks)


def _expected_end(attempt: Attempt, now: float) -> float:
    """By its own progress, or else by the last task to finish. One that is overdue may take as long again."""
    report, rates = attempt.report, attempt.task.run.rates
    if report and report.progress:
        return attempt.worker.heard + Score(report.progress, report.elapsed).time_left
    usual = attempt.task.size / rates[-1] if rates else math.inf
    return now + abs(max(attempt.launched, attempt.worker.started or now) + usual - now)


def _scores(run: PhaseRun[Any, Any]) -> tuple[list[Attempt], list[Score]]:
    attempts, scores = [], []
    for attempt in run.attempts.values():
        report = attempt.report
        if report and not (report.waiting or attempt.stopped) and report.worked > 0:
            still = report.worked - attempt.advanced_at
            attempts.append(attempt)
            scores.append(Score(report.progress, report.worked, attempt.task.size, report.moved, still))
    return attempts, scores
