"""Measure a store with more and more workers, within a budget of time and bytes."""

import logging
import math
import time

from ...environment import Environment
from ...errors import UsageError
from ...execution import Job, Phase
from ...memory import MB
from ...model.profiles import GROWTH, VERSION, Level, Profile, ProfileBudget, ProfileKey, Throughput
from ...model.store_speeds import built_in_store, built_in_workers
from ...shuffle.geometry import PARALLEL_READS
from . import probes
from .fit import fit_store_speeds, fit_worker_speeds, level_of
from .probes import GAP, SMALL_BYTES, Load, Probes, Round, probe_task

log = logging.getLogger(__name__)

_WORKER_BYTES = 256 * MB
_WORKER_REQUESTS = 1000
#: Longer intervals tell no more.
_REMOTE_INTERVAL, _LOCAL_INTERVAL = 1.5, 0.15


def survey(
    folder: str,
    environment: Environment,
    worker_memory: int | None,
    budget: ProfileBudget,
    job_id: str | None = None,
) -> Profile:
    """Returns the profile of the store that holds `folder`. The probes' files are removed afterwards."""
    counts = [1] if environment.in_process else budget.levels
    share = min(_WORKER_BYTES, budget.bytes // sum(counts))
    if share < MB:
        raise UsageError(
            f"Measuring with {budget.workers} workers needs max_bytes={sum(counts) * MB} or more. "
            "Raise it, or lower max_workers."
        )
    levels: list[Level] = []
    with Job(
        environment,
        beside=None,
        scratch_path=folder,
        job_id=job_id,
        worker_memory=worker_memory,
        modules=[probes],
    ) as job:
        interval = budget.seconds / len(counts) / len(Probes._fields) / (1 + GAP)
        interval = min(interval, _REMOTE_INTERVAL if job.store.slow_requests else _LOCAL_INTERVAL)
        spent = 0.0
        for count in counts:
            began = time.monotonic()
            level = _measure(job, count, interval, share, levels)
            if not level:
                break
            spent += time.monotonic() - began - level.startup
            levels.append(level)
            # The back end has no more workers to give, or the store is too slow for the timetable.
            if level.workers < count or spent > budget.seconds:
                break
    limits = job.limits
    return Profile(
        version=VERSION,
        key=ProfileKey.of(folder, environment.output_access, limits),
        measured_at=time.time(),
        store=fit_store_speeds(levels, built_in_store(job.store.slow_requests, limits.cores)),
        workers=fit_worker_speeds(levels, built_in_workers(limits, job.store.slow_requests), limits.remote),
        levels=tuple(levels),
    )


def _measure(job: Job, workers: int, interval: float, share: int, levels: list[Level]) -> Level | None:
    """Runs one round. Returns None if every worker came too late for it, which a lone one never does."""

    def load(series: list[Throughput]) -> Load:
        """Asks for far more than the last level got, yet little enough to end on time if it gets no more."""
        if not series:
            return Load(1, 0)
        in_flight = GROWTH**2 * series[-1].request_rate * series[0].latency
        in_flight = min(math.ceil(in_flight / workers), PARALLEL_READS) if job.store.slow_requests else 1
        return Load(in_flight, int(series[-1].total_bandwidth / workers * interval))

    # The store takes at least this, so that neither control traffic nor polling disturbs the measurement.
    rate = min(levels[-1].read.request_rate, levels[-1].write.request_rate) if levels else math.inf
    job.set_limits(workers=workers, request_rate=rate if levels else None)
    round = Round(
        workers=workers,
        interval=interval,
        write=load([level.write for level in levels]),
        read=load([level.read for level in levels]),
        bytes=share - SMALL_BYTES * _WORKER_REQUESTS,
        requests=_WORKER_REQUESTS,
        poll=max(interval / 10, min(2 * workers / rate, 1.0)),
        patience=min(120, job.limits.call_seconds / 4),
    )
    launched = time.time()
    traces = job.run(Phase(f"profile-{workers}", probe_task, round, range(workers)))
    present = [trace.probes for trace in traces if trace.probes]
    if not present:
        return None
    startup = max(trace.arrived for trace in traces if trace.probes) - launched
    level = level_of(present, round.read.in_flight, round.write.in_flight, max(startup, 0))
    log.info("Measured the store with %d workers.", level.workers)
    return level
