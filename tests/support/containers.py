"""Containers for the stand-ins of the clouds: processes under bubblewrap.

A container sees a read-only system, the worker's libraries and Lithops' entry point. It sees neither the
checkout nor the test's environment, and shares only the loopback interface with the test.
"""

import compileall
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from tests.support.loopback import sitecustomize
from tests.support.minio import REGION, Minio, conda_environment
from tests.support.remote_backend import image_requirements, worker_python

IMAGE = "registry.invalid/tests/sort-worker:1"
LOOPBACK_FOLDER = Path(sitecustomize.__file__).parent
#: Bubblewrap's options for a /tmp of Lambda's size. They come before any mount, which may lie under /tmp.
SMALL_TMP = ["--size", str(512 * 2**20), "--tmpfs", "/tmp"]

Login = tuple[str, str]


@dataclass
class Registry:
    """Any image can be pulled, unless it is listed here."""

    missing: set[str] = field(default_factory=set)
    #: The user and password that each private image needs.
    private: dict[str, Login] = field(default_factory=dict)

    def pull_error(self, image: str, logins: Iterable[Login]) -> str | None:
        if image in self.missing:
            return f'failed to pull and unpack image "{image}": not found'
        if image in self.private and self.private[image] not in logins:
            return f'failed to pull and unpack image "{image}": 401 Unauthorized'
        return None


class WorkerImage:
    """What the worker image for a back end holds, as folders on this machine."""

    def __init__(self, backend: str, folder: Path) -> None:
        import lithops.utils

        self._bubblewrap = conda_environment("bubblewrap") / "bin" / "bwrap"
        self._python = worker_python(image_requirements(backend))
        self._lithops = folder / "lithops"
        entry_point = Path(lithops.__file__).parent / "serverless" / "backends" / backend / "entry_point.py"
        name = "entry_point.py" if backend == "aws_lambda" else "lithopsentry.py"
        lithops.utils.create_handler_zip(folder / "lithops.zip", str(entry_point), name)
        shutil.unpack_archive(folder / "lithops.zip", self._lithops)
        compileall.compile_dir(self._lithops, quiet=1)

    def start(
        self,
        command: Sequence[str],
        variables: dict[str, str],
        log: Path,
        mounts: dict[str, Path],
        options: Sequence[str] = (),
    ) -> subprocess.Popen:
        """Starts a container, in which `mounts` are read-only. Killing the process ends all that is in it.

        `options` are further ones for bubblewrap.
        """
        system = ["/usr", "/bin", "/lib", "/lib64", "/etc", sys.base_prefix, str(self._python.parents[1])]
        mounts = {path: Path(path) for path in system} | {"/lithops": self._lithops} | mounts
        mounts["/loopback"] = LOOPBACK_FOLDER
        sandbox = [self._bubblewrap, "--die-with-parent", "--unshare-pid", "--unshare-user", "--uid", "1000"]
        sandbox += ["--proc", "/proc", "--dev", "/dev", *SMALL_TMP, "--dir", "/home/worker"]
        for inside, outside in mounts.items():
            sandbox += ["--ro-bind-try", outside, inside]
        defaults = {
            "PATH": f"{self._python.parent}:{os.defpath}",
            "HOME": "/home/worker",
            "PYTHONPATH": "/loopback",
            "PYTHONUNBUFFERED": "1",
            "OPENBLAS_NUM_THREADS": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        # The image's own interpreter is /usr/local/bin/python.
        program = command[0].removeprefix("/usr/local/bin/")
        with open(log, "ab") as output:
            return subprocess.Popen(
                [*sandbox, *options, "--chdir", "/lithops", program, *command[1:]],
                env=defaults | variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )


def exit_code(process: subprocess.Popen) -> int:
    """As a container runtime reports it: 137 for a process that was killed."""
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def minio_section(minio: Minio) -> dict[str, str]:
    """The `minio` section of a Lithops configuration, with a new bucket."""
    return {
        "endpoint": minio.endpoint.replace("127.0.0.1", sitecustomize.SERVICE_HOST),
        "region": REGION,
        "access_key_id": minio.access_key,
        "secret_access_key": minio.secret_key,
        "storage_bucket": minio.new_bucket(),
    }


def stay_on_loopback(monkeypatch: pytest.MonkeyPatch, home: Path) -> None:
    """Keeps this process, and the Python processes that it starts, from reaching any other machine.

    They also get an empty home folder, and so none of the user's credentials and none of Lithops' cache.
    """
    sitecustomize.install(monkeypatch.setattr)
    monkeypatch.syspath_prepend(LOOPBACK_FOLDER)
    monkeypatch.setenv("PYTHONPATH", str(LOOPBACK_FOLDER), prepend=os.pathsep)
    monkeypatch.setenv("XDG_CACHE_HOME", os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"))
    monkeypatch.setenv("HOME", str(home))
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("KUBE"):
            monkeypatch.delenv(name)
