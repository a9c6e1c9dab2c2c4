"""Lithops' real `code_engine` back end. The stand-in fails a test whose requests break the API's rules."""

import uuid
from dataclasses import replace

import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.errors import AccessDenied, JobFailed, UsageError
from airflow_provider_serverless_sort.engine.storage import Access
from tests.cloud import jobs
from tests.support.code_engine_api import REGION

slow = pytest.mark.cloud

PRIVATE_IMAGE = "private.de.icr.io/sort/worker:1"


def new_folder(minio, region=REGION):
    return f"cos://{region}/{minio.new_bucket()}/"


def hosts(code_engine, *, from_worker):
    return {tunnel.host for tunnel in code_engine.proxy.tunnels if tunnel.from_worker == from_worker}


def test_a_first_sort_pulls_from_ibms_registry_and_uses_a_cross_region_bucket(code_engine, minio):
    code_engine.registry.private[PRIVATE_IMAGE] = ("iamapikey", code_engine.api_key)
    environment = code_engine.environment(runtime=PRIVATE_IMAGE)
    environment.lithops_config["ibm"]["region"] = "eu"
    result = jobs.sort(new_folder(minio, "eu"), environment)

    assert result.worker_memory == 1907
    [job] = code_engine.created("jobs")
    run = code_engine.created("job_runs")[0]
    assert (run["job_name"], run["scale_cpu_limit"], run["scale_memory_limit"]) == (job["name"], "0.5", "2G")
    assert not job["run_compute_resource_token_enabled"]
    assert hosts(code_engine, from_worker=True) == {"s3.direct.eu.cloud-object-storage.appdomain.cloud"}
    assert code_engine.objects["job_runs"] == {}
    assert list(code_engine.objects["secrets"]) == [job["image_secret"]]
    public = [request.body for request in code_engine.requests if request.host.startswith("api.")]
    public = [body for body in public if "format" not in body]
    jobs.assert_hidden([code_engine.api_key, minio.secret_key], public)


@slow
@pytest.mark.parametrize("given", ["in connections", "in a variable"])
def test_an_api_key_alone_is_enough_as_in_the_manual(code_engine, minio, monkeypatch, given):
    config = code_engine.config()
    config["ibm_cos"] = {"storage_bucket": minio.new_bucket()}
    access = Access(api_key=code_engine.api_key)
    if given == "in a variable":
        monkeypatch.setenv("IBM_API_KEY_ID", config["ibm"].pop("iam_api_key"))
        access = Access()
    environment = engine.Environment(access, access, config)
    with code_engine.cos_with_iam():
        result = engine.check(new_folder(minio), environment=environment)
        assert result.ok, result.advice
        jobs.sort(new_folder(minio), environment)
    assert not minio.keys(config["ibm_cos"]["storage_bucket"])


@slow
def test_two_sorts_start_together(code_engine, minio, caplog):
    jobs.sort_together([new_folder(minio), new_folder(minio)], code_engine.environment())
    assert "could not be started" not in caplog.text


@slow
@pytest.mark.parametrize("memory", [256, 4096, 8192, 16384, 32768])
def test_every_size_is_one_that_the_api_allows(code_engine, minio, memory):
    path = new_folder(minio) + "rows"
    engine.teragen(path, rows=100, num_workers=2, worker_memory=memory, environment=code_engine.environment())


@slow
def test_the_task_of_a_killed_instance_runs_again(code_engine, minio, tasks):
    def kill():
        [run] = code_engine.runs.values()
        run.containers[0].kill()

    assert jobs.interrupt(tasks, 2, new_folder(minio), code_engine.environment(), kill) == 1


@slow
def test_workers_use_the_endpoint_that_was_given(code_engine, minio):
    environment = code_engine.environment()
    environment.lithops_config["ibm_cos"]["endpoint"] = "https://s3.eu.cloud-object-storage.appdomain.cloud"
    jobs.start_a_worker(new_folder(minio), environment)
    assert "s3.eu.cloud-object-storage.appdomain.cloud" in hosts(code_engine, from_worker=True)


