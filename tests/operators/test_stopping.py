import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.airflow_home import amazon_connection

OPTIONS = "key='id', num_mappers=2, num_reducers=2, input_path='s3://bucket/in.csv', output_path='s3://bucket/out.csv'"

OPERATOR = f"ServerlessSortOperator(task_id='sort', input_conn_id='store', {OPTIONS})"

PLAIN_TASK = f"""
@task
def sort():
    from airflow_provider_serverless_sort import engine

    with task_environment("store") as environment:
        engine.sort({OPTIONS}, environment=environment)

sort()
"""


@pytest.mark.parametrize(
    ("body", "stop", "logged"),
    [
        (OPERATOR, signal.SIGTERM, "cancelled"),
        (PLAIN_TASK, signal.SIGTERM, "cancelled"),
        # Airflow's timeout is an alarm, which is rung here as soon as the mappers are stuck.
        (f"{OPERATOR}.execution_timeout = timedelta(hours=1)", signal.SIGALRM, "AirflowTaskTimeout"),
    ],
    ids=["killed operator", "killed plain task", "timeout"],
)
def test_a_stopped_task_stops_its_workers(airflow_home, run_tasks, stuck_sort, body, stop, logged):
    task_process = airflow_home.call(os.getpid)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run_tasks, body, variables=amazon_connection("store", stuck_sort.store))
        stuck_sort.wait_until_stuck()
        os.kill(task_process, stop)
        run = running.result(timeout=60)
    assert run.tasks["sort"].state == "failed"
    assert logged in run.log
    stuck_sort.assert_stopped_cleanly()


def test_a_retry_reuses_the_mappers_and_a_last_try_keeps_nothing(run_tasks, tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    (data / "in.csv").write_text("id\n" + "".join(f"{n * 7 % 1000}\n" for n in range(1000)))
    run = run_tasks("""
        from dataclasses import replace
        from airflow.sdk import get_current_context
        from airflow_provider_serverless_sort.engine.errors import StoreUnavailable

        def fail_once_after_the_map(progress):
            if progress.phase == "reduce" and get_current_context()["ti"].try_number == 1:
                raise StoreUnavailable("The store is down.")

        class Unlucky(ServerlessSortOperator):
            def call_engine(self, arguments, environment):
                failing = replace(environment, on_progress=fail_once_after_the_map)
                return super().call_engine(arguments, failing)

        for name, retries in (("retried", 1), ("last_try", 0)):
            paths = {"input_path": f"{HERE}/data/in.csv", "output_path": f"{HERE}/data/{name}.csv"}
            Unlucky(task_id=name, key="id", num_mappers=3, num_reducers=2, retries=retries, **paths)
    """)
    retried = run.tasks["retried"]
    assert (retried.state, retried.tries, run.tasks["last_try"].state) == ("success", 2, "failed"), run.log
    assert retried.xcom["report"]["reused"] == 3
    assert (data / "retried.csv").read_text().split() == ["id", *map(str, range(1000))]
    assert sorted(file.name for file in data.iterdir()) == ["in.csv", "retried.csv"]
