"""Calls Lithops as the launcher does, and prints as JSON whether each of our assumptions held."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import lithops_internals as internals
import psutil


def call(action):
    if action == "raise":
        raise KeyError("oops")
    if action == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if action == "hang":
        time.sleep(100)
    return os.getpid(), "colorsys" in sys.modules


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def observe(config):
    internals.import_lithops()
    import lithops

    private = Path(os.environ["TMPDIR"])
    with internals.without_copying_lithops():
        executor = lithops.FunctionExecutor(config=config, log_level=None)
    futures = executor.map(call, ["return", "return", "raise", "die", "hang"], include_modules=None)
    first, second, raised, killed, hanging = futures
    yield "a new future is waiting", internals.is_waiting(hanging)
    yield "the home folder is fixed on import", (private / ".lithops").exists() and not Path.home().exists()
    yield "temporary files follow TMPDIR", any(private.rglob("*-job.json"))
    yield "the runner link spares a copy of Lithops", not any(private.rglob("executors.py"))
    yield "a future ends without wait", eventually(lambda: all(map(internals.has_ended, futures[:4])))
    [runner] = psutil.Process().children()
    yield "the runner's command line names its executor", internals.is_runner_of(executor, runner.cmdline())
    yield "status raises a call's error", internals.error_of(raised) == ("builtins.KeyError", "'oops'")
    yield "a killed call is reported as KILLED", internals.error_of(killed)[0] == internals.KILLED
    pid, preloaded = first.result()
    yield "calls inherit preloaded modules", preloaded
    yield "each call has its own process", len({pid, second.result()[0], runner.pid}) == 3

    family = [runner, *runner.children(recursive=True)]
    internals.kill_calls(executor)
    yield "leaving the executor kills its calls", eventually(lambda: not any(map(is_running, family)))
    had_objects = any(private.rglob("*.pickle"))
    storage = executor.storage
    for prefix in internals.job_prefixes(executor):
        storage.delete_objects(storage.bucket, storage.list_keys(storage.bucket, prefix))
    yield "job objects are under the known prefixes", had_objects and not any(private.rglob("*.pickle"))


if __name__ == "__main__":
    print(json.dumps(dict(observe(json.loads(sys.argv[1])))), flush=True)
    os._exit(0)
