"""Theoretical isotope patterns, for many ions at once.

IsoSpec gives the fine structure of each molecule once. An ion's is that convolved with its adduct's, so
the fifty ions of a formula share one call. Blurring and centroiding then run on whole batches of ions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import IsoSpecPy
import numpy as np

from ..engine.batch import Ints
from .formulas import Adduct, Composition, without
from .ragged import Floats, batches, ranges, ranks

#: Centroids kept for each ion.
CENTROIDS = 4

_ELECTRON = 0.00054857990946
#: Isotopologues rarer than this, relative to the commonest, are left out.
_RAREST = 1e-5
#: The blurred spectrum is sampled this many times a sigma, out to this many samples from each peak.
_SAMPLES = 4
_REACH = 16
#: Isotopologues in one batch: the arrays stay in cache.
_BATCH = 60_000


@dataclass(frozen=True, slots=True)
class Patterns:
    """`float64[ions, CENTROIDS]` twice: centroids in m/z order, the strongest at 100, padded with 0."""

    mz: Floats
    heights: Floats

    def __len__(self) -> int:
        return len(self.mz)

    def __getitem__(self, ions: Ints | slice) -> "Patterns":
        return Patterns(self.mz[ions], self.heights[ions])

    def to_bytes(self) -> bytes:
        return np.stack([self.mz, self.heights], axis=1).astype("<f8", copy=False).tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Reads what `to_bytes` wrote, or several such results joined."""
        rows = np.frombuffer(data, "<f8").reshape(-1, 2, CENTROIDS)
        return cls(rows[:, 0], rows[:, 1])


def sigma_at(resolving_power: float) -> float:
    """The Gaussian's width for a resolving power taken at m/z 200."""
    return 0.001238 * 140_000 / resolving_power


def isotope_patterns(
    ions: Sequence[tuple[Composition, Adduct]], resolving_power: float, charge: int
) -> Patterns:
    """The patterns of singly charged ions, each a molecule that has the atoms its adduct removes."""
    cores = _FineStructures.of([(without(m, a.losses) or ()) if a.losses else m for m, a in ions])
    gains = _FineStructures.of([adduct.gains for _, adduct in ions])
    sigma = sigma_at(resolving_power)
    mz, heights = np.zeros((2, len(ions), CENTROIDS))
    for batch in batches(cores.counts * gains.counts, _BATCH):
        ion, masses, shares = _centroids(*_convolve(cores, gains, batch), sigma)
        strongest = ranks(ion, shares / shares.max()) < CENTROIDS
        ion, masses, shares = ion[strongest], masses[strongest], shares[strongest]
        place = np.arange(len(ion)) - np.searchsorted(ion, ion)
        mz[batch][ion, place] = masses - charge * _ELECTRON
        heights[batch][ion, place] = shares
    return Patterns(mz, heights / heights.max(axis=1, keepdims=True) * 100)


@dataclass(frozen=True, slots=True)
class _FineStructures:
    """Composition i has `counts[i]` isotopologues from `starts[i]`, by mass. The commonest has share 1."""

    starts: Ints
    counts: Ints
    masses: Floats
    shares: Floats

    @classmethod
    def of(cls, compositions: Sequence[Composition]) -> Self:
        numbers: dict[Composition, int] = {}
        which = [numbers.setdefault(composition, len(numbers)) for composition in compositions]
        structures = [_fine_structure(composition) for composition in numbers]
        counts = np.array([structure.shape[1] for structure in structures], np.int64)
        masses, shares = np.concatenate([np.empty((2, 0)), *structures], axis=1)
        return cls((np.cumsum(counts) - counts)[which], counts[which], masses, shares)


def _fine_structure(composition: Composition) -> Floats:
    if not composition:
        return np.array([[0.0], [1.0]])
    spectrum = IsoSpecPy.IsoThreshold(_RAREST, formula=dict(composition))
    masses, shares = spectrum.np_masses(), spectrum.np_probs()
    return np.array([masses, shares / shares.max()])[:, np.argsort(masses)]


