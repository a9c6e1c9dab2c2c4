"""The scratch folder of one try of a job, and what earlier tries and abandoned jobs have left beside it.

    _serverless-sort/JOB.TIME.RUN.board   the assignments, which are also the lease, and are deleted last
    _serverless-sort/JOB.TIME.RUN/
        control/   statuses, and values too large for the assignments
        tasks/     the attempts' folders, as PHASE/TASK-ATTEMPT
        kept/      the same for resumable phases
        journal/   which of those results were accepted

JOB is the same for every try of a job.
"""

import contextlib
import logging
import operator
import os
import re
import time
from collections.abc import Callable, Sequence
from functools import partial

import msgspec

from ...errors import AccessDenied, DamagedScratch, NotFound, SortError, StorageError
from ...storage import Access, Entry, abort_recorded, basename, is_folder, is_remote, join, open_store, parent
from ...storage.paths import as_folder
from .channel import ASSIGNMENTS_SUFFIX, Channel
from .messages import Assignments, Payload
from .pace import Pace

log = logging.getLogger(__name__)

_ROOT = "_serverless-sort"
_ASSIGNMENTS_NAME = re.compile(r"([0-9a-f]+)\.(\d+)\.[0-9a-f]+" + re.escape(ASSIGNMENTS_SUFFIX))
_ABANDONED_SECONDS = 24 * 3600


def fingerprint(*parts: bytes | str) -> bytes:
    from hashlib import blake2b

    return blake2b(msgspec.msgpack.encode(parts), digest_size=16).digest()


def default_place(output_path: str) -> str:
    """Returns the folder that gets an output's scratch: the one that holds it, or the output folder itself.

    A role is often confined to the output's prefix, so in a bucket scratch goes inside an output folder. On
    disk it does so only if the folder above is read-only.
    """
    above = parent(output_path)
    if is_remote(output_path):
        return output_path if is_folder(output_path) else above
    return output_path if os.path.isdir(output_path) and not os.access(above, os.W_OK) else above


def _root_in(place: str) -> str:
    # Users who share a folder on disk cannot share a private one inside it.
    return join(place, _ROOT if is_remote(place) else f"{_ROOT}-{os.getuid()}")


def purge(folder: str, access: Access) -> None:
    """Aborts a try's uploads and deletes all that it wrote."""
    store = open_store(folder, access)
    abort_recorded(lambda path: open_store(path, access), folder)
    store.delete_tree(folder)
    store.delete_versions(as_folder(folder))
    store.delete([folder + ASSIGNMENTS_SUFFIX])
    store.delete_versions(folder + ASSIGNMENTS_SUFFIX)
    if store.is_file_system:
        with contextlib.suppress(OSError):
            os.rmdir(parent(folder))


