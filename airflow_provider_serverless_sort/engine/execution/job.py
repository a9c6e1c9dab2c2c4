"""A job: the scratch folder, the workers and the phases of one run."""

import logging
import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

import msgspec

from ... import __version__
from ..environment import Environment, Progress
from ..errors import Cancelled, DamagedScratch, JobFailed, NotFound, SortError, UsageError
from ..storage import is_remote, join, normalise, parent
from .attempt import Meter, signature
from .backends import find_backend
from .cancelling import UrgentCleanUp
from .channel import Retired
from .coordination import Coordination
from .inline import Inline
from .messages import Invitation, Parcel
from .phase import Phase, R, T
from .record import INLINE, RunRecord
from .scratch import Scratch, fingerprint
from .state import PhaseRun, Task

if TYPE_CHECKING:
    from .loop import Loop

log = logging.getLogger(__name__)

_PROGRESS_SECONDS = 0.1
#: Every worker reads the whole board, so larger values get objects of their own.
_LARGEST_ON_BOARD = 512


class Job:
    """Use it in a `with` block, from one thread. Leaving the block stops the workers and cleans up."""

    def __init__(
        self,
        environment: Environment,
        *,
        beside: str | None,
        modules: Iterable[str | ModuleType],
        scratch_path: str | None = None,
        job_id: str | None = None,
        worker_memory: int | None = None,
        inline: bool = False,
        paths: Iterable[str] = (),
    ) -> None:
        """Scratch goes in `scratch_path`, or else `beside` an output, or else in the temporary folder.

        Tasks must be functions of `modules`. `paths` are the others that they will use.
        """
        self.environment = environment
        self._backend = find_backend(environment, worker_memory)
        self.limits = self._backend.limits
        self.inline = inline or environment.in_process
        place = normalise(scratch_path) if scratch_path else parent(beside) if beside else _temporary_folder()
        if self.limits.remote:
            _refuse_local([*paths, *([beside] if beside else []), place], self.limits.name)
        self._resumes = job_id is not None
        identity = None if job_id is None else (job_id, beside or "")
        self._scratch = Scratch(place, identity, environment.output_access)
        self._channel = self._scratch.channel
        self.folder, self.store, self.run_id = self._scratch.folder, self._channel.store, self._scratch.run_id
        self._invitation = Invitation(
            version=__version__,
            run_id=self.run_id,
            folder=self.folder,
            input_access=environment.input_access,
            output_access=environment.output_access,
            modules=tuple(module if isinstance(module, str) else module.__name__ for module in modules),
            memory=self.limits.memory,
        )
        self._coordination = Coordination(self._channel, self.limits, self._scratch.journal)
        self._ledger, self._roster = self._coordination.ledger, self._coordination.roster
        self._changed = self._coordination.changed
        self._inline = Inline(self._coordination, self._invitation)
        self._loop: Loop | None = None
        self._meter = Meter(self._channel)
        self._phases = self._stowed = 0
        self._reported = float("-inf")
        self._final_record: RunRecord | None = None

    def __enter__(self) -> Self:
        self._check()
        self._scratch.claim(self._roster.pace)
        self._urgent = UrgentCleanUp(self.environment.cancel, self._stop_spending)
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        # Cancelling stops workers and uploads that the caller may be using, which causes these errors.
        cancelled = self.environment.cancel.is_set() and isinstance(error, NotFound | JobFailed)
        if cancelled:
            error = Cancelled("The run was cancelled.")
        if self._backend.memory_note and isinstance(error, SortError) and "worker_memory" in str(error):
            # Raising worker_memory alone would not help.
            error.args = (f"{error} {self._backend.memory_note}",)
        try:
            self._urgent.end(failed=error is not None)
            if self._loop:
                self._loop.stop()
            self._final_record = self.record
            self._clean_up(error)
        except SortError as failure:
            log.warning("Could not remove %s, so a later run will: %s", self.folder, failure)
        finally:
            if self._loop:
                self._loop.close()
        if cancelled and error:
            raise error from None

    def set_limits(self, workers: int | None = None, request_rate: float | None = None) -> None:
        """Caps the workers at a time, backups and early starts included, and tells the store's requests/s."""
        with self._changed:
            self._roster.limit = max(1, min(workers or self.limits.concurrency, self.limits.concurrency))
            self._roster.request_rate = request_rate or self._roster.request_rate

    def use_workers(self, count: int) -> None:
        """Starts workers, up to `count` in all, without waiting for them. Later tasks run on workers, even
        if the job began inline. Does nothing for a count of 0, or under `Environment.in_process`.
        """
        if count == 0 or self.environment.in_process:
            return
        self.inline = False
        with self._changed:
            now = self._coordination.now()
            for _ in range(min(count, self._roster.limit) - len(self._roster.workers)):
                self._roster.launch(now)
        self._nudge()

    def run(self, phase: Phase[Any, Any, R]) -> list[R]:
        return self.wait(self.submit(phase))

    def submit(self, phase: Phase[Any, T, R]) -> PhaseRun[T, R]:
        if phase.task.__module__ not in self._invitation.modules:
            raise ValueError(f"{phase.task.__module__} is not among the job's modules.")
        shared = msgspec.msgpack.encode(phase.shared)
        self._phases += 1
        folder = self._scratch.phase_folder(f"{self._phases}-{phase.name}", phase.resumable)
        run = PhaseRun(self._phases, phase, self._stow([shared])[0], folder)
        if phase.resumable and self._resumes:
            run.fingerprint = fingerprint(__version__, phase.task.__module__, phase.task.__name__, shared)
        run.tasks = [Task(run, index) for index in range(len(phase.items))]
        with self._changed:
            self._ledger.runs.append(run)
        self._require(run.tasks, phase.items)
        return run

    def redo(self, run: PhaseRun[T, Any], index: int, item: T) -> None:
        """Discards a task's result or attempts, and runs it with another item."""
        self._require([run.tasks[index]], [item])

    def repeat(self, run: PhaseRun[Any, R], index: int) -> R:
        """Runs a task of a finished phase again with the same item, and gives its new result."""
        task = run.tasks[index]
        with self._changed:
            task.failed = True
            self._ledger.require(task, task.item, None, self._coordination.now())
        self._nudge()
        return dict(self.as_finished(run))[index]

    def publish(self, run: PhaseRun[Any, Any], message: object) -> None:
        self._feed(run, message, seal=False)

    def seal(self, run: PhaseRun[Any, Any], message: object) -> None:
        """Publishes the feed's last message."""
        self._feed(run, message, seal=True)

    def drop(self, run: PhaseRun[Any, Any]) -> None:
        """Abandons a phase and stops its attempts."""
        with self._changed:
            self._ledger.drop(run, self._coordination.now())
        self._nudge()

    def as_finished(self, run: PhaseRun[Any, R]) -> Iterator[tuple[int, R]]:
        """Each result that has not been yielded yet, with its index, until every task has one.

        Raises DamagedScratch for a task that read a damaged file. The job can go on from that: repair the
        file, `redo` the task, and call this again.
        """
        while task := self._next_finished(run):
            yield task.index, self._result(task)

    def wait(self, run: PhaseRun[Any, R]) -> list[R]:
        """Every result, in the order of the items."""
        results = dict(self.as_finished(run))
        return [results[task.index] if task.index in results else self._result(task) for task in run.tasks]

    @property
    def record(self) -> RunRecord:
        if self._final_record:
            return self._final_record
        return self._coordination.record(INLINE if self.inline else self.limits.name, *self._meter.read())

    def _require(self, tasks: Sequence[Task], items: Sequence[object]) -> None:
        encoded = [msgspec.msgpack.encode(item) for item in items]
        parcels = self._stow(encoded)
        with self._changed:
            for task, item, parcel in zip(tasks, encoded, parcels, strict=True):
                task.fingerprint = fingerprint(task.run.fingerprint, item) if task.run.fingerprint else None
                kept = self._scratch.kept.pop(task.fingerprint, None) if task.fingerprint else None
                self._ledger.require(task, parcel, kept, self._coordination.now())
        if any(task.result is None for task in tasks):
            self._nudge()

    def _feed(self, run: PhaseRun[Any, Any], message: object, seal: bool) -> None:
        if run.sealed:
            raise ValueError(f"The feed of {run.phase.name} is sealed, or it has none.")
        [parcel] = self._stow([msgspec.msgpack.encode(message)])
        with self._changed:
            self._ledger.publish(run, parcel, seal)
        self._nudge()

    def _stow(self, values: list[bytes]) -> Sequence[Parcel]:
        if self.inline:
            return values
        self._stowed += 1
        return self._channel.stow(join(self._channel.control, str(self._stowed)), values, _LARGEST_ON_BOARD)

    def _nudge(self) -> None:
        if self._loop:
            self._loop.nudge()
        elif not self.inline:
            from .loop import Loop

            self._loop = Loop(self._coordination, self._backend, self._invitation, self.environment.cancel)

    def _next_finished(self, run: PhaseRun[Any, Any]) -> Task | None:
        if not run.sealed and run.tasks:
            raise ValueError(f"{run.phase.name} cannot finish before its feed is sealed.")
        while run in self._ledger.runs:
            self._attend(run)
            with self._changed:
                if run.blocked:
                    task, path = run.blocked.popleft()
                    damage = DamagedScratch(path)
                    damage.reader = task.index
                    raise damage
                if run.unseen:
                    return run.unseen.popleft()
                if run.done == len(run.tasks):
                    self._reported = float("-inf")
                    break
                if not self.inline and not self._coordination.error:
                    self._changed.wait(_PROGRESS_SECONDS)
            if self.inline:
                self._inline.run_next(run, lambda: self._attend(run))
        self._attend(run)
        return None

    def _result(self, task: Task) -> Any:
        assert task.result is not None
        hint = signature(task.run.phase.task).result
        return msgspec.msgpack.decode(self._channel.fetch(task.result), type=hint)

    def _attend(self, run: PhaseRun[Any, Any]) -> None:
        """Raises if the job has failed or is cancelled, and reports progress when that is due."""
        self._check()
        now = self._coordination.now()
        if self.environment.on_progress and now >= self._reported + _PROGRESS_SECONDS:
            self._reported = now
            with self._changed:
                progress = Progress(run.phase.name, run.done, len(run.tasks), run.fraction)
            self.environment.on_progress(progress)

    def _check(self) -> None:
        if self._coordination.error:
            raise self._coordination.error
        if self.environment.cancel.is_set():
            raise Cancelled("The run was cancelled.")

    def _stop_spending(self) -> None:
        """Stops the workers and aborts the uploads, both at once. `_clean_up` aborts any that start later."""
        steps = [self._loop.dismiss] if self._loop else []
        self.store.each(operator.call, [*steps, self._scratch.abort_uploads])

    def _clean_up(self, error: BaseException | None) -> None:
        transient = isinstance(error, SortError) and error.transient
        # The next try would only meet the same damage again.
        transient = transient and not isinstance(error, DamagedScratch)
        if transient and self._resumes and self.environment.will_retry is not False:
            self._coordination.keep_results()
            keep = self._scratch.worth_keeping
        else:
            keep = isinstance(self._coordination.error, Retired)
        if keep:
            log.info("Finished tasks are kept in %s for the next try.", self.folder)
            self._scratch.leave_results()
        else:
            self._scratch.remove()


def _temporary_folder() -> str:
    import tempfile

    return os.path.abspath(tempfile.gettempdir())


def _refuse_local(paths: Iterable[str], backend: str) -> None:
    if local := next((path for path in paths if not is_remote(path)), None):
        raise UsageError(
            f"{local} is on this machine, where workers on {backend} cannot reach it. Use s3:// or cos:// "
            "for the input, the output and scratch_path, or Lithops' localhost back end."
        )
