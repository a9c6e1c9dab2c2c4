"""The stand-in for Code Engine behaves as the tests of the back end assume."""

import inspect
import time

import pytest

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
