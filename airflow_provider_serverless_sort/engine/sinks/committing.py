"""Checks that every commit makes. If the output replaces an input, that must not have changed."""

import os
from collections.abc import Hashable, Iterable, Sequence
from functools import cache

from ..environment import Environment
from ..errors import Cancelled, InputChanged
from ..execution import Job
from ..storage import Entry, Store, basename, is_remote, open_store, parent
from ..storage.paths import as_folder, locate
from ..storage.store import changed


def output_store(job: Job, path: str) -> Store:
    return open_store(path, job.environment.output_access)


def check_not_cancelled(job: Job) -> None:
    if job.environment.cancel.is_set():
        raise Cancelled("The run was cancelled before its output was committed.")


def inputs_in(folder: str, inputs: Iterable[Entry]) -> list[tuple[str, Entry]]:
    """The inputs that lie directly in `folder`, through whatever links, each with its name there."""
    identify = cache(_folder_identity)
    targets = ((_target(entry.path), entry) for entry in inputs)
    return [(basename(path), entry) for path, entry in targets if identify(parent(path)) == identify(folder)]


def names_folder(folder: str, paths: Iterable[str]) -> bool:
    """Whether one of `paths` is `folder`, however it is spelled."""
    return _folder_identity(folder) in (_folder_identity(as_folder(path)) for path in paths)


def version_to_replace(environment: Environment, path: str, inputs: Sequence[Entry]) -> str | None:
    """The version that the output file must still have at its commit, or None if it is not an input.

    Raises InputChanged if it is too late already.
    """
    target = _target(path)
    # Some file systems ignore case.
    name = basename(target).casefold()
    read = [entry for found, entry in inputs_in(parent(target), inputs) if found.casefold() == name]
    if not read:
        return None
    # Input and output may be on two servers with one bucket name, so each is asked for its own version.
    version = open_store(path, environment.output_access).version(path)
    for entry in read:
        if not open_store(entry.path, environment.input_access).has_version(entry.path, entry.version):
            raise changed(entry.path)
    return version or None


def unread_parts(folder: str) -> InputChanged:
    return InputChanged(
        f"Another run committed to {folder} while this one was reading it, so this one has changed nothing. "
        "Run it again."
    )


def _target(path: str) -> str:
    return os.path.realpath(path) if not is_remote(path) and os.path.islink(path) else path


def _folder_identity(folder: str) -> Hashable:
    if is_remote(folder):
        location = locate(folder)
        return location.bucket, location.key
    try:
        status = os.stat(folder)
    except OSError:
        return folder
    return status.st_dev, status.st_ino
