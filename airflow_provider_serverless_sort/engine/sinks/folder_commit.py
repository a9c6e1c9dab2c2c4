"""Changing a folder of parts, which no store can do in one step.

A commit writes an intent file, publishes its parts, replaces the manifest, and deletes the files that the
manifest no longer names. Replacing the manifest is the moment of commit. The intent names every file
involved, old and new, so the same clean-up ends a commit that worked, failed, or was cut short.

The intent is also a lock. A job that finds another's waits for as long as that commit's heartbeat goes on,
and then takes over: it copies the intent's names into its own, and deletes it. A commit that has lost its
intent stops before it touches the manifest, which names it as abandoned in case it publishes parts late.

Its write of the manifest may already be in flight, though, and land at any time. That write is therefore
conditional on the version that the intent records, and its parts are kept until the manifest has changed.
"""

import logging
import os
import random
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import msgspec

from ..errors import Contested, InputChanged, NotFound, StorageError
from ..execution import Job
from ..execution.cancelling import UrgentCleanUp
from ..storage import Store, join
from ..storage.folder_state import FolderState, read_state, versions_of
from ..storage.manifest import INTENT, MANIFEST, Intent, Manifest
from ..storage.store import changed, same_version
from .committing import check_not_cancelled, output_store
from .folder_cleaning import (
    clean_up,
    delete_foreign,
    delete_intents,
    heartbeat_of,
    list_folder,
    present_versions,
)
from .written import Staged

log = logging.getLogger(__name__)

#: Another job's commit that has had no heartbeat for this long is taken over.
TAKE_OVER_SECONDS = 4.0

_HEARTBEAT_SECONDS = 1.1
_LONGEST_WAIT = 900.0
_MOST_ABANDONED = 50


@dataclass(frozen=True)
class Change:
    """What a commit makes of the folder as it is. Parts that the new manifest leaves out are deleted."""

    manifest: Manifest
    #: The versions of other programs' files that are deleted too, by name.
    foreign: dict[str, str] = field(default_factory=dict)


def commit_folder(
    job: Job,
    folder: str,
    staged: Sequence[Staged],
    plan: Callable[[FolderState], Change],
    read: Mapping[str, str],
) -> None:
    """Publishes the staged parts, and makes the change that `plan` returns for the folder's latest state.

    `read` has the version of each file in the folder that the job read, by name. Raises InputChanged if one
    has changed, Contested if another job takes over the commit, and whatever `plan` raises.
    """
    check_not_cancelled(job)
    commit = _Commit(job, folder, staged, plan, read)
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


