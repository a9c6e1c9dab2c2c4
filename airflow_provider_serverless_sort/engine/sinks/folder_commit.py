"""Replacing a folder of parts, which no store can do in one step.

A commit writes an intent file, publishes its parts, replaces the manifest, and deletes the parts that the
manifest no longer names. Replacing the manifest is the moment of commit. The intent names every part
involved, old and new, so the same clean-up ends a commit that worked, failed, or was cut short.

The intent is also a lock. A job that finds another's waits a little, and then takes over by deleting it. A
commit that has lost its intent stops before it touches the manifest.

Its write of the manifest may already be in flight, though, and land at any time. That write is therefore
conditional on the version that the intent records, and its parts are kept until the manifest has changed.
"""

import logging
import os
import random
import threading
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import msgspec

from ..errors import Contested, InputChanged, NotFound, StorageError, UsageError
from ..execution import Job
from ..execution.cancelling import UrgentCleanUp
from ..storage import Entry, Store, basename, join
from ..storage.manifest import INTENT, MANIFEST, Intent, Manifest, read_intent, read_manifest
from ..storage.paths import as_folder
from ..storage.store import changed, same_version
from .committing import check_not_cancelled, output_store, overlaps_with
from .written import Staged

log = logging.getLogger(__name__)

#: How long another job's commit is given to end by itself.
TAKE_OVER_SECONDS = 2.0

_LOCK_TRIES = 5


@dataclass(frozen=True, slots=True)
class _Listing:
    """The state of a folder at one moment."""

    #: The version of each part, manifest and intent, by name.
    versions: dict[str, str]
    intents: dict[str, Intent]
    #: None if there is none, or it is another program's.
    manifest: Manifest | None

    @property
    def manifest_version(self) -> str:
        return self.versions.get(MANIFEST, "")

    @property
    def listed(self) -> set[str]:
        """The parts that the manifest names."""
        return {part.name for part in self.manifest.parts} if self.manifest else set()

    @property
    def known_parts(self) -> set[str]:
        """The parts that the manifest or an intent names."""
        return self.listed.union(*(intent.parts for intent in self.intents.values()))


def check_folder(job: Job, folder: str, inputs: Sequence[Entry] = ()) -> None:
    """Raises if the folder holds files that we must not replace. Cleans up after commits that are over."""
    store = output_store(job, folder)
    store.check_output(folder)
    listing = _list_folder(store, folder)
    _refuse_foreign(folder, listing)
    listed = listing.listed
    for name, _ in overlaps_with(job.environment, folder).in_output_folder(inputs):
        if name in listed:
            continue
        if name.startswith("part-") and name not in listing.versions:
            raise _unread_parts(folder)
        raise UsageError(
            f"{folder} holds the input {name}, whose rows would then be in it twice. Write to another folder."
        )
    for name, intent in listing.intents.items():
        if _is_resolved(intent, listing):
            _clean_up(store, folder, name)


def commit_folder(
    job: Job, folder: str, staged: Sequence[Staged], manifest: Manifest, input_paths: Sequence[str] = ()
) -> None:
    """Makes the staged parts, which the manifest lists, the folder's only parts.

    Raises InputChanged if the job read this folder and it has changed since. `input_paths`, as the user
    named them, show that the job read the folder even if it held no parts. Raises Contested if another job
    takes over the commit.
    """
    check_not_cancelled(job)
    commit = _Commit(job, folder, staged, manifest, input_paths)
    urgent = UrgentCleanUp(job.environment.cancel, commit.undo_unless_sent)
    try:
        commit.run()
    except BaseException as error:
        urgent.end(failed=False)
        with suppress(StorageError):
            commit.undo()
        # Cancelling deletes the intent and the parts from another thread, which causes errors in this one.
        if isinstance(error, StorageError) and not commit.sent:
            check_not_cancelled(job)
        raise
    urgent.end(failed=False)
    commit.finish()


