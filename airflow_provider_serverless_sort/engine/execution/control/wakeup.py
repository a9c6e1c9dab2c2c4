"""Named pipes by which processes on one machine say "look at the store now", so that nobody polls fast."""

import contextlib
import os
import select
import struct

COORDINATOR = "coordinator"
_SENDER = struct.Struct("ii")


class Wakeup:
    def __init__(self, folder: str, name: object) -> None:
        path = os.path.join(folder, f"{name}.wakeup")
        os.mkfifo(path, 0o600)
        # Open for writing too, or the pipe would read as ended whenever it has no writer.
        self._pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)

    def wait(self, seconds: float) -> dict[int, int]:
        """Sleeps until notified, or for this long. Returns {worker: process id} of the senders."""
        watched = select.poll()
        watched.register(self._pipe, select.POLLIN)
        if not watched.poll(max(0.0, seconds) * 1000):
            return {}
        return dict(_SENDER.iter_unpack(os.read(self._pipe, 4096 * _SENDER.size)))

    def close(self) -> None:
        os.close(self._pipe)


def notify(folder: str, name: object, worker: int = -1) -> None:
    """Wakes the process that waits under this name. Does nothing if it has not started, or has gone."""
    with contextlib.suppress(OSError):
        pipe = os.open(os.path.join(folder, f"{name}.wakeup"), os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(pipe, _SENDER.pack(worker, os.getpid()))
        finally:
            os.close(pipe)
