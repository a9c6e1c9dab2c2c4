"""A sort whose mappers hang on their first write, for tests of stopping it."""

import re
import time

import psutil
import pytest

from tests.support.shaped_store import Shape, ShapedStore, Stall

_MAPPERS_WRITE = r"^PUT .*-map/"


class StuckSort:
    input_path = "s3://bucket/in.csv"
    output_path = "s3://bucket/out.csv"

    def __init__(self, store):
        self.store = store
        store.put(self.input_path, b"id\n" + b"".join(b"%d\n" % (n * 7 % 1000) for n in range(1000)))
        store.put(self.output_path, b"earlier output")

    def workers(self):
        return {pid for _, pid, line in self.store.log() if re.search(_MAPPERS_WRITE, line)}

    def wait_until_stuck(self):
        deadline = time.monotonic() + 90
        while not self.workers():
            assert time.monotonic() < deadline, "No mapper started"
            time.sleep(0.05)

    def assert_stopped_cleanly(self):
        workers = self.workers()
        assert workers
        running = [
            p for p in psutil.process_iter(["status"]) if p.pid in workers and p.info["status"] != "zombie"
        ]
        assert psutil.wait_procs(running, timeout=5)[1] == []
        assert self.store.urls() == [self.input_path, self.output_path]
        assert self.store.get(self.output_path) == b"earlier output"
        assert self.store.open_uploads() == []


@pytest.fixture
def stuck_sort():
    with ShapedStore(Shape(stalls=(Stall(120, _MAPPERS_WRITE),))) as store:
        yield StuckSort(store)
