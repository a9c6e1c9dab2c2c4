"""A sort by the command, Python and the operator: `python -m benchmarks.interfaces DATA`."""

import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.demo.home import AirflowHome

from . import tables

INPUTS = {"events-1mb.csv": "time", "events-100mb.csv": "time", "tera.tsv": "0"}
RUNS = 3
DAG = """
from airflow.sdk import DAG, chain, task
from airflow_provider_serverless_sort.operators import ServerlessSortOperator

@task
def remove():
    __import__("os").remove({target!r})

with DAG("timing") as dag:
    options = dict(input_path={source!r}, output_path={target!r}, key={key!r})
    sorts = [ServerlessSortOperator(task_id=f"sort{{n}}", **options) for n in range({runs})]
    chain(*(step for sort in sorts for step in (sort, remove())))
"""


def timed(sort, target):
    seconds = []
    for _ in range(RUNS):
        started = time.perf_counter()
        sort()
        seconds.append(time.perf_counter() - started)
        target.unlink()
    return median(seconds)


def time_input(home, source, key, target):
    command = [Path(sys.executable).with_name("serverless-sort"), "sort", source, target, "--key", key]
    shell = timed(lambda: subprocess.run(command, check=True, capture_output=True), target)
    call = timed(lambda: engine.sort(source, target, key=key), target)
    file = target.with_name("timing.py")
    file.write_text(DAG.format(source=str(source), target=str(target), key=key, runs=RUNS))
    assert home.run(file).state == "success"
    with closing(sqlite3.connect(home.database)) as database:
        query = "SELECT duration FROM task_instance WHERE task_id LIKE 'sort%' ORDER BY start_date"
        operator = median(seconds for (seconds,) in database.execute(query).fetchall()[-RUNS:])
    print(f"{source.name}: command {shell:.2f} s, Python call {call:.2f} s, Airflow task {operator:.2f} s")


def main(data):
    with tempfile.TemporaryDirectory() as folder, AirflowHome(Path(folder, "airflow")) as home:
        home.migrate()
        for name, key in INPUTS.items():
            tables.generate(data / name)
            time_input(home, data / name, key, Path(folder, name))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
