"""The process that calls Lithops for one job. It runs as a script, and for local workers imports nothing of
this package.

Lithops changes its process's environment and hooks, and writes secrets to the temporary folder. Here that
folder is the job's own and private. And the end of our input says at once that the coordinator has finished
or been killed, so that in both cases the workers are stopped and Lithops' files removed.

Input is JSON lines: the settings, a list of worker numbers for each launch, and null. Output is a JSON line
for each call that has ended: its worker's number, the class of its error if any, and a message. A line with
null for the number is about the whole job: "preparing", "waiting", "versions kept", or an error that ends it.
"""

import base64
import contextlib
import ctypes
import functools
import json
import os
import queue
import shutil
import sys
import threading
import time
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from .boot import lithops_internals
    from .clouds.cloud import Cloud, Obstacle
else:
    import lithops_internals

_WATCH_SECONDS = 0.25
_INSPECT_SECONDS = 2.0
_LAUNCH_SECONDS = 30.0
_PR_SET_CHILD_SUBREAPER = 36


def call(module: str, libraries: list[str], worker_config: bytes, worker: int) -> None:
    """What Lithops runs. It is pickled by value, so it can name the libraries that a runtime lacks."""
    if missing := [name for name in libraries if not find_spec(name)]:
        raise ModuleNotFoundError(", ".join(missing))
    import_module(module).serve(worker_config, worker)


class Launch:
    """One `map`, on an executor of its own: no launch then queues behind another, or behind a dead call."""

    def __init__(self, settings: dict[str, Any], workers: list[int], cloud: "Cloud | None") -> None:
        import lithops

        worker_config = base64.b64decode(settings["worker_config"])
        # As part of the function the worker's config is uploaded once, not once for each call.
        function = functools.partial(call, settings["entry"], settings["libraries"], worker_config)
        with lithops_internals.without_copying_lithops() if settings["local"] else contextlib.nullcontext():
            self.executor = lithops.FunctionExecutor(config=settings["config"], log_level=None)
        self.futures: dict[int, Any] = {}
        self.workers = workers
        self.vanished = False
        self._cloud = cloud
        if cloud:
            cloud.prepare(self.executor)
        try:
            futures = self.executor.map(function, workers, include_modules=settings["packages"])
        except Exception:
            self.close()
            raise
        self.futures.update(zip(workers, futures, strict=True))

    def close(self) -> None:
        """Kills the calls where the back end can, and deletes their objects, which hold credentials."""
        with contextlib.suppress(Exception):
            lithops_internals.kill_calls(self.executor)
        if self._cloud:
            with contextlib.suppress(Exception):
                self._cloud.clean_up(self.executor)


