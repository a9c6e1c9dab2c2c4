"""Once a run is cancelled, what costs money or blocks a retry goes without waiting for anything else.

Each test holds something up for good, and passes only if the urgent steps happen meanwhile.
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from airflow_provider_serverless_sort.engine import teragen
from airflow_provider_serverless_sort.engine.errors import Cancelled
from airflow_provider_serverless_sort.engine.execution.control.channel import Channel
from airflow_provider_serverless_sort.engine.execution.lithops.pool import Pool
from airflow_provider_serverless_sort.engine.storage import open_store
from tests.support.shaped_store import Shape, ShapedStore, Stall


def eventually(condition):
    # Shorter than the 30 seconds after which a silent request is given up.
    deadline = time.monotonic() + 20
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


@pytest.mark.parametrize(
    ("name", "stuck"),
    [("out", r"^PUT .*partNumber"), ("out/", r"^POST .*part-00001.*uploadId")],
    ids=["uploading", "publishing"],
)
def test_a_silent_request_holds_up_neither_aborts_nor_the_commit_record(name, stuck):
    with ShapedStore() as store, ThreadPoolExecutor() as threads:
        path, environment = f"s3://bucket/{name}", store.environment(in_process=True)
        teragen(path, rows=10, num_workers=2, environment=environment)
        earlier = store.urls()
        store.reshape(Shape(stalls=(Stall(600, stuck),)))
        run = threads.submit(teragen, path, rows=20, num_workers=2, environment=environment)
        assert eventually(lambda: store.counts()["stalled"])
        environment.cancel.set()

        def only_scratch_is_left():
            urls = [url for url in store.urls() if "_serverless-sort" not in url]
            return not store.open_uploads() and urls == earlier

        in_time = eventually(only_scratch_is_left) and not run.done()
        store.release()
        assert in_time
        with pytest.raises(Cancelled):
            run.result()
        assert store.urls() == earlier


@pytest.mark.parametrize("held_up", [(Pool, "stop"), (Channel, "changed")], ids=["workers", "loop"])
def test_remote_workers_are_dismissed_and_uploads_aborted_before_any_wait(
    remote_backend, minio, monkeypatch, held_up
):
    bucket, environment = minio.new_bucket(), remote_backend.environment(minio)
    store = open_store(f"s3://{bucket}/", minio.access)
    release, call = threading.Event(), getattr(*held_up)

    def assignments():
        [entry] = store.list(f"s3://{bucket}/_serverless-sort/")
        return Channel(store, entry.path.removesuffix(".board")).read_assignments()

    def held(*arguments):
        if held_up[0] is Channel and assignments().by_worker:
            environment.cancel.set()
        if environment.cancel.is_set():
            release.wait()
        return call(*arguments)

    def cancel_once_there_are_orders(_progress):
        if held_up[0] is Pool and assignments().by_worker:
            environment.cancel.set()

    monkeypatch.setattr(*held_up, held)
    environment = replace(environment, on_progress=cancel_once_there_are_orders)
    with ThreadPoolExecutor() as threads:
        run = threads.submit(teragen, f"s3://{bucket}/out", rows=1000, num_workers=2, environment=environment)
        assert environment.cancel.wait(120)
        in_time = eventually(lambda: not minio.open_uploads(bucket) and not assignments().by_worker)
        release.set()
        assert in_time
        with pytest.raises(Cancelled):
            run.result()
    assert minio.open_uploads(bucket) == []
    assert "out" not in minio.keys(bucket)
