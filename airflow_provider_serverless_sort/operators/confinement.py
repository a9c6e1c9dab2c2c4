"""Keeping a path that came from a trigger form inside the location that the DAG's author chose."""

import os

from airflow.sdk import ObjectStoragePath

from .exceptions import AirflowFailException
from .paths import split_conn_id, with_conn_id


def path_inside(base: str | ObjectStoragePath, relative: str) -> str:
    """`relative` under `base`. Fails the task, with no retry, if it would lead anywhere else.

    Whoever may trigger a DAG can type any path, and the task reads and writes it with the DAG's
    credentials. Call this in a task that the sort depends on.
    """
    from ..engine.storage import is_remote, join, normalise

    plain, conn_id = split_conn_id(base)
    base = normalise(plain)
    path = join(base, relative)
    names = relative.removesuffix("/").replace("\\", "/").split("/")
    leaves = "\0" in relative or any(name in ("", ".", "..") for name in names)
    if not leaves and not is_remote(base):
        leaves = not os.path.realpath(path).startswith(os.path.join(os.path.realpath(base), ""))
    if leaves:
        raise AirflowFailException(f"{relative!r} is not a path inside {base}. Write it like sales/2026.csv.")
    return str(with_conn_id(path, conn_id))