class _Commit:
    def __init__(
        self, job: Job, folder: str, staged: Sequence[Staged], manifest: Manifest, input_paths: Sequence[str]
    ) -> None:
        self._job = job
        self._store = output_store(job, folder)
        self._folder = folder
        self._staged = staged
        self._names = {part.name for part in manifest.parts}
        self._document = msgspec.json.encode(manifest)
        overlaps = overlaps_with(job.environment, folder)
        #: The version of each file in the folder that the job read, by name.
        self._read = {name: entry.version for name, entry in overlaps.in_output_folder(manifest.inputs)}
        self._reads_folder = any(overlaps.is_output_folder(as_folder(path)) for path in input_paths)
        #: The name of our intent, once there may be one.
        self._intent = ""
        #: How many writes of the manifest were sent, and may yet land.
        self.sent = 0
        self._last_try_sent = False
        self._sending = threading.Lock()

    def run(self) -> None:
        """Does everything up to the moment of commit."""
        before = self._take_lock()
        self._refuse_unread_parts(before)
        self._store.each(self._publish, self._staged)
        if before.manifest:
            self._store.sync(self._folder, self._names)
        self._replace_manifest(before.manifest_version)

    def finish(self) -> None:
        try:
            after = _clean_up(self._store, self._folder, self._intent, self._names)
        except StorageError as error:
            raise type(error)(
                f"The new parts of {self._folder} are committed, but earlier ones remain until the next run. "
                f"{error}"
            ) from error
        if after.listed == self._names and not self._names.issubset(after.versions):
            raise StorageError(
                f"Two runs wrote {self._folder} at once, on a store with no conditional writes. It holds "
                f"the other run's parts and this one's {MANIFEST}. Delete {MANIFEST} to read those parts."
            )

    def undo(self) -> None:
        if self._intent:
            # Aborting comes first, so that a request that is still in flight cannot publish a part later.
            self._store.each(self._store.abort_upload, [part.upload for part in self._staged])
            _clean_up(self._store, self._folder, self._intent, () if self.sent else self._names)

    def undo_unless_sent(self) -> None:
        """Called from another thread once the job is cancelled. No write of the manifest starts later."""
        with self._sending:
            sent = self.sent
        if not sent:
            self.undo()

    def _take_lock(self) -> _Listing:
        """Takes the lock by writing the folder's only intent, and returns what the folder then holds."""
        store = self._store
        folder = self._folder
        for _ in range(_LOCK_TRIES):
            before = self._wait_for_other_commits()
            _refuse_foreign(folder, before)
            intent = Intent(parts=sorted(before.known_parts | self._names), replaces=before.manifest_version)
            self._intent = f"_commit-{os.urandom(8).hex()}.json"
            store.write(join(folder, self._intent), msgspec.json.encode(intent), private=False)
            if before.manifest:
                with suppress(NotFound):  # Another job has taken over, as the next listing shows.
                    store.sync(folder, [self._intent])
            store.delete(join(folder, other) for other in before.intents)
            for other in before.intents:
                store.delete_versions(join(folder, other))
            after = _list_folder(store, folder)
            if after.intents.keys() == {self._intent} and after.manifest_version == before.manifest_version:
                return after
        raise _contested(folder)

    def _wait_for_other_commits(self) -> _Listing:
        deadline = time.monotonic() + TAKE_OVER_SECONDS * random.uniform(1, 1.5)
        while (listing := _list_folder(self._store, self._folder)).intents.keys() - {self._intent}:
            check_not_cancelled(self._job)
            if time.monotonic() >= deadline:
                log.info("Taking over from a commit to %s that was cut short", self._folder)
                break
            time.sleep(TAKE_OVER_SECONDS / 10)
        return listing

    def _refuse_unread_parts(self, listing: _Listing) -> None:
        """Raises InputChanged if the job read this folder, and the manifest now lists other parts."""
        if not listing.listed.issuperset(self._read):
            raise _unread_parts(self._folder)
        parts = listing.manifest.parts if listing.manifest and self._reads_folder else []
        if any(part.bytes and part.name not in self._read for part in parts):
            raise _unread_parts(self._folder)

    def _publish(self, part: Staged) -> None:
        check_not_cancelled(self._job)
        self._store.finish_upload(part.upload, part.size)

    def _replace_manifest(self, version: str) -> None:
        path = join(self._folder, MANIFEST)
        try:
            self._store.write_if(path, self._document, version, partial(self._check_before_sending, version))
        except StorageError as error:
            # A try may have worked, with only its answer lost.
            if self.sent and self._holds_our_manifest():
                return
            was_refused = self.sent == 1 and self._last_try_sent and not error.transient
            if was_refused or not self._store.writes_land_late:
                self.sent = 0  # Nothing is in flight.
            if isinstance(error, InputChanged) and not self._store.has_version(path, version):
                raise _contested(self._folder) from None
            raise

    def _holds_our_manifest(self) -> bool:
        with suppress(NotFound):
            return self._store.read(join(self._folder, MANIFEST)) == self._document
        return False

    def _check_before_sending(self, manifest_version: str) -> None:
        self._last_try_sent = False
        versions = _versions(self._store, self._folder)
        if self._intent not in versions or versions.get(MANIFEST, "") != manifest_version:
            raise _contested(self._folder)
        for name, version in self._read.items():
            if not same_version(versions.get(name, ""), version):
                raise changed(join(self._folder, name))
        with self._sending:
            check_not_cancelled(self._job)
            self.sent += 1
        self._last_try_sent = True


