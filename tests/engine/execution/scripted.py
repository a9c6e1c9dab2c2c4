"""Tasks whose attempts do what a test tells them to."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from airflow_provider_serverless_sort.engine import Environment
from airflow_provider_serverless_sort.engine.errors import DataError, StoreUnavailable
from airflow_provider_serverless_sort.engine.execution import Context, Job


class BadRow(DataError):
    def __init__(self, line: int) -> None:
        super().__init__(f"line {line} is bad")


@dataclass(frozen=True)
class Script:
    """Attempt n does `steps[n]`, and succeeds if there is no such step."""

    steps: tuple[str, ...] = ()
    seconds: float = 0.0
    value: bytes = b""


@dataclass(frozen=True)
class Done:
    pid: int
    path: str
    value: bytes


def local(workers: int = 2, **settings) -> Environment:
    config = {"lithops": {"backend": "localhost"}, "localhost": {"worker_processes": workers}}
    return Environment(lithops_config=config, **settings)


def new_job(folder: Path, environment: Environment | None = None, **options) -> Job:
    return Job(environment or local(), beside=str(folder / "out"), modules=[__name__], **options)


def await_workers(job: Job) -> None:
    """Without this, a task may be moved off a worker that is slow to start, and so skip its first step."""
    job.use_workers(0 if job.inline else job.limits.concurrency)
    wait_for(lambda: all(worker.started is not None for worker in job.record.workers))


def act(context: Context, markers: str, script: Script) -> Done:
    """Leaves a file named TASK-ATTEMPT, which holds its process id, in the folder `markers` if it exists."""
    name = os.path.basename(context.folder)
    number = int(name.split("-")[1])
    step = script.steps[number] if number < len(script.steps) else "succeed"
    path = context.folder + "/output"
    context.store.write(path, b"x" * 1000)
    if os.path.isdir(markers):
        context.store.write(f"{markers}/{name}", str(os.getpid()).encode())
    match step:
        case "SIGKILL" | "SIGSTOP":
            os.kill(os.getpid(), getattr(signal, step))
        case "bad row":
            raise BadRow(7)
        case "throttled":
            raise StoreUnavailable("The store is busy.")
        case "bug":
            raise KeyError("oops")
        case "no memory":
            bytearray(2**60)
        case "stuck":
            time.sleep(600)
        case "stuck at the end":
            context.progress(1.0)
            time.sleep(600)
        case "crawl":
            _work(context, 600)
        case "hold the GIL":
            import ctypes

            until = time.monotonic() + script.seconds
            while time.monotonic() < until:
                ctypes.PyDLL(None).sleep(4)
    _work(context, script.seconds if step == "succeed" else 0)
    return Done(os.getpid(), path, script.value)


def gather(context: Context, shared: bytes, item: int) -> list[bytes]:
    return [shared, *context.feed(bytes)]


def variable(context: Context, shared: None, name: str) -> str:
    return os.environ[name]


def _work(context: Context, seconds: float) -> None:
    began = time.monotonic()
    while (elapsed := time.monotonic() - began) < seconds:
        context.progress(elapsed / seconds)
        time.sleep(0.01)


def wait_for(condition, seconds: float = 30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)
    return value


def is_gone(pid: int) -> bool:
    import psutil

    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
