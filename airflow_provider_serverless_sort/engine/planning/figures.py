"""How fast stores and workers are: the model's constants, and those used until they are measured."""

import math
from dataclasses import dataclass

MB = 2**20


@dataclass(frozen=True)
class Channel:
    """One direction of a store: its reads or its writes."""

    #: Bytes a second for one worker.
    bandwidth: float
    #: Bytes a second for all workers together.
    total_bandwidth: float
    #: Small requests a second for all workers together.
    request_rate: float
    #: Seconds that one small request takes on an idle store.
    latency: float


@dataclass(frozen=True)
class StoreFigures:
    read: Channel
    write: Channel

    @property
    def request_rate(self) -> float:
        return min(self.read.request_rate, self.write.request_rate)


@dataclass(frozen=True)
class WorkerFigures:
    #: Seconds until the first worker of a job runs a task.
    startup: float
    #: Seconds that each further worker adds to that.
    startup_each: float
    #: Bytes of 100-byte records that one worker sorts in a second.
    compute_rate: float
    #: How many workers can compute at that rate at once.
    cores: float


def built_in_store(remote: bool, cores: float) -> StoreFigures:
    """A typical object store, or a disk whose files fit the page cache, so that I/O is a copy."""
    if remote:
        return StoreFigures(
            read=Channel(80 * MB, 12_000 * MB, 5500, 0.03),
            write=Channel(60 * MB, 12_000 * MB, 3500, 0.05),
        )
    return StoreFigures(
        read=Channel(6000 * MB, 6000 * MB * cores, 100_000 * cores, 1e-5),
        write=Channel(2500 * MB, 2500 * MB * cores, 10_000 * cores, 1e-4),
    )


def built_in_workers(remote: bool, cores: float) -> WorkerFigures:
    """Cloud functions, which each bring a core, or processes that share this machine's `cores`."""
    if remote:
        return WorkerFigures(startup=5.0, startup_each=0.01, compute_rate=500 * MB, cores=math.inf)
    return WorkerFigures(startup=0.45, startup_each=0.05 / cores, compute_rate=1400 * MB, cores=cores)
