"""The data files in some folders and below them, as one whole state of each folder that has a manifest."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from ..errors import AccessDenied, InputChanged
from .folder_state import FolderState, read_state, versions_of
from .manifest import INTENT, MANIFEST, Manifest
from .partitions import is_hidden, is_partition
from .paths import ancestors, basename, is_folder, join, parent
from .store import Entry, Store

#: Files that people keep beside a result, such as the job's report, and that hold no rows.
_DOCUMENT = re.compile(
    r"(readme|license|notes)(\.txt)?|.*\.(html?|md|rst|pdf|png|jpe?g|svg|crc|md5|sha256)", re.I
)
#: A walk that a commit overtakes starts again, up to this many times.
_TRIES = 5


def is_document(path: str) -> bool:
    return not is_folder(path) and bool(_DOCUMENT.fullmatch(basename(path)))


def table_root(folder: str) -> str:
    """Returns the folder above any `name=value` folders that this one ends in."""
    while is_partition(folder) and parent(folder) != folder:
        folder = parent(folder)
    return folder


def without_dead(store: Store, files: Sequence[Entry]) -> list[Entry]:
    """Drops from a glob's matches what a commit has not committed yet, or has replaced and not deleted."""

    def state_of(root: str) -> FolderState | None:
        with suppress(AccessDenied):
            children = list(store.scan(root, "_"))
            if any(map(INTENT.fullmatch, versions_of(children))):
                return read_state(store, root, children)
        return None

    folders = {parent(entry.path) for entry in files if basename(entry.path).startswith("part-")}
    roots = sorted(set(map(table_root, folders)))
    for root, state in zip(roots, store.overlap(state_of, roots), strict=True):
        if state:
            files = [entry for entry in files if not _is_dead(entry, root, state)]
    return list(files)


def _is_dead(entry: Entry, root: str, state: FolderState) -> bool:
    return entry.path.startswith(root) and state.is_dead(entry.path.removeprefix(root), entry.version)


class FolderWalk:
    """`children` lists one folder. `is_skipped` picks folders whose manifests' parts are no input."""

    def __init__(
        self,
        store: Store,
        children: Callable[[str], list[Entry]],
        is_skipped: Callable[[str], bool],
        check_count: Callable[[int], None],
    ) -> None:
        self._store = store
        self._children = children
        self._is_skipped = is_skipped
        self._check_count = check_count
        #: The paths that manifests list.
        self.parts: set[str] = set()

    def files(self, folders: Sequence[str]) -> list[Entry]:
        """Returns the files that are not hidden or empty. Raises InputChanged if a listed part is gone."""
        for _ in range(_TRIES - 1):
            with suppress(InputChanged):
                return self._files(folders)
        return self._files(folders)

    def _files(self, folders: Sequence[str]) -> list[Entry]:
        listings = self._list_tree(folders)
        files = {
            entry.path: entry
            for children in listings.values()
            for entry in children
            if not is_folder(entry.path) and not is_hidden(entry.path)
        }
        partitioned = {table_root(folder) for folder in listings if is_partition(folder)}
        committed = {folder for folder, children in listings.items() if _has_commits(children)}
        roots = sorted(partitioned | committed)

        def state_of(root: str) -> FolderState | None:
            if root not in partitioned:
                state = read_state(self._store, root, listings[root])
                if not any(name.startswith("part-") for name in state.versions.keys() - state.listed):
                    return state
            # A commit may have begun during the listing, so the state must be newer than the files seen.
            with suppress(AccessDenied):
                return read_state(self._store, root, self._store.scan(root, "_"))
            return None

        empty_results = []
        documents = [path for path in files if is_document(path)]
        states = dict(zip(roots, self._store.each(state_of, roots), strict=True))
        for root, state in states.items():
            if not state or _is_replaced(root, states):
                continue
            if state.intents or state.abandoned:
                files = {path: entry for path, entry in files.items() if not _is_dead(entry, root, state)}
            if state.manifest:
                empty_results += self._check_parts(root, state.manifest, listings, files)
        for path in documents:
            owners = (states.get(folder) for folder in (parent(path), table_root(parent(path))))
            if path not in self.parts and any(state and state.manifest for state in owners):
                files.pop(path, None)
        return [entry for entry in files.values() if entry.size] + empty_results

    def _list_tree(self, folders: Sequence[str]) -> dict[str, list[Entry]]:
        listings: dict[str, list[Entry]] = {}
        count = 0
        while folders:
            level = self._store.each(self._children, folders)
            listings.update(zip(folders, level, strict=True))
            visible = [entry.path for children in level for entry in children if not is_hidden(entry.path)]
            folders = [path for path in visible if is_folder(path)]
            count += len(visible) - len(folders)
            self._check_count(count + len(folders))
        return listings

    def _check_parts(
        self, root: str, manifest: Manifest, listings: dict[str, list[Entry]], files: dict[str, Entry]
    ) -> list[Entry]:
        """Raises unless `files` has the manifest's parts, or removes them if the folder is skipped.

        Returns one part if all of them are empty.
        """
        sizes = {join(root, part.name): part.bytes for part in manifest.parts}
        if self._is_skipped(root):
            for path in sizes:
                files.pop(path, None)
            return []
        sizes = {path: size for path, size in sizes.items() if _is_below(path, root, listings)}
        for path, size in sizes.items():
            if path not in files or files[path].size != size:
                raise InputChanged(
                    f"{path} is missing, or is not the part that {MANIFEST} lists. If that is on purpose, "
                    f"name the files with a glob: {root}{'*/' * len(manifest.partition_by)}part-*"
                )
        self.parts.update(sizes)
        # A result with no rows is still an input.
        return [] if any(sizes.values()) else [files[path] for path in sizes][:1]


def _is_replaced(folder: str, states: Mapping[str, FolderState | None]) -> bool:
    """Whether a commit to a table above has replaced this folder's manifest, and not deleted it yet."""
    own = states[folder]
    return own is not None and any(
        state.is_dead(join(folder, MANIFEST).removeprefix(above), own.manifest_version)
        for above in ancestors(folder)
        if (state := states.get(above))
    )


def _has_commits(children: Sequence[Entry]) -> bool:
    return any(name == MANIFEST or INTENT.fullmatch(name) for name in versions_of(children))


def _is_below(path: str, root: str, listings: dict[str, list[Entry]]) -> bool:
    """Whether a file of the table at `root` is in a folder that was walked, at any depth."""
    while path != root:
        path = parent(path)
        if path in listings:
            return True
    return False
