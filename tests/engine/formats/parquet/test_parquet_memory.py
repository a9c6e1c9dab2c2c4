"""Parquet that decodes to far more than it stores stays within `worker_memory`, or is refused."""

import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_serverless_sort.engine.errors import DataError, UsageError
from airflow_provider_serverless_sort.engine.formats.parquet import pages
from airflow_provider_serverless_sort.engine.formats.parquet.stored_file import StoredFile
from airflow_provider_serverless_sort.engine.storage import Access, open_store
from tests.support.arrow_tables import page_rows, sort_here
from tests.support.peak_memory import measured_sort
from tests.support.shaped_store import ShapedStore

MB = 2**20
DELTA = {"use_dictionary": False, "column_encoding": {"v": "DELTA_BYTE_ARRAY"}}


def saved(path, values, **options):
    pq.write_table(pa.table({"k": np.arange(len(values))[::-1], "v": values}), path, **options)
    return path


def short_then_long():
    return pa.array(["a"] * 5000 + ["x" * MB] * 150)


@pytest.mark.parametrize("options", [{}, DELTA], ids=["dictionary", "prefixes"])
def test_long_values_after_short_ones_are_read_within_the_limit(options, tmp_path):
    source = saved(tmp_path / "in.parquet", short_then_long(), compression="zstd", **options)
    measured = measured_sort(source, tmp_path / "out.parquet", key="k", worker_memory=256)
    assert measured.error is None
    assert max(measured.worker, measured.coordinator) < 256


def test_a_huge_page_is_refused_with_a_memory_that_does(tmp_path):
    source = saved(tmp_path / "in.parquet", short_then_long(), compression="zstd", use_dictionary=False)
    refused = measured_sort(source, tmp_path / "out.parquet", key="k", worker_memory=256)
    assert max(refused.worker, refused.coordinator) < 256
    again = measured_sort(source, tmp_path / "out.parquet", key="k", worker_memory=refused.named_memory)
    assert again.error is None
    assert again.worker < refused.named_memory


def test_a_hundred_columns_of_full_dictionaries_and_pages_fit_in_512(tmp_path):
    values = np.random.default_rng(0).integers(2**63, size=270_000)
    table = pa.table({f"c{number}": values for number in range(100)})
    pq.write_table(table, tmp_path / "in.parquet", **page_rows(len(values)))
    with ShapedStore() as store:
        store.put("s3://bucket/in.parquet", (tmp_path / "in.parquet").read_bytes())
        paths = "s3://bucket/in.parquet", "s3://bucket/out.parquet"
        measured = measured_sort(*paths, store.variables, key="c0", worker_memory=512)
    assert measured.error is None
    assert measured.worker < 512


def test_a_long_row_and_a_tiny_worker_are_refused(tmp_path):
    source = saved(tmp_path / "in.parquet", ["a", "x" * 6 * MB])
    with pytest.raises(UsageError, match="worker_memory=256"):
        sort_here(source, tmp_path / "out.parquet", key="k", worker_memory=128)
    with pytest.raises(DataError, match=r"in\.parquet, row 2: .*worker_memory=320"):
        sort_here(source, tmp_path / "out.parquet", key="k", worker_memory=256)
    assert sort_here(source, tmp_path / "out.parquet", key="k", worker_memory=320).rows == 2


@pytest.mark.parametrize("seed", range(24))
def test_a_survey_counts_the_rows_of_pages_and_bounds_their_sizes(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "_ORDINARY_PAGE", 0)
    rng, nested = random.Random(seed), seed % 2
    rows = [
        [
            "x" * rng.choice([0, 5, 300]) + str(rng.randrange(9))
            for _ in range(rng.choice([0, 1, 40]) if nested else 1)
        ]
        for _ in range(700)
    ]
    encoding = rng.choice([None, "PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
    path = str(tmp_path / "in.parquet")
    pq.write_table(
        pa.table({"v": rows if nested else [row[0] for row in rows]}),
        path,
        use_dictionary=not encoding,
        column_encoding=encoding,
        **page_rows(300),
        compression=rng.choice(["none", "snappy", "gzip", "zstd", "lz4", "brotli"]),
        data_page_version=rng.choice(["1.0", "2.0"]),
    )
    store = open_store(path, Access())
    file = StoredFile(store, store.stat(path))
    chunk, leaf = file.contents.chunks[0, 0], file.schema.leaves[0]

    found = pages.PageSurvey(
        lambda start, end: store.read(path, start, end), 4096, chunk, leaf, 64 * MB
    ).run()

    assert found.pages[-1].end_row == len(rows)
    for number, row in enumerate(rows):
        bound = sum(page.row_size for page in found.pages if page.first_row <= number < page.end_row)
        assert sum(map(len, row)) <= bound < 80_000
