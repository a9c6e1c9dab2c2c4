"""Debian's buildah and image registry on 127.0.0.1, and a base image made from conda-forge's Python."""

import contextlib
import json
import os
import re
import secrets
import shutil
import socket
import ssl
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import bcrypt

from tests.support.containers import LOOPBACK_FOLDER, SMALL_TMP
from tests.support.minio import conda_environment, free_port, write_certificate
from tests.support.remote_backend import process_group

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
#: The name that ECR gives every user.
USER = "AWS"

#: What Python's wheels may take for granted.
_SYSTEM_LIBRARIES = r"lib(c|dl|gcc_s|m|pthread|resolv|rt|stdc\+\+|util|z)\.so\.\d+"


def output_of(*command) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@contextlib.contextmanager
def private_registry(folder: Path) -> Iterator[tuple[str, str]]:
    """Yields the registry's address, and the password of `USER`."""
    port = free_port()
    password = secrets.token_hex(16)
    (folder / "users").write_bytes(f"{USER}:".encode() + bcrypt.hashpw(password.encode(), bcrypt.gensalt(4)))
    tls = {"certificate": write_certificate(folder / "certs"), "key": str(folder / "certs" / "private.key")}
    settings = {
        "version": "0.1",
        "http": {"addr": f"127.0.0.1:{port}", "tls": tls},
        "storage": {"filesystem": {"rootdirectory": str(folder / "registry")}},
        "auth": {"htpasswd": {"realm": "tests", "path": str(folder / "users")}},
    }
    (folder / "registry.json").write_text(json.dumps(settings))
    command = [shutil.which("docker-registry"), "serve", folder / "registry.json"]
    with process_group(command, {}, folder / "registry.log") as process:
        while process.poll() is None:
            with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.05)
        yield f"127.0.0.1:{port}", password


def buildah_variables(folder: Path) -> dict[str, str]:
    """Buildah then keeps its images in `folder`, needs no container runtime, and trusts the registry."""
    storage = f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/images"\nrunroot = "{folder}/run"\n'
    (folder / "storage.conf").write_text(storage)
    return {
        "BUILDAH_ISOLATION": "chroot",
        "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
        "SSL_CERT_DIR": str(folder / "certs"),
    }


def make_python_images(repository: str, root: Path) -> None:
    """Makes the two tags that the Dockerfile starts from. They have a shell and pip, but no compiler."""
    shutil.copytree(conda_environment(f"python={PYTHON}"), root / "usr/local", symlinks=True)
    output_of(root / "usr/local/bin/python", "-I", "-m", "ensurepip")
    programs = ["/bin/sh"]
    files = programs + re.findall(r"(/\S+) \(0x", output_of("ldd", *programs))
    files += [
        path
        for path in re.findall(r"64\) => (\S+)", output_of("/sbin/ldconfig", "--print-cache"))
        if re.fullmatch(_SYSTEM_LIBRARIES, os.path.basename(path))
    ]
    certificates = ssl.get_default_verify_paths().cafile
    for path in {*files, certificates}:
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path[1:])
    (root / "tmp").mkdir()
    (root / "tmp").chmod(0o1777)
    container = output_of("buildah", "from", "scratch")
    output_of("buildah", "copy", container, root, "/")
    output_of(
        "buildah", "config", "--env=PATH=/usr/local/bin:/bin", f"--env=PIP_CERT={certificates}", container
    )
    output_of("buildah", "commit", "--rm", container, f"{repository}:{PYTHON}")
    output_of("buildah", "tag", f"{repository}:{PYTHON}", f"{repository}:{PYTHON}-slim")


class PulledImage:
    """An image from the registry, which a stand-in can start in place of a `WorkerImage`."""

    def __init__(self, reference: str, password: str) -> None:
        # So that the image can only come from the registry.
        output_of("buildah", "rmi", "--all", "--force")
        container = output_of("buildah", "from", "--quiet", f"--creds={USER}:{password}", reference)
        self.root = Path(output_of("buildah", "mount", container))
        described = json.loads(output_of("buildah", "inspect", "--type=image", reference))
        self.manifest = json.loads(described["Manifest"])
        self.config = described["Docker"]["config"]
        self._bubblewrap = conda_environment("bubblewrap") / "bin" / "bwrap"
        shutil.copytree(LOOPBACK_FOLDER, self.root / "loopback")
        for mount_point in ("dev", "proc"):
            (self.root / mount_point).mkdir(exist_ok=True)

    def start(
        self,
        command: Sequence[str],
        variables: dict[str, str],
        log: Path,
        mounts: dict[str, Path],
        options: Sequence[str] = (),
    ) -> subprocess.Popen:
        sandbox = [self._bubblewrap, "--die-with-parent", "--unshare-pid", "--unshare-user", "--uid", "1000"]
        sandbox += ["--ro-bind", self.root, "/", "--proc", "/proc", "--dev", "/dev", *SMALL_TMP]
        for inside, outside in mounts.items():
            sandbox += ["--ro-bind", outside, inside]
        if "AWS_LAMBDA_RUNTIME_API" in variables:
            # Lambda gives no command, and so gets the image's own.
            command = self.config["Entrypoint"] + self.config["Cmd"]
        defaults = dict(setting.split("=", 1) for setting in self.config["Env"])
        defaults |= {"PYTHONPATH": "/loopback", "AWS_EC2_METADATA_DISABLED": "true"}
        with open(log, "ab") as output:
            return subprocess.Popen(
                [*sandbox, *options, "--chdir", "/", *command],
                env=defaults | variables,
                stdout=output,
                stderr=output,
            )
