"""A whole sort's time for each p, and the best of them."""

from dataclasses import dataclass, replace

from ..memory import MB
from .demand import Scenario, SortDemand
from .equations import PhaseForecast, phase_forecast

#: A task should fit a call with this much to spare, since calls are reused and run at uneven speeds.
_TIMEOUT_MARGIN = 2
#: A cloud back end is not asked for workers if the calling process is quicker, up to this size.
_LARGEST_INLINE = 256 * MB
_MOST_TASKS = 10_000
_ON_WORKERS = ("map", "reduce", "join")


@dataclass(frozen=True)
class Prediction:
    phases: tuple[PhaseForecast, ...]
    #: How many workers run at once; none if the calling process does it all.
    calls: int
    control_requests: int

    @property
    def seconds(self) -> float:
        return sum(phase.seconds for phase in self.phases)

    @property
    def working_seconds(self) -> float:
        return sum(phase.seconds for phase in self.phases if phase.name in _ON_WORKERS)

    @property
    def longest_task(self) -> float:
        return max(phase.seconds / phase.waves for phase in self.phases if phase.name in _ON_WORKERS)


def predict(scenario: Scenario, mappers: int, reducers: int) -> Prediction:
    small = scenario.workload.bytes <= _LARGEST_INLINE
    inline = mappers == reducers == 1 and (small or not scenario.limits.remote)
    calls = 0 if inline else min(max(mappers, reducers), scenario.slots)
    demand = SortDemand(scenario, mappers, reducers, calls)
    demands = demand.sample(), demand.map(), demand.reduce(), demand.join(), demand.commit()
    phases = [phase_forecast(each, scenario.workers, scenario.slots) for each in demands if each]
    if inline:
        return Prediction(tuple(phases), 0, 0)
    # Workers start while the coordinator reads its samples.
    startup = scenario.workers.startup + scenario.workers.startup_each * (calls - 1)
    reading = next(step.seconds for step in phases[0].steps if step.name == "read samples")
    phases.insert(1, PhaseForecast("start", max(0, startup - reading), "worker start-up"))
    prediction = Prediction(tuple(phases), calls, 0)
    heartbeats = demand.heartbeats * prediction.seconds
    return replace(prediction, control_requests=round(heartbeats))


def candidates(scenario: Scenario) -> dict[int, Prediction]:
    """Every p that the concurrency limit allows, and further waves for as long as tasks would time out."""
    most = min(scenario.slots, max(1, scenario.workload.bytes // MB))
    # On this machine's own disk nothing waits, so workers beyond its cores only take turns.
    if not (scenario.limits.remote or scenario.scratch.remote or scenario.input.remote):
        most = min(most, scenario.limits.cores)
    found = {p: predict(scenario, p, p) for p in range(1, most + 1)}
    p = most
    while not any(fits_a_call(scenario, each) for each in found.values()) and p + most <= _MOST_TASKS:
        p += most * max(1, p // most // 8)
        found[p] = predict(scenario, p, p)
    return found


def fits_a_call(scenario: Scenario, prediction: Prediction) -> bool:
    return prediction.longest_task * _TIMEOUT_MARGIN <= scenario.limits.call_seconds


def best_p(scenario: Scenario, found: dict[int, Prediction]) -> int:
    """The fastest p whose tasks fit a call, or if none does, the one with the shortest tasks."""
    if allowed := [p for p, prediction in found.items() if fits_a_call(scenario, prediction)]:
        return min(allowed, key=lambda p: found[p].seconds)
    return min(found, key=lambda p: found[p].longest_task)
