"""What Lithops makes of each cloud's configuration, once we have completed it."""

import copy

import pytest
from lithops.config import default_config

from airflow_provider_serverless_sort.engine import Environment
from airflow_provider_serverless_sort.engine.errors import UsageError
from airflow_provider_serverless_sort.engine.execution import find_backend

LAMBDA = {
    "lithops": {"backend": "aws_lambda"},
    "aws_lambda": {"runtime": "sort-worker", "execution_role": "arn:role"},
}
CODE_ENGINE = {
    "lithops": {"backend": "code_engine", "storage": "ibm_cos"},
    "ibm": {"iam_api_key": "iam-key", "resource_group_id": "group", "region": "eu-de"},
    "code_engine": {"runtime": "de.icr.io/sort/worker:1"},
}


@pytest.fixture(autouse=True)
def _no_settings_of_the_machine(monkeypatch, tmp_path):
    for name in ("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_PROFILE", "IBM_API_KEY_ID"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))


def completed(base, **sections):
    config = base | {name: base.get(name, {}) | section for name, section in sections.items()}
    before = copy.deepcopy(config)
    backend = find_backend(Environment(lithops_config=config), None)
    assert config == before
    return default_config(config_data=backend.config)


@pytest.mark.parametrize("source", ["AWS_REGION", "AWS_DEFAULT_REGION", "profile"])
def test_lambda_takes_the_machines_region(monkeypatch, tmp_path, source):
    if source == "profile":
        (tmp_path / "config").write_text("[default]\nregion = eu-west-3\n")
    else:
        monkeypatch.setenv(source, "eu-west-3")
    config = completed(LAMBDA)
    assert (config["aws_lambda"]["region"], config["aws_s3"]["region"]) == ("eu-west-3", "eu-west-3")
    assert completed(LAMBDA, aws={"region_name": "us-east-2"})["aws_lambda"]["region"] == "us-east-2"


def test_lambdas_repository_does_not_depend_on_the_caller_unless_asked_to():
    assert completed(LAMBDA, aws={"region": "r"})["aws_lambda"]["user_id"] == "sort"
    assert (
        completed(LAMBDA, aws_lambda={"region": "r", "user_id": "AIDA1"})["aws_lambda"]["user_id"] == "AIDA1"
    )
    assert completed(LAMBDA, aws={"region": "r", "user_id": "AIDA1"})["aws_lambda"]["user_id"] == "AIDA1"


@pytest.mark.parametrize(
    ("settings", "login"),
    [
        ({}, ("de.icr.io", "iamapikey", "iam-key")),
        ({"runtime": "icr.io/sort/worker"}, ("icr.io", "iamapikey", "iam-key")),
        ({"docker_user": "me", "docker_password": "word"}, ("de.icr.io", "me", "word")),
        ({"runtime": "noticr.io/sort/worker"}, ("noticr.io", None, None)),
        ({"runtime": "me/worker"}, ("docker.io", None, None)),
    ],
)
def test_only_ibms_registry_gets_the_api_key(settings, login):
    found = completed(CODE_ENGINE, code_engine=settings)["code_engine"]
    assert tuple(found.get(f"docker_{name}") for name in ("server", "user", "password")) == login


@pytest.mark.parametrize(
    ("runtime", "server", "image", "user"),
    [
        ("registry.example:5000/worker:1", None, "registry.example:5000/worker:1", "me"),
        ("registry.example/worker:1", "https://registry.example", "registry.example/worker:1", "me"),
        ("registry.example/worker:1", "other.example", "registry.example/worker:1", None),
        ("team/worker:1", "https://index.docker.io/v1/", "docker.io/team/worker:1", "me"),
        ("team/worker:1", "quay.example", "quay.example/team/worker:1", "me"),
    ],
)
def test_an_image_is_sought_in_its_own_registry_with_only_that_ones_login(runtime, server, image, user):
    settings = {"runtime": runtime, "docker_user": "me", "docker_password": "word"}
    if server:
        settings["docker_server"] = server
    found = completed({"lithops": {"backend": "k8s"}}, k8s=settings)["k8s"]
    assert (found["runtime"], found.get("docker_user")) == (image, user)


def test_a_cross_region_bucket_keeps_its_name_and_workers_get_a_region_inside_it():
    config = completed(CODE_ENGINE, ibm={"region": "us"})
    assert config["code_engine"]["region"] == "us-south"
    assert "s3.direct.us." in config["ibm_cos"]["private_endpoint"]


@pytest.mark.parametrize(
    ("base", "sections", "message"),
    [
        (LAMBDA, {}, "needs a region.*AWS_REGION"),
        (LAMBDA, {"aws_lambda": {"region": "r", "execution_role": None}}, "execution_role"),
        (CODE_ENGINE, {"ibm": {"iam_api_key": None}}, "api_key of its storage connection"),
        (CODE_ENGINE, {"ibm": {"resource_group_id": None}}, "resource_group_id"),
        (CODE_ENGINE, {"ibm": {"region": None}}, "needs a region"),
        (CODE_ENGINE, {"code_engine": {"start_timeout": "soon"}}, "start_timeout .* whole number"),
    ],
)
def test_a_missing_setting_is_refused_before_any_work(base, sections, message):
    if base is CODE_ENGINE:
        pytest.importorskip("ibm_botocore")
    with pytest.raises(UsageError, match=message):
        completed(base, **sections)
