"""Choose p for a sort, and say what it will take."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from ..environment import Environment
from ..execution import backend_limits
from ..storage import open_store
from .demand import Setting, Workload, sort_demand
from .figures import MB, built_in_store, built_in_workers
from .model import PhaseForecast, phase_forecast, startup_forecast
from .prices import Prices, prices_for


@dataclass(frozen=True)
class Forecast:
    #: The model's choice, whatever the user asked for.
    optimal_p: int
    #: The number of mappers that the other figures are for: the user's, or else `optimal_p`.
    workers: int
    seconds: float
    cost: float
    requests: int
    #: The requests a second that the scratch store can take, which paces control traffic.
    request_rate: float
    phases: tuple[PhaseForecast, ...]
    #: Predicted seconds by p.
    curve: tuple[tuple[int, float], ...]
    #: Where the figures come from: "built-in", or the path of a profile.
    source: str
    prices: Prices

    def summary(self) -> dict[str, Any]:
        return asdict(self)


def forecast(
    workload: Workload,
    input_path: str,
    scratch_path: str,
    environment: Environment,
    *,
    worker_memory: int = 2048,
    granularity: float = 64,
    max_workers: int | None = None,
    workers: int | None = None,
    reducers: int | None = None,
    prices: Prices | Mapping[str, float] | None = None,
    profile_path: str | None = None,
    may_profile: bool = True,
) -> Forecast:
    """Predict a sort with `workers` mappers and `reducers` reducers, by default the best number of each."""
    limits = backend_limits(environment, worker_memory)
    source = open_store(input_path, environment.input_access)
    scratch = open_store(scratch_path, environment.output_access)
    cores = len(os.sched_getaffinity(0))
    figures = built_in_workers(limits.remote, cores)
    setting = Setting(
        workload,
        built_in_store(source.remote, cores),
        built_in_store(scratch.remote, cores),
        scratch.remote,
        worker_memory * MB,
        int(granularity * MB),
    )
    slots = min(limits.concurrency, max_workers or limits.concurrency)

    def phases(mappers: int, reducers: int) -> tuple[PhaseForecast, ...]:
        count = min(max(mappers, reducers), slots)
        start = [startup_forecast(figures, count)] if mappers * reducers > 1 else []
        return (*start, *(phase_forecast(d, figures, slots) for d in sort_demand(setting, mappers, reducers)))

    most = max(1, min(slots, workload.bytes // MB))
    curve = tuple((p, sum(phase.seconds for phase in phases(p, p))) for p in range(1, most + 1))
    best = min(curve, key=lambda point: point[1])[0]
    chosen = phases(workers or best, reducers or workers or best)
    seconds = sum(phase.seconds for phase in chosen)
    reads, writes = sum(phase.reads for phase in chosen), sum(phase.writes for phase in chosen)
    prices = prices_for(prices, remote_workers=limits.remote, remote_store=scratch.remote)
    cost = prices.cost(seconds * min(workers or best, slots), worker_memory, reads, writes)
    rate = setting.scratch.request_rate
    return Forecast(
        best, workers or best, seconds, cost, reads + writes, rate, chosen, curve, "built-in", prices
    )
