"""The base of all writers: a file-like object that cuts its bytes into requests to a store."""

import io
import mmap
from abc import abstractmethod
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from types import TracebackType
from typing import Any

from ..memory import MemoryBudget
from ..storage.store import MB, Store, byte_view
from .written import Encoded, Written

#: The smallest upload part that we send. The services' own limit is 5 MB.
MIN_UPLOAD_PART = 8 * MB

#: On disk, smaller writes are gathered up to this size, and larger ones go straight from the caller's buffer.
_GATHER = MB // 4
MAX_UPLOADS = 4


class Writer(io.RawIOBase):
    """Use it in a `with` block, which finishes the writing, or undoes it after an exception.

    A buffer may be reused as soon as `write` returns. Uploads go on in threads while the caller works, and
    `write` blocks while too many are under way.
    """

    def __init__(self, store: Store, start: int, memory: int) -> None:
        self._store = store
        self._memory = memory
        self._start = self._sent = start
        self._buffer = memoryview(b"")
        self._filled = 0
        self._uploads: deque[tuple[Future[None], memoryview]] = deque()
        self._threads = ThreadPoolExecutor(MAX_UPLOADS, "upload")

    @abstractmethod
    def _request_size(self, offset: int) -> int:
        """Returns the size of an object store's request that starts at `offset`, unless it is the last."""

    @abstractmethod
    def _request(self, offset: int, data: memoryview, last: bool) -> Callable[[], None]:
        """Returns a function that stores `data`, and may be called in any thread."""

    def _finish(self) -> None:
        """Called once everything is stored."""

    def _undo(self) -> None:
        """Called after a failure, once no request is under way."""

    def written(self, rows: int, encoded: Encoded | None = None) -> Written:
        """Returns what `Sink.commit` needs to know of this writer. Call it after the `with` block."""
        return Written(rows, encoded or Encoded())

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        """Returns the number of bytes written so far."""
        return self._sent + self._filled - self._start

    def write(self, buffer: Any) -> int:
        if self.closed:
            raise ValueError("write to a closed file")
        view = byte_view(buffer)
        size = len(view)
        if size >= _GATHER and not self._store.min_upload_part:
            self._send_buffer()
            self._request(self._sent, view, False)()
            self._sent += size
            return size
        while view:
            wanted = self._request_size(self._sent) if self._store.min_upload_part else _GATHER
            if len(self._buffer) < wanted:
                # Room for a whole upload part. Unlike a bytearray's, its pages cost nothing until written.
                self._buffer = memoryview(mmap.mmap(-1, self._request_size(0), mmap.MAP_PRIVATE))
            taken = min(len(view), wanted - self._filled)
            self._buffer[self._filled : self._filled + taken] = view[:taken]
            self._filled += taken
            view = view[taken:]
            if self._filled == wanted:
                self._send_buffer()
        return size

    def _send_buffer(self, last: bool = False) -> None:
        if not self._filled:
            return
        request = self._request(self._sent, self._buffer[: self._filled], last)
        self._sent += self._filled
        self._filled = 0
        # One buffer is being filled while the others upload. With room for only one, the caller waits.
        allowed = min(MAX_UPLOADS, MemoryBudget(self._memory).transfer // len(self._buffer) - 1)
        if last or not self._store.slow_requests or allowed < 1:
            request()
            return
        self._uploads.append((self._threads.submit(request), self._buffer))
        self._buffer = memoryview(b"")
        # Reuse the buffer of an upload that has ended, and wait for one if too many are under way.
        while len(self._uploads) > allowed or (not self._buffer and self._uploads[0][0].done()):
            upload, self._buffer = self._uploads.popleft()
            upload.result()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        finished = False
        try:
            if kind is None:
                self._send_buffer(last=True)
                for upload, _ in self._uploads:
                    upload.result()
                self._finish()
                finished = True
        finally:
            self._threads.shutdown(cancel_futures=True)
            self._uploads.clear()
            self._buffer = memoryview(b"")
            self.close()
            if not finished:
                self._undo()
