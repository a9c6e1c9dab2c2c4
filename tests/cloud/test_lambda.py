"""Lithops' real `aws_lambda` back end, on the stand-in for AWS."""

import json
import logging
from pathlib import Path

import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.demo.home import AirflowHome
from airflow_provider_serverless_sort.engine.errors import AccessDenied, JobFailed, UsageError
from tests.cloud import jobs
from tests.hooks.test_connections import press_test
from tests.support.airflow_home import connection, copy_database
from tests.support.containers import minio_section
from tests.support.https_proxy import Proxy
from tests.support.lambda_api import REPOSITORY, ROLE, RUNTIME, new_digest
from tests.support.minio import KMS_KEY, REGION, free_port
from tests.support.roles import COORDINATOR, WORKERS, role

slow = pytest.mark.cloud


def test_a_sort_runs_as_a_role_with_the_manuals_policy(aws, minio):
    data, calls = minio.new_bucket(), minio.new_bucket()
    aws.roles[ROLE] = role(minio, WORKERS, data, calls)
    result = jobs.sort(f"s3://{data}/sorted/", aws.environment(calls))
    assert result.record.backend == "aws_lambda"
    assert not [key for key in minio.keys(calls) if "pickle" in key]


@slow
def test_the_test_button_passes_with_the_manuals_policies(aws, minio, empty_database, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", minio_section(minio)["endpoint"])
    data, calls = minio.new_bucket(), minio.new_bucket()
    aws.roles[ROLE] = role(minio, WORKERS, data, calls)
    keys = role(minio, COORDINATOR, data, calls)
    names = ("access_key_id", "secret_access_key", "session_token")
    lines = [f"aws_{name} = {getattr(keys, name)}" for name in names]
    Path(aws.variables["AWS_SHARED_CREDENTIALS_FILE"]).write_text("\n".join(["[default]", *lines]))
    settings = {
        "backend": "aws_lambda",
        "runtime": RUNTIME,
        "execution_role": ROLE,
        "bucket": f"s3://{calls}",
    }
    # A new Airflow, which inherits the stand-in's endpoints.
    with AirflowHome(tmp_path) as home:
        copy_database(empty_database, home.database)
        passed, message = home.call(press_test, connection("workers", "lithops", extra=settings), "workers")
    assert passed, message


def test_a_function_that_has_rested_for_weeks_is_waited_for(aws, minio, caplog):
    caplog.set_level(logging.INFO)
    environment = aws.environment()
    jobs.start_a_worker(minio.new_folder(), environment)
    aws.put_to_rest(refusals=5)
    jobs.start_a_worker(minio.new_folder(), environment)
    assert "after a long rest" in caplog.text
    assert "could not be started" not in caplog.text
    assert len(aws.functions) == 1


@slow
def test_the_function_follows_the_image_and_the_settings(aws, minio):
    calls = minio.new_bucket()

    def newest_after_a_job(**settings):
        jobs.start_a_worker(minio.new_folder(), aws.environment(calls, **settings))
        return list(aws.functions.values())[-1].definition

    newest_after_a_job()
    digest = aws.images[REGION, REPOSITORY, "1"] = new_digest()
    assert newest_after_a_job()["Code"]["ImageUri"].endswith(digest)
    aws.roles[ROLE + "-2"] = minio.access
    assert newest_after_a_job(execution_role=ROLE + "-2")["Role"] == ROLE + "-2"
    assert newest_after_a_job(runtime_timeout=300)["Timeout"] == 300
    assert newest_after_a_job(runtime_memory=1024)["MemorySize"] == 1024
    aws.functions.clear()
    assert newest_after_a_job()["Timeout"] == 900


@slow
def test_two_first_sorts_start_together(aws, minio, caplog):
    jobs.sort_together([minio.new_folder(), minio.new_folder()], aws.environment())
    assert len(aws.functions) == 1
    assert "could not be started" not in caplog.text


@slow
def test_the_task_of_a_killed_sandbox_runs_again(aws, minio, tasks):
    def kill():
        aws.busy[0].kill()

    assert jobs.interrupt(tasks, 2, minio.new_folder(), aws.environment(), kill) == 1


@slow
def test_a_call_is_replaced_before_its_time_is_up(aws, minio, tasks):
    jobs.outlast_calls(tasks.nap, minio.new_folder(), aws.environment(runtime_timeout=25, max_workers=2))
    assert not [outcome for outcome in aws.outcomes if outcome.failed]


@slow
def test_a_warm_sandbox_keeps_one_copy_of_the_code(aws, minio, tasks):
    environment = aws.environment()
    for _ in range(3):
        assert jobs.run(tasks.copies_of_this_file, None, [None], minio.new_folder(), environment)[0] == [1]
    assert len(aws.sandboxes) < 3


@slow
def test_calls_go_through_a_proxy(aws, minio, tmp_path, monkeypatch):
    host = f"lambda.{REGION}.amazonaws.com"
    proxy = Proxy(tmp_path, [host], lambda tunnel: aws.server_port)
    for name, value in proxy.variables().items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("AWS_ENDPOINT_URL_LAMBDA")
    with proxy.serving():
        jobs.start_a_worker(minio.new_folder(), aws.environment())
    assert {tunnel.host for tunnel in proxy.tunnels} == {host}


@slow
def test_the_object_that_holds_credentials_is_encrypted(aws, minio, tasks):
    calls = minio.new_bucket()
    environment = aws.environment(calls)
    environment.lithops_config["aws_s3"]["kms_key_id"] = KMS_KEY
    found = []

    def look():
        [key] = [key for key in minio.keys(calls) if key.endswith("func.pickle")]
        found.append(minio.client.head_object(Bucket=calls, Key=key).get("ServerSideEncryption"))

    jobs.interrupt(tasks, 1, minio.new_folder(), environment, look)
    assert found == ["aws:kms"]


@pytest.mark.parametrize(
    ("action", "operation"),
    [
        ("s3:ListBucket", "HeadBucket"),
        pytest.param("s3:GetObject", "GetObject", marks=slow),
        pytest.param("s3:PutObject", "PutObject.*encryption header", marks=slow),
    ],
)
def test_a_role_without_access_to_lithops_bucket_is_named(aws, minio, action, operation):
    data, calls = minio.new_bucket(), minio.new_bucket()
    aws.roles[ROLE] = role(minio, WORKERS, data, calls, without=[action])
    message = jobs.failure(AccessDenied, operation, f"s3://{data}/sorted/", aws.environment(calls))
    assert all(word in message for word in (ROLE, calls, action))


@slow
def test_a_role_without_access_to_the_data_is_named(aws, minio):
    calls = minio.new_bucket()
    aws.roles[ROLE] = role(minio, WORKERS, "other-data", calls)
    jobs.failure(AccessDenied, f"Cannot read s3://.*{ROLE}", minio.new_folder(), aws.environment(calls))


@pytest.mark.parametrize(
    "action",
    [
        "ecr:DescribeImages",
        pytest.param("iam:PassRole", marks=slow),
        pytest.param("lambda:GetFunction", marks=slow),
    ],
)
def test_a_right_that_the_coordinator_lacks_is_named(aws, minio, action):
    aws.denied.add(action)
    jobs.failure(AccessDenied, f"perform: {action}. Allow", minio.new_folder(), aws.environment())


def test_a_coordinator_without_access_to_lithops_bucket_is_told(aws, minio):
    keys = role(minio, WORKERS, "other-data", "other-calls")
    environment = aws.environment()
    environment.lithops_config["aws"] = {
        name: getattr(keys, name) for name in ("access_key_id", "secret_access_key", "session_token")
    }
    jobs.failure(
        AccessDenied, "coordinator cannot use Lithops' bucket test-", minio.new_folder(), environment
    )


@slow
def test_check_passes_and_then_reports_a_missing_image(aws, minio):
    assert engine.check(minio.new_folder(), environment=aws.environment()).ok
    aws.images.clear()
    [finding] = engine.check(minio.new_folder(), environment=aws.environment()).failures
    assert (finding.action, "build-worker" in finding.advice) == ("start a worker", True)


@slow
def test_a_coordinator_that_may_no_longer_invoke_is_told(aws, minio):
    environment = aws.environment()
    jobs.start_a_worker(minio.new_folder(), environment)
    aws.denied.add("lambda:InvokeFunction")
    jobs.failure(AccessDenied, "perform: lambda:InvokeFunction", minio.new_folder(), environment)


@pytest.mark.parametrize(
    ("settings", "pattern"),
    [
        ({"region": "eu-west-1"}, "no image .*sort-worker:1 in ECR in eu-west-1.*set region"),
        ({"runtime": "sort-worker:2"}, "no image .*sort-worker:2 .*build-worker --backend aws_lambda"),
        ({"execution_role": ROLE + "-typo"}, "cannot be assumed.*sort-worker-typo exists and trusts"),
    ],
    ids=["region", "image", "role"],
)
def test_a_wrong_setting_is_named(aws, minio, settings, pattern):
    jobs.failure(UsageError, pattern, minio.new_folder(), aws.environment(**settings))


@slow
def test_a_region_that_does_not_exist_is_named(aws, minio, monkeypatch):
    # The fixture lets no name be resolved, so nothing is sent.
    monkeypatch.delenv("AWS_ENDPOINT_URL_STS")
    environment = aws.environment(region="xx-nowhere-1")
    jobs.failure(JobFailed, "sts.xx-nowhere-1.*Check the region", minio.new_folder(), environment)


@slow
def test_an_image_that_lambda_may_not_pull_is_named_and_works_once_it_may(aws, minio):
    environment = aws.environment()
    aws.can_pull = False
    jobs.failure(
        AccessDenied, "sort-worker:1: ImageAccessDenied.*SetRepositoryPolicy", minio.new_folder(), environment
    )
    aws.can_pull = True
    jobs.start_a_worker(minio.new_folder(), environment)


@slow
def test_an_image_that_does_not_start_is_named(aws, minio):
    aws.sandbox_variables["PYTHONHOME"] = "/nowhere"
    jobs.failure(UsageError, "Runtime.ExitError.*build-worker", minio.new_folder(), aws.environment())


@slow
def test_an_image_with_another_python_is_named(aws, minio):
    environment = aws.environment()
    jobs.start_a_worker(minio.new_folder(), environment)
    [record] = Path.home().rglob("*.meta.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"python_version": "2.7"}))
    jobs.failure(UsageError, "running Python 2.7.*build-worker", minio.new_folder(), environment)


@slow
def test_workers_with_no_route_to_the_bucket_are_named(aws, minio):
    aws.sandbox_variables["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{free_port()}"
    jobs.failure(JobFailed, "cannot reach Lithops' bucket.*VPC", minio.new_folder(), aws.environment())


@slow
def test_a_used_up_quota_is_named(aws, minio):
    environment = aws.environment()
    jobs.start_a_worker(minio.new_folder(), environment)
    aws.is_throttled = True
    jobs.failure(JobFailed, "throttles.*concurrent executions", minio.new_folder(), environment)
