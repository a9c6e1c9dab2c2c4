"""The input and the output may be in two stores, each of which refuses the other's credentials."""

import gzip

import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.storage import open_store

ROWS = b"k,v\n" + b"".join(b"%d,%d\n" % (number * 7 % 50, number) for number in range(200))


@pytest.mark.parametrize(
    ("output", "options"),
    [
        ("out.csv.gz", {"num_mappers": 2}),
        ("parts/", {"unique_by": "k"}),
        ("parts/", {"output_format": "parquet", "unique_by": "k", "num_mappers": 2}),
    ],
)
def test_each_side_is_read_with_its_own_credentials(minio, minio_tls, output, options):
    source = f"{minio.new_folder()}in.csv.gz"
    result = f"{minio_tls.new_folder()}{output}"
    open_store(source, minio.access).write(source, gzip.compress(ROWS))
    environment = engine.Environment(input_access=minio.access, output_access=minio_tls.access)
    rows = 50 if "unique_by" in options else 200
    options = {**options, "key": "k", "environment": environment}
    assert engine.plan(source, **options).bytes == len(ROWS)
    assert engine.sort(source, result, **options).rows == rows
    assert engine.validate(result, against=source, **options).rows == rows
    if output == "parts/":
        assert engine.read_range(result, 10, 19, environment=environment).num_rows == 10
