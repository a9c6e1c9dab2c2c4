"""Small made-up inputs for the example DAGs."""

import gzip
import json
import random
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path


def write_samples(base: Path, sales_rows: int = 200_000) -> None:
    draw = random.Random(0)
    yesterday = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=1)

    def moment() -> str:
        return f"{yesterday + timedelta(seconds=draw.randrange(86_400)):%Y-%m-%dT%H:%M:%S}"

    regions = ("north", "south", "east", "west")
    sales = (f"{row},{draw.choice(regions)},{draw.randrange(100_000) / 100}" for row in range(sales_rows))
    _write(base / "sales.csv", ["sale,region,amount", *sales])
    for source in range(3):
        orders = (
            f"{draw.randrange(500)},{moment()},{draw.randrange(100_000):05},{draw.randrange(10_000) / 100}"
            for _ in range(1000)
        )
        header = "customer,ordered_at,postcode,total"
        _write(base / f"orders/{yesterday:%Y-%m-%d}/shop-{source}.csv", [header, *orders])
        logs = (json.dumps({"meta": {"ts": moment(), "host": source}, "line": line}) for line in range(1000))
        _write(base / f"logs/incoming/host-{source}.jsonl.gz", logs)
        changes = (
            "\t".join((str(draw.randrange(300)), r"\N" if row % 50 == 0 else moment(), draw.choice(regions)))
            for row in range(1000)
        )
        _write(base / f"customers/changes/dump-{source}.tsv", ["id\tupdated\tregion", *changes])


def _write(path: Path, lines: Iterable[str]) -> None:
    data = "".join(f"{line}\n" for line in lines).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
