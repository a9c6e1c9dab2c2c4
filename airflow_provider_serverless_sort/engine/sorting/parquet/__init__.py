"""Parquet as an input and an output of the sort.

Every sort imports `source`, `target` and `from_csv`, so those three import PyArrow only when they are used.
"""


def modules_for(reads: str, writes: str | None = None) -> list[str]:
    """What workers import as they start, for a job that reads and writes these formats."""
    names = ["reader", "sampling"] if reads == "parquet" else ["surveying"] if writes == "parquet" else []
    return [f"{__name__}.{name}" for name in [*names, *["encoder"] * (writes == "parquet")]]
