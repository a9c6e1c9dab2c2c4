"""Whether an output is its input, sorted. Polars reads both: nothing here uses the engine."""

import json
from pathlib import Path

import numpy as np
import polars as pl


def read(workload, path):
    """The table's values. Peers print numbers and times their own way, so those are parsed."""
    if workload.partition_by:
        table = pl.read_parquet(sorted(path.rglob("*.parquet")) or path, hive_partitioning=path.is_dir())
        table = table.select(sorted(table.columns))
    elif path.suffix == ".parquet":
        table = pl.read_parquet(path)
    elif path.suffix == ".jsonl":
        table = pl.read_ndjson(path)
    else:
        table = pl.read_csv(
            sorted(path.glob("[!_.]*")) if path.is_dir() else path,
            separator=workload.delimiter,
            has_header=not workload.columns,
            new_columns=list(workload.columns) or None,
        )
    for key in workload.keys:
        if key.type == "time":
            column = table[key.column]
            if column.dtype == pl.String:
                column = column.str.replace(" ", "T", literal=True).str.to_datetime("%Y-%m-%dT%H:%M:%S%.f")
            table = table.with_columns(column.dt.epoch("ms"))
    return table.with_columns(pl.selectors.integer().cast(pl.Int64))


def fingerprints(workload, table):
    """Sums of hashes: of the rows in any order, and of the keys and the rows in this order."""
    rows = table.hash_rows().to_numpy()
    keys = table.select(key.column for key in workload.order).hash_rows().to_numpy()
    places = np.arange(1, 2 * len(rows), 2, dtype=np.uint64)
    return {
        "columns": table.columns,
        "rows": int(rows.sum()),
        "order": int(keys @ places),
        "stability": int(rows @ places),
    }


def expected(workload, source):
    """The fingerprints of a stable sort, kept beside the input. Polars' hashes change with its version."""
    stamp = f"{workload.name}-{source.stat().st_mtime_ns}-{pl.__version__}"
    kept = source.parent / "expected" / f"{stamp}.json"
    if not kept.exists():
        table = read(workload, source).sort(
            [key.column for key in workload.order],
            descending=[key.descending for key in workload.order],
            maintain_order=True,
        )
        table = table[: workload.limit]
        kept.parent.mkdir(exist_ok=True)
        kept.write_text(json.dumps(fingerprints(workload, table)))
    return json.loads(kept.read_text())


def faults(workload, source: Path, output: Path, exact):
    """What is wrong with `output`. An `exact` one must also be stable, and keep text records' size."""
    wanted = expected(workload, source)
    found = fingerprints(workload, read(workload, output))
    wrong = [name for name in wanted if found[name] != wanted[name] and (exact or name != "stability")]
    if (
        exact
        and not workload.limit
        and source.suffix == output.suffix != ".parquet"
        and source.stat().st_size != output.stat().st_size
    ):
        wrong.append("size")
    return wrong
