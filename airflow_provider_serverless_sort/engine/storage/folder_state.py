"""What a folder's manifest and intents say at one moment, and so which of its files hold its rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from .manifest import INTENT, MANIFEST, Intent, Manifest, read_intent, read_manifest
from .paths import basename, is_folder, join
from .store import Entry, Store, same_version


@dataclass(frozen=True)
class FolderState:
    """Files are named by their paths below the folder."""

    #: The version of each file that was seen directly in the folder.
    versions: dict[str, str]
    intents: dict[str, Intent]
    #: None if there is none, or it is another program's.
    manifest: Manifest | None

    @property
    def manifest_version(self) -> str:
        return self.versions.get(MANIFEST, "")

    @cached_property
    def listed(self) -> frozenset[str]:
        """The parts that the manifest names."""
        return frozenset(part.name for part in self.manifest.parts) if self.manifest else frozenset()

    @cached_property
    def unlisted(self) -> frozenset[str]:
        """The parts that only an intent names: not committed yet, or replaced and not deleted yet."""
        return frozenset(part for intent in self.intents.values() for part in intent.parts) - self.listed

    @cached_property
    def replaced_foreign(self) -> dict[str, str]:
        """The versions of other programs' files that the last commit replaced, and may not have deleted."""
        commit = self.manifest.commit if self.manifest else None
        found = (intent.foreign[commit] for intent in self.intents.values() if commit in intent.foreign)
        return next(found, {})

    def is_dead(self, name: str, version: str) -> bool:
        """Whether a file that exists is no part of the folder's data."""
        return name in self.unlisted or same_version(self.replaced_foreign.get(name, "absent"), version)


def versions_of(children: Iterable[Entry]) -> dict[str, str]:
    return {basename(entry.path): entry.version for entry in children if not is_folder(entry.path)}


def read_state(store: Store, folder: str, children: Iterable[Entry]) -> FolderState:
    """`children` is a listing of the folder, which may be of just the names that start with `_`."""
    versions = versions_of(children)
    intents = {name: read_intent(store, join(folder, name)) for name in filter(INTENT.fullmatch, versions)}
    return FolderState(versions, intents, read_manifest(store, folder) if MANIFEST in versions else None)
