"""Checks that every commit makes. If the output replaces an input, that must not have changed."""

from collections.abc import Sequence

from ..environment import Environment
from ..errors import Cancelled
from ..execution import Job
from ..storage import Entry, Store, basename, open_store, parent
from ..storage.overlaps import Overlaps, PlannedOutput, follow_link
from ..storage.store import changed


def output_store(job: Job, path: str) -> Store:
    return open_store(path, job.environment.output_access)


def check_not_cancelled(job: Job) -> None:
    if job.environment.cancel.is_set():
        raise Cancelled("The run was cancelled before its output was committed.")


def overlaps_with(environment: Environment, folder: str) -> Overlaps:
    return Overlaps(environment.input_access, PlannedOutput(folder, environment.output_access))


def version_to_replace(environment: Environment, path: str, inputs: Sequence[Entry]) -> str | None:
    """Returns the version that the output file must still have at its commit, or None if it is not an input.

    Raises InputChanged if it has changed already.
    """
    target = follow_link(path)
    beside = overlaps_with(environment, parent(target)).in_output_folder(inputs)
    # Some file systems ignore case.
    name = basename(target).casefold()
    read = [entry for found, entry in beside if found.casefold() == name]
    if not read:
        return None
    # Input and output may be on two servers with one bucket name, so each is asked for its own version.
    version = open_store(path, environment.output_access).version(path)
    for entry in read:
        if not open_store(entry.path, environment.input_access).has_version(entry.path, entry.version):
            raise changed(entry.path)
    return version or None
