"""`build_worker` with programs that record how they are called. tests/cloud/test_image.py has a real one."""

import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from airflow_provider_serverless_sort import cli, engine
from airflow_provider_serverless_sort.engine import Environment, SortError
from airflow_provider_serverless_sort.engine.errors import UsageError
from airflow_provider_serverless_sort.engine.execution.lithops.backends import find_backend
from airflow_provider_serverless_sort.engine.image.builders import BUILDERS, DOCKERFILE
from tests.support.containers import stay_on_loopback
from tests.support.ecr import ecr_server

IMAGE = "registry.invalid/team/sort-worker:1"
PASSWORD = "a $secret `password`"
LOGIN = {"docker_user": "someone", "docker_password": PASSWORD}

_RECORDER = """
import json, os, sys
from pathlib import Path

program, action, *arguments = Path(sys.argv[0]).name, *sys.argv[1:]
call = {"program": program, "action": action, "arguments": arguments, "input": ""}
if action == "login":
    call["input"] = sys.stdin.read()
if action == "build":
    call["files"] = {path.name: path.read_text() for path in Path(arguments[-1]).iterdir()}
if logins := os.environ.get("DOCKER_CONFIG") or os.path.dirname(os.environ.get("REGISTRY_AUTH_FILE", "")):
    call["logins"] = [logins, os.stat(logins).st_mode & 0o777]
with open(Path(sys.argv[0]).with_name("calls"), "a") as calls:
    print(json.dumps(call), file=calls)
if os.environ.get("FAILING") in (program, action):
    sys.exit(f"no luck with {action} {call['input']}")
print("default" if action == "context" else f"{action} is done")
"""