@slow
def test_the_coordinator_uses_the_iam_endpoint_that_was_given(code_engine, minio):
    environment = code_engine.environment()
    environment.lithops_config["ibm"]["iam_endpoint"] = "https://private.iam.cloud.ibm.com"
    # The stand-in's private network is closed to the coordinator.
    jobs.failure(JobFailed, "private.iam.cloud.ibm.com.*iam_endpoint", new_folder(minio), environment)
    assert "iam.cloud.ibm.com" not in hosts(code_engine, from_worker=False)


@slow
def test_a_worker_can_sign_in_to_a_trusted_profile(code_engine, minio, tasks):
    environment = code_engine.environment()
    environment = replace(environment, input_access=Access(trusted_profile_id="Profile-1"))
    jobs.run(tasks.sign_in, None, ["Profile-1"], new_folder(minio), environment)
    assert [request for request in code_engine.requests if "cr_token" in request.body and request.from_worker]


@slow
def test_the_sdks_own_variable_serves_lithops_and_reaches_workers(code_engine, minio, tasks, monkeypatch):
    environment = replace(code_engine.environment(), input_access=Access())
    monkeypatch.setenv("IBM_API_KEY_ID", environment.lithops_config["ibm"].pop("iam_api_key"))
    results, _ = jobs.run(tasks.variable, None, ["IBM_API_KEY_ID"], new_folder(minio), environment)
    assert results == [code_engine.api_key]


@pytest.mark.parametrize(
    ("reason", "kind", "settings"),
    [
        ("ImagePullBackOff", UsageError, {"start_timeout": 1}),
        pytest.param("ImagePullBackOff", UsageError, {}, marks=slow),
        pytest.param(None, JobFailed, {}, marks=slow),
    ],
)
def test_an_image_that_cannot_be_pulled_is_named(code_engine, minio, reason, kind, settings):
    code_engine.registry.missing.add(PRIVATE_IMAGE)
    code_engine.pull_failure = reason
    environment = code_engine.environment(runtime=PRIVATE_IMAGE, **settings)
    jobs.failure(kind, f"cannot pull the image {PRIVATE_IMAGE}.*docker_user", new_folder(minio), environment)
    assert code_engine.objects["job_runs"] == {}


@slow
@pytest.mark.parametrize(
    ("code", "kind", "pattern"),
    [
        (77, AccessDenied, "cannot use Lithops' bucket.*Writer"),
        (78, UsageError, "Python or Lithops.*build-worker"),
    ],
)
def test_an_exit_code_is_explained(code_engine, minio, code, kind, pattern):
    code_engine.instance_failure = f"ContainerExitedCode{code}"
    jobs.failure(kind, pattern, new_folder(minio), code_engine.environment())


@slow
def test_a_key_that_may_only_read_is_told_what_it_needs(code_engine, minio):
    code_engine.read_only = True
    jobs.failure(AccessDenied, "forbidden.*Writer role", new_folder(minio), code_engine.environment())


@slow
def test_a_wrong_key_is_named_and_not_shown(code_engine, minio):
    environment = code_engine.environment()
    environment.lithops_config["ibm"]["iam_api_key"] = "not-the-key"
    assert "not-the-key" not in jobs.failure(
        AccessDenied, "Check the API key", new_folder(minio), environment
    )


@pytest.mark.parametrize(
    ("settings", "pattern"),
    [
        ({"region": "ams03"}, "ams03 is an invalid region.*eu-de"),
        pytest.param(
            {"project_id": str(uuid.uuid4())}, "no Code Engine project .* in eu-de.*region", marks=slow
        ),
    ],
    ids=["no such region", "another region"],
)
def test_a_wrong_region_is_named(code_engine, minio, settings, pattern):
    jobs.failure(UsageError, pattern, new_folder(minio), code_engine.environment(**settings))
    assert not code_engine.projects
