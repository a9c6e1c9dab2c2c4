"""The number of workers is chosen once, from what inspecting the input finds."""

import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.jobs import preparation
from airflow_provider_serverless_sort.engine.storage.compression import compress

TWO_WORKERS = {"lithops": {"backend": "localhost"}, "localhost": {"worker_processes": 2}}


@pytest.fixture
def planned_sizes(monkeypatch):
    sizes, forecast = [], preparation.forecast

    def noting_forecast(workload, *arguments, **options):
        sizes.append(workload.bytes)
        return forecast(workload, *arguments, **options)

    monkeypatch.setattr(preparation, "forecast", noting_forecast)
    return sizes


def test_a_small_file_that_expands_to_a_large_one_gets_workers(tmp_path, planned_sizes):
    text = b"".join(b"%d,%s\n" % (number * 7919 % 1000, b"x" * 16) for number in range(50_000))
    (tmp_path / "in.csv.zst").write_bytes(compress(b"k,v\n", "zstd") + compress(text, "zstd") * 300)
    environment = engine.Environment(lithops_config=TWO_WORKERS)
    result = engine.sort(tmp_path / "in.csv.zst", tmp_path / "out.csv", key="k", environment=environment)
    assert planned_sizes == [4 + 300 * len(text)]
    assert (result.rows, result.mappers, result.record.backend) == (15_000_000, 2, "localhost")


def test_a_small_file_starts_no_worker(tmp_path, planned_sizes):
    (tmp_path / "in.csv").write_text("k\n2\n1\n")
    result = engine.sort(tmp_path / "in.csv", tmp_path / "out.csv", key="k")
    assert planned_sizes == [6]
    assert result.record.workers == ()
