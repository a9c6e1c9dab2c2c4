"""Files that one task writes from start to end, without knowing their size."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from ..errors import StorageError
from ..storage import Store, Upload, basename, join, parent
from ..storage.digests import crc32
from ..storage.manifest import MANIFEST
from ..storage.uploads import UploadLog
from .writer import MIN_CELL, Writer

if TYPE_CHECKING:
    from ..execution import Context

#: Upload parts double in size after this many, so that 10,000 of them hold 8 TB.
_PARTS_OF_A_SIZE = 1000


@dataclass(frozen=True, slots=True)
class Piece:
    """A range of a scratch file."""

    path: str
    start: int
    size: int
    #: Known for all that a `PieceWriter` wrote, and not for a range of that.
    crc32: int | None = None


@dataclass(frozen=True, slots=True)
class Staged:
    """A file that is written in full, and hidden until it is committed."""

    upload: Upload
    size: int

    @property
    def path(self) -> str:
        return self.upload.path

    @property
    def name(self) -> str:
        return basename(self.path)


def part_name(number: int, run_id: str, extension: str, piece: int | None = None) -> str:
    """A name that sorts by `number` and then `piece`, and that no other run uses."""
    fields = [_sortable(number), *([] if piece is None else [_sortable(piece)]), run_id]
    return f"part-{'-'.join(fields)}{extension and '.'}{extension.lstrip('.')}"


def _sortable(number: int) -> str:
    """Five digits, or more behind a letter that sorts longer numbers later."""
    digits = f"{number:05d}"
    return digits if len(digits) == 5 else chr(ord("a") + len(digits) - 6) + digits


class _StreamWriter(Writer):
    def __init__(self, context: Context, store: Store, path: str, *, exclusive: bool, private: bool) -> None:
        super().__init__(store, 0, context.memory)
        self._path, self._parts = path, 0
        self._upload: Upload | None = None
        log = UploadLog(context.store, context.job_folder)
        self._start_upload = partial(log.start, store, path, exclusive=exclusive, private=private)

    def _started(self) -> Upload:
        self._upload = self._upload or self._start_upload()
        return self._upload

    def _request_size(self, offset: int) -> int:
        return MIN_CELL << self._parts // _PARTS_OF_A_SIZE

    def _request(self, offset: int, data: memoryview, last: bool) -> Callable[[], None]:
        self._parts += 1
        return partial(self._store.write_part, self._started(), self._parts, offset, data)

    def _undo(self) -> None:
        # If this fails too, the first error matters more, and the upload is on record for the job's end.
        with suppress(StorageError):
            if self._upload:
                self._store.abort_upload(self._upload)


class PartWriter(_StreamWriter):
    """Writes a file that appears only when `staged` is given to `commit_folder` or `commit_file`."""

    staged: Staged

    def __init__(self, context: Context, final_path: str) -> None:
        run_only = re.match(rf"part-[\w-]+-{re.escape(context.run_id)}\b", basename(final_path))
        store = context.output_store(final_path)
        super().__init__(context, store, final_path, exclusive=bool(run_only), private=False)
        self._replaces_parts = (
            bool(run_only) and not store.remote and os.path.exists(join(parent(final_path), MANIFEST))
        )

    def _started(self) -> Upload:
        upload = super()._started()
        return replace(upload, will_sync=True) if self._replaces_parts else upload

    def _finish(self) -> None:
        self.staged = Staged(self._started(), self.tell())


class PieceWriter(_StreamWriter):
    """Writes a file in the attempt's scratch folder, which `piece` then names."""

    piece: Piece

    def __init__(self, context: Context, name: str) -> None:
        super().__init__(context, context.store, join(context.folder, name), exclusive=True, private=True)
        self._crc32 = 0

    def _request(self, offset: int, data: memoryview, last: bool) -> Callable[[], None]:
        self._crc32 = crc32([data], self._crc32)
        if last and not offset:
            return partial(self._store.write_verified, self._path, data)
        return super()._request(offset, data, last)

    def _finish(self) -> None:
        if self._upload:
            self._store.finish_upload(self._upload, self.tell())
        elif not self.tell():
            self._store.write(self._path, b"")
        self.piece = Piece(self._path, 0, self.tell(), self._crc32)
