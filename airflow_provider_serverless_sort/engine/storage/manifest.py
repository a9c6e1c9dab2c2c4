"""The files that say which parts make up a folder: its manifest, and the intent of a commit under way."""

import re
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from ..errors import NotFound, StorageError
from .paths import join
from .store import Entry, Store

MANIFEST = "_manifest.json"
INTENT = re.compile(r"_commit-[0-9a-f]{16}\.json")

_FORMAT = "serverless-sort"
_VERSION = 1

_Document = TypeVar("_Document")


@dataclass(frozen=True, slots=True)
class Part:
    """One file of a folder. The keys and `blocks` are JSON values that the writer defines."""

    name: str
    rows: int
    bytes: int
    first_key: Any = None
    last_key: Any = None
    blocks: Any = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Manifest:
    format: str = _FORMAT
    version: int = _VERSION
    inputs: list[Entry]
    parts: list[Part]
    rows: int
    layout: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Intent:
    """Every part that a commit may add or delete. Those that the manifest does not name can be deleted."""

    format: str = _FORMAT
    version: int = _VERSION
    parts: list[str]
    #: The version of the manifest that the commit replaces; empty if none. Older intents do not say.
    replaces: str | None = None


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
        if header.version != _VERSION:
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
