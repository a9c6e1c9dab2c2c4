"""`profile`: measure a store, keep the result for later sorts, and choose p for an input."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from ...environment import Environment
from ...errors import EmptyInput, UsageError
from ...execution import backend_limits
from ...model.demand import Workload
from ...model.prices import Prices, prices_for
from ...model.profiles import Budget, Profile, Shelf
from ...model.store_speeds import MB, Channel
from ...storage import find_inputs, normalise
from ...storage.paths import as_folder
from ..forecasting import Forecast, forecast
from .survey import survey

Path = str | os.PathLike[str]

_Count = Annotated[int, msgspec.Meta(ge=1)]


@dataclass(frozen=True)
class _Numbers:
    worker_memory: _Count
    max_workers: _Count | None
    seconds: Annotated[float, msgspec.Meta(gt=0, le=3600)]
    max_bytes: _Count | None
    max_age: Annotated[float, msgspec.Meta(ge=0)] | None


@dataclass(frozen=True)
class ProfileResult:
    profile: Profile
    #: None if it could not be saved.
    profile_path: str | None
    #: False if a saved profile was young enough.
    measured: bool
    seconds: float
    #: For `input_path`, if there is one.
    forecast: Forecast | None

    @property
    def optimal_p(self) -> int | None:
        return self.forecast.optimal_p if self.forecast else None

    def summary(self) -> dict[str, Any]:
        summary = {
            "profile": msgspec.json.decode(msgspec.json.encode(self.profile)),
            "profile_path": self.profile_path,
            "measured": self.measured,
            "seconds": round(self.seconds, 3),
        }
        if self.forecast:
            summary |= {"optimal_p": self.optimal_p, "forecast": self.forecast.summary()}
        return summary

    def __str__(self) -> str:
        key, store, workers = self.profile.key, self.profile.store, self.profile.workers

        def row(name: str, channel: Channel) -> str:
            return (
                f"  {name:<6}{channel.bandwidth / MB:14,.1f}{channel.total_bandwidth / MB:13,.1f}"
                f"{channel.request_rate:12,.0f}{channel.latency * 1000:12,.2f}"
            )

        lines = [
            f"{key.store} from workers of {key.worker_memory} MB on {key.backend}",
            "         MB/s a worker  MB/s in all  requests/s  latency ms",
            row("read", store.read),
            row("write", store.write),
            f"A worker starts in {workers.startup:.2f} s and sorts {workers.compute_rate:,.0f} keys/s.",
        ]
        if self.profile_path:
            lines.append(f"{'Saved as' if self.measured else 'Read from'} {self.profile_path}")
        return "\n".join([*lines, str(self.forecast)] if self.forecast else lines)


def profile(
    path: Path,
    *,
    input_path: Path | Sequence[Path] | None = None,
    worker_memory: int | str = 2048,
    max_workers: int | str | None = None,
    seconds: float | str = Budget.seconds,
    max_bytes: int | str | None = None,
    max_age: float | str | None = None,
    profile_path: Path | None = None,
    prices: Prices | Mapping[str, float] | None = None,
    job_id: str | None = None,
    environment: Environment | None = None,
) -> ProfileResult:
    """Measure the store that holds the folder `path`, unless its profile is at most `max_age` days old.

    The probes take about `seconds`, use up to `max_workers`, and write at most `max_bytes`, all of which is
    removed again. With `input_path`, the result also has the best p for sorting that through this store.
    """
    began, environment, folder = time.monotonic(), environment or Environment(), as_folder(normalise(path))
    given = _checked(_Numbers(worker_memory, max_workers, seconds, max_bytes, max_age))  # type: ignore[arg-type]
    limits = backend_limits(environment, given.worker_memory)
    prices_for(prices, remote_workers=limits.remote, remote_store=False)
    inputs = [] if input_path is None else find_inputs(input_path, environment.input_access)
    if input_path is not None and not inputs:
        raise EmptyInput(f"There are no files in {input_path} to choose p for.")

    shelf = Shelf.of(folder, environment.output_access, limits).within(
        profile_path, environment.output_access
    )
    saved = None if given.max_age is None else shelf.load(given.max_age)
    workers = min(limits.concurrency, given.max_workers or Budget.workers)
    budget = Budget(workers, given.seconds, given.max_bytes or Budget.bytes)
    found = saved or survey(folder, environment, given.worker_memory, budget, job_id)
    place = shelf.path if saved or shelf.try_to_save(found) else None

    prediction = None
    if inputs:
        prediction = forecast(
            Workload.of(inputs),
            inputs[0].path,
            folder,
            environment,
            worker_memory=given.worker_memory,
            max_workers=given.max_workers,
            prices=prices,
            profile_path=profile_path,
            profile=found,
        )
    return ProfileResult(found, place, not saved, time.monotonic() - began, prediction)


def _checked(numbers: _Numbers) -> _Numbers:
    """Templates give numbers as strings."""
    try:
        return msgspec.convert(vars(numbers), _Numbers, strict=False)
    except msgspec.ValidationError as error:
        expected, _, name = str(error).rstrip("`").partition(" - at `$.")
        raise UsageError(f"{name} cannot be {getattr(numbers, name)!r}. {expected}.") from None
