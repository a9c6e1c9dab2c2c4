from airflow_provider_serverless_sort.demo.home import AirflowHome
from tests.support.airflow_home import copy_database

DAG_FILE = """
from airflow.sdk import DAG
from airflow_provider_serverless_sort.operators import ServerlessSortOperator

with DAG("many"):
    ServerlessSortOperator.partial(task_id="sort", key="id").expand_kwargs({paths})
"""


def page_for(map_index):
    from airflow.models.dagrun import DagRun

    from airflow_provider_serverless_sort.ui.routes import report

    (run,) = DagRun.find(dag_id="many")
    response = report("many", "sort", map_index, run.run_id)
    return response.status_code, response.body.decode()


def test_each_mapped_instance_has_its_report_with_xcom_in_object_storage(tmp_path, empty_database):
    paths = []
    for rows in (2, 3):
        (tmp_path / f"{rows}.csv").write_text("id\n" + "1\n" * rows)
        paths.append({"input_path": f"{tmp_path}/{rows}.csv", "output_path": f"{tmp_path}/out-{rows}.csv"})
    (tmp_path / "many.py").write_text(DAG_FILE.format(paths=paths))
    with AirflowHome(tmp_path / "airflow") as home:
        copy_database(empty_database, home.database)
        home.variables.update(
            AIRFLOW__CORE__XCOM_BACKEND="airflow.providers.common.io.xcom.backend.XComObjectStorageBackend",
            AIRFLOW__COMMON_IO__XCOM_OBJECTSTORAGE_PATH=f"file://{tmp_path}/xcom",
            AIRFLOW__COMMON_IO__XCOM_OBJECTSTORAGE_THRESHOLD="0",
        )
        run = home.run(tmp_path / "many.py")
        assert run.tasks["sort[0]"].xcom["report"].startswith("file://"), run.log
        (_, first), (_, second), (status, absent) = (home.call(page_for, index) for index in "012")
    assert "Sorted 2 rows" in first
    assert "Sorted 3 rows" in second
    assert (status, "No sort report" in absent) == (404, True)
