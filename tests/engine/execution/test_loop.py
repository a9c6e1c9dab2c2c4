"""Real workers that die, hang and dawdle."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from airflow_provider_serverless_sort.engine.errors import JobFailed
from airflow_provider_serverless_sort.engine.execution import Job, Phase
from tests.engine.execution import scripted
from tests.engine.execution.scripted import Script, act, await_workers, is_gone, local, new_job, wait_for


def outcomes(job, task):
    return [attempt.outcome for attempt in job.record.attempts if attempt.task == task]


@pytest.mark.parametrize("fault", ["SIGKILL", "SIGSTOP"])
def test_a_killed_or_suspended_worker_is_replaced(tmp_path, fault):
    with new_job(tmp_path, local(1)) as job:
        job.run(Phase("map", act, str(tmp_path), [Script((fault,)), Script()]))
        wait_for(lambda: is_gone(int((tmp_path / "0-0").read_text())))
    assert (outcomes(job, 0), outcomes(job, 1), job.record.retried) == (["lost", "done"], ["done"], 1)


def test_a_task_that_always_kills_its_worker_fails_the_job(tmp_path):
    with pytest.raises(JobFailed, match=r"map task 0 failed 4 times.*memory"), new_job(tmp_path) as job:
        job.run(Phase("map", act, "", [Script(("SIGKILL",) * 9)]))
    assert os.listdir(tmp_path) == []


def test_a_worker_whose_task_holds_the_gil_is_not_taken_for_dead(tmp_path):
    with new_job(tmp_path) as job:
        job.run(Phase("map", act, "", [Script(("hold the GIL",), seconds=1)]))
    assert outcomes(job, 0) == ["done"]


@pytest.mark.parametrize("trouble", ["crawl", "stuck at the end"])
def test_the_last_task_is_backed_up_and_the_loser_stopped(tmp_path, trouble):
    with new_job(tmp_path) as job:
        await_workers(job)
        scripts = [Script((trouble,), seconds=0.1), *[Script(seconds=0.1)] * 3]
        job.run(Phase("map", act, str(tmp_path), scripts, speculative=True))
        if trouble == "crawl":
            wait_for(lambda: not os.path.exists(f"{job.folder}/tasks/1-map/0-0"))
        else:
            wait_for(lambda: is_gone(int((tmp_path / "0-0").read_text())))
    assert (outcomes(job, 0), job.record.speculated, job.record.retried) == (["beaten", "done"], 1, 0)


@pytest.mark.parametrize(
    ("source", "message"),
    [("raise ImportError('no such thing')", "no such thing"), ("import os; os._exit(3)", "while starting")],
)
def test_workers_that_cannot_start_fail_the_job_with_the_reason(tmp_path, monkeypatch, source, message):
    (tmp_path / "broken.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    job = Job(local(), beside=str(tmp_path / "out"), modules=["broken", scripted])
    with pytest.raises(JobFailed, match=f"No worker could be started.*{message}"), job:
        job.run(Phase("map", act, "", [Script()] * 2))


def test_a_killed_launcher_fails_the_job_and_leaves_no_worker(tmp_path):
    with new_job(tmp_path) as job:
        stuck = job.submit(Phase("map", act, str(tmp_path), [Script(("stuck",))]))
        wait_for((tmp_path / "0-0").exists)
        worker = psutil.Process(int((tmp_path / "0-0").read_text()))
        next(process for process in worker.parents() if process.ppid() == os.getpid()).kill()
        with pytest.raises(JobFailed, match="process that calls Lithops has died"):
            job.wait(stuck)
    wait_for(lambda: is_gone(worker.pid))


@pytest.mark.parametrize("fault", ["SIGKILL", "SIGINT"])
def test_workers_end_with_their_coordinator(tmp_path, fault):
    program = (
        f"import sys, pathlib; from {scripted.__name__} import *\n"
        f"from {Phase.__module__} import Phase\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "with new_job(pathlib.Path(sys.argv[1])) as job:\n"
        "    job.run(Phase('map', act, sys.argv[1], [Script(('stuck',))] * 2))"
    )
    (temporary := tmp_path / "tmp").mkdir()
    command, variables = [sys.executable, "-c", program, tmp_path], os.environ | {"TMPDIR": str(temporary)}
    root = Path(__file__).parents[3]
    with subprocess.Popen(command, cwd=root, env=variables, stderr=subprocess.DEVNULL) as coordinator:
        try:
            wait_for(lambda: len(list(tmp_path.glob("?-0"))) == 2)
            family = psutil.Process(coordinator.pid).children(recursive=True)
        finally:
            coordinator.send_signal(getattr(signal, fault))
    wait_for(lambda: all(is_gone(process.pid) for process in family))
    assert os.listdir(temporary) == []
    assert bool(list(tmp_path.glob("_serverless-sort*"))) is (fault == "SIGKILL")
