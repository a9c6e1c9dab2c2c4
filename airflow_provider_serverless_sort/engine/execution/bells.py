"""Named pipes by which processes on one machine say "look at the store now", so that nobody polls fast."""

import contextlib
import os
import select
import struct

COORDINATOR = "coordinator"
_RING = struct.Struct("ii")


class Bell:
    def __init__(self, folder: str, name: object) -> None:
        path = os.path.join(folder, f"{name}.bell")
        os.mkfifo(path, 0o600)
        # Open for writing too, or the pipe would read as ended whenever nobody is ringing.
        self._pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)

    def wait(self, seconds: float) -> dict[int, int]:
        """Sleeps until rung, or for this long. Returns the process id of each worker that rang."""
        watched = select.poll()
        watched.register(self._pipe, select.POLLIN)
        if not watched.poll(max(0.0, seconds) * 1000):
            return {}
        return dict(_RING.iter_unpack(os.read(self._pipe, 4096 * _RING.size)))

    def close(self) -> None:
        os.close(self._pipe)


def ring(folder: str, name: object, worker: int = -1) -> None:
    """A ring that nobody hears does no harm: the listener has not started yet, or has gone."""
    with contextlib.suppress(OSError):
        pipe = os.open(os.path.join(folder, f"{name}.bell"), os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(pipe, _RING.pack(worker, os.getpid()))
        finally:
            os.close(pipe)
