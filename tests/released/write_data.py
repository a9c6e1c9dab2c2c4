"""Wrote `data/`, with the first release's code. Never run it with later code.

From a checkout of d5190ad: `PYTHONPATH=. python /path/to/write_data.py`. The input is in a test store on
127.0.0.1, so that the manifests name no local path.
"""

import random
import shutil
import tempfile
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

from airflow_provider_serverless_sort import engine
from tests.support.shaped_store import ShapedStore

DATA = Path(__file__).with_name("data")
FOLDERS = {
    "csv": {"key": "id"},
    "csv-gzip": {"key": ["id:desc", "name"], "compression": "gzip"},
    "csv-zstd": {"key": "day", "dtypes": {"day": "%d/%m/%Y"}, "compression": "zstd"},
    "parquet": {"key": "id", "output_format": "parquet", "row_group_size": 25},
}


def main():
    numbers = random.Random(0).sample(range(120), 120)
    rows = [f'{n},"name, {n % 7}",{date(2026, 1, 1) + timedelta(n):%d/%m/%Y}\n' for n in numbers]
    (DATA / "input.csv").write_text("".join(["id,name,day\n", *rows]))
    with ShapedStore() as store, tempfile.TemporaryDirectory() as temporary:
        store.put("s3://bucket/input.csv", (DATA / "input.csv").read_bytes())
        here = replace(store.environment(), in_process=True)
        for name, options in FOLDERS.items():
            engine.sort(
                "s3://bucket/input.csv", f"{DATA / name}/", num_reducers=3, environment=here, **options
            )
        items = [{"number": number, "pair": (number, b"\xff")} for number in range(120)]
        engine.Dataset.load(items, 3, environment=here).save_as_pickle(DATA / "pickle")
        saved = engine.profile(temporary, seconds=2, max_workers=2, profile_path=temporary).profile_path
        (DATA / "profile").mkdir()
        shutil.copy(saved, DATA / "profile")


if __name__ == "__main__":
    main()
