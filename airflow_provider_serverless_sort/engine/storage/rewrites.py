"""Spaces out writes to one key, for stores that limit them: R2 allows one a second, and COS advises few.

A job rewrites its assignments and each worker's status up to ten times a second. Waiting costs time, so a key
is slowed only once the store has refused a quick rewrite of it twice running.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

#: Seconds from one write of a slowed key to the next.
INTERVAL = 1.0

#: One refusal may be chance.
_REFUSALS = 2
_FORGET_SECONDS = 30.0


@dataclass
class _History:
    written_at: float
    #: Since that write.
    refusals: int = 0
    is_slowed: bool = False


class RewriteLimiter:
    def __init__(self, refusal: type[Exception]) -> None:
        self._refusal = refusal
        #: By key, from the least recently written.
        self._recent: OrderedDict[str, _History] = OrderedDict()
        self._lock = threading.Lock()

    @contextmanager
    def writing(self, key: str) -> Iterator[None]:
        """Wraps one request, and waits first if the key is slowed."""
        history = self._recent.get(key)
        if history and history.is_slowed:
            time.sleep(max(0.0, history.written_at + INTERVAL - time.monotonic()))
        try:
            yield
        except self._refusal:
            if history and time.monotonic() < history.written_at + INTERVAL:
                history.refusals += 1
                history.is_slowed |= history.refusals >= _REFUSALS
            raise
        now = time.monotonic()
        with self._lock:
            self._recent[key] = _History(now, is_slowed=bool(history and history.is_slowed))
            self._recent.move_to_end(key)
            while next(iter(self._recent.values())).written_at < now - _FORGET_SECONDS:
                self._recent.popitem(last=False)
