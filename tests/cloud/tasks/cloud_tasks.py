"""Tasks for remote workers. Lithops ships a module only if it can import it by a top-level name."""

import contextlib
import os
import time
from pathlib import Path

from airflow_provider_serverless_sort.engine.errors import NotFound
from airflow_provider_serverless_sort.engine.execution import Context


def nap(context: Context, seconds: float, item: int) -> int:
    began = time.monotonic()
    while (elapsed := time.monotonic() - began) < seconds:
        context.progress(elapsed / seconds)
        time.sleep(0.05)
    return item


def wait_for_file(context: Context, path: str, item: int) -> int:
    while True:
        with contextlib.suppress(NotFound):
            context.store.read(path)
            return item
        time.sleep(0.2)


def variable(context: Context, shared: None, name: str) -> str:
    return os.environ.get(name, "")


def copies_of_this_file(context: Context, shared: None, item: None) -> int:
    return len(list(Path("/tmp").rglob(Path(__file__).name)))


def sign_in(context: Context, shared: None, profile: str) -> str:
    from ibm_cloud_sdk_core import ContainerTokenManager

    return ContainerTokenManager(iam_profile_id=profile).get_token()
