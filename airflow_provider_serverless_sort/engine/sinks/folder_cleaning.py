"""Deleting what a commit leaves behind, whether it worked, failed, or was cut short."""

import re
from collections.abc import Collection, Iterable, Mapping

from ..storage import Store, join
from ..storage.folder_state import FolderState, read_state
from ..storage.manifest import INTENT, MANIFEST, Intent
from ..storage.paths import is_folder
from ..storage.store import same_version

#: Looking up more files than this, one by one, takes longer than listing a large table.
_MOST_LOOK_UPS = 200
#: Whatever a damaged manifest or intent names, only such files are deleted as parts.
_PART = re.compile(r"([^/=]+=[^/]*/)*part-[^/]*")


def list_folder(store: Store, folder: str) -> FolderState:
    return read_state(store, folder, store.scan(folder))


def present_versions(store: Store, folder: str, names: Collection[str]) -> dict[str, str]:
    """Returns the version of each of these files that exists."""
    if len(names) <= _MOST_LOOK_UPS:
        versions = store.each(lambda name: store.version(join(folder, name)), names)
        return {name: version for name, version in zip(names, versions, strict=True) if version}
    found = {}
    wanted = set(names)
    for entry in store.scan(folder, recursive=True):
        if (name := entry.path.removeprefix(folder)) in wanted and not is_folder(entry.path):
            found[name] = entry.version
    return found


def heartbeat_of(intent: str) -> str:
    """The name of the file that a long commit rewrites, to show that it is still under way."""
    return intent.removesuffix(".json") + ".alive"


def delete_intents(store: Store, folder: str, names: Collection[str], state: FolderState) -> None:
    """Also deletes their heartbeats, and any that has outlived its intent."""
    others = {heartbeat_of(name) for name in state.intents.keys() - set(names)}
    heartbeats = [
        name
        for name in state.versions.keys() - others
        if name.endswith(".alive") and INTENT.fullmatch(name.removesuffix(".alive") + ".json")
    ]
    paths = [join(folder, name) for name in [*heartbeats, *names]]
    store.delete(paths)
    for path in paths:
        store.delete_versions(path)


def delete_foreign(store: Store, folder: str, versions: Mapping[str, str]) -> None:
    """Deletes other programs' files that a commit has replaced, unless they have been written anew since."""
    if not versions:
        return
    store.sync(folder, [MANIFEST])
    inside = [name for name in versions if not {"", ".", ".."}.intersection(name.split("/"))]
    present = present_versions(store, folder, inside)
    store.delete(join(folder, name) for name, found in present.items() if same_version(found, versions[name]))
    store.sync_deletions(folder, present)


def mend(store: Store, folder: str, state: FolderState) -> None:
    """Finishes the commits that were cut short after the manifest changed."""
    for name, intent in state.intents.items():
        if _is_resolved(intent, state):
            clean_up(store, folder, name, may_land=True)


def delete_abandoned(store: Store, folder: str, state: FolderState, names: Iterable[str]) -> None:
    """Deletes those of these files that a commit published after it had been taken over."""
    if late := [join(folder, name) for name in names if state.is_abandoned(name)]:
        store.delete(late)


def _is_resolved(intent: Intent, state: FolderState) -> bool:
    """Whether the manifest has changed since the intent, so that no write under it can land any more."""
    return intent.replaces not in (None, state.manifest_version)


def clean_up(
    store: Store, folder: str, name: str, own: Collection[str] = (), may_land: bool = False
) -> FolderState:
    """Deletes the files of the intent `name` that no manifest will ever list, and then the intent.

    `own` are parts that no write in flight can list. With `may_land`, some write of the manifest may still be
    in flight, so the intent stays until the manifest has changed.
    """
    state = list_folder(store, folder)
    named = {*state.intents.get(name, Intent(parts=[])).parts, *own}
    present = set(filter(_PART.fullmatch, state.versions))
    if in_partitions := [part for part in named - state.listed if "/" in part and _PART.fullmatch(part)]:
        present.update(present_versions(store, folder, in_partitions))
        # Only a state that is newer than the sighting of a part can say that it is stale.
        state = list_folder(store, folder)
    intent = state.intents.get(name, Intent(parts=[]))
    unlisted = present.intersection([*intent.parts, *own]) - state.listed
    stale = unlisted.intersection(own)
    resolved = _is_resolved(intent, state)
    if resolved:
        others = (other for other_name, other in state.intents.items() if other_name != name)
        stale |= unlisted.difference(*(other.parts if other.adds is None else other.adds for other in others))
        delete_foreign(store, folder, state.replaced_foreign)
    replaces_data = bool(resolved and stale and intent.replaces)
    if replaces_data:
        store.sync(folder)  # The manifest's writer may have died, or not got so far yet.
    store.delete(join(folder, part) for part in stale)
    if replaces_data:
        # Or a power cut could bring back old parts without the intent that names them.
        store.sync_deletions(folder, stale)
    if resolved or not may_land or name not in state.intents:
        delete_intents(store, folder, [name], state)
    return state
