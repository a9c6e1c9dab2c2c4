"""`check` names the one permission that a role lacks, and leaves nothing behind."""

import json
import os
import subprocess
import sys

import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.execution import job as job_module
from airflow_provider_serverless_sort.engine.execution.control.messages import WorkerConfig
from tests.support.roles import COORDINATOR, WORKERS, role, versioned_bucket, versions


@pytest.fixture
def bucket(minio):
    name = versioned_bucket(minio)
    minio.client.put_object(Bucket=name, Key="raw/in.csv", Body=b"k\n1\n")
    return name


def check(bucket, access, config=None, **options):
    environment = engine.Environment(access, access, config)
    return engine.check(f"s3://{bucket}/sorted/", environment=environment, **options)


def test_the_manuals_policy_passes_with_a_remote_worker(minio, bucket, remote_backend):
    config = remote_backend.config(minio)
    result = check(bucket, role(minio, COORDINATOR, bucket), config, input_path=f"s3://{bucket}/raw/")
    assert {finding.status for finding in result.findings} == {"ok"}, str(result)
    assert {finding.who for finding in result.findings} == {"coordinator", "worker"}
    assert versions(minio, bucket) == ["raw/in.csv"]


@pytest.mark.parametrize(
    "right",
    [
        "s3:ListBucket",
        "s3:GetObject",
        "s3:PutObject",
        "s3:DeleteObject",
        "s3:AbortMultipartUpload",
        "s3:ListMultipartUploadParts",
        "s3:ListBucketMultipartUploads",
    ],
)
def test_a_missing_right_is_named(minio, bucket, right):
    result = check(bucket, role(minio, COORDINATOR, bucket, without=[right]))
    [failure] = result.failures
    assert f"Allow {right} on arn:aws:s3:::{bucket}" in failure.advice
    assert versions(minio, bucket) == ["raw/in.csv"]
    assert not minio.open_uploads(bucket)


def test_missing_version_rights_are_a_warning(minio, bucket):
    result = check(bucket, role(minio, COORDINATOR, bucket, without=["s3:DeleteObjectVersion"]), worker=False)
    assert result.ok
    assert [one.action for one in result.findings if one.status == "warning"] == ["delete old versions"]


def test_a_right_that_only_the_worker_lacks_is_found(minio, bucket, monkeypatch):
    own = {"output_access": role(minio, WORKERS, bucket, without=["s3:ListMultipartUploadParts"])}
    monkeypatch.setattr(job_module, "WorkerConfig", lambda **fields: WorkerConfig(**fields | own))
    [failure] = check(bucket, role(minio, COORDINATOR, bucket)).failures
    assert (failure.who, failure.action) == ("worker", "upload in parts")


def test_a_missing_bucket_is_one_failure(minio):
    [failure] = check("no-such-bucket", minio.access).failures
    assert "does not exist" in failure.advice


def test_the_command_creates_no_folder_and_fails_on_a_missing_input(tmp_path):
    def command(*words):
        line = [sys.executable, "-m", "airflow_provider_serverless_sort.cli", "check", "--json", *words]
        return subprocess.run(line, capture_output=True, text=True, check=False)

    passed = command(f"{tmp_path}/new/out/")
    assert (passed.returncode, json.loads(passed.stdout)["ok"]) == (0, True)
    assert command(f"{tmp_path}/out.csv", "--no-worker", "--input-path", f"{tmp_path}/none").returncode == 1
    assert not os.listdir(tmp_path)
