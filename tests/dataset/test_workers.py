"""On Lithops' workers, local and remote."""

import contextlib
import os
import signal
import time
from dataclasses import dataclass
from io import BytesIO
from operator import add
from random import random

import psutil
import pyarrow.parquet as pq
import pytest
from numpy.random import rand

from airflow_provider_serverless_sort.dataset import FunctionFailed
from airflow_provider_serverless_sort.engine import Dataset
from airflow_provider_serverless_sort.engine.errors import UsageError
from tests.support.airflow_home import DAGS, connection
from tests.support.places import Place


@dataclass(frozen=True)
class Tag:
    name: str


def invert(number):
    return 1 / number


def test_keys_and_classes_of_this_file_meet_across_processes():
    keys = [1, 1.0, "a", ("a", None), Tag("x")]
    counts = Dataset.load(keys * 40, 8).count_by_value(as_dict=True, partitions=5)
    assert counts == {1: 80, "a": 40, ("a", None): 40, Tag("x"): 40}


def test_an_exception_comes_back_with_its_traceback(tmp_path):
    with pytest.raises(
        FunctionFailed, match=r"(?s)test_workers.py\", line \d+, in invert.*ZeroDivisionError"
    ):
        Dataset.load(range(4), 2).map(invert).save_as_text_file(tmp_path / "out.txt")
    assert not list(tmp_path.iterdir())


def test_tasks_draw_their_own_random_numbers():
    assert len(set(Dataset.load(range(6), 6).map_and_flatten(lambda _: [random(), rand()]).collect())) == 12


def first_time(marker):
    with contextlib.suppress(FileExistsError):
        marker.touch(exist_ok=False)
        return True
    return False


@pytest.mark.parametrize("fault", ["killed", "slow"])
def test_consumers_read_one_attempt_of_a_random_function(fault, tmp_path):
    def scatter_randomly(number):
        if number == 9999 and first_time(tmp_path / "faulted"):
            if fault == "killed":
                os.kill(os.getpid(), signal.SIGKILL)
            time.sleep(120)
            (tmp_path / "waited-for").touch()
        return random(), number

    numbers = Dataset.load(range(40_000), 4).map(scatter_randomly).partition_by(partitions=3)
    assert sorted(number for _, number in numbers.collect()) == list(range(40_000))
    assert [path.name for path in tmp_path.iterdir()] == ["faulted"]


def test_one_partition_larger_than_memory_is_combined_and_sorted():
    def check(pairs):
        peak, keys = 0, []
        for key, value in pairs:
            keys.append(key if len(value) == 100_000 else None)
            peak = max(peak, psutil.Process().memory_info().rss) if key % 50 == 0 else peak
        return [(keys, peak)]

    large = Dataset.load(range(8000), 1).map(lambda n: (n * 7 % 4000, os.urandom(8) * 6250))
    ordered = large.reduce_by_key(add).sort_by_key().with_options(worker_memory=300)
    [(keys, peak)] = ordered.map_partitions(check).collect()
    assert keys == list(range(4000))
    assert peak < 300 * 2**20


def test_word_count_dag(airflow_home, tmp_path):
    (tmp_path / "books").mkdir()
    (tmp_path / "books" / "one.txt").write_text("To be, or not\nto be")
    (tmp_path / "books" / "two.txt").write_text("Let it be.\n")
    result = airflow_home.run(DAGS / "word_count.py", variables={"SERVERLESS_SORT_BASE": str(tmp_path)})
    assert result.state == "success", result.log
    assert (tmp_path / "word-counts.tsv").read_text() == "be\t3\nto\t2\nit\t1\nlet\t1\nnot\t1\nor\t1\n"


REMOTE_DAG = """
import importlib.util, os
from typing import NamedTuple
from airflow.sdk import DAG, task
from airflow_provider_serverless_sort.engine import Dataset
from airflow_provider_serverless_sort.operators import task_environment
import shouting

class Word(NamedTuple):
    text: str
    has_airflow: bool

def words_of(line):
    return [Word(shouting.shout(text), bool(importlib.util.find_spec("airflow"))) for text in line.split()]

with DAG("remote_words", schedule=None):
    @task
    def count():
        base = os.environ["BASE"]
        with task_environment("store", lithops_conn_id="workers") as environment:
            lines = Dataset.load_text_file(base + "words.txt", 2, environment=environment)
            counts = lines.map_and_flatten(words_of).count_by_value().map(lambda pair: (*pair[0], pair[1]))
            counts.save_as_text_file(base + "counts.txt")
    count()
"""


def test_functions_of_a_dag_file_run_on_workers_without_airflow(
    airflow_home, remote_backend, minio, tmp_path
):
    place = Place(minio.new_folder(), minio)
    place.put({"words.txt": b"a b\nb c\nc b\n"})
    (dag := tmp_path / "remote_words.py").write_text(REMOTE_DAG)
    (airflow_home.dags / "shouting.py").write_text("def shout(text):\n    return text.upper()\n")
    keys = {"login": minio.access_key, "password": minio.secret_key}
    workers = {
        "backend": "singularity",
        "runtime": remote_backend.runtime,
        "max_workers": 2,
        "bucket": minio.new_folder(),
        "storage_conn_id": "store",
    }
    variables = {"BASE": place.root}
    variables |= connection("store", "aws", **keys, extra={"endpoint_url": minio.endpoint})
    variables |= connection("workers", "lithops", password=remote_backend.amqp_url, extra=workers)
    result = airflow_home.run(dag, variables=variables)
    assert result.state == "success", result.log
    files = place.contents()
    assert files.keys() == {"words.txt", "counts.txt"}
    assert sorted(files["counts.txt"].splitlines()) == [
        b"('A', False, 1)",
        b"('B', False, 3)",
        b"('C', False, 2)",
    ]
    with pytest.raises(UsageError, match="scratch_path"):
        Dataset.load([1], environment=remote_backend.environment(minio)).count()


def test_tables_in_a_bucket_on_remote_workers(remote_backend, minio):
    place = Place(minio.new_folder(), minio)
    place.put({"in/shop=1/a.csv": b"id,qty\n1,5\n2,6\n", "in/shop=2/b.jsonl": b'{"id": 3, "note": "x"}\n'})
    table = Dataset.load_table(place.root + "in/", 2, environment=remote_backend.environment(minio))
    table.save_as_parquet(place.root + "out.parquet")
    assert pq.read_table(BytesIO(place.contents()["out.parquet"])).to_pylist() == [
        {"id": 1, "qty": 5, "note": None, "shop": 1},
        {"id": 2, "qty": 6, "note": None, "shop": 1},
        {"id": 3, "qty": None, "note": "x", "shop": 2},
    ]