class _Heartbeat:
    """Rewrites a file from a thread, to show waiting jobs that a slow commit is alive."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._stopped = threading.Event()
        self._writing = threading.Lock()

    def start(self, path: str) -> None:
        threading.Thread(target=self._beat, args=[path], name="commit heartbeat", daemon=True).start()

    def stop(self) -> None:
        """No write is under way once this returns."""
        self._stopped.set()
        with self._writing:
            pass

    def _beat(self, path: str) -> None:
        while not self._stopped.wait(_HEARTBEAT_SECONDS):
            with self._writing, suppress(StorageError):
                if not self._stopped.is_set():
                    self._store.write_verified(path, os.urandom(8))


class _Commit:
    def __init__(
        self,
        job: Job,
        folder: str,
        staged: Sequence[Staged],
        plan: Callable[[FolderState], Change],
        read: Mapping[str, str],
    ) -> None:
        self._job = job
        self._store = output_store(job, folder)
        self._folder = folder
        self._staged = staged
        self._plan = plan
        self._read = read
        self._names = {part.upload.path.removeprefix(folder) for part in staged}
        self._document = b""
        #: The name of our intent, while there may be one.
        self._intent = ""
        #: How many writes of the manifest were sent, and may yet land.
        self.sent = 0
        self._last_try_sent = False
        self._sending = threading.Lock()
        self._took_over = False
        self._heartbeat = _Heartbeat(self._store)

    def run(self) -> None:
        """Does everything up to the moment of commit."""
        try:
            before, change = self._take_lock()
            abandoned = [*before.abandoned, *self._taken_over(before)][-_MOST_ABANDONED:]
            manifest = replace(change.manifest, commit=self._job.run_id, abandoned=abandoned)
            self._document = msgspec.json.encode(manifest)
            self._store.each(self._publish, self._staged)
            if before.manifest or change.foreign:
                self._store.sync(self._folder, sorted(self._names))
            self._replace_manifest(before.manifest_version)
        finally:
            self._heartbeat.stop()

    def finish(self) -> None:
        try:
            after = clean_up(self._store, self._folder, self._intent, self._names)
        except StorageError as error:
            raise type(error)(
                f"The new parts of {self._folder} are committed, but earlier ones remain until the next run. "
                f"{error}"
            ) from error
        # A commit that takes over deletes all of our parts, so one of them tells.
        example = min(self._names, default=None)
        is_listed = after.manifest and after.manifest.commit == self._job.run_id
        is_gone = (
            example and example not in after.versions and not self._store.version(self._folder + example)
        )
        if is_listed and is_gone and self._holds_our_manifest():
            raise StorageError(
                f"Two runs wrote {self._folder} at once, on a store with no conditional writes. It holds "
                f"the other run's parts and this one's {MANIFEST}. Delete {MANIFEST} to read those parts."
            )

    def undo(self) -> None:
        self._heartbeat.stop()
        if intent := self._intent:
            # Aborting comes first, so that a request that is still in flight cannot publish a part later.
            self._store.each(self._store.abort_upload, [part.upload for part in self._staged])
            own = () if self.sent else self._names
            clean_up(self._store, self._folder, intent, own, may_land=bool(self.sent) or self._took_over)

    def undo_unless_sent(self) -> None:
        """Called from another thread once the job is cancelled. No write of the manifest starts later."""
        with self._sending:
            sent = self.sent
        if not sent:
            self.undo()

    def _take_lock(self) -> tuple[FolderState, Change]:
        """Takes the lock by writing the folder's only intent. Returns the folder's state, and the change."""
        store = self._store
        folder = self._folder
        deadline = time.monotonic() + _LONGEST_WAIT
        while True:
            before = self._wait_for_other_commits(deadline)
            if self._job.run_id in before.abandoned:
                raise _contested(folder)
            change = self._plan(before)
            self._write_intent(before, change)
            seen = versions_of(store.scan(folder, "_"))
            newcomers = set(filter(INTENT.fullmatch, seen)) - before.intents.keys()
            if newcomers == {self._intent} and seen.get(MANIFEST, "") == before.manifest_version:
                break
            # Nothing has been done under this intent, and the intents that it inherits from are still there.
            delete_intents(store, folder, [self._intent], FolderState({}, {}, None))
            self._intent = ""
            time.sleep(random.uniform(0, TAKE_OVER_SECONDS / 10))
        self._heartbeat.start(join(folder, heartbeat_of(self._intent)))
        if before.manifest or change.foreign:
            with suppress(NotFound):  # Another job has taken over, as the last check will show.
                store.sync(folder, [self._intent])
        if before.intents:
            self._took_over = True
            delete_foreign(store, folder, before.replaced_foreign)
            delete_intents(store, folder, before.intents, before)
        return before, change

    def _write_intent(self, before: FolderState, change: Change) -> None:
        kept = {part.name for part in change.manifest.parts}
        foreign = {commit: files for one in before.intents.values() for commit, files in one.foreign.items()}
        if change.foreign:
            foreign[self._job.run_id] = change.foreign
        # A commit that is taken over may yet land, and then the parts that it replaces must still be named.
        inherited = {part for one in before.intents.values() for part in one.parts}
        intent = Intent(
            parts=sorted(inherited | (before.listed - kept) | self._names),
            replaces=before.manifest_version,
            adds=sorted(self._names),
            foreign=foreign,
            commits=[*self._taken_over(before), self._job.run_id],
        )
        self._intent = f"_commit-{os.urandom(8).hex()}.json"
        self._store.write(join(self._folder, self._intent), msgspec.json.encode(intent), private=False)

    def _taken_over(self, before: FolderState) -> list[str]:
        """Returns the ids of the other commits that have intents, and have not replaced the manifest."""
        commits = {commit for intent in before.intents.values() for commit in intent.commits}
        return sorted(commits - {self._job.run_id, before.manifest.commit if before.manifest else ""})

    def _wait_for_other_commits(self, deadline: float) -> FolderState:
        """Returns once the folder has no intents, or only those of commits that have stopped."""
        patience = TAKE_OVER_SECONDS * random.uniform(1, 1.25)
        last_signs: dict[str, str] = {}
        last_change = time.monotonic()
        children = list(self._store.scan(self._folder))
        while time.monotonic() < deadline:
            check_not_cancelled(self._job)
            signs = {
                name: version
                for name, version in versions_of(children).items()
                if name.startswith("_commit-")
            }
            if signs != last_signs:
                last_signs = signs
                last_change = time.monotonic()
            if not any(map(INTENT.fullmatch, signs)):
                return read_state(self._store, self._folder, children)
            if time.monotonic() >= last_change + patience:
                log.info("Taking over from a commit to %s that was cut short", self._folder)
                return read_state(self._store, self._folder, children)
            time.sleep(TAKE_OVER_SECONDS / 20 * random.uniform(0.5, 1.5))
            children = list(self._store.scan(self._folder))
        raise _contested(self._folder)

    def _publish(self, part: Staged) -> None:
        check_not_cancelled(self._job)
        self._store.finish_upload(part.upload, part.size)

    def _replace_manifest(self, version: str) -> None:
        path = join(self._folder, MANIFEST)
        try:
            self._store.write_if(path, self._document, version, partial(self._check_before_sending, version))
        except StorageError as error:
            # A try may have worked, with only its answer lost.
            if self.sent and self._is_committed():
                return
            was_refused = self.sent == 1 and self._last_try_sent and not error.transient
            if was_refused or not self._store.writes_land_late:
                self.sent = 0  # Nothing is in flight.
            if isinstance(error, InputChanged) and not self._store.has_version(path, version):
                raise _contested(self._folder) from None
            raise

    def _is_committed(self) -> bool:
        """Another job may have built on our manifest since, and kept our parts."""
        return self._holds_our_manifest() or bool(self._names & list_folder(self._store, self._folder).listed)

    def _holds_our_manifest(self) -> bool:
        with suppress(NotFound):
            return self._store.read(join(self._folder, MANIFEST)) == self._document
        return False

    def _check_before_sending(self, manifest_version: str) -> None:
        self._last_try_sent = False
        in_partitions = [name for name in self._read if "/" in name]
        versions = present_versions(self._store, self._folder, in_partitions)
        # Others need not wait for a write of the manifest that hangs, since it is conditional.
        self._heartbeat.stop()
        versions |= versions_of(self._store.scan(self._folder))
        if self._intent not in versions or versions.get(MANIFEST, "") != manifest_version:
            raise _contested(self._folder)
        for name, version in self._read.items():
            if not same_version(versions.get(name, ""), version):
                raise changed(join(self._folder, name))
        with self._sending:
            check_not_cancelled(self._job)
            self.sent += 1
        self._last_try_sent = True


def _contested(folder: str) -> Contested:
    return Contested(f"Another run is committing to {folder}, so this one has changed nothing. Run it again.")
