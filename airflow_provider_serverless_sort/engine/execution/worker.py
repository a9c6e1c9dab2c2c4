"""What a Lithops call does: run the attempts that the board gives it, one after another."""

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
from .bells import COORDINATOR, Bell, ring
from .channel import Channel
from .messages import Board, Invitation, Report, Status
from .scratch import purge

#: How long a task may take to notice that its worker is leaving.
_PARTING_SECONDS = 10.0


def serve(encoded_invitation: bytes, number: int) -> None:
    invitation = msgspec.msgpack.decode(encoded_invitation, type=Invitation)
    if invitation.version != __version__:
        raise UsageError(
            f"The worker image holds version {__version__} of this package, and the job uses "
            f"{invitation.version}. Leave the package out of the image: Lithops brings it."
        )
    return_freed_memory(MemoryBudget(invitation.memory))
    if invitation.kernels:
        from ..native import adopt

        adopt(invitation.kernels)
    for module in invitation.modules:
        import_module(module)
    _Worker(invitation, number).serve()


class _Worker:
    """Tasks run in the main thread. A second one follows the board and sends heartbeats."""

    def __init__(self, invitation: Invitation, number: int) -> None:
        self._invitation = invitation
        self._number = number
        self._bell = Bell(invitation.bells, number) if invitation.bells else None
        if invitation.bells:
            # The ring tells the coordinator which process to watch, before the store has had time to open.
            ring(invitation.bells, COORDINATOR, number)
        self._channel = Channel(open_store(invitation.folder, invitation.output_access), invitation.folder)
        self._started = time.time()
        self._attempts: queue.SimpleQueue[RunningAttempt | None] = queue.SimpleQueue()
        #: The attempt whose order is on the board, and its final report once it has one.
        self._attempt: RunningAttempt | None = None
        self._final: Report | None = None
        self._idle_since: float | None = time.monotonic()
        self._last_heartbeat = float("-inf")
        self._writing = threading.Lock()
        self._nudged = threading.Event()
        self._left = threading.Event()
        self._error: BaseException | None = None

    def serve(self) -> None:
        # Lambda, Code Engine and Kubernetes start a call again when it dies. Retries are the coordinator's.
        if not self._bell and self._channel.read_statuses([self._number]):
            return
        threading.Thread(target=self._watch, daemon=True).start()
        shared_values: dict[int, Any] = {}
        while attempt := self._attempts.get():
            final = attempt.run(self._invitation, shared_values)
            self._final, self._idle_since = final, time.monotonic()
            self._send_status()
            self._nudged.set()
        self._left.set()
        with contextlib.suppress(SortError):
            self._clear_up()
        if self._error:
            raise self._error

    def _watch(self) -> None:
        try:
            self._follow_board()
        except BaseException as error:
            self._error = error
        if self._attempt:
            self._attempt.steer(None)
        self._attempts.put(None)
        if not self._left.wait(_PARTING_SECONDS):
            # Nothing else ends a task that is stuck. Lithops forked this process for the call alone.
            os._exit(1)

    def _follow_board(self) -> None:
        """Returns when the worker is dismissed, the job is over, or the coordinator's lease has run out."""
        board = self._channel.read_board()
        renewed = time.monotonic()
        # Before any task, so that a task that kills its worker is not taken for a call that never started.
        if board:
            self._send_status()
        while board and self._number in board.orders and time.monotonic() - renewed < board.pace.lease:
            self._obey(board)
            self._pass_time(board)
            try:
                latest = self._channel.read_board()
            except SortError as error:
                if not error.transient:
                    raise
                continue
            if latest and latest.renewed != board.renewed:
                renewed = time.monotonic()
            board = latest

    def _obey(self, board: Board) -> None:
        order = board.orders[self._number]
        if order is None:
            self._attempt = self._final = None
        elif self._attempt and self._attempt.order.serial == order.serial:
            self._attempt.steer(None if order.stop else board.notices[order.phase])
        else:
            self._final = self._idle_since = None
            self._attempt = RunningAttempt(
                order, board.notices[order.phase], self._channel, self._notice_wait
            )
            self._attempts.put(self._attempt)

    def _pass_time(self, board: Board) -> None:
        """Sends heartbeats until it is time to read the board again."""
        last_read = time.monotonic()
        while True:
            attempt = self._attempt
            since = self._idle_since or (attempt.waiting_since if attempt else None)
            waited = None if since is None else max(0.0, last_read - since)
            read_at = max(last_read, since or 0.0) + board.pace.next_poll(waited)
            interval = board.pace.next_heartbeat(waiting=since is not None)
            if time.monotonic() >= self._last_heartbeat + interval:
                self._send_status()
            now = time.monotonic()
            if now >= read_at or self._sleep(min(read_at, self._last_heartbeat + interval) - now):
                return

    def _sleep(self, seconds: float) -> bool:
        """Whether the coordinator rang."""
        if self._bell:
            return bool(self._bell.wait(seconds))
        self._nudged.wait(seconds)
        self._nudged.clear()
        return False

    def _notice_wait(self, attempt: RunningAttempt) -> None:
        if attempt.waiting_since:
            self._nudged.set()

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
        if self._invitation.bells and (first or (report and report.ended)):
            ring(self._invitation.bells, COORDINATOR, self._number)

    def _clear_up(self) -> None:
        """Writes that came after the coordinator cleaned up would otherwise stay for ever."""
        if self._attempt and self._channel.read_board() is None:
            purge(self._invitation.folder, self._invitation.output_access)
        else:
            self._channel.delete_status(self._number)
