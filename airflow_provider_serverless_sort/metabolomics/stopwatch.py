"""The time that each stage of a job took."""

import time


class Stopwatch:
    def __init__(self) -> None:
        self.laps: dict[str, float] = {}
        self._last = time.monotonic()

    def lap(self, stage: str) -> None:
        """Ends a stage, which began when the one before it ended."""
        now = time.monotonic()
        self.laps[stage] = now - self._last
        self._last = now
