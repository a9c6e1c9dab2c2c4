"""A log of uploads in the job's scratch folder, so that each can be aborted after its writer has died."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from ..errors import NotFound, StorageError
from .paths import join
from .store import Entry, Store, Upload

log = logging.getLogger(__name__)

_RECORDS = "uploads-v1"


@dataclass(frozen=True, slots=True)
class UploadLog:
    """Starts uploads for the job whose folder this is."""

    scratch: Store
    job_folder: str

    def start(
        self, store: Store, path: str, *, exclusive: bool, size: int | None = None, private: bool = False
    ) -> Upload:
        """Starts and logs an upload. `exclusive` says that no other job uploads to `path`.

        The log entry comes first if it suffices to find the upload, so that no crash can strand one.
        """
        intended = Upload(path, os.urandom(8).hex())
        record_first = exclusive or store.is_file_system
        if record_first:
            self._record(intended)
        upload = store.start_upload(path, intended.token, size, private=private)
        if not record_first:
            try:
                self._record(upload)
            except BaseException:
                store.abort_upload(upload)
                raise
        return upload

    def _record(self, upload: Upload) -> None:
        self.scratch.write(join(self.job_folder, _RECORDS, upload.token), msgspec.json.encode(upload))


def abort_recorded(store_for: Callable[[str], Store], job_folder: str) -> None:
    """Aborts the job's unfinished uploads. A failure to abort one is only a warning."""
    scratch = store_for(job_folder)

    def abort(record: Entry) -> None:
        try:
            with suppress(NotFound):
                upload = msgspec.json.decode(scratch.read(record.path), type=Upload)
                store_for(upload.path).abort_upload(upload)
        except (StorageError, msgspec.DecodeError) as error:
            log.warning("Could not abort the upload that %s records: %s", record.path, error)

    scratch.each(abort, scratch.list(join(job_folder, _RECORDS)))
