"""Clean-up that cannot wait for the caller's thread, which may be in a slow request or between retries.

Airflow 3.1 to 3.3 kill a task 5 seconds after they ask it to stop.
"""

import logging
import threading
from collections.abc import Callable

from ..errors import SortError

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05


class UrgentCleanUp:
    """Runs `action` at most once, in a thread of its own: when `cancel` is set, or the work has failed."""

    def __init__(self, cancel: threading.Event, action: Callable[[], None]) -> None:
        self._cancel = cancel
        self._action = action
        self._failed = False
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="serverless-sort-cancel", daemon=True)
        self._thread.start()

    def end(self, failed: bool) -> None:
        """Stops watching. Returns once the action is over, if it was due."""
        self._failed = failed
        self._ended.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._ended.wait(_POLL_SECONDS):
            if self._cancel.is_set():
                self._act()
                return
        if self._failed:
            self._act()

    def _act(self) -> None:
        try:
            self._action()
        except SortError as error:
            log.warning("Could not clean up at once: %s", error)
