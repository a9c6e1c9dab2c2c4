"""The time that a phase takes: Primula's equations, with terms for total bandwidth, latency and compute.

Nothing here knows how the engine cuts its data. `demand.py` counts that.
"""

import math
from dataclasses import dataclass

from .figures import Channel, WorkerFigures


@dataclass(frozen=True)
class Transfer:
    """Data that all the tasks of a phase together move in one direction."""

    name: str
    channel: Channel
    bytes: float
    requests: int
    writes: bool = False
    #: How many requests a task keeps in flight.
    depth: int = 1


@dataclass(frozen=True)
class PhaseDemand:
    name: str
    tasks: int
    transfers: tuple[Transfer, ...]
    #: The computing to do, as the number of keys that take as long to sort.
    work: float = 0


@dataclass(frozen=True)
class Step:
    """A part of a phase, and the resource that keeps it from going faster."""

    name: str
    seconds: float
    bound: str


@dataclass(frozen=True)
class PhaseForecast:
    name: str
    seconds: float
    #: The resource that accounts for most of the time.
    bound: str
    waves: int
    reads: int
    writes: int
    steps: tuple[Step, ...]


def transfer_step(transfer: Transfer, tasks: int, waves: int) -> Step:
    """A transfer lasts as long as the slowest of three things allows: a worker, or the store's two totals."""
    channel = transfer.channel
    moving = transfer.bytes / channel.bandwidth / tasks * waves
    waiting = math.ceil(transfer.requests / tasks / transfer.depth) * channel.latency * waves
    seconds, bound = max(
        (moving + waiting, "worker bandwidth" if moving >= waiting else "request latency"),
        (transfer.bytes / channel.total_bandwidth, "total bandwidth"),
        (transfer.requests / channel.request_rate, "request rate"),
    )
    return Step(transfer.name, seconds, bound)


def phase_forecast(demand: PhaseDemand, workers: WorkerFigures, slots: int) -> PhaseForecast:
    """With more tasks than `slots`, they run in waves."""
    waves = math.ceil(demand.tasks / slots)
    steps = [transfer_step(transfer, demand.tasks, waves) for transfer in demand.transfers]
    share = max(waves / demand.tasks, 1 / workers.cores)
    steps.append(Step("compute", demand.work * share / workers.compute_rate, "compute"))
    return PhaseForecast(
        name=demand.name,
        seconds=sum(step.seconds for step in steps),
        bound=max(steps, key=lambda step: sum(s.seconds for s in steps if s.bound == step.bound)).bound,
        waves=waves,
        reads=sum(transfer.requests for transfer in demand.transfers if not transfer.writes),
        writes=sum(transfer.requests for transfer in demand.transfers if transfer.writes),
        steps=tuple(steps),
    )


def startup_forecast(workers: WorkerFigures, count: int) -> PhaseForecast:
    seconds = workers.startup + workers.startup_each * (count - 1)
    return PhaseForecast("start", seconds, "worker start-up", 1, 0, 0, ())
