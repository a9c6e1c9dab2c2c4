"""Runs a sort in a fresh process, and measures its memory as the operating system counts it."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass

from airflow_provider_serverless_sort.engine.native.objects import all_objects

#: A new process inherits its parent's peak, so the launcher is started by a small one, which reports.
_LAUNCH = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[2:])
with open(sys.argv[1], "a") as peaks:
    print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=peaks)
sys.exit(status)
"""
_SORT = f"""
import json, re, subprocess, sys, tempfile
from airflow_provider_serverless_sort import engine
peaks = tempfile.NamedTemporaryFile()
class Popen(subprocess.Popen):
    def __init__(self, command, **options):
        super().__init__([sys.executable, "-c", {_LAUNCH!r}, peaks.name, *command], **options)
subprocess.Popen = Popen
try:
    engine.sort(**json.loads(sys.argv[1]))
    error = None
except engine.SortError as failure:
    error = str(failure)
workers = max(map(int, peaks), default=0)
coordinator = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(json.dumps([workers / 1024, coordinator / 1024, error]))
"""


@dataclass
class Measured:
    #: Peak resident MB of the largest worker, and of the calling process.
    worker: float
    coordinator: float
    error: str | None

    @property
    def named_memory(self):
        """The `worker_memory` that the error suggests."""
        return int(re.search(r"worker_memory=(\d+)", self.error)[1])


def measured_sort(input_path, output_path, variables=None, **options):
    """Two mappers and two reducers by default, so that even a small input goes to real workers."""
    # A compiler would count as a worker.
    all_objects()
    paths = {"input_path": str(input_path), "output_path": str(output_path)}
    arguments = json.dumps(paths | {"num_mappers": 2, "num_reducers": 2} | options)
    done = subprocess.run(
        [sys.executable, "-c", _SORT, arguments],
        env=os.environ | (variables or {}),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return Measured(*json.loads(done.stdout))