def _list_folder(store: Store, folder: str) -> _Listing:
    # A commit that ends during the listing makes its parts look foreign. So list until two listings agree.
    versions = _versions(store, folder)
    while True:
        names = filter(INTENT.fullmatch, versions)
        intents = {name: read_intent(store, join(folder, name)) for name in names}
        listing = _Listing(versions, intents, read_manifest(store, folder) if MANIFEST in versions else None)
        if not _foreign_parts(listing):
            return listing
        versions = _versions(store, folder)
        if versions.keys() == listing.versions.keys():
            return listing


def _versions(store: Store, folder: str) -> dict[str, str]:
    versions = {basename(entry.path): entry.version for entry in store.list(folder)}
    return {name: version for name, version in versions.items() if name.startswith(("part-", "_"))}


def _foreign_parts(listing: _Listing) -> set[str]:
    return {name for name in listing.versions.keys() - listing.known_parts if name.startswith("part-")}


def _refuse_foreign(folder: str, listing: _Listing) -> None:
    foreign = _foreign_parts(listing)
    if MANIFEST in listing.versions and listing.manifest is None:
        foreign.add(MANIFEST)
    if foreign:
        raise StorageError(
            f"{folder} holds {min(foreign)}, which this package did not write and will not delete. "
            "Remove the other program's files, or write to another folder."
        )


def _is_resolved(intent: Intent, listing: _Listing) -> bool:
    """Whether the manifest has changed since the intent, so that no write under it can land any more."""
    return intent.replaces not in (None, listing.manifest_version)


def _clean_up(store: Store, folder: str, name: str, own: Collection[str] = ()) -> _Listing:
    """Deletes the parts of the intent `name` that no manifest will ever list, and then the intent.

    `own` are parts that no write in flight can list. The intent stays while any other part may yet be listed.
    """
    listing = _list_folder(store, folder)
    intent = listing.intents.get(name, Intent(parts=[]))
    present = {part for part in listing.versions if part.startswith("part-")}
    unlisted = present.intersection([*intent.parts, *own]) - listing.listed
    stale = unlisted.intersection(own)
    resolved = _is_resolved(intent, listing)
    if resolved:
        # A commit that has taken over is responsible for the parts that it names.
        others = {part for other in listing.intents.keys() - {name} for part in listing.intents[other].parts}
        stale |= unlisted - others
    replaces_data = bool(resolved and stale and intent.replaces)
    if replaces_data:
        store.sync(folder)  # The manifest's writer may have died, or not got so far yet.
    store.delete(join(folder, part) for part in stale)
    if replaces_data:
        store.sync(folder)  # Or a power cut could bring back old parts without the intent that names them.
    if resolved or unlisted == stale:
        store.delete([join(folder, name)])
        store.delete_versions(join(folder, name))
    return listing


def _unread_parts(folder: str) -> InputChanged:
    return InputChanged(
        f"Another run committed to {folder} while this one was reading it, so this one has changed nothing. "
        "Run it again."
    )


def _contested(folder: str) -> Contested:
    return Contested(f"Another run is committing to {folder}. Let one run write a folder at a time.")
