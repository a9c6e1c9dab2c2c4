"""What workers and requests cost."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace

from ..errors import UsageError


@dataclass(frozen=True)
class Prices:
    """In any one currency. The defaults are US dollars: AWS Lambda's and S3 Standard's list prices."""

    gb_second: float = 0.0000166667
    thousand_reads: float = 0.0004
    thousand_writes: float = 0.005

    def __post_init__(self) -> None:
        for name, given in asdict(self).items():
            try:
                price = float(given)
            except (TypeError, ValueError):
                price = math.nan
            if not 0 <= price < math.inf:
                raise UsageError(f"The price {name} must be a number, 0 or more, not {given!r}.")
            object.__setattr__(self, name, price)

    def cost(self, worker_seconds: float, worker_memory: int, reads: float, writes: float) -> float:
        compute = worker_seconds * worker_memory / 1024 * self.gb_second
        return compute + (reads * self.thousand_reads + writes * self.thousand_writes) / 1000


def prices_for(
    given: Prices | Mapping[str, float] | None, *, remote_workers: bool, remote_store: bool
) -> Prices:
    """The user's prices. Those not given are list prices, or nothing for this machine's cores and disk."""
    if isinstance(given, Prices):
        return given
    names = [field.name for field in fields(Prices)]
    given = given or {}
    if not isinstance(given, Mapping) or not set(given) <= set(names):
        raise UsageError(f"prices must map some of {', '.join(names)} to numbers, not {given!r}.")
    prices = Prices() if remote_workers else Prices(gb_second=0)
    if not remote_store:
        prices = replace(prices, thousand_reads=0, thousand_writes=0)
    return replace(prices, **given)
