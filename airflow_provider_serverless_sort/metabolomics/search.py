"""The ions to search for: the user's options, checked against what the data set declares."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..engine.errors import UsageError
from .formulas import Adduct, parse_adduct
from .ions import DEFAULT_ADDUCTS
from .options import SearchOptions

MAX_ADDUCTS = 20


@dataclass(frozen=True, slots=True)
class Search:
    polarity: str
    adducts: tuple[Adduct, ...]
    ppm: float
    resolving_power: float

    @property
    def charge(self) -> int:
        return 1 if self.polarity == "positive" else -1

    def ion_name(self, formula: str, adduct: Adduct) -> str:
        """Such as `[C6H12O6+Na]+`."""
        return f"[{formula}{adduct.name.removeprefix('M')}]{'+' if self.charge > 0 else '-'}"


def choose_search(declared_polarity: str | None, options: SearchOptions) -> Search:
    """Raises UsageError if the polarity is unknown or contradicts the data set, or an adduct is wrong."""
    polarity = options.polarity or declared_polarity
    if not polarity:
        raise UsageError('The data set declares no polarity. Give polarity="positive" or "negative".')
    if declared_polarity not in (None, polarity):
        raise UsageError(f'The data set declares {declared_polarity} mode, but polarity is "{polarity}".')
    return Search(polarity, _adducts(options.adducts, polarity), options.ppm, options.resolving_power)


def _adducts(given: Sequence[str], polarity: str) -> tuple[Adduct, ...]:
    text = ",".join(given)
    # A space separates adducts, unless it is inside brackets or stands on both sides of a sign.
    names = re.split(r"[,;]|\s(?![^\[]*\])", re.sub(r"\s+([+-])\s+", r"\1", text))
    distinct: dict[object, Adduct] = {}
    for name in [name for name in names if name] or DEFAULT_ADDUCTS[polarity]:
        if name.endswith("]-" if polarity == "positive" else "]+"):
            raise UsageError(f"The adduct {name} cannot be seen in {polarity} mode.")
        adduct = parse_adduct(name)
        distinct.setdefault((adduct.gains, adduct.losses), adduct)
    if len(distinct) > MAX_ADDUCTS:
        raise UsageError(f"At most {MAX_ADDUCTS} adducts can be searched at once, not {len(distinct)}.")
    return tuple(distinct.values())
