import json

import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine import Environment
from airflow_provider_serverless_sort.engine.errors import DataError, UsageError
from airflow_provider_serverless_sort.engine.execution import Job, backend_limits
from airflow_provider_serverless_sort.engine.execution.lithops import backends

MB = 2**20
SECTIONS = {
    "ibm": {"iam_api_key": "k", "resource_group_id": "g", "region": "eu-de"},
    "aws": {"region": "eu-west-1", "execution_role": "role"},
}


def cloud(name, **settings):
    config = {"lithops": {"backend": name}, name: {"runtime": "registry/me/image", **settings}, **SECTIONS}
    return Environment(lithops_config=config)


@pytest.fixture
def unconfigured(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(backends, "_CONFIG_FILES", backends._CONFIG_FILES[:1])
    monkeypatch.delenv("LITHOPS_CONFIG", raising=False)
    monkeypatch.delenv("LITHOPS_CONFIG_FILE", raising=False)


@pytest.mark.usefixtures("unconfigured")
@pytest.mark.parametrize(
    ("cores", "memory", "asked", "workers", "each"),
    [
        (8, 64000, None, 8, 2048),
        (4, 4096, None, 4, 819),
        (4, 4096, 2048, 1, 2048),
        (4, 4096, 256, 4, 256),
        (8, 8000, 2048, 3, 2048),
        (16, 4096, None, 6, 546),
        (2, 1000, None, 1, 800),
        (2, 500, None, 1, 400),
        (2, 1000, 4096, 1, 800),
    ],
)
def test_local_workers_fit_the_cores_and_the_memory(monkeypatch, cores, memory, asked, workers, each):
    monkeypatch.setattr(backends, "usable_cores", lambda: cores)
    monkeypatch.setattr(backends, "usable_memory", lambda: memory * MB)
    limits = backend_limits(Environment(), asked)
    assert (limits.name, limits.concurrency, limits.memory) == ("localhost", workers, each * MB)
    assert (
        backend_limits(Environment(lithops_config={"localhost": {"worker_processes": 24}})).concurrency == 24
    )


@pytest.mark.usefixtures("unconfigured")
def test_the_users_configuration_is_found_where_lithops_finds_it(tmp_path, monkeypatch):
    from lithops.config import load_config

    def expect(workers):
        assert backend_limits(Environment()).concurrency == workers
        assert load_config()["localhost"]["worker_processes"] == workers

    text = "lithops:\n  backend: localhost\nlocalhost:\n  worker_processes: {}"
    (tmp_path / ".lithops_config").write_text(text.format(5))
    expect(5)
    (tmp_path / "named").write_text(text.format(6))
    monkeypatch.setenv("LITHOPS_CONFIG_FILE", "named")
    expect(6)
    monkeypatch.setenv("LITHOPS_CONFIG", json.dumps({"localhost": {"worker_processes": 7}}))
    expect(7)


@pytest.mark.usefixtures("unconfigured")
def test_a_damaged_configuration_is_named_but_not_quoted(tmp_path):
    (tmp_path / ".lithops_config").write_text("ibm: {iam_api_key: very-secret")
    with pytest.raises(UsageError, match=r"\.lithops_config") as raised:
        backend_limits(Environment())
    assert "very-secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "asked", "memory", "cpu", "timeout", "concurrency"),
    [
        ("code_engine", 2048, 2048, 0.5, 3600, 250),
        ("code_engine", 100, 1024, 0.5, 3600, 250),
        ("code_engine", 2000, 4096, 1, 3600, 128),
        ("code_engine", 3000, 4096, 1, 3600, 128),
        ("code_engine", 99999, 32768, 4, 3600, 16),
        ("aws_lambda", 2048, 2048, None, 900, 1000),
        ("aws_lambda", 20000, 10240, None, 900, 1000),
        ("k8s", 2048, 2048, 1, 3600, 100),
    ],
)
def test_lithops_accepts_our_defaults(name, asked, memory, cpu, timeout, concurrency):
    from lithops.config import default_config

    backend = backends.find_backend(cloud(name), asked)
    settings = default_config(config_data=backend.config, load_storage_config=False)[name]
    found = [settings.get(key) for key in ("runtime_memory", "runtime_cpu", "runtime_timeout", "max_workers")]
    assert found == [memory, cpu, timeout, concurrency]
    assert backend.limits[:4] == (name, True, concurrency, timeout - 5)
    real = memory // 1024 * 10**9 // MB if name == "code_engine" else memory
    assert (backend.limits.memory, backend.limits.billed_memory) == (min(asked, real) * MB, memory)