def _convolve(cores: _FineStructures, gains: _FineStructures, batch: slice) -> tuple[Ints, Floats, Floats]:
    """The isotopologues of a batch of ions as (ion, mass, share), in order of ion and then mass."""
    gain = ranges(gains.starts[batch], gains.counts[batch])
    ion = np.repeat(np.arange(batch.stop - batch.start), gains.counts[batch])
    counts = cores.counts[batch][ion]
    core = ranges(cores.starts[batch][ion], counts)
    shares = cores.shares[core] * np.repeat(gains.shares[gain], counts)
    masses = cores.masses[core] + np.repeat(gains.masses[gain], counts)
    ion = np.repeat(ion, counts)
    kept = np.flatnonzero(shares >= _RAREST)
    # Each isotope of the adduct yields masses that are already in order, which a stable sort exploits.
    kept = kept[np.argsort((ion * 2 * masses.max() + masses)[kept], kind="stable")]
    return ion[kept], masses[kept], shares[kept]


def _centroids(ion: Ints, masses: Floats, shares: Floats, sigma: float) -> tuple[Ints, Floats, Floats]:
    """Maxima of the blurred spectra as (ion, mass, height), in order; each ion's strongest are among them.

    Only clusters of isotopologues that can hold one of the strongest maxima are sampled, which is a few
    hundred points for an ion in place of a grid over its whole mass range.
    """
    step = sigma / _SAMPLES
    firsts = np.flatnonzero(np.r_[True, (np.diff(masses) > 2 * _REACH * step) | (np.diff(ion) > 0)])
    counts = np.diff(firsts, append=len(masses))
    tallest = np.maximum.reduceat(shares, firsts)
    chosen = _candidate_clusters(ion[firsts], tallest, np.add.reduceat(shares, firsts))
    firsts, counts = firsts[chosen], counts[chosen]

    origins = masses[firsts]
    widths = np.rint((masses[firsts + counts - 1] - origins) / step).astype(np.int64) + 2 * _REACH + 1
    offsets = np.cumsum(widths) - widths
    members = ranges(firsts, counts)
    places = (masses[members] - np.repeat(origins, counts)) / step
    nearest = np.rint(places)
    around = np.arange(-_REACH, _REACH + 1)
    gaussians = np.exp(np.square((nearest - places)[:, None] + around) * (-0.5 / _SAMPLES**2))
    cells = (nearest.astype(np.int64) + np.repeat(offsets, counts) + _REACH)[:, None] + around
    blurred = np.bincount(cells.ravel(), (gaussians * shares[members, None]).ravel()).astype(
        float, copy=False
    )

    tops = 1 + np.flatnonzero((blurred[1:-1] > blurred[:-2]) & (blurred[1:-1] >= blurred[2:]))
    cluster = np.searchsorted(offsets, tops, "right") - 1
    # A maximum lies between its cluster's outer peaks. Others are steps where a Gaussian is cut off.
    inside = tops - offsets[cluster]
    real = (inside >= _REACH - 1) & (inside <= widths[cluster] - _REACH) & (blurred[tops] >= _RAREST / 2)
    real &= np.minimum(blurred[tops - 1], blurred[tops + 1]) > 0.9 * blurred[tops]
    shift, heights = _apex(blurred, tops[real])
    cluster = cluster[real]
    return ion[firsts[cluster]], origins[cluster] + (inside[real] - _REACH + shift) * step, heights


def _candidate_clusters(ion: Ints, tallest: Floats, total: Floats) -> Ints:
    """Clusters that may hold a kept centroid: a cluster's top is between its tallest peak and its total."""
    floor = np.zeros(ion[-1] + 1)
    last_kept = ranks(ion, tallest) == CENTROIDS - 1
    floor[ion[last_kept]] = tallest[last_kept]
    return np.flatnonzero(total >= floor[ion])


def _apex(curve: Floats, tops: Ints) -> tuple[Floats, Floats]:
    """Where, in samples from each top, the Gaussian through it and its neighbours peaks, and how high."""
    left, middle, right = (np.log(curve[tops + side]) for side in (-1, 0, 1))
    shift = 0.5 * (left - right) / np.minimum(left - 2 * middle + right, -1e-12)
    return shift, np.exp(middle - 0.25 * (left - right) * shift)
