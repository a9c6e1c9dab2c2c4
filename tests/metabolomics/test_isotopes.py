from collections import Counter

import IsoSpecPy
import numpy as np
import pandas as pd
import pytest

from airflow_provider_serverless_sort.metabolomics.formulas import parse_adduct, parse_formula
from airflow_provider_serverless_sort.metabolomics.ions import decoy_adducts
from airflow_provider_serverless_sort.metabolomics.isotopes import isotope_patterns, sigma_at
from tests.support.spectra import SHARED, needs_shared


def plain_pattern(molecule, adduct, sigma):
    """The whole ion's fine structure, blurred on one fine grid."""
    atoms = Counter(dict(molecule)) + Counter(dict(adduct.gains)) - Counter(dict(adduct.losses))
    fine = IsoSpecPy.IsoThreshold(1e-5, formula=dict(atoms))
    step = sigma / 50
    grid = np.arange(min(fine.masses) - 7 * sigma, max(fine.masses) + 7 * sigma, step)
    curve = np.zeros(len(grid))
    for mass, share in zip(fine.masses, fine.probs, strict=True):
        near = slice(*np.searchsorted(grid, [mass - 6 * sigma, mass + 6 * sigma]))
        curve[near] += share * np.exp(-0.5 * ((grid[near] - mass) / sigma) ** 2)
    tops = 1 + np.flatnonzero((curve[1:-1] > curve[:-2]) & (curve[1:-1] >= curve[2:]))
    tops = np.sort(tops[np.argsort(curve[tops])[-4:]])
    return grid[tops], curve[tops] / curve.max() * 100


@pytest.mark.parametrize("resolving_power", [2_000, 70_000, 140_000, 500_000])
def test_against_a_plain_blur(resolving_power):
    random = np.random.default_rng(resolving_power)
    adducts = [parse_adduct(name) for name in ("+H", "+K", "-H", "-H2O+H", "+NH4", "M")] * 8
    adducts += decoy_adducts([])
    ions = []
    for _ in range(40):
        counts = random.integers((3, 4, 0, 2, 0, 0), (90, 150, 9, 25, 3, 3))
        formula = "".join(
            f"{e}{n}" for e, n in zip(("C", "H", "N", "O", "S", "Cl"), counts, strict=True) if n
        )
        ions.append((parse_formula(formula), adducts[random.integers(len(adducts))]))
    patterns, sigma = isotope_patterns(ions, resolving_power, -1), sigma_at(resolving_power)
    for ion, mz, heights in zip(ions, patterns.mz, patterns.heights, strict=True):
        wanted_mz, wanted_heights = plain_pattern(*ion, sigma)
        assert mz == pytest.approx(wanted_mz + 0.00054858, abs=sigma / 20)
        assert heights == pytest.approx(wanted_heights, rel=2e-3)


def test_an_ion_with_fewer_than_four_centroids():
    patterns = isotope_patterns([(parse_formula("KI"), parse_adduct("+Na"))], 140_000, 1)
    assert patterns.mz[0] == pytest.approx([188.8574, 189.8577, 190.8555, 0], abs=1e-4)
    assert patterns.heights[0] == pytest.approx([100, 0.0125, 7.22, 0], rel=0.01)


@needs_shared
def test_centroids_are_those_of_metaspace():
    reference = pd.read_csv(SHARED / "tiny_ion_scores.csv")
    ions = list(zip(reference.formula.map(parse_formula), reference.adduct.map(parse_adduct), strict=True))
    ppm = np.abs(isotope_patterns(ions, 280_000, 1).mz / reference.filter(like="mz").to_numpy() - 1) * 1e6
    assert ppm[:, 0].max() < 0.2
    assert (ppm.max(axis=1) < 0.5).sum() >= 838