@pytest.mark.usefixtures("unconfigured")
def test_a_shrunken_default_keeps_the_profile_of_the_whole_one(monkeypatch):
    monkeypatch.setattr(backends, "usable_cores", lambda: 4)
    monkeypatch.setattr(backends, "usable_memory", lambda: 4096 * MB)
    assert backend_limits(Environment()).nominal_memory == 2048


@pytest.mark.usefixtures("unconfigured")
@pytest.mark.parametrize(
    ("memory", "message"),
    [(8000, r"4096\.$"), (4096, "room for at most 3,276 MB"), (2000, "room for at most 1,600 MB")],
)
def test_advice_to_raise_worker_memory_says_when_there_is_no_room(tmp_path, monkeypatch, memory, message):
    monkeypatch.setattr(backends, "usable_memory", lambda: memory * MB)
    job = Job(Environment(), beside=str(tmp_path / "out"), modules=[])
    with pytest.raises(DataError, match=message), job:
        raise DataError("Use worker_memory=4096.")


@pytest.mark.usefixtures("unconfigured")
@pytest.mark.parametrize(("asked", "each"), [(None, 819), (2048, 2048)])
def test_a_sort_in_a_small_pod_shrinks_only_the_default(tmp_path, monkeypatch, asked, each):
    monkeypatch.setattr(backends, "usable_cores", lambda: 4)
    monkeypatch.setattr(backends, "usable_memory", lambda: 4096 * MB)
    (tmp_path / "in.csv").write_text("k\n2\n1\n")
    assert engine.sort("in.csv", "out.csv", key="k", worker_memory=asked).worker_memory == each


@pytest.mark.parametrize(
    ("environment", "advice", "most"),
    [
        (cloud("aws_lambda"), "Use worker_memory=4096.", None),
        (cloud("aws_lambda"), "Raise worker_memory.", None),
        (cloud("aws_lambda"), "Use worker_memory=20000.", "10,240"),
        (cloud("k8s"), "Use worker_memory=20000.", None),
        (cloud("k8s", runtime_memory=2048), "Use worker_memory=4096.", "2,048"),
        (cloud("k8s", runtime_memory=2048), "Raise worker_memory.", "2,048"),
    ],
)
def test_advice_to_raise_worker_memory_says_when_a_call_has_no_more(environment, advice, most):
    message = backends.find_backend(environment, None).with_memory_note(advice)
    assert message.startswith(f"{advice} A call has at most {most} MB") if most else message == advice


def test_the_users_settings_win():
    limits = backend_limits(cloud("k8s", runtime_memory=1000, max_workers="7", runtime_timeout=105))
    assert (limits.memory, limits.concurrency, limits.call_seconds) == (1000 * MB, 7, 100)


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        (
            cloud("code_engine", runtime=None),
            "no PyArrow.*serverless-sort build-worker --backend code_engine",
        ),
        (cloud("k8s", max_workers=0), "max_workers .* whole number"),
        (Environment(lithops_config={"lithops": "k8s"}), "must be a mapping"),
    ],
)
def test_a_configuration_that_cannot_work_is_refused(environment, message):
    with pytest.raises(UsageError, match=message):
        backend_limits(environment)


@pytest.mark.parametrize("local", ["input", "output", "scratch"])
def test_a_local_path_is_refused_on_a_remote_back_end(tmp_path, local):
    paths = {name: f"s3://bucket/{name}" for name in ("input", "output", "scratch")}
    paths[local] = str(tmp_path / local)
    with pytest.raises(UsageError, match=f"{local} is on this machine.*s3://"):
        Job(
            cloud("k8s"),
            beside=paths["output"],
            scratch_path=paths["scratch"],
            paths=[paths["input"]],
            modules=[],
        )
