"""Builds and pushes an image with Docker, Podman or buildah. No command goes through a shell."""

import json
import logging
import os
import shutil
import subprocess
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..errors import SortError, UsageError
from .registries import Login

log = logging.getLogger(__name__)

#: Podman comes first, since it may also be installed under the name `docker`.
BUILDERS = ("podman", "docker", "buildah")
DOCKERFILE = Path(__file__).with_name("Dockerfile")

# Lambda takes one image, and refuses the index that Docker makes in order to attach a provenance record.
_BUILD_FLAGS = {
    "docker": ["--provenance=false", "--load"],
    "podman": ["--format=docker"],
    "buildah": ["--format=docker"],
}
_LINES_IN_ERROR = 15


def find_builder(chosen: str | None) -> str:
    """Returns the first builder that works. Docker's client may be installed with no engine running."""
    installed = [name for name in ([chosen] if chosen else BUILDERS) if shutil.which(name)]
    if not installed:
        raise UsageError(
            f"Building the image needs {chosen or 'Docker, Podman or buildah'}, which is not on the PATH. "
            "Install it, or run this command on a machine that has it."
        )
    problems = []
    for name in installed:
        done = subprocess.run([name, "info"], capture_output=True, text=True, errors="replace")
        if not done.returncode:
            return name
        problems.append(f"`{name} info` says: {done.stderr.strip()}")
    raise SortError("\n".join(["No image builder is working. Start one, or install another.", *problems]))


def build(
    builder: str, reference: str, *, platform: str, python_image: str, libraries: Sequence[str]
) -> None:
    with tempfile.TemporaryDirectory(prefix="serverless-sort-") as context:
        shutil.copy(DOCKERFILE, context)
        Path(context, "requirements.txt").write_text("".join(f"{line}\n" for line in libraries))
        flags = [
            *_BUILD_FLAGS[builder],
            f"--platform={platform}",
            f"--build-arg=PYTHON_IMAGE={python_image}",
            f"--tag={reference}",
        ]
        _run([builder, "build", *flags, context], failure=f"{builder} could not build {reference}.")


def push(builder: str, reference: str, variables: dict[str, str]) -> None:
    """`variables` are from `logged_in`."""
    failure = (
        f"{builder} could not push {reference}. Check that its namespace exists, and that you may write "
        f"there: run `{builder} login`, or set docker_user and docker_password in the back end's settings."
    )
    _run([builder, "push", reference], failure=failure, variables=variables)


@contextmanager
def logged_in(builder: str, login: Login | None) -> Iterator[dict[str, str]]:
    """Yields the variables with which the builder uses `login`, or without one the user's own logins.

    The password goes to the builder's standard input, and from there to a private folder that is removed.
    """
    if not login:
        yield {}
        return
    with tempfile.TemporaryDirectory(prefix="serverless-sort-") as folder:
        if builder == "docker":
            variables = _private_docker_settings(Path(folder), login.server)
        else:
            variables = {"REGISTRY_AUTH_FILE": os.path.join(folder, "auth.json")}
        command = [builder, "login", f"--username={login.user}", "--password-stdin", login.server]
        done = subprocess.run(
            command, input=login.password, env=os.environ | variables, capture_output=True, text=True
        )
        if done.returncode:
            reason = done.stderr.strip().replace(login.password, "***")
            raise SortError(f"{builder} could not log in to {login.server} as {login.user}. {reason}")
        yield variables


def _private_docker_settings(folder: Path, server: str) -> dict[str, str]:
    """Docker keeps its logins in the same folder as its contexts, which say where its engine is."""
    users_folder = Path(os.environ.get("DOCKER_CONFIG") or "~/.docker").expanduser().absolute()
    (folder / "contexts").symlink_to(users_folder / "contexts")
    context = subprocess.run(["docker", "context", "show"], capture_output=True, text=True).stdout.strip()
    # With no entry under "auths", Docker would save the password in the user's keychain.
    (folder / "config.json").write_text(json.dumps({"auths": {server: {}}, "currentContext": context}))
    return {"DOCKER_CONFIG": str(folder)}


def _run(command: list[str], *, failure: str, variables: dict[str, str] | None = None) -> None:
    """Logs the command's output as it comes. If it fails, raises `failure` with the last lines."""
    last_lines: deque[str] = deque(maxlen=_LINES_IN_ERROR)
    with subprocess.Popen(
        command,
        env=os.environ | (variables or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        assert process.stdout
        try:
            for line in process.stdout:
                log.info("%s", line.rstrip())
                last_lines.append(line.rstrip())
        except BaseException:
            process.terminate()
            raise
    if process.returncode:
        raise SortError("\n".join([f"{failure} Its last lines were:", *last_lines]))
