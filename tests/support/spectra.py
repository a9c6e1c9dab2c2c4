"""Imaging data sets for tests: the real ones beside the checkout, and small ones written on the spot."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from pyimzml.ImzMLWriter import ImzMLWriter

from airflow_provider_serverless_sort.metabolomics import Recipe

SHARED = Path(__file__).parents[3] / "shared" / "metabolomics"
REAL = SHARED / "Untreated_3_434_tiny.imzML"
SMALL = Recipe(width=20, height=16, formulas=40, planted=12, unlisted=6, noise_peaks=100)

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")


def write_imzml(path, spectra, **settings):
    """`spectra` maps a position to its (m/z, intensities)."""
    with ImzMLWriter(str(path), **{"mode": "processed", **settings}) as writer:
        for position, (mz, intensities) in spectra.items():
            writer.addSpectrum(np.array(mz), np.array(intensities), position)
    return path


def read_peaks(folder):
    return pq.read_table(sorted(Path(folder).glob("part-*")))


def reference_agreement(annotations_path):
    """For each of the reference's ions: its MSM, and whether ours is within 0.01. An absent ion scores 0."""
    reference = pd.read_csv(SHARED / "tiny_ion_scores.csv")
    ours = reference[["formula", "adduct"]].merge(pd.read_csv(annotations_path), how="left").msm.fillna(0)
    return reference.msm, (ours - reference.msm).abs() <= 0.01


def read_annotations(path, planted):
    table = pd.read_csv(path, keep_default_na=False)
    return table.assign(planted=[ion in planted for ion in zip(table.formula, table.adduct, strict=True)])
