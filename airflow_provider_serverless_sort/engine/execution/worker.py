"""What a Lithops call does: run the attempts that are assigned to it, one after another."""

import contextlib
import os
import queue
import threading
import time
from importlib import import_module
from typing import Any

import msgspec

from ... import __version__
from ..errors import SortError, UsageError
from ..memory import MemoryBudget, return_freed_memory
from ..storage import open_store
from .attempt import RunningAttempt
from .control.channel import Channel
from .control.messages import Assignments, Report, Status, WorkerConfig
from .control.scratch import purge
from .control.wakeup import COORDINATOR, Wakeup, notify
from .lithops.boot.lithops_internals import remove_earlier_code

#: How long a task may take to notice that its worker is leaving.
_EXIT_GRACE_SECONDS = 10.0


def serve(encoded_worker_config: bytes, number: int) -> None:
    worker_config = msgspec.msgpack.decode(encoded_worker_config, type=WorkerConfig)
    if worker_config.version != __version__:
        raise UsageError(
            f"The worker image holds version {__version__} of this package, and the job uses "
            f"{worker_config.version}. Leave the package out of the image: Lithops brings it."
        )
    os.environ.update(worker_config.variables)
    if "AWS_LAMBDA_FUNCTION_NAME" in os.environ and not worker_config.wakeup_folder:
        remove_earlier_code(os.path.dirname(__file__))
    return_freed_memory(MemoryBudget(worker_config.memory))
    if worker_config.kernels:
        from ..native import adopt

        adopt(worker_config.kernels)
    for module in worker_config.modules:
        import_module(module)
    _Worker(worker_config, number).serve()


class _Worker:
    """Tasks run in the main thread. A second one polls the assignments and sends heartbeats."""

    def __init__(self, worker_config: WorkerConfig, number: int) -> None:
        self._worker_config = worker_config
        self._number = number
        self._wakeup = Wakeup(worker_config.wakeup_folder, number) if worker_config.wakeup_folder else None
        if worker_config.wakeup_folder:
            # This tells the coordinator which process to watch, before the store has had time to open.
            notify(worker_config.wakeup_folder, COORDINATOR, number)
        self._channel = Channel(
            open_store(worker_config.folder, worker_config.output_access), worker_config.folder
        )
        self._started = time.time()
        self._queue: queue.SimpleQueue[RunningAttempt | None] = queue.SimpleQueue()
        #: The attempt that is assigned to this worker, and its final report once it has one.
        self._attempt: RunningAttempt | None = None
        self._final: Report | None = None
        self._idle_since: float | None = time.monotonic()
        self._last_heartbeat = float("-inf")
        self._writing = threading.Lock()
        self._state_changed = threading.Event()
        self._left = threading.Event()
        self._error: BaseException | None = None

    def serve(self) -> None:
        # Lambda, Code Engine and Kubernetes start a call again when it dies. Retries are the coordinator's.
        if not self._wakeup and self._channel.read_statuses([self._number]):
            return
        threading.Thread(target=self._watch, daemon=True).start()
        shared_values: dict[int, Any] = {}
        while attempt := self._queue.get():
            final = attempt.run(self._worker_config, shared_values)
            self._final = final
            self._idle_since = time.monotonic()
            self._send_status()
            self._state_changed.set()
        self._left.set()
        with contextlib.suppress(SortError):
            self._clean_up()
        if self._error:
            raise self._error

    def _watch(self) -> None:
        try:
            self._follow_assignments()
        except BaseException as error:
            self._error = error
        if self._attempt:
            self._attempt.update(None)
        self._queue.put(None)
        if not self._left.wait(_EXIT_GRACE_SECONDS):
            # Nothing else ends a task that is stuck. This process serves no other call.
            os._exit(1)

    def _follow_assignments(self) -> None:
        """Returns when the worker is dismissed, the job is over, or the coordinator's lease has run out."""
        assignments = self._channel.read_assignments()
        renewed = time.monotonic()
        # Before any task, so that a task that kills its worker is not taken for a call that never started.
        if assignments:
            self._send_status()
        while (
            assignments
            and self._number in assignments.by_worker
            and time.monotonic() - renewed < assignments.pace.lease
        ):
            self._apply(assignments)
            self._heartbeat_until_poll(assignments)
            try:
                latest = self._channel.read_assignments()
            except SortError as error:
                if not error.transient:
                    raise
                continue
            if latest and latest.renewed != assignments.renewed:
                renewed = time.monotonic()
            assignments = latest

    def _apply(self, assignments: Assignments) -> None:
        assignment = assignments.by_worker[self._number]
        if assignment is None:
            self._attempt = self._final = None
        elif self._attempt and self._attempt.assignment.serial == assignment.serial:
            self._attempt.update(None if assignment.stop else assignments.phases[assignment.phase])
        else:
            self._final = self._idle_since = None
            self._attempt = RunningAttempt(
                assignment, assignments.phases[assignment.phase], self._channel, self._on_change
            )
            self._queue.put(self._attempt)

    def _heartbeat_until_poll(self, assignments: Assignments) -> None:
        """Sends heartbeats until it is time to read the assignments again."""
        last_read = time.monotonic()
        while True:
            attempt = self._attempt
            since = self._idle_since or (attempt.waiting_since if attempt else None)
            waited = None if since is None else max(0.0, last_read - since)
            read_at = max(last_read, since or 0.0) + assignments.pace.next_poll(waited)
            interval = assignments.pace.next_heartbeat(waiting=since is not None)
            if time.monotonic() >= self._last_heartbeat + interval:
                self._send_status()
            now = time.monotonic()
            if now >= read_at or self._sleep(min(read_at, self._last_heartbeat + interval) - now):
                return

    def _sleep(self, seconds: float) -> bool:
        """Returns whether the coordinator cut the sleep short."""
        if self._wakeup:
            return bool(self._wakeup.wait(seconds))
        self._state_changed.wait(seconds)
        self._state_changed.clear()
        return False

    def _on_change(self, attempt: RunningAttempt) -> None:
        if attempt.waiting_since:
            self._state_changed.set()

    def _send_status(self) -> None:
        with self._writing:
            first = self._last_heartbeat < 0
            self._last_heartbeat = time.monotonic()
            attempt = self._attempt
            report = self._final or (attempt.report() if attempt else None)
            try:
                self._channel.write_status(
                    self._number, Status(self._started, self._channel.requests, report)
                )
            except SortError as error:
                # The next heartbeat says the same again.
                if not error.transient:
                    raise
        if self._worker_config.wakeup_folder and (first or (report and report.ended)):
            notify(self._worker_config.wakeup_folder, COORDINATOR, self._number)

    def _clean_up(self) -> None:
        """Writes that came after the coordinator cleaned up would otherwise stay for ever."""
        if self._attempt and self._channel.read_assignments() is None:
            purge(self._worker_config.folder, self._worker_config.output_access)
        else:
            self._channel.delete_status(self._number)
