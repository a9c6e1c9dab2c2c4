"""Converts a CSV file to sorted Parquet, and asks DuckDB if the values are the same and what it can skip.

python -m benchmarks.parquet_conversion FILE COLUMN LOW HIGH [--null WORD] [--row-group-size ROWS]
"""

import argparse
import tempfile

import duckdb

from airflow_provider_serverless_sort import engine


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("file", "column", "low", "high"):
        parser.add_argument(name)
    parser.add_argument("--null", help="the file's word for a missing value, which both sides are told")
    parser.add_argument("--row-group-size", type=int)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options = {"null_values": given.null, "row_group_size": given.row_group_size}
        engine.sort(given.file, f"{folder}/out/", key=given.column, output_format="parquet", **options)
        parts = f"{folder}/out/*.parquet"
        theirs, ours = duckdb.read_csv(given.file, na_values=given.null or ""), duckdb.read_parquet(parts)
        print("Same names and types:", (ours.columns, ours.types) == (theirs.columns, theirs.types))
        print("Rows:", len(theirs), "in the CSV,", len(ours), "in Parquet")
        print("Rows of the CSV that Parquet lacks:", len(duckdb.sql("FROM theirs EXCEPT ALL FROM ours")))

        kind, bounds = ours.select(f'"{given.column}"').types[0], {"low": given.low, "high": given.high}
        groups, overlapping = duckdb.execute(
            f"""SELECT count(*),
                       count(*) FILTER (stats_min_value::{kind} <= $high AND stats_max_value::{kind} >= $low)
                FROM parquet_metadata($parts) WHERE path_in_schema = $column""",
            {"parts": parts, "column": given.column, **bounds},
        ).fetchone()
        matching = duckdb.execute(
            f"""WITH groups AS (
                    SELECT file_name, row_group_num_rows AS size,
                           sum(size) OVER (PARTITION BY file_name ORDER BY row_group_id) AS stop
                    FROM parquet_metadata($parts) WHERE path_in_schema = $column)
                SELECT count(DISTINCT (file_name, stop))
                FROM read_parquet($parts, filename = true, file_row_number = true) JOIN groups
                  ON filename = file_name AND file_row_number BETWEEN stop - size AND stop - 1
                WHERE "{given.column}" BETWEEN $low AND $high""",
            {"parts": parts, "column": given.column, **bounds},
        ).fetchone()[0]
        print(f"Row groups: {groups}; left by the statistics: {overlapping}; with a matching row: {matching}")


if __name__ == "__main__":
    main()
