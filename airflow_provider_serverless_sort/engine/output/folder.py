"""Replacing a folder of parts, which no store can do in one step.

A commit records its intent, publishes its parts, replaces the manifest, and deletes the parts that the
manifest no longer names. Replacing the manifest is the moment of commit. The intent names every part
involved, old and new, so the same clean-up ends a commit that worked, failed, or was cut short.

The intent is also a lock. A run that finds another's waits a little, and then takes over by deleting it. A
commit that has lost its intent stops before it touches the manifest.
"""

from __future__ import annotations

import logging
import os
import random
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from ..errors import NotFound, StorageError, StoreUnavailable, UsageError
from ..storage import Entry, Store, basename, join
from ..storage.manifest import INTENT, MANIFEST, Intent, Manifest, read_intent, read_manifest
from .file import check_not_cancelled, output_store
from .streams import Staged

if TYPE_CHECKING:
    from ..execution import Job

log = logging.getLogger(__name__)

#: How long another run's commit is given to end by itself.
TAKE_OVER_SECONDS = 2.0

_CLAIMS = 5


@dataclass(frozen=True, slots=True)
class _Survey:
    """A folder at one moment."""

    names: frozenset[str]
    intents: frozenset[str]
    #: None if there is none, or it is another program's.
    listed: frozenset[str] | None
    #: The parts that the manifest or an intent names.
    ours: frozenset[str]


def check_folder(job: Job, folder: str, inputs: Sequence[Entry] = ()) -> None:
    """Refuse a folder that is not ours to replace, and repair a commit that was cut short."""
    store = output_store(job, folder)
    store.check_output(folder)
    survey = _survey(store, folder)
    _refuse_foreign(folder, survey)
    for entry in inputs:
        if entry.path == join(folder, name := basename(entry.path)) and name not in survey.ours:
            raise UsageError(
                f"{folder} holds the input {name}, whose rows would then be in it twice. "
                "Write to another folder."
            )
    if survey.intents:
        _settle(store, folder, _claim(store, folder, ()), ())


def commit_folder(job: Job, folder: str, staged: Sequence[Staged], manifest: Manifest) -> None:
    """Make the staged parts, which the manifest lists, the folder's only parts."""
    if {join(folder, part.name): part.bytes for part in manifest.parts} != {s.path: s.size for s in staged}:
        raise ValueError("The manifest does not list the staged parts.")
    store, names = output_store(job, folder), [part.name for part in staged]
    document = msgspec.json.encode(manifest)
    check_not_cancelled(job)
    intent = _claim(store, folder, names)
    try:
        store.each(lambda part: store.finish_upload(part.upload, part.size), staged)
        check_not_cancelled(job)
        try:
            store.stat(intent)
        except NotFound:
            raise _contested(folder) from None
        store.write(join(folder, MANIFEST), document, private=False)
    except BaseException:
        with suppress(StorageError):
            _settle(store, folder, intent, names)
        raise
    try:
        _settle(store, folder, intent, names)
    except StorageError as error:
        raise type(error)(
            f"The new parts of {folder} are committed, but earlier ones remain until the next run. {error}"
        ) from error


def _survey(store: Store, folder: str) -> _Survey:
    # Parts come and go while their intent exists, so a survey that a commit overtook is made again.
    names = _names(store, folder)
    while True:
        intents = frozenset(filter(INTENT.fullmatch, names))
        intended = [part for name in intents for part in read_intent(store, join(folder, name))]
        manifest = read_manifest(store, folder) if MANIFEST in names else None
        listed = frozenset(part.name for part in manifest.parts) if manifest else None
        survey = _Survey(names, intents, listed, frozenset(intended) | (listed or set()))
        if not _foreign_parts(survey) or names == (names := _names(store, folder)):
            return survey


def _names(store: Store, folder: str) -> frozenset[str]:
    names = (basename(entry.path) for entry in store.list(folder))
    return frozenset(name for name in names if name.startswith(("part-", "_")))


def _foreign_parts(survey: _Survey) -> set[str]:
    return {name for name in survey.names - survey.ours if name.startswith("part-")}


def _refuse_foreign(folder: str, survey: _Survey) -> None:
    foreign = _foreign_parts(survey)
    if MANIFEST in survey.names and survey.listed is None:
        foreign.add(MANIFEST)
    if foreign:
        raise StorageError(
            f"{folder} holds {min(foreign)}, which this package did not write and will not delete. "
            "Remove the other program's files, or write to another folder."
        )


def _claim(store: Store, folder: str, names: Collection[str]) -> str:
    """Become the only commit in the folder, and return the path of our intent."""
    name = ""
    for _ in range(_CLAIMS):
        deadline = time.monotonic() + TAKE_OVER_SECONDS * random.uniform(1, 1.5)
        while (before := _survey(store, folder)).intents - {name} and time.monotonic() < deadline:
            time.sleep(TAKE_OVER_SECONDS / 10)
        _refuse_foreign(folder, before)
        if before.intents - {name}:
            log.info("Repairing a commit to %s that was cut short", folder)
        name = f"_commit-{os.urandom(8).hex()}.json"
        intent = Intent(parts=sorted(before.ours.union(names)))
        store.write(join(folder, name), msgspec.json.encode(intent), private=False)
        store.delete(join(folder, other) for other in before.intents)
        after = _survey(store, folder)
        if after.intents == {name} and after.listed == before.listed:
            return join(folder, name)
    raise _contested(folder)


def _settle(store: Store, folder: str, intent: str, own: Collection[str]) -> None:
    """Delete the intent's parts that the manifest does not name, and then the intent."""
    involved = {*read_intent(store, intent), *own}
    survey = _survey(store, folder)
    stale = (involved & survey.names) - (survey.listed or set())
    store.delete(join(folder, name) for name in stale if name.startswith("part-"))
    store.delete([intent])


def _contested(folder: str) -> StoreUnavailable:
    return StoreUnavailable(f"Another run is committing to {folder}. Let one run write a folder at a time.")
