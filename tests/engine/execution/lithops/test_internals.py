"""What `lithops_internals` assumes of Lithops. A failure here means that an upgrade has changed that."""

import inspect
import json
import os
import subprocess
import sys
from pathlib import Path

import lithops
import pytest

from airflow_provider_serverless_sort.engine import Environment
from airflow_provider_serverless_sort.engine.execution.lithops.backends import find_backend
from airflow_provider_serverless_sort.engine.execution.lithops.boot import lithops_internals

PROGRAM = Path(__file__).with_name("observe_lithops.py")
VERSIONS = f"Python {sys.version_info.major}.{sys.version_info.minor} and Lithops {lithops.__version__}"


@pytest.fixture(scope="module")
def observed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lithops")
    config = find_backend(Environment(lithops_config={"localhost": {"worker_processes": 4}}), None).config
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", "/no/such/home")
        variables = lithops_internals.launcher_variables(str(folder), preload=["colorsys"])
    command = [sys.executable, PROGRAM, json.dumps(config)]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, f"Lithops no longer works as lithops_internals expects:\n{done.stderr}"
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    "assumption",
    [
        "the home folder is fixed on import",
        "temporary files follow TMPDIR",
        "the runner link spares a copy of Lithops",
        "a new future is waiting",
        "a future ends without wait",
        "the runner's command line names its executor",
        "calls inherit preloaded modules",
        "each call has its own process",
        "status raises a call's error",
        "a killed call is reported as KILLED",
        "leaving the executor kills its calls",
        "job objects are under the known prefixes",
    ],
)
def test_lithops_still_behaves_so(observed, assumption):
    assert observed[assumption], f"This no longer holds for Lithops: {assumption}."


def test_lithops_still_ends_a_function_early_by_the_margin():
    from lithops.job import job

    assert f"runtime_timeout - {lithops_internals.TIMEOUT_MARGIN}\n" in inspect.getsource(job)


def test_lithops_variables_do_not_reach_the_launcher(monkeypatch):
    from lithops.constants import SESSION_ID_ENV

    monkeypatch.setenv(SESSION_ID_ENV, "outer")
    assert SESSION_ID_ENV not in lithops_internals.launcher_variables("/tmp", preload=())


@pytest.mark.parametrize(
    ("module", "uses"),
    [
        (
            "serverless.backends.aws_lambda.aws_lambda",
            [
                "self.aws_session = ",
                "self._format_function_name(runtime_name, memory)",
                "self._format_repo_name(image)",
                "self._update_function(function_name, code,",
                "self._wait_for_function_deployed(function_name)",
                "self._generate_runtime_meta(runtime_name, memory)",
                "def invoke(self, runtime_name, runtime_memory, payload)",
                "json.dumps(payload, default=str)",
            ],
        ),
        # The worker image's Dockerfile names it.
        ("serverless.backends.aws_lambda.entry_point", ["def lambda_handler(event, context)"]),
        (
            "serverless.backends.k8s.k8s",
            [
                "self.core_api = ",
                "namespace=self.namespace,\n                body=job_res",
                "self._start_master(docker_image_name)",
                "f'lithops-{job_key.lower()}'",
            ],
        ),
        ("serverless.backends.k8s.config", ["- name: DATA"]),
        (
            "serverless.backends.code_engine.code_engine",
            [
                "if self.ce_client:\n            return",
                "self._get_or_create_namespace()",
                "self._format_jobdef_name(docker_image_name, runtime_memory)",
                "self._job_def_exists(jobdef_name)",
                "config_map_name = self._create_config_map(activation_id, job_payload)",
                "self._delete_config_map(jobrun_name)",
                "self._build_job_env_variables(action, payload_config_map_name)",
                "f'lithops-{job_key.lower()}'",
            ],
        ),
        ("executors", ["self.invoker.select_runtime(job_id, runtime_memory)"]),
        ("invokers", ["def _deploy_runtime(self, runtime_key, runtime_memory)", "payload['data_byte_strs']"]),
        (
            "worker.handler",
            ["def create_job(payload", "def prepare_and_run_task(task", " failed to run task "],
        ),
        ("worker.utils", ["os.path.join(MODULES_DIR, job.job_key)"]),
    ],
)
def test_lithops_still_uses_the_names_that_we_replace_or_call(module, uses):
    source = Path(lithops.__file__).parent.joinpath(*module.split(".")).with_suffix(".py").read_text()
    assert [use for use in uses if use not in source] == []


@pytest.mark.parametrize(
    ("versions", "secret", "code", "words"),
    [
        (
            "Python 2.7 and Lithops 1.0",
            None,
            lithops_internals.EXIT_WRONG_IMAGE,
            "the coordinator Python 2.7",
        ),
        (VERSIONS, "wrong", lithops_internals.EXIT_REFUSED, "HeadBucket"),
    ],
)
def test_a_container_that_cannot_report_exits_with_a_code_and_says_why(minio, versions, secret, code, words):
    store = {"endpoint": minio.endpoint, "access_key_id": minio.access_key, "secret_access_key": secret}
    payload = {
        "program": Path(lithops_internals.__file__).read_text(),
        "versions": versions,
        "config": {"lithops": {"storage": "minio"}, "minio": store | {"storage_bucket": minio.new_bucket()}},
        "call_ids": ["00000"],
        "data_byte_ranges": [[0, 1]],
    }
    variables = os.environ | {"PAYLOAD": lithops.utils.dict_to_b64str(payload), "JOB_INDEX": "0"}
    command = [sys.executable, *lithops_internals.CONTAINER_ARGUMENTS]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120)
    assert done.returncode == code, done.stderr
    assert words in done.stderr.splitlines()[-1]