@pytest.fixture(autouse=True)
def calls(tmp_path, monkeypatch):
    """Puts only the recorders on the PATH. Returns a function that gives the calls of one action."""
    stay_on_loopback(monkeypatch, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("DOCKER_CONFIG", "REGISTRY_AUTH_FILE", "LITHOPS_CONFIG", "LITHOPS_CONFIG_FILE"):
        monkeypatch.delenv(name, raising=False)
    for name in BUILDERS:
        (tmp_path / name).write_text(f"#!{sys.executable} -IS\n{_RECORDER}")
        (tmp_path / name).chmod(0o755)
    (log := tmp_path / "calls").touch()

    def of(action):
        return [call for call in map(json.loads, log.read_text().splitlines()) if call["action"] == action]

    return of


@pytest.fixture
def ecr(monkeypatch):
    with ecr_server("ecr.invalid", PASSWORD) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL_ECR", server.url)
        yield server


def on(backend, **settings):
    config = {"lithops": {"backend": backend}, backend: settings}
    if backend == "aws_lambda":
        config["aws"] = {"region": "eu-west-1", "access_key_id": "key", "secret_access_key": "secret"}
        config[backend] = {"execution_role": "arn:aws:iam::000000000000:role/sort"} | settings
    if backend == "code_engine":
        pytest.importorskip("ibm_botocore")
        config["ibm"] = {"iam_api_key": PASSWORD, "resource_group_id": "group", "region": "eu-de"}
    return Environment(lithops_config=config)


@pytest.mark.parametrize("builder", BUILDERS)
def test_one_plain_image_is_built_for_this_python_and_these_libraries(builder, calls):
    result = engine.build_worker(IMAGE, builder=builder, requirements="duckdb", environment=on("k8s"))
    [build] = calls("build")
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    assert {
        "--provenance=false" if builder == "docker" else "--format=docker",
        "--platform=linux/amd64",
        f"--build-arg=PYTHON_IMAGE=docker.io/library/python:{python}",
        f"--tag={IMAGE}",
    } <= set(build["arguments"])
    assert build["files"]["Dockerfile"] == DOCKERFILE.read_text()
    assert build["files"]["requirements.txt"].splitlines() == result.libraries
    assert {f"{name}=={version(name)}" for name in ("duckdb", "lithops", "pyarrow")} <= set(result.libraries)
    assert [(call["program"], call["arguments"]) for call in calls("push")] == [(builder, [IMAGE])]
    assert not calls("login")
    assert not Path(build["arguments"][-1]).exists()


def test_it_builds_for_a_coordinator_elsewhere_and_for_arm_workers(calls):
    Path("freeze.txt").write_text("pyarrow==22.0.0\nlithops==3.9.7\n")
    environment = on("aws_lambda", architecture="arm64")
    result = engine.build_worker(
        "worker", python="3.13", versions_path="freeze.txt", push=False, environment=environment
    )
    assert {"pyarrow==22.0.0", "lithops==3.9.7"} <= set(result.libraries)
    assert {
        "--platform=linux/arm64",
        "--build-arg=PYTHON_IMAGE=docker.io/library/python:3.13",
        "--tag=lithops_v397_sort/worker:latest",
    } <= set(calls("build")[0]["arguments"])
    assert not calls("push")


@pytest.mark.parametrize("builder", BUILDERS)
def test_a_password_goes_only_to_standard_input_and_a_private_folder(builder, calls, caplog):
    caplog.set_level("DEBUG")
    result = engine.build_worker(IMAGE, builder=builder, environment=on("k8s", **LOGIN))
    [login], [build], [push] = map(calls, ["login", "build", "push"])
    assert login["arguments"] == ["--username=someone", "--password-stdin", "registry.invalid"]
    assert login.pop("input") == PASSWORD
    assert PASSWORD not in str([login, build, push, result.summary(), caplog.text])
    folder, mode = login["logins"]
    assert (push["logins"], mode, os.path.exists(folder)) == (login["logins"], 0o700, False)


def test_a_password_goes_to_no_other_registry_than_its_own(calls):
    engine.build_worker(IMAGE, environment=on("k8s", docker_server="other.invalid", **LOGIN))
    assert not calls("login")


def test_ibms_registry_gets_the_accounts_key(calls):
    engine.build_worker("de.icr.io/team/worker", environment=on("code_engine"))
    [login] = calls("login")
    assert login["arguments"] == ["--username=iamapikey", "--password-stdin", "de.icr.io"]
    assert login["input"] == PASSWORD


@pytest.mark.parametrize(
    ("image", "settings"),
    [
        ("team/worker:1", {}),
        ("team/worker:1", {"docker_server": "quay.invalid"}),
        ("team/worker:1", {"docker_server": "https://index.docker.io/v1/"}),
        ("localhost:1/worker:1", {}),
        ("localhost:1/worker:1", {"docker_server": "quay.invalid"}),
    ],
)
def test_it_is_pushed_under_the_name_that_lithops_will_pull(image, settings):
    from lithops.serverless.backends.k8s.config import load_config

    config = find_backend(on("k8s", runtime=image, **settings), None).config
    load_config(config)
    assert engine.build_worker(image, environment=on("k8s", **settings)).reference == config["k8s"]["runtime"]


@pytest.mark.parametrize("settings", [{}, {"user_id": "AROAEXAMPLE:session", "namespace": "Team"}])
def test_the_ecr_repository_is_the_one_in_which_a_sort_will_look(settings, ecr, calls):
    from lithops.config import default_config
    from lithops.serverless.backends.aws_lambda.aws_lambda import AWSLambdaBackend

    sorts = find_backend(on("aws_lambda", runtime="worker:2", account_id="0", **settings), None).config
    section = default_config(config_data=sorts, load_storage_config=False)["aws_lambda"]
    repository = AWSLambdaBackend(section | {"user_agent": "test"}, None)._format_repo_name("worker:2")
    for _ in range(2):
        result = engine.build_worker("worker:2", environment=on("aws_lambda", **settings))
    assert ecr.repositories == [repository]
    assert (result.runtime, result.reference) == ("worker:2", f"ecr.invalid/{repository}:2")
    assert calls("login")[0]["input"] == PASSWORD


def test_a_refusal_by_ecr_says_what_to_allow_before_anything_is_built(ecr, calls):
    ecr.denied.add("CreateRepository")
    with pytest.raises(SortError, match=r"Not authorized for ecr:CreateRepository.*credentials that allow"):
        engine.build_worker("worker", environment=on("aws_lambda"))
    assert not calls("build")


@pytest.mark.parametrize(
    ("action", "message", "never"),
    [
        ("info", "No image builder is working", "login"),
        ("login", r"could not log in to registry.invalid as someone. no luck with login \*\*\*$", "build"),
        ("build", r"could not build .*\nno luck with build", "push"),
        ("push", r"could not push .*docker_password.*\nno luck with push", None),
    ],
)
def test_a_failure_names_its_step_and_quotes_the_builder(action, message, never, calls, monkeypatch):
    monkeypatch.setenv("FAILING", action)
    with pytest.raises(SortError, match=message):
        engine.build_worker(IMAGE, environment=on("k8s", **LOGIN))
    assert not calls(never)


def test_the_first_builder_that_works_is_used(monkeypatch):
    os.remove("podman")
    monkeypatch.setenv("FAILING", "docker")
    assert engine.build_worker(IMAGE, environment=on("k8s")).builder == "buildah"
    with pytest.raises(UsageError, match="needs podman, which is not on the PATH"):
        engine.build_worker(IMAGE, builder="podman", environment=on("k8s"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"image": "--help"}, "give a name"),
        ({"image": "team/worker; ls"}, "give a name"),
        ({"image": "team/worker\n"}, "give a name"),
        ({"image": "Team/Worker"}, "in lower case"),
        ({"image": "worker"}, "names no registry"),
        ({"python": "3.10"}, "no older than 3.11"),
        ({"python": 3.12}, "give a string"),
        ({"base_image": "python:3.12"}, "leave out the tag"),
        ({"backend": "localhost"}, "use 'aws_lambda' or"),
        ({"environment": on("aws_lambda")}, "plain name, such as sort-worker:1"),
        ({"environment": on("localhost")}, "no worker image for the back end localhost"),
        ({"environment": on("knative")}, "knative"),
        ({"environment": on("k8s", rabbitmq_executor=True)}, "Remove k8s.rabbitmq_executor"),
        ({"environment": Environment()}, "no Lithops configuration"),
        ({"environment": Environment(lithops_config={"lithops": "k8s"}), "backend": "k8s"}, "be a mapping"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_built(arguments, message, calls):
    with pytest.raises(UsageError, match=message):
        engine.build_worker(**{"image": IMAGE, "environment": on("k8s")} | arguments)
    assert not calls("build")


def command(*words, variables):
    words = [sys.executable, "-m", cli.__name__, "build-worker", *words]
    return subprocess.run(words, env=variables, capture_output=True, text=True)


def test_the_command_needs_no_settings_and_shows_the_builders_output():
    done = command("--backend", "k8s", IMAGE, variables=os.environ)
    assert done.stdout.startswith(f"Pushed {IMAGE} for k8s")
    assert done.stderr == "build is done\npush is done\n"


def add_connection():
    from airflow.models import Connection
    from airflow.utils.session import create_session

    extra = {"backend": "k8s", "bucket": "s3://calls", "config": {"k8s": LOGIN}}
    with create_session() as session:
        session.add(Connection("image_workers", "lithops", extra=json.dumps(extra)))


@pytest.mark.skipif(version("apache-airflow") == "3.1.0", reason="It reads its database only for a task")
def test_the_command_reads_a_connection_in_airflows_database(airflow_home, calls):
    airflow_home.call(add_connection)
    variables = os.environ | {"AIRFLOW_HOME": str(airflow_home.folder)}
    done = command(IMAGE, "--lithops-conn-id", "image_workers", "--json", variables=variables)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["backend"] == "k8s"
    assert calls("login")[0]["input"] == PASSWORD
    assert PASSWORD not in done.stdout + done.stderr
    assert "build is done" in done.stderr

    done = command(IMAGE, "--lithops-conn-id", "unknown", variables=variables)
    assert (done.returncode, "AIRFLOW_CONN_" in done.stderr) == (2, True)
