"""What to search for and how. Values may arrive as strings, from a template or the command line."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Annotated, Any

import msgspec

from ..engine.errors import UsageError
from .formulas import Adduct, parse_adduct
from .ions import DEFAULT_ADDUCTS

Path = str | PathLike[str]

PPM = 3.0
RESOLVING_POWER = 140_000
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


def settle_search(
    declared_polarity: str | None,
    polarity: str | None,
    adducts: str | Sequence[str] | None,
    ppm: float | str,
    resolving_power: float | str,
) -> Search:
    """The user's options, checked against what the data set declares. An empty string is not given."""
    chosen = str(polarity or declared_polarity or "").strip().lower()
    if not chosen:
        raise UsageError('The data set declares no polarity. Give polarity="positive" or "negative".')
    if chosen not in DEFAULT_ADDUCTS:
        raise UsageError(f'polarity is "positive" or "negative", not "{polarity}".')
    if declared_polarity not in (None, chosen):
        raise UsageError(f'The data set declares {declared_polarity} mode, but polarity is "{chosen}".')
    return Search(
        chosen,
        _adducts(adducts, chosen),
        as_number("ppm", ppm, 0.01, 100),
        as_number("resolving_power", resolving_power, 1_000, 10_000_000),
    )


def _adducts(given: str | Sequence[str] | None, polarity: str) -> tuple[Adduct, ...]:
    text = ",".join(map(str, given)) if isinstance(given, list | tuple) else str(given or "")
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


def as_number(name: str, value: object, low: float, high: float, kind: type = float) -> Any:
    try:
        return msgspec.convert(
            str(value).strip(), Annotated[kind, msgspec.Meta(ge=low, le=high)], strict=False
        )
    except msgspec.ValidationError:
        raise UsageError(f"{name} must be a number from {low} to {high}, not {value!r}.") from None


def as_flag(name: str, value: object) -> bool:
    try:
        return msgspec.convert(value, bool, strict=False)
    except msgspec.ValidationError:
        raise UsageError(f"{name} must be true or false, not {value!r}.") from None
