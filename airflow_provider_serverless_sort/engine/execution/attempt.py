"""One attempt at a task, as the process that runs it sees it."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, NamedTuple, TypeVar, get_type_hints

import msgspec
from msgspec.structs import replace

from ..errors import SortError, UsageError
from ..storage import Store, join, open_store, total_traffic
from .channel import Channel
from .messages import Failure, Invitation, Notice, Order, Parcel, Report

M = TypeVar("M")

_LARGEST_RESULT_IN_STATUS = 256 * 1024


class Stopped(BaseException):
    """Unwinds a task that is no longer wanted. Not an Exception, so that no handler in a task holds it up."""


class Signature(NamedTuple):
    shared: Any
    item: Any
    result: Any


@functools.cache
def signature(task: Callable[..., Any]) -> Signature:
    hints = get_type_hints(task)
    _, shared, item = task.__code__.co_varnames[:3]
    return Signature(hints[shared], hints[item], hints["return"])


class Meter:
    """Counts this process's traffic, less that of the channel."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._before = self._totals()

    def read(self) -> tuple[int, int]:
        """Bytes and requests since the meter was made."""
        moved, requests = self._totals()
        return max(0, moved - self._before[0]), max(0, requests - self._before[1])

    def _totals(self) -> tuple[int, int]:
        traffic, control = total_traffic(), self._channel
        moved = traffic.bytes_read + traffic.bytes_written - control.bytes
        return moved, traffic.reads + traffic.writes - control.requests


class Context:
    """A task's view of its job."""

    def __init__(self, attempt: "RunningAttempt", invitation: Invitation) -> None:
        self._attempt = attempt
        self._invitation = invitation
        #: The scratch store.
        self.store = attempt.channel.store
        #: This attempt's own scratch folder, which is kept if it wins.
        self.folder = join(attempt.notice.folder, f"{attempt.order.task}-{attempt.order.number}")
        self.job_folder = invitation.folder
        self.run_id = invitation.run_id
        #: Bytes that the task may use.
        self.memory = invitation.memory

    def input_store(self, path: str) -> Store:
        return open_store(path, self._invitation.input_access)

    def output_store(self, path: str) -> Store:
        return open_store(path, self._invitation.output_access)

    def progress(self, share: float) -> None:
        """Notes the share of the work that is done. Raises if the attempt has been told to stop."""
        self._attempt.advance(share)

    def feed(self, kind: type[M], idle: Callable[[], None] | None = None) -> Iterator[M]:
        """Every message published to this phase, up to the one that sealed it. Blocks for each, but first
        calls `idle` whenever it has caught up."""
        position = 0
        while (parcel := self._attempt.await_message(position)) is not None:
            yield msgspec.msgpack.decode(self._attempt.channel.fetch(parcel), type=kind)
            position += 1
            if idle and position >= len(self._attempt.notice.feed) and not self._attempt.notice.sealed:
                idle()


class RunningAttempt:
    """Runs in one thread, while another steers it and reads its report."""

    def __init__(
        self, order: Order, notice: Notice, channel: Channel, on_change: Callable[["RunningAttempt"], None]
    ) -> None:
        """`on_change` is called by the task's thread when it makes progress or starts to wait."""
        self.order = order
        self.notice = notice
        self.channel = channel
        self.meter = Meter(channel)
        self.share = 0.0
        self.stopping = order.stop
        self.waiting_since: float | None = None
        self._on_change = on_change
        self._started = time.time()
        self._began = time.monotonic()
        self._waited = 0.0
        self._steered = threading.Condition()

    def steer(self, notice: Notice | None) -> None:
        """Passes on the latest feed. None stops the attempt."""
        with self._steered:
            self.notice = notice or self.notice
            self.stopping |= notice is None
            self._steered.notify_all()

    def advance(self, share: float) -> None:
        self.share = float(share)
        self._on_change(self)
        if self.stopping:
            raise Stopped

    def await_message(self, position: int) -> Parcel | None:
        def settled() -> bool:
            return self.stopping or self.notice.sealed or position < len(self.notice.feed)

        if not settled():
            self.waiting_since = since = time.monotonic()
            self._on_change(self)
            with self._steered:
                self._steered.wait_for(settled)
            self.waiting_since = None
            self._waited += time.monotonic() - since
        if self.stopping:
            raise Stopped
        return self.notice.feed[position] if position < len(self.notice.feed) else None

    def report(self) -> Report:
        now, since = time.monotonic(), self.waiting_since
        moved, requests = self.meter.read()
        return Report(
            serial=self.order.serial,
            started=self._started,
            elapsed=now - self._began,
            waited=self._waited + (now - since if since else 0.0),
            waiting=since is not None,
            progress=self.share,
            moved=moved,
            requests=requests,
        )

    def run(self, invitation: Invitation, shared_values: dict[int, Any]) -> Report:
        """The final report. An attempt that has no result to show deletes what it wrote."""
        context = Context(self, invitation)
        result = failure = None
        try:
            self.advance(0.0)
            value = msgspec.msgpack.encode(self._call(context, invitation.modules, shared_values))
            self.advance(1.0)
            [result] = self.channel.stow(join(context.folder, "_result"), [value], _LARGEST_RESULT_IN_STATUS)
        except Stopped:
            pass
        except Exception as error:
            failure = Failure.of(error)
        if result is None:
            # The coordinator deletes whatever this misses.
            with contextlib.suppress(SortError):
                context.store.delete_tree(context.folder)
        return replace(self.report(), ended=True, result=result, failure=failure)

    def _call(self, context: Context, modules: tuple[str, ...], shared_values: dict[int, Any]) -> object:
        notice, phase = self.notice, self.order.phase
        task = getattr(import_module(notice.module), notice.function) if notice.module in modules else None
        if task is None or task.__module__ != notice.module:
            raise UsageError(f"{notice.module}.{notice.function} is not a task of this job's modules.")
        hints = signature(task)
        if phase not in shared_values:
            shared_values.clear()
            shared_values[phase] = msgspec.msgpack.decode(
                self.channel.fetch(notice.shared), type=hints.shared
            )
        item = msgspec.msgpack.decode(self.channel.fetch(self.order.item), type=hints.item)
        return task(context, shared_values[phase], item)
