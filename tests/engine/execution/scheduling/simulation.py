"""The real loop and policies on a simulated clock, with a store in memory and workers that only pretend."""

import heapq
import itertools
import random
from collections import Counter
from dataclasses import dataclass, field

from airflow_provider_serverless_sort.engine.execution import Limits, Phase, SubmittedPhase
from airflow_provider_serverless_sort.engine.execution.control.messages import Assignment, Report, Status
from airflow_provider_serverless_sort.engine.execution.coordination import Coordination
from airflow_provider_serverless_sort.engine.execution.scheduling.state import Task


@dataclass(frozen=True)
class World:
    mappers: int
    reducers: int
    limit: int
    task_seconds: float
    request_rate: float = 1000.0
    start_up: float = 2.0
    call_seconds: float = 1e9
    #: The calls that the back end really runs at a time, if fewer than `limit`. The rest queue.
    capacity: int | None = None
    #: First attempts of these tasks, in both phases, are ten times slower.
    slow: frozenset[int] = frozenset()
    #: The chance that an attempt kills its worker, and that a call never starts. Nobody is told of either.
    deaths: float = 0.0
    stillbirths: float = 0.0
    #: The chance that the caller turns a mapper's result down.
    redos: float = 0.0
    speculative: bool = True
    start_at: float | None = 0.15
    seed: int = 0


class MemoryChannel:
    """Counts requests as an object store would."""

    def __init__(self):
        self.assignments = None
        self.statuses: dict[int, Status] = {}
        self.fresh: set[int] = set()
        self.requests = 0

    def write_assignments(self, assignments):
        self.requests += 1
        self.assignments = assignments

    def changed(self, workers):
        self.requests += 1 + len(self.statuses) // 1000
        fresh, self.fresh = self.fresh, set()
        return list(fresh.intersection(workers))

    def read_statuses(self, workers):
        self.requests += len(workers)
        return {worker: self.statuses[worker] for worker in workers if worker in self.statuses}


@dataclass
class Pretence:
    assignment: Assignment
    began: float
    seconds: float
    fatal: bool
    working_since: float | None = None
    final: Report | None = None


@dataclass
class Simulation:
    world: World
    now: float = 0.0
    most_running: int = 0
    #: Control requests in each minute.
    traffic: Counter = field(default_factory=Counter)

    def __post_init__(self):
        world = self.world
        self.random = random.Random(world.seed)
        self.channel = MemoryChannel()
        limits = Limits("simulated", True, world.limit, world.call_seconds, 1, 0, 0, 0)
        self.coordination = Coordination(self.channel, limits, lambda _: None, lambda: self.now)
        self.coordination.attempts.began = 0.0
        self.coordination.workers.request_rate = world.request_rate
        self.events, self.ties = [], itertools.count()
        self.running, self.queued, self.ended = set(), [], []
        self.maps = self._submit("map", world.mappers, None)
        self.reduces = self._submit("reduce", world.reducers, self.maps)

    def run(self, deadline=1e6):
        self._after(0, self._coordinate())
        while self.reduces.done < self.world.reducers:
            self.now, _, process = heapq.heappop(self.events)
            assert self.now < deadline, "The job is stuck."
            before = self.channel.requests
            if (delay := next(process, None)) is not None:
                self._after(delay, process)
            self.traffic[int(self.now // 60)] += self.channel.requests - before
        return self.coordination.record("simulated", 0, 0)

    def _submit(self, name, count, fed_by):
        world, attempts = self.world, self.coordination.attempts
        phase = Phase(
            name, print, None, range(count), world.speculative, fed_by=fed_by, start_at=world.start_at
        )
        run = SubmittedPhase(len(attempts.phases), phase, b"", name)
        run.tasks = [Task(run, index) for index in range(count)]
        attempts.phases.append(run)
        for task in run.tasks:
            attempts.require(task, b"", None, 0.0)
        return run

    def _after(self, delay, process):
        heapq.heappush(self.events, (self.now + max(delay, 1e-6), next(self.ties), process))

    def _coordinate(self):
        while True:
            ended, self.ended = self.ended, []
            launched = self.coordination.step([], ended).launch
            self.queued += [number for number in launched if self.random.random() >= self.world.stillbirths]
            while self.queued and len(self.running) < (self.world.capacity or 10**9):
                self.running.add(number := self.queued.pop(0))
                self._after(self.world.start_up * self.random.uniform(0.5, 1.5), self._call(number))
            self.most_running = max(self.most_running, len(self.running))
            while self.maps.unseen:
                if (task := self.maps.unseen.popleft()) and self.random.random() < self.world.redos:
                    self.coordination.attempts.require(task, b"", None, self.now)
            if self.maps.done == self.world.mappers and not self.reduces.sealed:
                self.coordination.attempts.publish(self.reduces, b"", seal=True)
            yield self.coordination.next_tick - self.now

    def _call(self, number):
        if (yield from self._work(number)):
            self.ended.append((number, "Its worker ended."))
        self.running.remove(number)

    def _work(self, number):
        """Keeps a real worker's timetable, from the same `Pace`. Returns whether Lithops sees its end."""
        started = idle_since = read_at = self.now
        attempt, last_heartbeat = None, float("-inf")
        while self.now < started + self.world.call_seconds:
            pace, ending = self.channel.assignments.pace, False
            reading = self.now >= read_at
            if reading:
                self.channel.requests += 1
                if number not in self.channel.assignments.by_worker:
                    self.channel.statuses.pop(number, None)
                    return True
                assignment = self.channel.assignments.by_worker[number]
                if assignment and (not attempt or attempt.assignment.serial != assignment.serial):
                    attempt, idle_since = self._begin(assignment), self.now
                attempt = attempt if assignment else None
                if attempt and not attempt.final:
                    ending = assignment.stop
                    if (
                        attempt.working_since is None
                        and self.channel.assignments.phases[assignment.phase].sealed
                    ):
                        attempt.working_since, idle_since = self.now, None
            due = float("inf")
            if attempt and not attempt.final and attempt.working_since is not None:
                due = attempt.working_since + attempt.seconds
            if self.now >= due and attempt.fatal:
                return False
            if ending := ending or self.now >= due:
                attempt.final = self._report(attempt, ended=True, result=b"" if self.now >= due else None)
                idle_since, due = self.now, float("inf")
            if reading or ending:
                read_at = self.now + pace.next_poll(None if idle_since is None else self.now - idle_since)
            interval = pace.next_heartbeat(waiting=idle_since is not None)
            if ending or self.now >= last_heartbeat + interval:
                last_heartbeat = self.now
                self.channel.requests += 1
                report = attempt and (attempt.final or self._report(attempt))
                self.channel.statuses[number] = Status(started, 0, report)
                self.channel.fresh.add(number)
            yield min(read_at, last_heartbeat + interval, due) - self.now
        return True

    def _begin(self, assignment):
        seconds = self.world.task_seconds * self.random.uniform(0.85, 1.15)
        slow = assignment.task in self.world.slow and assignment.number == 0
        return Pretence(
            assignment, self.now, seconds * (10 if slow else 1), self.random.random() < self.world.deaths
        )

    def _report(self, attempt, ended=False, result=None):
        worked = 0.0 if attempt.working_since is None else self.now - attempt.working_since
        elapsed = self.now - attempt.began
        return Report(
            serial=attempt.assignment.serial,
            started=attempt.began,
            elapsed=elapsed,
            waited=elapsed - worked,
            waiting=attempt.working_since is None,
            progress=min(1.0, worked / attempt.seconds),
            ended=ended,
            result=result,
        )