class Scratch:
    def __init__(
        self, place: str, identity: tuple[str, str] | None, access: Access, former_places: Sequence[str] = ()
    ) -> None:
        """The scratch goes inside the folder `place`. Tries with the same `identity` are one job.

        `former_places`, in the same store, are where earlier releases put it. They are searched if allowed.
        """
        self.run_id = os.urandom(4).hex()
        self._job = fingerprint(*map(os.fsencode, identity)).hex()[:16] if identity else self.run_id
        self._root = _root_in(place)
        self._former_roots = [_root_in(former) for former in former_places]
        self._access = access
        self._earlier: list[str] = []
        self._journal_entries = 0
        self.folder = join(self._root, f"{self._job}.{int(time.time())}.{self.run_id}")
        self.channel = Channel(open_store(self.folder, access), self.folder)
        #: Accepted results of earlier tries, by their task's fingerprint.
        self.kept: dict[bytes, Payload] = {}

    def claim(self, pace: Pace) -> None:
        """Takes the lease, retires earlier tries of this job, and sweeps jobs that were abandoned."""
        store = self.channel.store
        if store.is_file_system:
            self._make_private_root()
        jobs: dict[str, list[tuple[str, int]]] = {}
        for entry in self._survey():
            if name := _ASSIGNMENTS_NAME.fullmatch(basename(entry.path)):
                jobs.setdefault(name[1], []).append(
                    (entry.path.removesuffix(ASSIGNMENTS_SUFFIX), int(name[2]))
                )
        self.channel.write_assignments(Assignments(time.time(), pace))
        for folder, _ in jobs.pop(self._job, []):
            with self._if_allowed(parent(folder)):
                self._take_over(Channel(store, folder), pace)
                self._earlier.append(folder)
        for tries in jobs.values():
            self._sweep(tries)

    def phase_folder(self, name: str, resumable: bool) -> str:
        return join(self.folder, "kept" if resumable else "tasks", name)

    def journal(self, results: dict[bytes, Payload]) -> None:
        if results:
            self._journal_entries += 1
            path = join(self.folder, "journal", str(self._journal_entries))
            self.channel.write(path, msgspec.msgpack.encode(results))

    @property
    def worth_keeping(self) -> bool:
        return bool(self._journal_entries or self._earlier)

    def remove(self) -> None:
        for folder in [*self._earlier, self.folder]:
            with self._if_allowed(parent(folder)):
                purge(folder, self._access)

    def abort_uploads(self) -> None:
        abort_recorded(lambda path: open_store(path, self._access), self.folder)

    def leave_results(self) -> None:
        """Removes all but what a later try can use."""
        self.abort_uploads()
        for name in ("control", "tasks"):
            self.channel.store.delete_tree(join(self.folder, name))
            self.channel.store.delete_versions(as_folder(join(self.folder, name)))

    def _survey(self) -> list[Entry]:
        """Returns the files in every root. Raises if the store would not let scratch be deleted."""
        store = self.channel.store
        requests: list[Callable[[], list[Entry] | None]] = [
            partial(self._list, root) for root in [self._root, *self._former_roots]
        ]
        requests.append(partial(store.check_scratch, self._root))
        return [entry for listing in store.overlap(operator.call, requests) for entry in listing or ()]

    def _list(self, root: str) -> list[Entry]:
        with self._if_allowed(root):
            return self.channel.store.list(root)
        return []

    def _if_allowed(self, root: str) -> contextlib.AbstractContextManager[None]:
        """Ignores a denial in a former place, where the role need have no rights."""
        is_ours = as_folder(root) == as_folder(self._root)
        return contextlib.nullcontext() if is_ours else contextlib.suppress(AccessDenied)

    def _make_private_root(self) -> None:
        try:
            os.makedirs(self._root, mode=0o700, exist_ok=True)
            owner = os.lstat(self._root).st_uid
        except (FileNotFoundError, FileExistsError):
            # Another job's clean-up has just removed it, or a file is in the way: writing will tell.
            return
        except OSError as error:
            message = f"Cannot create {self._root}: {error.strerror}. Set scratch_path to a writable folder."
            raise (AccessDenied if isinstance(error, PermissionError) else StorageError)(message) from error
        # Some network file systems show one owner for everything, so only a public folder is suspect.
        if owner != os.getuid() and os.stat(parent(self._root)).st_mode & 0o1002 == 0o1002:
            raise AccessDenied(f"{self._root} belongs to another user. Set scratch_path to another folder.")

    def _take_over(self, earlier: Channel, pace: Pace) -> None:
        earlier.retire()
        earlier.write_assignments(Assignments(time.time(), pace))
        for entry in earlier.store.list(join(earlier.folder, "journal")):
            with contextlib.suppress(NotFound, DamagedScratch):
                self.kept |= msgspec.msgpack.decode(earlier.read(entry.path), type=dict[bytes, Payload])

    def _sweep(self, tries: list[tuple[str, int]]) -> None:
        """A job is swept whole or not at all, since a live try may be reading an old one's results."""
        long_ago = time.time() - _ABANDONED_SECONDS
        if any(began > long_ago for _, began in tries):
            return
        try:
            if all(self._lease_end(folder) < long_ago for folder, _ in tries):
                for folder, _ in tries:
                    log.info("Removing %s, which was abandoned over a day ago.", folder)
                    purge(folder, self._access)
        except SortError as error:
            log.warning("Could not remove the scratch of an abandoned job: %s", error)

    def _lease_end(self, folder: str) -> float:
        """Unix time. 0 if the lease is gone, damaged or of another version: then the try's age decides."""
        try:
            assignments = Channel(self.channel.store, folder).read_assignments()
        except DamagedScratch:
            return 0.0
        return assignments.renewed + assignments.pace.lease if assignments else 0.0
