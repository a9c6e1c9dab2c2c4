"""TeraGen's speed on one core: the records alone, and the whole command writing a file."""

import statistics
import subprocess
import sys
import tempfile
import time

from airflow_provider_serverless_sort.engine.jobs.teragen.layouts import LAYOUTS, RECORD_BYTES, generate

ROWS = 10**7
COMMAND = (
    "import sys; from airflow_provider_serverless_sort.engine import teragen;"
    f"teragen(sys.argv[1], rows={ROWS}, layout=sys.argv[2], num_workers=1)"
)


def in_memory(layout):
    began = time.perf_counter()
    for _ in generate(layout, 0, ROWS):
        pass
    return time.perf_counter() - began


def to_a_file(layout):
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", COMMAND, f"{folder}/out", layout], check=True)
        return time.perf_counter() - began


if __name__ == "__main__":
    for layout in LAYOUTS:
        for run in (in_memory, to_a_file):
            seconds = statistics.median(run(layout) for _ in range(3))
            print(f"{layout:8} {run.__name__:10} {ROWS * RECORD_BYTES / 1e6 / seconds:6,.0f} MB/s")
