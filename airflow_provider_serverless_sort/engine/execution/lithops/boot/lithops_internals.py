"""Every use of a private or undocumented name or behaviour of Lithops 3.9. A test pins each one.

Processes load this as they start, so it imports nothing of this package, and Lithops only when needed.
"""

import contextlib
import gc
import os
import sys
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

#: This version of the localhost back end starts one interpreter, the runner, for a whole `map`. As on other
#: back ends, each call is a process forked for it alone, so a worker may be killed or call `os._exit`.
LOCALHOST_VERSION = 1
#: Lithops ends a remote function this many seconds before its call's time is up.
TIMEOUT_MARGIN = 5
#: What `error_of` names for a call whose process was killed.
KILLED = "builtins.MemoryError"

#: The storage back ends whose `get_client` returns an S3 client.
_S3_STORAGE = ("aws_s3", "ceph", "ibm_cos", "minio")
_PRELOAD_VARIABLE = "SERVERLESS_SORT_MODULES"
_HOME_VARIABLE = "SERVERLESS_SORT_HOME"


def launcher_variables(private_folder: str, preload: Sequence[str]) -> dict[str, str]:
    """Returns the environment of a process that calls Lithops, and keeps its files in `private_folder`.

    A local runner imports the modules in `preload` once, before it forks the calls.
    """
    # Lithops would take these for the state of an executor that it is running under.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("__LITHOPS")}
    paths = [os.path.abspath(path) for path in sys.path]
    if preload:
        variables[_PRELOAD_VARIABLE] = " ".join(preload)
        paths.insert(0, os.path.dirname(__file__))
    else:
        # Last, so that any other sitecustomize module still runs.
        paths.append(os.path.dirname(__file__))
    home = os.path.expanduser("~")
    if not os.access(home, os.W_OK):
        # Lithops insists on a cache in the home folder, whose path it fixes on import.
        variables |= {"HOME": private_folder, _HOME_VARIABLE: home}
    # With a safe path, a runner imports the installed Lithops and not an uncompiled copy beside it.
    return variables | {"TMPDIR": private_folder, "PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(paths)}


def import_lithops() -> None:
    """Imports Lithops, and then restores the home folder if `launcher_variables` replaced it."""
    import_module("lithops")
    if home := os.environ.pop(_HOME_VARIABLE, None):
        os.environ["HOME"] = home


def stop_sharing_ibm_tokens(config: dict[str, Any]) -> None:
    """Lithops keeps IBM tokens in files that anyone can read, and reuses them whatever the API key is."""
    if any(section.startswith(("ibm", "code_engine")) for section in config):
        # Without IBM's libraries there are no tokens, and such a section is unused.
        with contextlib.suppress(ModuleNotFoundError):
            managers = import_module("lithops.util.ibm_token_manager")
            managers.COSTokenManager.TOKEN_FILE = managers.IAMTokenManager.TOKEN_FILE = None


def preload_in_runner() -> None:
    """Imports the task modules if this process is Lithops' local runner."""
    if "run_job" not in sys.orig_argv or _PRELOAD_VARIABLE not in os.environ:
        return
    modules = os.environ.pop(_PRELOAD_VARIABLE).split()
    # Programs that tasks start should not inherit it.
    del os.environ["PYTHONSAFEPATH"]
    gc.disable()
    # An import that fails here fails again inside the call, from where the error reaches the coordinator.
    with contextlib.suppress(Exception):
        for module in modules:
            import_module(module)
    gc.freeze()
    gc.enable()


@contextlib.contextmanager
def without_copying_lithops() -> Iterator[None]:
    """Keeps a new local executor from copying all of Lithops, which would be a fifth of our start-up.

    It skips the copy when it is inside a worker and finds its runner in place.
    """
    import lithops

    runner = os.path.join(os.path.dirname(lithops.__file__), "localhost", "v1", "runner.py")
    with contextlib.suppress(OSError):
        os.symlink(runner, os.path.join(lithops.constants.LITHOPS_TEMP_DIR, "localhost-runner-v1.py"))
    os.environ[lithops.constants.WORKER_ENV] = "True"
    try:
        yield
    finally:
        del os.environ[lithops.constants.WORKER_ENV]


def is_runner_of(executor: Any, command_line: Sequence[str]) -> bool:
    return f"{executor.executor_id}-" in " ".join(command_line)


def is_waiting(future: Any) -> bool:
    """Whether the call has yet to start. The executor's own thread keeps this up to date, without `wait`."""
    return bool(future.invoked)


def has_ended(future: Any) -> bool:
    return bool(future.ready or future.done)


def error_of(future: Any) -> tuple[str, str]:
    """Returns the class and the message of an ended call's error, or two empty strings."""
    try:
        future.status()
    except BaseException as error:
        return f"{type(error).__module__}.{type(error).__qualname__}", str(error)
    return "", ""


def kill_calls(executor: Any) -> None:
    """Leaving an executor's `with` block kills its calls, where the back end can."""
    executor.__exit__(None, None, None)


def delete_job_objects(executor: Any, config: dict[str, Any]) -> bool:
    """Deletes the executor's functions, arguments and results at once. `clean` defers to another process.

    Returns False if a versioned bucket still holds old versions of them.
    """
    # A new client, because the executor's never renews its IAM token.
    storage = import_module("lithops").Storage(config=config)
    prefixes = [f"lithops.jobs/{executor.executor_id}{ending}" for ending in "-/"]
    keys = [key for prefix in prefixes for key in storage.list_keys(storage.bucket, prefix)]
    if not keys:
        return True
    storage.delete_objects(storage.bucket, keys)
    if storage.backend not in _S3_STORAGE:
        return True
    client = storage.get_client()
    # Deleting a key once more shows whether the bucket is versioned, and takes no further permission.
    if not client.delete_object(Bucket=storage.bucket, Key=keys[0]).get("DeleteMarker"):
        return True
    try:
        return all(_delete_versions(client, storage.bucket, prefix) for prefix in prefixes)
    except client.exceptions.ClientError:
        return False


def _delete_versions(client: Any, bucket: str, prefix: str) -> bool:
    """Returns whether every version and delete marker under `prefix` is gone."""
    errors = []
    for page in list(client.get_paginator("list_object_versions").paginate(Bucket=bucket, Prefix=prefix)):
        items = [*page.get("Versions", ()), *page.get("DeleteMarkers", ())]
        if objects := [{"Key": item["Key"], "VersionId": item["VersionId"]} for item in items]:
            errors += client.delete_objects(Bucket=bucket, Delete={"Objects": objects}).get("Errors", [])
    return not errors
