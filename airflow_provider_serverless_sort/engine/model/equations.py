"""The time that a phase takes: Primula's equations, with terms for total bandwidth, latency and compute.

Nothing here knows how the engine cuts its data. `demand.py` counts that.
"""

import math
from dataclasses import dataclass

from .store_speeds import Channel, WorkerFigures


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
    #: The data's way through a task.
    stream: tuple[Transfer, ...] = ()
    #: The computing to do on it, as the number of keys that take as long to sort.
    work: float = 0
    #: The data flows in this many pieces, so that one is read while the last is computed or written.
    pieces: float = 1
    #: What a task does before or after that.
    errands: tuple[Transfer, ...] = ()
    #: Seconds that each wave loses until the workers and the coordinator hear from each other.
    hand_over: float = 0
    #: Whether the transfers take the cores that compute, so that only idle cores let the two overlap.
    shares_cores: bool = False


@dataclass(frozen=True)
class Step:
    """A part of a phase: its time if it ran alone, and the resource that keeps it from going faster."""

    name: str
    seconds: float
    bound: str
    requests: int = 0


@dataclass(frozen=True)
class PhaseForecast:
    name: str
    seconds: float
    #: The resource that accounts for most of the time.
    bound: str
    waves: int = 1
    reads: int = 0
    writes: int = 0
    steps: tuple[Step, ...] = ()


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
    return Step(transfer.name, seconds, bound, transfer.requests)


def phase_forecast(demand: PhaseDemand, workers: WorkerFigures, slots: int) -> PhaseForecast:
    """With more tasks than `slots`, they run in waves."""
    waves = math.ceil(demand.tasks / slots)
    stream = [transfer_step(transfer, demand.tasks, waves) for transfer in demand.stream]
    if demand.work:
        share = max(waves / demand.tasks, 1 / workers.cores)
        stream.append(Step("compute", demand.work * share / workers.compute_rate, "compute"))
    errands = [transfer_step(transfer, demand.tasks, waves) for transfer in demand.errands]
    if demand.hand_over:
        errands.append(Step("hand over", demand.hand_over * waves, "request latency"))

    # The slowest step of a pipeline counts in full, and the others only while it fills and drains.
    slowest = max(stream, key=lambda step: step.seconds, default=None)
    shares = [(step.bound, step.seconds / (1 if step is slowest else demand.pieces)) for step in stream]
    if demand.shares_cores:
        busy = [("total bandwidth", each.bytes / each.channel.total_bandwidth) for each in demand.stream]
        busy.append(("compute", demand.work / workers.cores / workers.compute_rate))
        shares = max(shares, busy, key=lambda parts: sum(seconds for _, seconds in parts))
    by_bound: dict[str, float] = {}
    for bound, seconds in [*shares, *((step.bound, step.seconds) for step in errands)]:
        by_bound[bound] = by_bound.get(bound, 0) + seconds
    transfers = demand.stream + demand.errands
    return PhaseForecast(
        name=demand.name,
        seconds=sum(by_bound.values()),
        bound=max(by_bound, key=by_bound.__getitem__),
        waves=waves,
        reads=sum(transfer.requests for transfer in transfers if not transfer.writes),
        writes=sum(transfer.requests for transfer in transfers if transfer.writes),
        steps=(*stream, *errands),
    )
