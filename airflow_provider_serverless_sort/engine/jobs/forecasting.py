"""Choose p for a sort, and say what it will take."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from ..environment import Environment
from ..errors import JobFailed, StorageError, UsageError
from ..execution import Limits, backend_limits
from ..model.choice import Prediction, best_p, candidates, fits_a_call, predict
from ..model.demand import Place, Setting, Workload
from ..model.equations import PhaseForecast
from ..model.prices import Prices, prices_for
from ..model.profiles import Budget, Profile, Shelf
from ..model.store_speeds import MB, StoreFigures, built_in_store, built_in_workers
from ..storage import Access, is_remote, normalise, open_store, parent

log = logging.getLogger(__name__)

BUILT_IN = "built-in"

#: The requests a second of a poor store, about what Primula measured on IBM COS.
_POOR_RATE = 350
#: The most that a sort spends on measuring its store first.
_FIRST = Budget()
_CURVE_POINTS = 100


@dataclass(frozen=True)
class Forecast:
    #: The model's choice, whatever the user asked for.
    optimal_p: int
    #: The number of mappers that the other figures are for: the user's, or else `optimal_p`.
    workers: int
    #: Whether they are for a run in the calling process.
    inline: bool
    seconds: float
    cost: float
    #: Of all phases, and `control_requests`.
    requests: int
    control_requests: int
    #: The requests a second that the scratch store can take, which paces control traffic.
    request_rate: float
    phases: tuple[PhaseForecast, ...]
    #: Predicted seconds by p.
    curve: tuple[tuple[int, float], ...]
    #: Where the figures come from: "built-in", or the path of a profile.
    source: str
    prices: Prices

    def summary(self) -> dict[str, Any]:
        return msgspec.json.decode(msgspec.json.encode(self), type=dict[str, Any])

    def __str__(self) -> str:
        asked = "" if self.workers == self.optimal_p else f" With {self.workers}, as asked:"
        lines = [
            f"The best p is {self.optimal_p} (figures: {self.source}).{asked}",
            f"About {self.seconds:,.1f} s, {self.requests:,} requests and a cost of {self.cost:,.4f}.",
        ]
        for phase in self.phases:
            waves = f", in {phase.waves} waves" if phase.waves > 1 else ""
            lines.append(
                f"  {phase.name:<7}{phase.seconds:8,.1f} s{phase.reads + phase.writes:10,} requests"
                f"  bound by {phase.bound}{waves}"
            )
        return "\n".join(lines)


def forecast(
    workload: Workload,
    input_path: str,
    scratch_path: str,
    environment: Environment,
    *,
    worker_memory: int | None = None,
    granularity: float = 64,
    max_workers: int | None = None,
    workers: int | None = None,
    reducers: int | None = None,
    prices: Prices | Mapping[str, float] | None = None,
    profile_path: str | os.PathLike[str] | None = None,
    may_profile: bool = True,
    profile: Profile | None = None,
) -> Forecast:
    """Predict a sort with `workers` mappers and `reducers` reducers, by default the best number of each.

    `scratch_path` is the scratch folder, or an output file beside it. The figures are those of `profile`, or
    of a saved one, or are measured now if that will repay, or are built in.
    """
    input_path, scratch_path = normalise(input_path), normalise(scratch_path)
    limits, remote = backend_limits(environment, worker_memory), is_remote(scratch_path)
    prices = prices_for(prices, remote_workers=limits.remote, remote_store=remote)
    setting = Setting(
        workload=workload,
        input=_unmeasured(input_path, environment.input_access, limits),
        scratch=_unmeasured(scratch_path, environment.output_access, limits),
        workers=built_in_workers(limits, remote),
        limits=limits,
        slots=min(limits.concurrency, max_workers or limits.concurrency),
        chunk=max(1, int(granularity * MB)),
    )
    shelf, input_shelf = (
        Shelf.of(path, access, limits).within(profile_path, environment.output_access)
        for path, access in [
            (scratch_path, environment.output_access),
            (input_path, environment.input_access),
        ]
    )
    profile = profile or shelf.load()
    if not profile and may_profile and not (workers and reducers) and (budget := _worthwhile(setting)):
        profile = _profile_first(scratch_path, environment, worker_memory, budget, shelf)
    if profile:
        setting = replace(
            setting, scratch=replace(setting.scratch, figures=profile.store), workers=profile.workers
        )
    of_input = profile if input_shelf.key == shelf.key else input_shelf.load()
    if of_input:
        setting = replace(setting, input=replace(setting.input, figures=of_input.store))
    return forecast_for(setting, prices, shelf.path if profile else BUILT_IN, workers, reducers)


def forecast_for(
    setting: Setting, prices: Prices, source: str, mappers: int | None = None, reducers: int | None = None
) -> Forecast:
    """The pure part of `forecast`."""
    found = candidates(setting)
    best = best_p(setting, found)
    chosen = predict(setting, mappers or best, reducers or mappers or best)
    if not fits_a_call(setting, chosen):
        log.warning(
            "A task may take %.0f s, and a call has only %.0f s. Raise worker_memory or the back end's "
            "runtime_timeout, or lower max_workers so that each worker gets more of the store.",
            chosen.longest_task,
            setting.limits.call_seconds,
        )
    control = chosen.control_requests
    # Of a heartbeat's three requests, one is a write.
    reads = sum(phase.reads for phase in chosen.phases) + control - control // 3
    writes = sum(phase.writes for phase in chosen.phases) + control // 3
    billed = chosen.calls * chosen.working_seconds
    return Forecast(
        optimal_p=best,
        workers=mappers or best,
        inline=not chosen.calls,
        seconds=chosen.seconds,
        cost=prices.cost(billed, setting.limits.billed_memory, reads, writes),
        requests=reads + writes,
        control_requests=control,
        request_rate=setting.scratch.figures.request_rate,
        phases=chosen.phases,
        curve=_curve(found, best),
        source=source,
        prices=prices,
    )


def _unmeasured(path: str, access: Access, limits: Limits) -> Place:
    store = open_store(path, access)
    return Place(
        built_in_store(store.remote, limits.cores), store.remote, store.concurrency if store.remote else 1
    )


def _curve(found: dict[int, Prediction], best: int) -> tuple[tuple[int, float], ...]:
    """Enough points to draw, closer together at small p, where the curve bends."""
    counts = list(found)
    ranks = {round(len(counts) ** (point / _CURVE_POINTS)) for point in range(_CURVE_POINTS + 1)}
    return tuple((p, found[p].seconds) for p in sorted({best, *(counts[rank - 1] for rank in ranks)}))


def _worthwhile(setting: Setting) -> Budget | None:
    """What to spend on measuring first, if guessing would lose more time than that on a poor store."""
    if not setting.scratch.remote:
        return None
    guess = best_p(setting, candidates(setting))
    workers = min(setting.slots, 2 * guess, _FIRST.workers)
    budget = replace(_FIRST, workers=workers, bytes=min(setting.workload.bytes // 2, _FIRST.bytes))
    takes = budget.seconds + len(budget.levels) * setting.workers.startup
    typical = setting.scratch.figures
    figures = StoreFigures(
        *(replace(each, request_rate=_POOR_RATE) for each in (typical.read, typical.write))
    )
    poor = replace(setting, scratch=replace(setting.scratch, figures=figures))
    found = candidates(poor)
    loss = predict(poor, guess, guess).seconds - found[best_p(poor, found)].seconds
    return budget if loss > takes else None


def _profile_first(
    scratch_path: str, environment: Environment, worker_memory: int | None, budget: Budget, shelf: Shelf
) -> Profile | None:
    from .profile.survey import survey

    log.info("This store has no recent profile, so it is measured first.")
    folder = scratch_path if scratch_path.endswith("/") else parent(scratch_path)
    try:
        profile = survey(folder, environment, worker_memory, budget)
    except (JobFailed, StorageError, UsageError) as error:
        log.warning("Could not measure the store, so built-in figures are used: %s", error)
        return None
    shelf.try_to_save(profile)
    return profile
