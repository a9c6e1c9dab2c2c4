"""What a folder's manifest and intents say at one moment, and so which of its files hold its rows."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from .manifest import INTENT, MANIFEST, Intent, Manifest, read_intent, read_manifest
from .paths import basename, is_folder, join
from .store import Entry, Store, same_version

#: A part's name ends in the id of the commit that publishes it.
_COMMIT_OF_PART = re.compile(r"(?:.*/)?part-[^/.]*-([0-9a-f]+)(?:\.[^/]*)?", re.DOTALL)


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

    @property
    def abandoned(self) -> list[str]:
        return self.manifest.abandoned if self.manifest else []

    def is_abandoned(self, name: str) -> bool:
        """Whether this is a part of a commit that was taken over, which no manifest will ever list."""
        match = _COMMIT_OF_PART.fullmatch(name) if self.abandoned else None
        return match is not None and match[1] in self.abandoned and name not in self.listed

    def is_dead(self, name: str, version: str) -> bool:
        """Whether a file that exists is no part of the folder's data."""
        is_replaced = name in self.replaced_foreign and same_version(self.replaced_foreign[name], version)
        return is_replaced or name in self.unlisted or self.is_abandoned(name)


def versions_of(children: Iterable[Entry]) -> dict[str, str]:
    return {basename(entry.path): entry.version for entry in children if not is_folder(entry.path)}


def read_state(store: Store, folder: str, children: Iterable[Entry]) -> FolderState:
    """`children` is a listing of the folder, which may be of just the names that start with `_`."""
    versions = versions_of(children)
    intents = {name: read_intent(store, join(folder, name)) for name in filter(INTENT.fullmatch, versions)}
    # A commit that the listing showed may have written the folder's first manifest since.
    manifest = read_manifest(store, folder) if MANIFEST in versions or intents else None
    return FolderState(versions, intents, manifest)
