"""A progress bar on standard error."""

import time
from typing import Any, Self

from ..engine.environment import Progress

#: A job that ends sooner shows no bar, and does not pay for importing one.
_QUIET_SECONDS = 0.3


class ProgressBar:
    def __init__(self) -> None:
        self._due = time.monotonic() + _QUIET_SECONDS
        self._bar: Any = None

    def show(self, progress: Progress) -> None:
        if time.monotonic() < self._due:
            return
        label = f"{progress.phase} {progress.done}/{progress.total}"
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(
                desc=label, total=1, miniters=0, leave=False, bar_format="{l_bar}{bar}| {elapsed}"
            )
        self._bar.set_description_str(label, refresh=False)
        self._bar.update(min(progress.fraction, 1) - self._bar.n)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
