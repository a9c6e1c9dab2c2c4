"""Parquet files, as an input and as an output."""


def modules_for(reads: str, writes: str | None = None) -> list[str]:
    names = (
        ["parquet.split_reader", "parquet.sampling"]
        if reads == "parquet"
        else ["conversion.surveying"]
        if writes == "parquet"
        else []
    )
    return [
        f"{__name__.rpartition('.')[0]}.{name}"
        for name in [*names, *["parquet.encoder"] * (writes == "parquet")]
    ]
