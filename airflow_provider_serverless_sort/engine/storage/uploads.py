"""Records of uploads in the job's scratch folder, so that each can be aborted even if its writer dies."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress

import msgspec

from ..errors import NotFound, StorageError
from .paths import join
from .store import Entry, Store, Upload

log = logging.getLogger(__name__)

_RECORDS = "uploads-v1"


def start_recorded(
    scratch: Store,
    job_folder: str,
    store: Store,
    path: str,
    size: int | None = None,
    *,
    exclusive: bool,
    private: bool = False,
) -> Upload:
    """Starts an upload to `store`, and records it. `exclusive` says that no other job uploads to `path`.

    The record comes first if it suffices to find the upload, so that no crash can strand one.
    """
    intended = Upload(path, os.urandom(8).hex())
    record = join(job_folder, _RECORDS, intended.token)
    if exclusive or store.is_file_system:
        scratch.write(record, msgspec.json.encode(intended))
        return store.start_upload(path, intended.token, size, private=private)
    upload = store.start_upload(path, intended.token, size, private=private)
    try:
        scratch.write(record, msgspec.json.encode(upload))
    except BaseException:
        store.abort_upload(upload)
        raise
    return upload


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
