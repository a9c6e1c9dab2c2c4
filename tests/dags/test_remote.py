import subprocess

from tests.support.airflow_home import DAGS, connection, cos_connection


def test_terasort_on_a_remote_back_end_configured_by_connections(airflow_home, remote_backend, minio_tls):
    """Data and Lithops' own storage are both `cos://` over TLS, and the workers have no Airflow."""
    base = minio_tls.new_folder("cos")
    workers = {
        "backend": "singularity",
        "runtime": remote_backend.runtime,
        "max_workers": 2,
        "worker_memory": 512,
        "storage_conn_id": "cos",
        "bucket": minio_tls.new_folder("cos"),
    }
    variables = {
        **cos_connection("cos", minio_tls),
        **connection("workers", "lithops", password=remote_backend.amqp_url, extra=workers),
        "SERVERLESS_SORT_BASE": base.rstrip("/"),
        "SERVERLESS_SORT_CONN_ID": "cos",
        "SERVERLESS_SORT_LITHOPS_CONN_ID": "workers",
        "AWS_CA_BUNDLE": minio_tls.ca_bundle,
    }
    run = airflow_home.run(DAGS / "terasort.py", conf={"workers": 2}, variables=variables)

    assert run.state == "success", run.log
    checked = run.tasks["validate"].xcom["return_value"]
    assert checked == {"rows": 1_000_000, "checksum": "7a16c5ec152b5", "sorted": True}
    assert run.tasks["sort"].xcom["report"]["backend"] == "singularity"
    assert subprocess.run(
        [remote_backend.python, "-I", "-c", "import airflow"], capture_output=True
    ).returncode
    assert minio_tls.open_uploads(base.split("/")[3]) == []
    for secret in (minio_tls.secret_key, remote_backend.amqp_url):
        assert secret not in repr(run)
