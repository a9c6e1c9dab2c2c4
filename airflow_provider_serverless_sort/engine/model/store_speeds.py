"""How fast stores and workers are: the model's constants, and those used until they are measured."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from ..execution import Limits
from ..memory import MB

Rate = Annotated[float, Meta(ge=1e-3)]
Seconds = Annotated[float, Meta(ge=0)]


@dataclass(frozen=True)
class Direction:
    """One direction of a store: its reads or its writes."""

    #: Bytes a second for one worker.
    bandwidth: Rate
    #: Bytes a second for all workers together.
    total_bandwidth: Rate
    #: Small requests a second for all workers together.
    request_rate: Rate
    #: What one small request takes on an idle store.
    latency: Seconds


@dataclass(frozen=True)
class StoreSpeeds:
    read: Direction
    write: Direction

    @property
    def request_rate(self) -> float:
        return min(self.read.request_rate, self.write.request_rate)


@dataclass(frozen=True)
class WorkerSpeeds:
    #: Seconds until the first worker of a job runs a task.
    startup: Seconds
    #: What each further worker adds to that.
    startup_each: Seconds
    #: Random 10-byte keys that one worker sorts in a second.
    compute_rate: Rate
    #: How many workers can compute at that rate at once.
    cores: Rate


#: One core of an AMD EPYC (Zen 5).
_COMPUTE_RATE = 20e6


def built_in_store(remote: bool, cores: int) -> StoreSpeeds:
    """A typical object store with S3's request rates, or a disk whose I/O is a copy to the page cache."""
    if remote:
        return StoreSpeeds(
            read=Direction(80 * MB, 12_000 * MB, 5500, 0.03),
            write=Direction(60 * MB, 12_000 * MB, 3500, 0.05),
        )
    return StoreSpeeds(
        read=Direction(15_000 * MB, 15_000 * MB * cores, 100_000 * cores, 1e-5),
        write=Direction(4000 * MB, 4000 * MB * cores, 10_000 * cores, 1e-4),
    )


def built_in_workers(limits: Limits, remote_store: bool) -> WorkerSpeeds:
    """Cloud functions that each bring a slower core, or processes that share this machine's cores."""
    if limits.remote:
        return WorkerSpeeds(5.0, 0.01, _COMPUTE_RATE / 3, limits.concurrency)
    # A worker on an object store has an SDK to import.
    own = 0.15 if remote_store else 0.02
    return WorkerSpeeds(0.28 + own, own / limits.cores, _COMPUTE_RATE, limits.cores)
