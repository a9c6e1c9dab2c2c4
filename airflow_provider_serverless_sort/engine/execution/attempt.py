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
from .control.channel import Channel
from .control.messages import Assignment, Failure, Payload, PhaseSpec, Report, WorkerConfig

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
        traffic = total_traffic()
        control = self._channel
        moved = traffic.bytes_read + traffic.bytes_written - control.bytes
        return moved, traffic.reads + traffic.writes - control.requests


class Context:
    """A task's view of its job."""

    def __init__(self, attempt: "RunningAttempt", worker_config: WorkerConfig) -> None:
        self._attempt = attempt
        self._worker_config = worker_config
        #: The scratch store.
        self.store = attempt.channel.store
        #: This attempt's own scratch folder, which is kept if it wins.
        self.folder = join(attempt.spec.folder, f"{attempt.assignment.task}-{attempt.assignment.number}")
        self.job_folder = worker_config.folder
        self.run_id = worker_config.run_id
        #: Bytes that the task may use.
        self.memory = worker_config.memory

    def input_store(self, path: str) -> Store:
        return open_store(path, self._worker_config.input_access)

    def output_store(self, path: str) -> Store:
        return open_store(path, self._worker_config.output_access)

    def progress(self, share: float) -> None:
        """Notes the share of the work that is done. Raises if the attempt has been told to stop."""
        self._attempt.advance(share)

    def feed(self, kind: type[M], idle: Callable[[], None] | None = None) -> Iterator[M]:
        """Yields every message that is published to this phase, and blocks until the last has come.

        Calls `idle`, if given, each time it has caught up.
        """
        position = 0
        while (payload := self._attempt.await_message(position)) is not None:
            yield msgspec.msgpack.decode(self._attempt.channel.fetch(payload), type=kind)
            position += 1
            if idle and position >= len(self._attempt.spec.feed) and not self._attempt.spec.sealed:
                idle()


class RunningAttempt:
    """Runs in one thread, while another updates or stops it and reads its report."""

    def __init__(
        self,
        assignment: Assignment,
        spec: PhaseSpec,
        channel: Channel,
        on_change: Callable[["RunningAttempt"], None],
    ) -> None:
        """`on_change` is called by the task's thread when it makes progress or starts to wait."""
        self.assignment = assignment
        self.spec = spec
        self.channel = channel
        self.meter = Meter(channel)
        self.share = 0.0
        self.stopping = assignment.stop
        self.waiting_since: float | None = None
        self._on_change = on_change
        self._started = time.time()
        self._began = time.monotonic()
        self._waited = 0.0
        self._updated = threading.Condition()

    def update(self, spec: PhaseSpec | None) -> None:
        """Passes on the phase's latest messages. None stops the attempt."""
        with self._updated:
            self.spec = spec or self.spec
            self.stopping |= spec is None
            self._updated.notify_all()

    def advance(self, share: float) -> None:
        self.share = float(share)
        self._on_change(self)
        if self.stopping:
            raise Stopped

    def await_message(self, position: int) -> Payload | None:
        def settled() -> bool:
            return self.stopping or self.spec.sealed or position < len(self.spec.feed)

        if not settled():
            self.waiting_since = since = time.monotonic()
            self._on_change(self)
            with self._updated:
                self._updated.wait_for(settled)
            self.waiting_since = None
            self._waited += time.monotonic() - since
        if self.stopping:
            raise Stopped
        return self.spec.feed[position] if position < len(self.spec.feed) else None

    def report(self) -> Report:
        now = time.monotonic()
        since = self.waiting_since
        moved, requests = self.meter.read()
        return Report(
            serial=self.assignment.serial,
            started=self._started,
            elapsed=now - self._began,
            waited=self._waited + (now - since if since else 0.0),
            waiting=since is not None,
            progress=self.share,
            moved=moved,
            requests=requests,
        )

    def run(self, worker_config: WorkerConfig, shared_values: dict[int, Any]) -> Report:
        """Runs the task and returns its final report. If it fails or is stopped, its folder is deleted."""
        context = Context(self, worker_config)
        result = failure = None
        try:
            self.advance(0.0)
            value = msgspec.msgpack.encode(self._call(context, worker_config.modules, shared_values))
            self.advance(1.0)
            [result] = self.channel.offload(
                join(context.folder, "_result"), [value], _LARGEST_RESULT_IN_STATUS
            )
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
        spec = self.spec
        phase = self.assignment.phase
        task = getattr(import_module(spec.module), spec.function) if spec.module in modules else None
        if task is None or task.__module__ != spec.module:
            raise UsageError(f"{spec.module}.{spec.function} is not a task of this job's modules.")
        hints = signature(task)
        if phase not in shared_values:
            shared_values.clear()
            shared_values[phase] = msgspec.msgpack.decode(self.channel.fetch(spec.shared), type=hints.shared)
        item = msgspec.msgpack.decode(self.channel.fetch(self.assignment.item), type=hints.item)
        return task(context, shared_values[phase], item)
