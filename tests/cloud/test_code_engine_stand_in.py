"""The stand-in for Code Engine behaves as the tests of the back end assume."""

import inspect
import time

import pytest

from airflow_provider_serverless_sort import engine
from tests.support import code_engine_rules as rules
from tests.support.code_engine_api import REGION
from tests.support.containers import IMAGE

sdk = pytest.importorskip("ibm_code_engine_sdk.code_engine_v2")
core = pytest.importorskip("ibm_cloud_sdk_core")

pytestmark = pytest.mark.cloud


def new_project(code_engine):
    client = sdk.CodeEngineV2(core.authenticators.IAMAuthenticator(code_engine.api_key))
    client.set_service_url(f"https://api.{REGION}.codeengine.cloud.ibm.com/v2")
    return client, client.create_project("tests").get_result()["id"]


def test_lithops_sorts_in_job_runs(code_engine, minio):
    bucket = minio.new_bucket()
    minio.client.put_object(Bucket=bucket, Key="in.csv", Body=b"k\n3\n10\n2\n")
    result = engine.sort(
        f"cos://{REGION}/{bucket}/in.csv",
        f"cos://{REGION}/{bucket}/out.csv",
        key="k",
        num_mappers=2,
        num_reducers=2,
        environment=code_engine.environment(),
    )
    assert minio.client.get_object(Bucket=bucket, Key="out.csv")["Body"].read() == b"k\n2\n3\n10\n"
    assert result.record.backend == "code_engine"
    assert code_engine.created("job_runs")


@pytest.mark.parametrize("kind", rules.BODIES)
def test_every_field_that_the_rules_allow_is_in_ibms_sdk(kind):
    create = getattr(sdk.CodeEngineV2, f"create_{kind.removesuffix('s')}")
    assert set(rules.BODIES[kind].__struct_fields__) <= set(inspect.signature(create).parameters)


@pytest.mark.parametrize(
    "fields",
    [
        {"name": "Capitals"},
        {"scale_cpu_limit": "0.5", "scale_memory_limit": "8G"},
        {"scale_array_spec": "0-1000"},
        {"scale_max_execution_time": 10**6},
    ],
    ids=str,
)
def test_a_request_that_breaks_a_rule_is_refused_and_noted(code_engine, fields):
    client, project = new_project(code_engine)
    with pytest.raises(core.ApiException):
        client.create_job(project, **{"name": "job", "image_reference": IMAGE} | fields)
    assert code_engine.violations.pop()


@pytest.mark.parametrize("reason", ["ContainerExitedCode3", "ImagePullBackOff"])
def test_a_failed_job_run_gives_its_reason(code_engine, reason):
    if reason == "ImagePullBackOff":
        code_engine.registry.private[IMAGE] = ("iamapikey", code_engine.api_key)
    client, project = new_project(code_engine)
    client.create_job_run(
        project, name="run", image_reference=IMAGE, run_commands=["python", "-c", "exit(3)"]
    )
    while (run := client.get_job_run(project, "run").get_result())["status"] != "failed":
        time.sleep(0.1)
    instance = sdk.JobRunStatus.from_dict(run["status_details"]).indices_details["0"]
    assert (instance.last_failure_reason, instance.retries) == (reason, 3)
