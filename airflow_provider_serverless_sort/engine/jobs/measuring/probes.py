"""What a worker does while a store is measured. All the workers of a round follow one timetable."""

import itertools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...batch import Spans
from ...errors import NotFound
from ...execution import Context
from ...memory import MB, MemoryBudget
from ...shuffle.window import stable_order
from ...storage import join

#: The share of an interval that is left idle after it, for late requests to end.
GAP = 0.25
SMALL_BYTES = 16

_LARGEST_TRANSFER, _SMALLEST_TRANSFER = 32 * MB, MB // 16
_KEYS = 2**16
_KEY_BYTES = 10
_LONGEST_SLEEP = 0.2


class Operation(NamedTuple):
    """In Unix time. `amount` is in bytes, requests or keys."""

    start: float
    end: float
    amount: int


class Probes(NamedTuple):
    """One worker's operations in each interval, in the order of the timetable."""

    small_writes: list[Operation]
    small_reads: list[Operation]
    writes: list[Operation]
    reads: list[Operation]
    sorts: list[Operation]


@dataclass(frozen=True)
class Load:
    """How hard each worker pushes in one direction."""

    #: Small requests under way at once.
    in_flight: int
    #: The size of the first transfer. Later ones follow the speed that it met.
    first_transfer: int


@dataclass(frozen=True)
class Round:
    workers: int
    #: Seconds for each probe.
    interval: float
    write: Load
    read: Load
    #: The most that one worker may move in each direction, in bulk and as small requests.
    bytes: int
    requests: int
    #: Seconds between looks at whether the others are there, and until the round starts without them.
    poll: float
    patience: float


@dataclass(frozen=True)
class Trace:
    #: When the worker was ready.
    arrived: float
    #: None if it came too late for the round.
    probes: Probes | None


def probe_task(context: Context, round: Round, number: int) -> Trace:
    """Waits for the round's other workers, then times each of the five `Probes` for one interval."""
    random = np.random.default_rng(number)
    keys = Spans.packed(
        random.integers(0, 256, _KEYS * _KEY_BYTES, np.uint8), np.arange(_KEYS + 1) * _KEY_BYTES
    )
    stable_order(keys.cut(0, 2))
    arrived = time.time()
    largest = min(_LARGEST_TRANSFER, MemoryBudget(context.memory).probe, round.bytes)
    buffer = np.resize(keys.data, largest).data
    alone = round.workers == 1
    begin = time.time() if alone else _meet(context, round, number)
    if not alone and time.time() > begin + round.interval * GAP:
        return Trace(arrived, None)
    starts = (begin + round.interval * (1 + GAP) * turn for turn in itertools.count())

    def next_interval() -> float:
        start = next(starts)
        _sleep_until(context, start)
        return start + round.interval

    store = context.store
    names = itertools.count()
    objects: dict[int, str] = {}
    small = join(context.folder, "small-0")

    def write_small() -> None:
        store.write(join(context.folder, f"small-{next(names)}"), buffer[:SMALL_BYTES])

    def write(size: int) -> None:
        path = join(context.folder, f"large-{next(names)}")
        store.write(path, buffer[:size])
        # Freed pages serve the next write. In a virtual machine, a page's first use is ten times slower.
        if objects.setdefault(size, path) != path and store.is_file_system:
            store.delete([path])

    def read(size: int) -> None:
        store.read_into(objects[max(objects)], 0, buffer[:size])

    probes = Probes(
        _repeat(write_small, 1, round.write.in_flight, round.requests, next_interval()),
        _repeat(lambda: store.read(small, 0, 1), 1, round.read.in_flight, round.requests, next_interval()),
        _transfer(write, round.write.first_transfer, largest, round.bytes, next_interval()),
        _transfer(read, round.read.first_transfer, max(objects), round.bytes, next_interval()),
        _repeat(lambda: stable_order(keys), _KEYS, 1, round.requests, next_interval()),
    )
    return Trace(arrived, probes)


def _meet(context: Context, round: Round, number: int) -> float:
    """Returns the round's start, which worker 0 writes once all have arrived, or 0 if it never does."""
    store = context.store
    folder = join(context.job_folder, f"meeting-{round.workers}")
    signal = join(folder, "begin")
    deadline = time.time() + round.patience
    store.write(join(folder, "present", str(number)), b"")
    while time.time() < deadline + 2 * round.patience:
        try:
            return float(store.read(signal))
        except NotFound:
            pass
        if not number and (
            len(store.list(join(folder, "present"))) == round.workers or time.time() > deadline
        ):
            begin = time.time() + 3 * round.poll
            store.write(signal, str(begin).encode())
            return begin
        _sleep_until(context, time.time() + round.poll)
    return 0.0


def _sleep_until(context: Context, moment: float) -> None:
    while (left := moment - time.time()) > 0:
        context.progress(0)
        time.sleep(min(left, _LONGEST_SLEEP))


def _repeat(
    action: Callable[[], object], amount: int, in_flight: int, most: int, end: float
) -> list[Operation]:
    """Repeats `action` in `in_flight` threads, at least once each, until `end` or until `most` are done."""

    def thread(_: int) -> list[Operation]:
        done: list[Operation] = []
        while not done or (time.time() < end and len(done) < most // in_flight):
            start = time.time()
            action()
            done.append(Operation(start, time.time(), amount))
        return done

    with ThreadPoolExecutor(in_flight) as pool:
        return list(itertools.chain(*pool.map(thread, range(in_flight))))


def _transfer(move: Callable[[int], None], size: int, largest: int, most: int, end: float) -> list[Operation]:
    """Fills the time until `end` with as few transfers as it can, so that a limit on requests does not pass
    for one on bandwidth."""
    done: list[Operation] = []
    size = max(size, _SMALLEST_TRANSFER)
    while size := min(size, largest, most):
        start = time.time()
        move(size)
        done.append(Operation(start, now := time.time(), size))
        most -= size
        # Stopping well short of the last transfer's time spares a tail of tiny ones.
        share = (end - now) / max(now - start, 1e-6)
        size = int(size * min(share, 16)) if share > 0.2 else 0
    return done
