"""Time `Dataset` beside PySpark's RDD API and Dask Bag, whole process, and check every output."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import polars as pl

from . import checking, results, tables
from .bench import DATA
from .measuring import apart, measure
from .places import on_disk
from .results import OURS
from .workloads import WORKLOADS

CONTENDERS = (OURS, "spark", "dask")


def counts_are_wrong(source, output):
    kept = source.parent / "expected" / f"word-count-{source.stat().st_mtime_ns}.parquet"
    if not kept.exists():
        words = pl.scan_csv(source, separator=" ", has_header=False).unpivot()
        words.group_by("value").len().sink_parquet(kept, mkdir=True)
    found = pl.read_csv(output, separator="\t", has_header=False)
    return sorted(found.rows()) != sorted(pl.read_parquet(kept).rows())


def order_is_wrong(source, output):
    return checking.faults(WORKLOADS["tera"], source, output, False)


class Job(NamedTuple):
    input: str
    is_wrong: Callable[[Path, Path], object]
    contenders: tuple[str, ...] = CONTENDERS


JOBS = {
    "word-count": Job("prose.txt", counts_are_wrong),
    "word-count-pairs": Job("prose.txt", counts_are_wrong),
    "sort-by-key": Job("tera-500mb.tsv", order_is_wrong, (OURS, "spark")),
}


def run(name, contenders, runs, data):
    job = JOBS[name]
    source = data / job.input
    apart(tables.generate, source)
    measured = {each: {"seconds": [], "peak_bytes": []} for each in job.contenders if each in contenders}
    program = [sys.executable, "-m", "benchmarks.dataset_programs"]
    for _ in range(runs):
        for contender, figures in measured.items():
            with on_disk(source, "output") as place:
                measurement = measure([*program, contender, name, place.source, place.target])
                if apart(job.is_wrong, source, place.take_output()):
                    raise SystemExit(f"{name}: the output of {contender} is wrong.")
            figures["seconds"].append(round(measurement.seconds, 3))
            figures["peak_bytes"].append(measurement.peak_bytes)
            print(f"{name}, {contender}: {measurement.seconds:.2f} s", file=sys.stderr)
    return {"input_bytes": source.stat().st_size, "contenders": measured}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", action="append", choices=JOBS, help="repeatable (default: all)")
    parser.add_argument("--contender", action="append", choices=CONTENDERS, help="repeatable (default: all)")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--data", type=Path, default=DATA)
    arguments = parser.parse_args()
    arguments.data.mkdir(parents=True, exist_ok=True)
    contenders = arguments.contender or CONTENDERS
    data = arguments.data.absolute()
    measured = {name: run(name, contenders, arguments.runs, data) for name in arguments.job or JOBS}
    print(results.markdown(measured, CONTENDERS))


if __name__ == "__main__":
    main()
