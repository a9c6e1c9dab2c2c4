"""Which attempts deserve a backup: Primula's rule, with thresholds that scale with the phase."""

import math
from collections.abc import Sequence
from typing import NamedTuple

_PERCENTILE = 0.2
_BUDGET_SHARE = 0.1
_BUDGET = 10
#: A straggler works at under this share of the median rate.
_SLOW = 0.5
#: Or, before there are rates, moves under this share of the median bytes a second.
_STALLED = 0.1
#: Progress comes in steps, so an attempt must look slow for this share of a usual task, and this many
#: seconds, before it is believed.
_PATIENCE_SHARE = 0.05
_PATIENCE_SECONDS = 1.0


class Score(NamedTuple):
    """A running attempt: `progress`, from 0 to 1, took it `seconds`, not counting waits."""

    progress: float
    seconds: float
    #: Bytes read and written so far.
    moved: int = 0
    #: Seconds since its progress last grew.
    still: float = 0.0

    @property
    def speed(self) -> float:
        return self.moved / self.seconds

    @property
    def rate(self) -> float:
        return self.progress / self.seconds

    @property
    def time_left(self) -> float:
        """An attempt that stands still, as on its last write, may do so for as long again."""
        if not self.progress:
            return math.inf
        return max(self.still, (1 - self.progress) * self.seconds / self.progress)


class Straggler(NamedTuple):
    position: int
    #: For how many more seconds of its work it must stay one before it gets a backup.
    patience: float


def budget(tasks: int) -> int:
    return max(1, min(_BUDGET, int(_BUDGET_SHARE * tasks)))


def stragglers(running: Sequence[Score], finished_rates: Sequence[float], delay: float) -> list[Straggler]:
    """The attempts that a backup starting in `delay` seconds would beat, the one with most time left first.

    Primula ranks progress. Ranking the rate of progress is the same when all tasks start together, and is
    also right when they run in waves. Finished attempts count, so that the last task has peers.
    """
    rates = [*finished_rates, *(score.rate for score in running)]
    if len(rates) < 2 or not running:
        return []
    percentile, usual = _percentile_and_median(rates)
    if not usual:
        return _stalled(running)
    _, usual_speed = _percentile_and_median([score.speed for score in running])
    slow = [
        position
        for position, score in enumerate(running)
        if score.rate <= percentile
        and score.rate < _SLOW * usual
        and score.time_left > delay + 1 / usual
        # One that started later than the rest may be busily fetching its first input.
        and (score.progress or score.speed <= _SLOW * usual_speed or score.seconds > 2 / usual)
    ]
    slow.sort(key=lambda position: (running[position].time_left, running[position].seconds), reverse=True)
    return [Straggler(position, max(_PATIENCE_SECONDS, _PATIENCE_SHARE / usual)) for position in slow]


def _stalled(running: Sequence[Score]) -> list[Straggler]:
    """While most tasks are still fetching their first input, only their traffic tells them apart."""
    percentile, usual = _percentile_and_median([score.speed for score in running])
    return [
        Straggler(position, 2 * _PATIENCE_SECONDS)
        for position, score in enumerate(running)
        if not score.progress and score.speed <= percentile and score.speed < _STALLED * usual
    ]


def _percentile_and_median(values: Sequence[float]) -> tuple[float, float]:
    ranked = sorted(values)
    return ranked[math.ceil(_PERCENTILE * len(ranked)) - 1], ranked[len(ranked) // 2]
