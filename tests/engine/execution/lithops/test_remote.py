"""The engine on workers that share nothing with it but RabbitMQ and MinIO."""

import subprocess
from dataclasses import replace

import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.errors import UsageError
from tests.support.remote_backend import remote_workers, worker_python

TERA = {"key": 0, "format": "csv", "delimiter": "\t", "header": False}


def test_teragen_sort_and_validate_survive_killed_workers(remote_backend, minio):
    for module in ("airflow", engine.__name__):
        command = [remote_backend.python, "-I", "-c", f"import {module}"]
        assert b"ModuleNotFoundError" in subprocess.run(command, capture_output=True).stderr
    bucket, environment, killed = minio.new_bucket(), remote_backend.environment(minio), []
    source, output = f"s3://{bucket}/in", f"s3://{bucket}/out"

    def kill_workers(progress):
        # The reducers have just been sealed. A late worker may hold none yet, so all of them are killed.
        if progress.phase == "reduce" and not killed:
            killed.extend(remote_backend.workers())
            for worker in killed:
                worker.kill()

    engine.teragen(source, rows=200_000, num_workers=2, environment=environment)
    result = engine.sort(
        source,
        output,
        num_mappers=3,
        num_reducers=4,
        environment=replace(environment, on_progress=kill_workers),
        **TERA,
    )
    checked = engine.validate(output, against=source, environment=environment, **TERA)

    def lines(key):
        return minio.client.get_object(Bucket=bucket, Key=key)["Body"].read().splitlines()

    assert lines("out") == sorted(lines("in"), key=lambda line: line[:10])
    assert (result.record.backend, checked.rows, checked.sorted) == ("singularity", 200_000, True)
    assert killed
    assert len(result.record.workers) > 4 or result.retried + result.speculated
    assert (minio.keys(bucket), minio.open_uploads(bucket)) == (["in", "out"], [])
    lithops_keys = minio.keys(environment.lithops_config["minio"]["storage_bucket"])
    assert not [key for key in lithops_keys if key.endswith((".pickle", ".pkl"))]


def test_a_runtime_without_pyarrow_is_refused_with_the_remedy(amqp_url, minio):
    with remote_workers(amqp_url, worker_python("boto3"), 2, None) as backend:
        environment = backend.environment(minio)
        with pytest.raises(UsageError, match=r"lacks a library: .*pyarrow.*serverless-sort build-worker"):
            engine.teragen(minio.new_folder() + "in", rows=1000, num_workers=2, environment=environment)
