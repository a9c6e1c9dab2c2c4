"""The rules for a folder that is written with no `mode`: our earlier parts go, and all else stays."""

from collections.abc import Sequence

from ..errors import InputChanged, StorageError, UsageError
from ..execution import Job
from ..storage import Entry, Store
from ..storage.folder_state import FolderState, read_state
from ..storage.manifest import MANIFEST, Manifest, Write
from ..storage.partitions import is_partition
from ..storage.paths import as_folder
from .committing import output_store, overlaps_with
from .folder_cleaning import delete_abandoned, list_folder, mend
from .folder_commit import Change, commit_folder
from .written import Staged


def check_folder(job: Job, folder: str, inputs: Sequence[Entry] = ()) -> None:
    """Raises if the folder holds files that we must not replace. Cleans up after commits that are over."""
    store = output_store(job, folder)
    store.check_output(folder)
    children = list(store.scan(folder))
    state = read_state(store, folder, children)
    mend(store, folder, state)
    delete_abandoned(store, folder, state, state.versions)
    _refuse_foreign(store, folder, state)
    partitions = (child.path for child in children if is_partition(child.path))
    if any(next(store.scan(partition, recursive=True), None) for partition in partitions):
        raise needs_mode(folder)
    for name, _ in overlaps_with(job.environment, folder).in_output_folder(inputs):
        if name in state.listed:
            continue
        if name.startswith("part-") and name not in state.versions:
            raise unread_parts(folder)
        raise UsageError(
            f"{folder} holds the input {name}, whose rows would then be in it twice. Write to another folder."
        )


def replace_parts(
    job: Job, folder: str, staged: Sequence[Staged], manifest: Manifest, input_paths: Sequence[str] = ()
) -> None:
    """Makes the staged parts, which the manifest lists, the folder's only parts.

    Raises InputChanged if the job read this folder and it has changed since. `input_paths`, as the user
    named them, show that the job read the folder even if it held no parts.
    """
    overlaps = overlaps_with(job.environment, folder)
    read = {name: entry.version for name, entry in overlaps.in_output_folder(manifest.inputs)}
    reads_folder = any(overlaps.is_output_folder(as_folder(path)) for path in input_paths)

    def plan(state: FolderState) -> Change:
        _refuse_foreign(output_store(job, folder), folder, state)
        parts = state.manifest.parts if state.manifest else []
        if state.manifest and state.manifest.partition_by and parts:
            raise needs_mode(folder)
        has_unread = reads_folder and any(part.bytes and part.name not in read for part in parts)
        if has_unread or not state.listed.issuperset(read):
            raise unread_parts(folder)
        writes = state.manifest.writes if state.manifest and (read or reads_folder) else []
        if not any(write.appended for write in writes):
            return Change(manifest)
        own = Write(id=job.run_id, mode="overwrite", layout=manifest.layout)
        return Change(manifest.after(writes, [], own))

    commit_folder(job, folder, staged, plan, read)


def _refuse_foreign(store: Store, folder: str, state: FolderState) -> None:
    # A commit that ends during the listing makes its parts look foreign. So list until two listings agree.
    while foreign := _foreign_files(state):
        earlier = state
        state = list_folder(store, folder)
        if state.versions.keys() == earlier.versions.keys() and _foreign_files(state):
            raise StorageError(
                f"{folder} holds {min(foreign)}, which this package did not write and will not delete. "
                "Remove the other program's files, or write to another folder."
            )


def _foreign_files(state: FolderState) -> set[str]:
    foreign = {
        name
        for name, version in state.versions.items()
        if name.startswith("part-") and name not in state.listed and not state.is_dead(name, version)
    }
    if MANIFEST in state.versions and state.manifest is None:
        foreign.add(MANIFEST)
    return foreign


def unread_parts(folder: str) -> InputChanged:
    return InputChanged(
        f"Another run committed to {folder} while this one was reading it, so this one has changed nothing. "
        "Run it again."
    )


def needs_mode(folder: str) -> UsageError:
    return UsageError(
        f'{folder} holds data already. Say what becomes of it: mode="overwrite" replaces it all, '
        'mode="overwrite_partitions" the partitions that this run writes, and mode="append" none of it.'
    )
