"""The TeraSort DAG in real Airflow, set up by connections alone. One worker dies during the sort."""

import contextlib
import threading

import pytest

from airflow_provider_serverless_sort.demo.home import AirflowHome
from tests.support.airflow_home import DAGS, amazon_connection, connection, copy_database
from tests.support.containers import IMAGE, minio_section
from tests.support.lambda_api import ROLE, RUNTIME

pytestmark = [pytest.mark.cloud, pytest.mark.timeout(900)]


@contextlib.contextmanager
def during_the_map_phase(minio, bucket, action):
    done = threading.Event()
    acted = []

    def watch():
        while not acted and not done.wait(0.05):
            if any("-map/" in key for key in minio.keys(bucket)):
                acted.append(action())

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    assert acted


@pytest.fixture
def run_terasort(minio, empty_database, tmp_path):
    def run(workers, store, kill_a_worker):
        bucket = minio.new_bucket()
        workers = workers | {"storage_conn_id": "store", "bucket": minio.new_folder(), "max_workers": 2}
        variables = store | connection("workers", "lithops", extra=workers)
        variables |= {
            "SERVERLESS_SORT_BASE": f"s3://{bucket}",
            "SERVERLESS_SORT_CONN_ID": "store",
            "SERVERLESS_SORT_LITHOPS_CONN_ID": "workers",
        }
        # A new Airflow, which inherits the stand-in's endpoints and cannot leave this machine.
        with AirflowHome(tmp_path) as home, during_the_map_phase(minio, bucket, kill_a_worker):
            copy_database(empty_database, home.database)
            dag = home.run(DAGS / "terasort.py", conf={"workers": 2}, variables=variables)
            assert dag.state == "success", dag.log
        checked = dag.tasks["validate"].xcom["return_value"]
        assert checked == {"rows": 1_000_000, "checksum": "7a16c5ec152b5", "sorted": True}
        assert dag.tasks["sort"].xcom["report"]["backend"] == workers["backend"]
        assert dag.tasks["sort"].tries == 1
        summary = dag.tasks["sort"].xcom["return_value"]
        assert summary["retried"] + summary["speculated"] > 0
        assert minio.open_uploads(bucket) == []
        assert minio.secret_key not in repr(dag)

    return run


def store_connection(minio):
    return amazon_connection("store", minio, endpoint_url=minio_section(minio)["endpoint"])


def test_on_lambda_with_a_killed_sandbox(aws, minio, run_terasort, monkeypatch):
    # The connection alone must be enough for Lambda too.
    monkeypatch.delenv("AWS_REGION")
    monkeypatch.delenv("AWS_SHARED_CREDENTIALS_FILE")
    workers = {"backend": "aws_lambda", "runtime": RUNTIME, "execution_role": ROLE}
    run_terasort(workers, store_connection(minio), lambda: aws.busy[-1].kill())


def test_on_kubernetes_with_an_evicted_pod(cluster, minio, run_terasort):
    config = {"k8s": {"kubecfg_path": str(cluster.kubeconfig())}}
    workers = {"backend": "k8s", "runtime": IMAGE, "config": config}
    run_terasort(workers, store_connection(minio), lambda: cluster.evict(cluster.workers()[0]))
