"""The files that say which parts make up a folder: its manifest, and the intent of a commit under way."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import msgspec

from ..errors import NotFound, StorageError
from .paths import join
from .store import Entry, Store

MANIFEST = "_manifest.json"
INTENT = re.compile(r"_commit-[0-9a-f]{16}\.json")

_FORMAT = "serverless-sort"
#: Version 2 is for a folder with partitions or appends, which a reader of version 1 would misread.
PLAIN_VERSION, TABLE_VERSION = 1, 2

_Document = TypeVar("_Document")


@dataclass(frozen=True, slots=True)
class Part:
    """One file of a folder. The keys and `blocks` are JSON values that the writer defines."""

    #: Its path below the folder.
    name: str
    rows: int
    bytes: int
    first_key: Any = None
    last_key: Any = None
    blocks: Any = None
    #: The `id` of its `Write`.
    write: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Write:
    """One job's commit to a table. Its parts are in order among themselves."""

    id: str
    mode: str
    layout: dict[str, Any]
    job_id: str | None = None
    #: For an append with a `job_id`, the version of each input file by its path.
    appended: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Manifest:
    format: str = _FORMAT
    version: int = PLAIN_VERSION
    #: The id of the last commit, and the files that its job read.
    commit: str = ""
    inputs: list[Entry]
    parts: list[Part]
    rows: int
    layout: dict[str, Any] = field(default_factory=dict)
    #: As the option of that name.
    partition_by: list[str] = field(default_factory=list)
    #: Empty in version 1, whose parts are all of one job.
    writes: list[Write] = field(default_factory=list)
    #: The ids of the latest commits that were taken over. A part of theirs that appears late is no data.
    abandoned: list[str] = field(default_factory=list)

    def after(self, writes: list[Write], kept: list[Part], own: Write) -> "Manifest":
        """Returns this manifest of one job's parts as a table, behind the parts that earlier `writes` keep.

        An append is remembered even if it keeps none: its rows may live on in parts that replaced its own.
        """
        live = {part.write for part in kept}
        earlier = [
            write if write.id in live else replace(write, layout={})
            for write in writes
            if write.id in live or write.appended
        ]
        parts = kept + [replace(part, write=own.id) for part in self.parts]
        rows = sum(part.rows for part in parts)
        return replace(self, version=TABLE_VERSION, parts=parts, rows=rows, writes=[*earlier, own])

    def sorted_groups(self) -> list[tuple[dict[str, Any], list[Part]]]:
        """Returns the layout and the parts of each job that still has parts here, oldest first."""
        if not self.writes:
            return [(self.layout, self.parts)]
        parts: dict[str, list[Part]] = {}
        for part in self.parts:
            parts.setdefault(part.write, []).append(part)
        return [(write.layout, parts[write.id]) for write in self.writes if write.id in parts]


@dataclass(frozen=True, slots=True, kw_only=True)
class Intent:
    """Every part that a commit may add or delete. Those that the manifest does not name can be deleted."""

    format: str = _FORMAT
    version: int = PLAIN_VERSION
    parts: list[str]
    #: The version of the manifest that the commit replaces; empty if none. Older intents do not say.
    replaces: str | None = None
    #: Those of `parts` that this commit publishes. Older intents do not say.
    adds: list[str] | None = None
    #: By the id of a commit, the versions of other programs' files that it replaces, by their names. They
    #: count as deleted once the manifest has that id.
    foreign: dict[str, dict[str, str]] = field(default_factory=dict)
    #: The id of this commit, and those of the commits that it has taken over from.
    commits: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class _Header:
    format: Any = None
    version: Any = None


def read_manifest(store: Store, folder: str) -> Manifest | None:
    """Returns the folder's manifest; None if it has none, or one that another program wrote."""
    return _read(store, join(folder, MANIFEST), Manifest)


def read_intent(store: Store, path: str) -> Intent:
    """Returns an intent, which names no parts if its commit has just ended."""
    return _read(store, path, Intent) or Intent(parts=[])


def _read(store: Store, path: str, kind: type[_Document]) -> _Document | None:
    try:
        data = store.read(path)
    except NotFound:
        return None
    try:
        header = msgspec.json.decode(data, type=_Header)
        if header.format != _FORMAT:
            return None
        if header.version not in (PLAIN_VERSION, TABLE_VERSION):
            raise StorageError(
                f"{path} has format version {header.version}. Upgrade this package to read it."
            )
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError as error:
        if _FORMAT.encode() in data[:100]:
            raise StorageError(
                f"{path} is damaged ({error}). Restore it, or write the folder anew."
            ) from None
        return None
