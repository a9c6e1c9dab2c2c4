"""A Lithops back end that is remote in every way but distance.

It is Lithops' `singularity` back end without containers: calls go through RabbitMQ to workers in a Python
environment built from the image's requirements. They have no Airflow, and get our code from Lithops.
"""

import contextlib
import fcntl
import hashlib
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

import psutil
import pytest

from airflow_provider_serverless_sort.engine import Environment
from airflow_provider_serverless_sort.engine.image.requirements import installed_versions, worker_requirements
from tests.support.minio import REGION, Minio, conda_environment, free_port

# Lithops' entry point takes a call for each core. One call for each process is what a container gets.
_ENTRY_POINT = """
import multiprocessing, runpy
multiprocessing.cpu_count = lambda: 1
runpy.run_module("lithops.serverless.backends.singularity.entry_point", run_name="__main__")
"""


class RemoteBackend:
    def __init__(self, amqp_url: str, python: Path, hosts: Sequence[subprocess.Popen]) -> None:
        self.amqp_url = amqp_url
        self.python = python
        self.runtime = python.parents[1].name
        self.slots = len(hosts)
        self._hosts = hosts

    def config(self, minio: Minio, bucket: str | None = None) -> dict:
        """Lithops' configuration. Over TLS its storage is `ibm_cos`, and the caller needs AWS_CA_BUNDLE."""
        storage = "ibm_cos" if minio.ca_bundle else "minio"
        return {
            "lithops": {"backend": "singularity", "storage": storage},
            "singularity": {"runtime": self.runtime, "max_workers": self.slots},
            "rabbitmq": {"amqp_url": self.amqp_url},
            storage: {
                "endpoint": minio.endpoint,
                "region": REGION,
                "access_key_id": minio.access_key,
                "secret_access_key": minio.secret_key,
                "storage_bucket": bucket or minio.new_bucket(),
            },
        }

    def environment(self, minio: Minio) -> Environment:
        return Environment(minio.access, minio.access, self.config(minio))

    def workers(self) -> list[psutil.Process]:
        """The processes that are running a call's function now."""
        return [child for host in self._hosts for child in psutil.Process(host.pid).children()]


def image_requirements(backend: str) -> str:
    """What the worker image for a back end would hold, if it were built here."""
    return "\n".join(worker_requirements(backend, installed_versions()))


def worker_python(requirements: str) -> Path:
    """The interpreter of an environment with these requirements alone, built once for this user."""
    requirements += f"\nlithops=={version('lithops')}\n"
    name = "worker-" + hashlib.sha256((requirements + sys.version).encode()).hexdigest()[:12]
    folder = conda_environment("rabbitmq-server").parent / name
    python = folder / "bin" / "python"
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".installed").exists():
            shutil.rmtree(folder, ignore_errors=True)
            uv = [sys.executable, "-m", "uv", "--quiet"]
            subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
            install = [*uv, "pip", "install", "--compile-bytecode", "--python", python, "-r", "-"]
            subprocess.run(install, input=requirements, text=True, check=True)
            (folder / ".installed").touch()
    return python


@contextlib.contextmanager
def process_group(command: list, variables: dict[str, str], log: Path) -> Iterator[subprocess.Popen]:
    with open(log, "ab") as output:
        process = subprocess.Popen(
            command, env=variables, cwd=log.parent, stdout=output, stderr=output, start_new_session=True
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextlib.contextmanager
def rabbitmq(home: Path) -> Iterator[str]:
    """Runs a broker, all of whose ports are on 127.0.0.1, and gives its URL."""
    prefix, password = conda_environment("rabbitmq-server"), secrets.token_hex(12)
    port = free_port()
    (home / "rabbitmq.conf").write_text(
        f"listeners.tcp.default = 127.0.0.1:{port}\ndefault_user = tester\ndefault_pass = {password}\n"
        "distribution.listener.interface = 127.0.0.1\ndisk_free_limit.absolute = 10MB\n"
    )
    variables = {
        "PATH": f"{prefix}/bin:{os.defpath}",
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_EPMD_PORT": str(free_port()),
        "RABBITMQ_NODENAME": "rabbit@localhost",
        "RABBITMQ_DIST_PORT": str(free_port()),
        "RABBITMQ_CONFIG_FILE": str(home / "rabbitmq.conf"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(home / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(home / "data"),
        "RABBITMQ_LOG_BASE": str(home / "logs"),
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1 +sbwt none -kernel inet_dist_use_interface {127,0,0,1}",
    }
    url, log = f"amqp://tester:{password}@127.0.0.1:{port}/", home / "rabbitmq.log"
    # Left to itself, Erlang starts its port mapper as a daemon that outlives the broker.
    with (
        process_group([prefix / "bin" / "epmd"], variables, log),
        process_group([prefix / "lib" / "rabbitmq" / "sbin" / "rabbitmq-server"], variables, log) as broker,
    ):
        deadline = time.monotonic() + 120
        while "completed with" not in log.read_text():
            if broker.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"RabbitMQ did not start:\n{log.read_text()}")
            time.sleep(0.1)
        yield url


@contextlib.contextmanager
def remote_workers(amqp_url: str, python: Path, slots: int, ca_bundle: str | None) -> Iterator[RemoteBackend]:
    """Each slot has its own home and temporary folder, and none of the caller's credentials."""
    with tempfile.TemporaryDirectory(prefix="remote-workers-") as folder, contextlib.ExitStack() as stack:
        hosts = []
        for slot in range(slots):
            (home := Path(folder, str(slot))).mkdir()
            variables = {"HOME": str(home), "TMPDIR": str(home), "AWS_EC2_METADATA_DISABLED": "true"}
            variables |= {"OPENBLAS_NUM_THREADS": "1"} | ({"AWS_CA_BUNDLE": ca_bundle} if ca_bundle else {})
            # Workers cannot compile, so they must ask for the build that the coordinator sends.
            variables["SERVERLESS_SORT_CHECK_BOUNDS"] = os.environ.get("SERVERLESS_SORT_CHECK_BOUNDS", "0")
            command = [python, "-c", _ENTRY_POINT, amqp_url]
            hosts.append(stack.enter_context(process_group(command, variables, home / "log")))
        yield RemoteBackend(amqp_url, python, hosts)


@pytest.fixture(scope="session")
def amqp_url() -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="rabbitmq-") as home, rabbitmq(Path(home)) as url:
        yield url


@pytest.fixture
def remote_backend(amqp_url, minio_tls, monkeypatch) -> Iterator[RemoteBackend]:
    """Four slots. Give its `config` or `environment` the `minio` fixture or `minio_tls`."""
    monkeypatch.setenv("AWS_CA_BUNDLE", minio_tls.ca_bundle)
    python = worker_python(image_requirements("singularity"))
    with remote_workers(amqp_url, python, 4, minio_tls.ca_bundle) as backend:
        yield backend
