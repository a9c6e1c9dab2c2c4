"""Resuming, retiring an earlier try, and sweeping."""

import os
import time
from pathlib import Path

import pytest

from airflow_provider_serverless_sort import __version__
from airflow_provider_serverless_sort.engine import Environment
from airflow_provider_serverless_sort.engine.errors import Cancelled, StoreUnavailable
from airflow_provider_serverless_sort.engine.execution import Job, Phase
from airflow_provider_serverless_sort.engine.storage.uploads import start_recorded
from tests.engine.execution import scripted
from tests.engine.execution.scripted import Script, act, is_gone, local, new_job, wait_for

SCRIPTS = [Script(value=bytes([n]) * size) for n, size in enumerate([1, 300_000, 2])]
MAPS = Phase("map", act, "", SCRIPTS, resumable=True)


def fail_after_the_map(job):
    def run():
        with job:
            job.run(MAPS)
            job.run(Phase("reduce", act, "", [Script()]))
            raise StoreUnavailable("The store is down.")

    with pytest.raises(StoreUnavailable):
        run()


@pytest.mark.parametrize("inline", [True, False])
def test_a_retry_reuses_accepted_results_and_then_removes_them(tmp_path, inline):
    for _ in range(2):
        fail_after_the_map(new_job(tmp_path, job_id="j", inline=inline))
    assert {path.parents[2].name for path in tmp_path.rglob("output")} == {"kept"}
    with new_job(tmp_path, job_id="j", inline=inline) as job:
        results = job.run(MAPS)
        assert all(os.path.exists(result.path) for result in results)
    assert [result.value for result in results] == [script.value for script in SCRIPTS]
    assert (job.record.reused, job.record.attempts, job.record.workers) == (3, (), ())
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("job_id", "phase", "version", "reused"),
    [
        ("j", Phase("map", act, "", [*SCRIPTS[:2], Script()], resumable=True), __version__, 2),
        ("j", Phase("map", act, "other", SCRIPTS, resumable=True), __version__, 0),
        ("j", MAPS, "99", 0),
        ("k", MAPS, __version__, 0),
    ],
    ids=["item", "shared", "version", "job_id"],
)
def test_only_what_is_the_same_is_reused(tmp_path, monkeypatch, job_id, phase, version, reused):
    fail_after_the_map(new_job(tmp_path, job_id="j", inline=True))
    monkeypatch.setattr(f"{Job.__module__}.__version__", version)
    with new_job(tmp_path, job_id=job_id, inline=True) as job:
        job.run(phase)
    assert job.record.reused == reused
    assert bool(os.listdir(tmp_path)) is (job_id != "j")


@pytest.mark.parametrize(("job_id", "will_retry"), [(None, None), ("j", False)])
def test_nothing_is_kept_when_no_retry_will_come(tmp_path, job_id, will_retry):
    fail_after_the_map(new_job(tmp_path, local(will_retry=will_retry), job_id=job_id, inline=True))
    assert os.listdir(tmp_path) == []


def test_results_from_before_a_switch_to_workers_are_reused_after_one(tmp_path):
    fail_after_the_map(new_job(tmp_path, job_id="j", inline=True))
    with new_job(tmp_path, job_id="j", inline=True) as job:
        job.use_workers(1)
        assert [result.value for result in job.run(MAPS)] == [script.value for script in SCRIPTS]
    assert (job.record.reused, os.listdir(tmp_path)) == (3, [])


def test_a_new_try_retires_one_that_is_still_running(tmp_path):
    (markers := tmp_path / "markers").mkdir()
    with new_job(tmp_path, job_id="j") as old:
        old.run(MAPS)
        stuck = old.submit(Phase("reduce", act, str(markers), [Script(("stuck",))]))
        wait_for((markers / "0-0").exists)
        new = new_job(tmp_path, job_id="j", inline=True).__enter__()
        with pytest.raises(Cancelled, match="newer run"):
            old.wait(stuck)
    assert is_gone(int((markers / "0-0").read_text()))
    assert all(os.path.exists(result.path) for result in new.run(MAPS))
    new.__exit__(None, None, None)
    assert (new.record.reused, os.listdir(tmp_path)) == (3, ["markers"])


@pytest.mark.parametrize("checksum", [True, False], ids=["readable", "without a checksum"])
def test_a_later_run_sweeps_only_jobs_whose_lease_ran_out_a_day_ago(minio, monkeypatch, caplog, checksum):
    bucket = minio.new_bucket()
    minio.client.put_object(Bucket=bucket, Key="_serverless-sort/notes.txt", Body=b"not ours")
    now = time.time()

    def abandon(hours_ago, job_id):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: now - hours_ago * 3600)
            environment = Environment(minio.access, minio.access, in_process=True)
            job = Job(environment, beside=f"s3://{bucket}/out", modules=[scripted], job_id=job_id).__enter__()
        job.run(MAPS)
        start_recorded(job.store, job.folder, job.store, f"s3://{bucket}/{job.run_id}", exclusive=False)
        if not checksum:
            job.store.write(job.folder + ".board", job.store.read(job.folder + ".board")[:-8])
        return job

    abandon(25, "old")
    spared = [abandon(30, "retried"), abandon(23, "retried")]
    abandon(0, "new").__exit__(None, None, None)
    folders = {key.split("/")[1].removesuffix(".board") for key in minio.keys(bucket)}
    assert folders == {"notes.txt", *(Path(job.folder).name for job in spared)}
    assert sorted(minio.open_uploads(bucket)) == sorted(job.run_id for job in spared)
    assert not [record for record in caplog.records if record.levelname == "WARNING"]
