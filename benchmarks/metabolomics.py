"""Annotation's agreement with METASPACE, its true false discovery rate, and its speed.

python -m benchmarks.metabolomics {reference,fdr,speed,chebi} [--folder FOLDER]
"""

import argparse
import json
import statistics
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd

from airflow_provider_serverless_sort import cli
from airflow_provider_serverless_sort.metabolomics import Recipe, annotate_imzml, generate
from benchmarks.measuring import apart, measure
from tests.support.spectra import REAL, SHARED, read_annotations, reference_agreement

#: About 20 million peaks.
LARGE = Recipe(width=100, height=100, formulas=2000, planted=300, unlisted=300, noise_peaks=900)
#: The large data set's molecules on fewer pixels.
CROWDED = replace(LARGE, width=32, height=32)
FDR_CASES = (Recipe(unlisted=0), Recipe(), replace(CROWDED, unlisted=0), CROWDED)


def reference(folder):
    found = annotate_imzml(
        REAL, SHARED / "tiny_ion_scores.csv", folder, polarity="positive", resolving_power=280_000
    )
    msm, close = reference_agreement(found.annotations_path)
    print(f"Within 0.01: {close.sum()} of {len(msm)}; above 0: {close[msm > 0].sum()} of {(msm > 0).sum()}")


def fdr(folder, cases=FDR_CASES, seeds=10):
    """Each case pools its seeds."""
    for recipe in cases:
        tables = []
        for seed in range(seeds):
            data = generate(folder, replace(recipe, seed=seed))
            found = annotate_imzml(data.imzml_path, data.formulas_path, folder)
            tables.append(read_annotations(found.annotations_path, data.planted))
        print(f"{recipe.formulas} formulas, {recipe.planted} planted ions, {recipe.unlisted} unlisted")
        for level in (0.05, 0.1, 0.2):
            print(
                f"  at {level:4.0%}: {_truth(pd.concat(tables), level, recipe.planted * seeds)}", flush=True
            )


def _truth(table, level, planted):
    accepted = table[table.fdr <= level]
    alone = accepted[accepted.overlaps == ""]
    return "; with no overlap, ".join(
        f"{rows.planted.sum() / planted:.1%} found and {1 - rows.planted.mean():.1%} false"
        for rows in (accepted, alone)
    )


def speed(folder, formulas=None, runs=3):
    """The whole command, with its start-up."""
    data = apart(generate, folder, LARGE)
    summary = folder / "summary.json"
    command = [
        sys.executable,
        "-m",
        cli.__name__,
        "annotate",
        data.imzml_path,
        formulas or data.formulas_path,
    ]
    measured, stages = [], []
    for _ in range(runs):
        measured.append(
            measure(["sh", "-c", '"$@" > "$0"', *map(str, [summary, *command, folder, "--json"])])
        )
        stages.append(json.loads(summary.read_text())["stage_seconds"])
    print(f"{(folder / 'synthetic.ibd').stat().st_size // 12:,} peaks")
    print(pd.DataFrame(stages).median().round(2).to_string())
    seconds = [run.seconds for run in measured]
    print(f"Whole command: {statistics.median(seconds):.1f} s ({min(seconds):.1f} to {max(seconds):.1f})")
    print(f"Peak memory: {max(run.peak_bytes for run in measured) / 1e9:.2f} GB")


def chebi(folder):
    speed(folder, SHARED / "chebi_formulas.txt")


def main():
    experiments = {experiment.__name__: experiment for experiment in (reference, fdr, speed, chebi)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("--folder", help="where temporary files go")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        experiments[arguments.experiment](Path(folder))


if __name__ == "__main__":
    main()
