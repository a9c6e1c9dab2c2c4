"""Small jobs that the tests of every cloud run."""

import base64
import logging
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine import Environment
from airflow_provider_serverless_sort.engine.errors import SortError
from airflow_provider_serverless_sort.engine.execution import Job, Phase
from airflow_provider_serverless_sort.engine.storage import open_store
from tests.engine.execution.scripted import wait_for

log = logging.getLogger(__name__)

TERA = {"format": "terasort"}


def start_a_worker(folder: str, environment: Environment) -> None:
    engine.teragen(f"{folder}rows", rows=100, num_workers=2, environment=environment)


def failure(kind: type[SortError], pattern: str, folder: str, environment: Environment) -> str:
    """Returns the message of the error that a job must end with, and logs how long it took."""
    began = time.monotonic()
    with pytest.raises(kind, match=pattern) as raised:
        start_a_worker(folder, environment)
    log.warning("Failed after %.0f s: %s", time.monotonic() - began, raised.value)
    return str(raised.value)


def assert_hidden(secrets: list[str], objects: object) -> None:
    """No secret is in `objects`, either plainly or anywhere inside base64 text."""
    text = repr(objects)
    for secret in secrets:
        encoded = [base64.b64encode(b" " * shift + secret.encode()).decode()[4:-4] for shift in range(3)]
        assert not [spelling for spelling in (secret, *encoded) if spelling in text]


def sort(folder: str, environment: Environment, rows: int = 20_000, workers: int = 2):
    """Sorts TeraSort records on workers, and compares the output with Python's sort."""
    access = environment.output_access
    engine.teragen(f"{folder}in", rows=rows, environment=Environment(access, access, in_process=True))
    result = engine.sort(
        f"{folder}in",
        f"{folder}out",
        num_mappers=workers,
        num_reducers=workers,
        environment=environment,
        **TERA,
    )
    store = open_store(folder, access)
    assert store.read(f"{folder}out").splitlines() == sorted(store.read(f"{folder}in").splitlines())
    assert sorted(entry.path for entry in store.scan(folder) if "profile" not in entry.path) == [
        f"{folder}in",
        f"{folder}out",
    ]
    return result


def sort_together(folders: list[str], environment: Environment) -> list:
    with ThreadPoolExecutor(len(folders)) as threads:
        return list(threads.map(lambda folder: sort(folder, environment), folders))


def run(task, shared, items: list, folder: str, environment: Environment):
    """Returns the results and the job's record."""
    with Job(environment, beside=f"{folder}out", modules=[task.__module__]) as job:
        results = job.run(Phase("test", task, shared, items, speculative=False))
    return results, job.record


def interrupt(tasks, workers: int, folder: str, environment: Environment, action) -> int:
    """Calls `action` while each worker is in a task. Returns how many tasks were then run again."""
    items = list(range(workers))
    with Job(environment, beside=f"{folder}out", modules=[tasks]) as job:
        phase = job.submit(Phase("test", tasks.wait_for_file, f"{folder}go", items, speculative=False))
        wait_for(lambda: sum(worker.started is not None for worker in job.record.workers) == workers, 200)
        action()
        job.store.write(f"{folder}go", b"go")
        assert job.wait(phase) == items
    return job.record.retried


def outlast_calls(nap, folder: str, environment: Environment) -> None:
    """Runs 40 s of work for each worker. The environment must allow two calls at a time, of 25 s each."""
    results, record = run(nap, 2.0, list(range(40)), folder, environment)
    assert results == list(range(40))
    assert len(record.workers) > 2
    assert record.retried == 0