class Launcher:
    def __init__(self, settings: dict[str, Any], events: TextIO) -> None:
        self.requests: queue.SimpleQueue[list[int]] = queue.SimpleQueue()
        self._settings = settings
        self._events = events
        self._launches: list[Launch] = []
        self._busy = threading.Lock()
        self._writing = threading.Lock()
        self._stopping = False
        self._cloud: Cloud | None = None
        self._inspected = 0.0
        #: Whether any call has got as far as running, and since when an obstacle has kept them from it.
        self._has_started = False
        self._blocked_since: float | None = None

    def serve(self) -> None:
        while True:
            workers: list[int] = []
            with contextlib.suppress(queue.Empty):
                workers += self.requests.get(timeout=_WATCH_SECONDS)
                while True:
                    workers += self.requests.get_nowait()
            with self._busy:
                self._report_ended()
                if self._cloud and time.monotonic() > self._inspected + _INSPECT_SECONDS:
                    self._inspect(self._cloud)
                    self._inspected = time.monotonic()
                if workers:
                    self._launch(workers)

    def preparing(self, message: str) -> None:
        if self._stopping:
            raise InterruptedError("The job is over.")
        self._report(None, "preparing", message)

    def fail(self, error: Exception) -> None:
        self._report(None, f"{type(error).__module__}.{type(error).__qualname__}", str(error))

    def stop(self) -> None:
        self._stopping = True
        local = self._settings["local"]
        # Never released, so nothing more is launched. A launch that is under way may finish first.
        self._busy.acquire(timeout=0.5 if local else _LAUNCH_SECONDS)
        # Remote workers have lost their assignments. Given a moment, they end and leave nothing behind.
        deadline = time.monotonic() + self._settings["grace"]
        while time.monotonic() < deadline and any(launch.futures for launch in self._launches):
            time.sleep(0.02)
            self._report_ended()
        for launch in self._launches:
            launch.close()
        if local:
            _kill_descendants()
        if self._cloud and self._cloud.left_versions:
            self._report(None, "versions kept", "")

    def _launch(self, workers: list[int]) -> None:
        try:
            if not self._settings["local"] and not self._cloud:
                self._cloud = import_module(self._settings["clouds"]).cloud_for(
                    self._settings["config"], self
                )
            self._launches.append(Launch(self._settings, workers, self._cloud))
        except Exception as error:
            if isinstance(error, ImportError):
                self._report(None, "no library", str(error))
            elif self._cloud and (explained := self._cloud.explain(error)):
                # While others run, a lost connection or a full quota need not be the end.
                if not (self._has_started and explained.transient):
                    self.fail(explained)
            elif not self._settings["local"] and not self._cloud:
                self.fail(error)
            for worker in workers:
                self._report(worker, "launch", str(error))

    def _inspect(self, cloud: "Cloud") -> None:
        """Asks the cloud about calls that have died or never started, which Lithops does not notice."""
        obstacle = None
        ended = []
        for launch in self._launches:
            calls = [index for index, worker in enumerate(launch.workers) if worker in launch.futures]
            try:
                inspection = cloud.inspect(launch.executor, calls, self._has_started)
            except Exception as error:
                inspection = cloud.failed_inspection(error)
            obstacle = obstacle or inspection.obstacle
            ended += [(launch, launch.workers[index], why) for index, why in inspection.ended.items()]
        self._wait_or_fail(None if self._has_started else obstacle)
        for launch, worker, why in ended:
            del launch.futures[worker]
            self._report(worker, "lost", why)

    def _wait_or_fail(self, obstacle: "Obstacle | None") -> None:
        """Ends the job once its calls have been held up for longer than the obstacle allows."""
        if obstacle is None:
            self._blocked_since = None
            return
        self._blocked_since = self._blocked_since or time.monotonic()
        if time.monotonic() >= self._blocked_since + obstacle.patience:
            self.fail(obstacle.error)
        else:
            self._report(None, "waiting", "")

    def _report_ended(self) -> None:
        for launch in list(self._launches):
            if self._settings["local"] and all(map(lithops_internals.is_waiting, launch.futures.values())):
                self._check_interpreter(launch)
            for worker, future in list(launch.futures.items()):
                self._has_started |= lithops_internals.is_running(future)
                if lithops_internals.has_ended(future):
                    del launch.futures[worker]
                    kind, message = lithops_internals.error_of(future)
                    self._has_started |= not kind
                    self._report(worker, kind, message)
            if not launch.futures:
                self._launches.remove(launch)
                launch.close()

    def _check_interpreter(self, launch: Launch) -> None:
        """Lithops never notices a local interpreter that dies or is suspended before its calls start."""
        import psutil

        alive = False
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                ours = lithops_internals.is_runner_of(launch.executor, child.cmdline())
                alive |= ours and child.status() != psutil.STATUS_STOPPED
        if launch.vanished and not alive:
            for worker in launch.futures:
                self._report(worker, "died", "Its process ended while starting.")
            launch.futures.clear()
        launch.vanished = not alive

    def _report(self, worker: int | None, kind: str, message: str) -> None:
        with self._writing, contextlib.suppress(OSError, ValueError):
            print(json.dumps([worker, kind, message]), file=self._events, flush=True)


def _kill_descendants() -> None:
    """Returns once they are all gone. On Linux, orphans become our children, so none is missed."""
    import psutil

    with contextlib.suppress(ChildProcessError):
        while True:
            for child in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    child.kill()
            os.wait()
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def main(private_folder: str) -> None:
    # Whatever a library prints must not get in among the events.
    events = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        lithops_internals.import_lithops()
        if (first := sys.stdin.readline()).endswith("\n") and (settings := json.loads(first)):
            lithops_internals.stop_sharing_ibm_tokens(settings["config"])
            launcher = Launcher(settings, events)
            threading.Thread(target=launcher.serve, daemon=True).start()
            for line in sys.stdin:
                if not line.endswith("\n") or (workers := json.loads(line)) is None:
                    break
                launcher.requests.put(workers)
            launcher.stop()
    finally:
        with contextlib.suppress(OSError):
            events.close()
        shutil.rmtree(private_folder, ignore_errors=True)
    # Lithops' threads and exit handlers have nothing left to do, and would take their time over it.
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
