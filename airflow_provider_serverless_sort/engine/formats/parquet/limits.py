"""Holding the readers of Parquet to `worker_memory`, and saying which value would do."""

import contextlib
from collections.abc import Callable, Iterator

from .budget import ParquetBudget
from .reading import TooLarge

#: A refusal allows for row groups that are this much heavier than the one that caused it.
_MARGIN = 1.25


@contextlib.contextmanager
def naming_memory(budget: ParquetBudget, share: Callable[[ParquetBudget], int]) -> Iterator[None]:
    """Turns `TooLarge` into an error that names a `worker_memory` whose `share` is large enough."""
    try:
        yield
    except TooLarge as error:
        needed, row = _MARGIN * error.needed, _MARGIN * error.long_row
        raise budget.refusal(
            str(error), lambda one: share(one) >= needed and one.longest_row >= row
        ) from None
