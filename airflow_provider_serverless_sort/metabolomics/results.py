"""The tables that annotation writes."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..engine.batch import Ints
from .fdr import FDR_LEVELS, false_discovery_rates
from .formula_list import FormulaList
from .ions import Ions
from .isotopes import CENTROIDS, Patterns
from .peak_table import Acquisition
from .ragged import Floats, ranges
from .search import Search
from .segments import windows

COLUMNS = ("formula", "adduct", "mz", "spectral", "spatial", "chaos", "msm", "fdr", "ion", "overlaps")

# A spreadsheet that is set to another separator also starts a cell after one of these.
_FORMULA_START = re.compile(r'(^|[;\t\r\n])(?=[ "]*[=+\-@])')


@dataclass(frozen=True, slots=True)
class Findings:
    acquisition: Acquisition
    formulas: FormulaList
    search: Search
    #: How many target ions were searched for.
    searched: int
    #: The DataFrame of `annotation_table`. Its index is each ion's row in `patterns`.
    table: Any
    patterns: Patterns

    def within(self, percent: int) -> Any:
        return self.table[self.table.fdr <= percent / 100]

    @property
    def accepted(self) -> Any:
        return self.within(FDR_LEVELS[-1])


def annotation_table(
    formulas: FormulaList, ions: Ions, patterns: Patterns, scores: Floats, search: Search
) -> Any:
    """The target ions that score above 0, best first, indexed by their number in `ions`."""
    msm = scores.prod(axis=1)
    rates = np.ones(len(msm))
    for targets, decoys in zip(ions.targets, ions.decoys, strict=True):
        rates[targets] = false_discovery_rates(msm[targets], msm[decoys])
    scoring: Ints = np.flatnonzero((ions.adduct < len(search.adducts)) & (msm > 0))
    rows = []
    for ion in scoring:
        molecule = formulas.molecules[ions.formula[ion]]
        adduct = ions.adducts[ions.adduct[ion]]
        numbers = (patterns.mz[ion, 0], *scores[ion], msm[ion], rates[ion])
        carried = ("; ".join(cells) if any(cells) else "" for cells in zip(*molecule.rows, strict=True))
        name = search.ion_name(molecule.formula, adduct)
        rows.append((molecule.formula, adduct.name, *numbers, name, "", *carried))
    table = pd.DataFrame(rows, scoring, _headings(formulas.columns))
    table = table.sort_values(["msm", "mz", "ion"], ascending=[False, True, True])
    best = _best_overlapping(patterns.mz[table.index.to_numpy(int)], search.ppm)
    table["overlaps"] = np.where(best < np.arange(len(table)), table.ion.to_numpy()[best], "")
    return table


def _best_overlapping(mz: Floats, ppm: float) -> Ints:
    """For each pattern, the first one with a window that overlaps its own first window; at worst, itself."""
    order = np.argsort(mz, axis=None)
    low, high = windows(mz.ravel()[order], ppm)
    own_low, own_high = windows(mz[:, 0], ppm)
    starts = np.searchsorted(high, own_low)
    counts = np.searchsorted(low, own_high, "right") - starts
    return np.minimum.reduceat(order[ranges(starts, counts)] // CENTROIDS, np.cumsum(counts) - counts)


def _headings(carried: tuple[str, ...]) -> list[str]:
    headings = list(COLUMNS)
    for name in carried:
        while name.lower() in map(str.lower, headings):
            name = f"input_{name}"
        headings.append(name)
    return headings


def annotations_csv(table: Any) -> bytes:
    safe = table.copy()
    for name in table.columns[len(COLUMNS) :]:
        safe[name] = table[name].map(_as_text)
    return _csv(safe.rename(columns=_as_text))


def rejected_csv(formulas: FormulaList) -> bytes:
    rows = [(row.line, _as_text(row.formula), _as_text(row.reason)) for row in formulas.rejected]
    return _csv(pd.DataFrame(rows, columns=["line", "formula", "reason"]))


def _as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    return _FORMULA_START.sub(r"\1'", cell)


def _csv(table: Any) -> bytes:
    text: str = table.to_csv(index=False, lineterminator="\r\n")
    return text.encode(errors="replace")
