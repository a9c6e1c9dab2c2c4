"""What `lithops_internals` assumes of Lithops. A failure here means that an upgrade has changed that."""

import inspect
import json
import subprocess
import sys
from pathlib import Path

import pytest

from airflow_provider_serverless_sort.engine import Environment
from airflow_provider_serverless_sort.engine.execution.lithops.backends import find_backend
from airflow_provider_serverless_sort.engine.execution.lithops.boot import lithops_internals

PROGRAM = Path(__file__).with_name("observe_lithops.py")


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
