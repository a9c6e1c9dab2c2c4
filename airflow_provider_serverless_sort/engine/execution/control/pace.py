"""How often control messages go, and how long a silence may last."""

import math

from msgspec import Struct

#: Requests a second, for a store that nobody has measured.
ASSUMED_REQUEST_RATE = 1000.0

# Shares of the store's request rate. What is left of a tenth pays for handing tasks over.
_WORKERS_SHARE = 0.05
_COORDINATOR_SHARE = 0.02
_KEYS_PER_LISTING = 1000


class Pace(Struct, frozen=True):
    """Intervals in seconds."""

    #: Whether workers are on other machines, where they can be neither woken nor killed.
    remote: bool
    #: A busy worker writes its status and reads the assignments this often.
    heartbeat: float
    #: A worker that waits for an assignment or a message reads the assignments at least this often.
    poll: float
    #: The coordinator lists the statuses this often.
    tick: float
    #: It writes the assignments at least this often.
    renewal: float
    #: A worker ends once the assignments have not changed for this long.
    lease: float
    #: A worker that has not been heard for this long is lost.
    silence: float
    #: So is one that has not started by now,
    start: float
    #: or that has not stopped an attempt this long after it was told to.
    stop: float

    def next_heartbeat(self, waiting: bool) -> float:
        """A waiting worker has little to say, so it spends its requests on listening."""
        return self.heartbeat * 2 if waiting else self.heartbeat

    def next_poll(self, waited: float | None) -> float:
        """The answer to a report usually comes at once, so a wait starts with quick looks that slow down."""
        if not self.remote:
            return self.heartbeat * 4
        return self.heartbeat if waited is None else min(self.poll, max(2 * self.tick, 2 * waited))

    def requests_a_second(self, workers: int) -> float:
        """The control traffic while this many workers are busy."""
        each = 2 / self.heartbeat + 1 / self.next_poll(None)
        return workers * each + _listings(workers) / self.tick + 1 / self.renewal


def _listings(workers: int) -> int:
    return max(1, math.ceil(workers / _KEYS_PER_LISTING))


def pace_for(workers: int, request_rate: float | None, remote: bool) -> Pace:
    """Stretches every interval until control traffic is under a tenth of the store's request rate."""
    rate = request_rate or ASSUMED_REQUEST_RATE
    # A heartbeat is three requests: the worker's write, the coordinator's read of it, and a poll.
    affordable = 3 * workers / (_WORKERS_SHARE * rate)
    heartbeat = max(1.0 if remote else 0.5, affordable)
    tick = max(0.1 if remote else 0.25, (_listings(workers) + 1) / (_COORDINATOR_SHARE * rate))
    renewal = max(5.0, tick)
    return Pace(
        remote=remote,
        heartbeat=heartbeat,
        poll=max(0.2, affordable / 2),
        tick=tick,
        renewal=renewal,
        lease=max(40.0, 6 * renewal),
        silence=max(30.0, 5 * heartbeat + 2 * tick),
        start=300.0 if remote else 60.0,
        stop=30.0 + 2 * heartbeat if remote else 2.0,
    )
