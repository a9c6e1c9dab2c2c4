import csv
import gzip
import json
from datetime import datetime

import pyarrow.parquet as pq
import pytest

from airflow_provider_serverless_sort.demo.samples import write_samples
from tests.support.airflow_home import DAGS


@pytest.fixture
def base(tmp_path):
    write_samples(tmp_path / "base", sales_rows=500)
    return tmp_path / "base"


@pytest.fixture
def run_example(airflow_home, base):
    def run(name, dag_id=None, state="success", **conf):
        result = airflow_home.run(
            DAGS / name, dag_id, conf=conf, variables={"SERVERLESS_SORT_BASE": str(base)}
        )
        assert result.state == state, result.log
        return result

    return run


def rows_of(*files, delimiter=","):
    return [
        row for file in files for row in csv.DictReader(file.read_text().splitlines(), delimiter=delimiter)
    ]


def sorted_orders(base):
    orders = rows_of(*sorted(base.glob("orders/*/*.csv")))
    return sorted(orders, key=lambda order: (int(order["customer"]), order["ordered_at"]))


def test_terasort(run_example, base):
    tasks = run_example("terasort.py", rows=1000).tasks
    assert tasks["validate"].xcom["return_value"] == {"rows": 1000, "checksum": "1fddb1c5b17", "sorted": True}
    assert (
        tasks["sort"].xcom["mappers"] == tasks["sort"].xcom["reducers"] == tasks["profile"].xcom["optimal_p"]
    )
    lines = (base / "terasort/input.tsv").read_bytes().splitlines()
    assert (base / "terasort/sorted.tsv").read_bytes().splitlines() == sorted(lines)


def queued_dags():
    from airflow.models.asset import AssetDagRunQueue
    from airflow.utils.session import create_session
    from sqlalchemy import select

    with create_session() as session:
        return session.scalars(select(AssetDagRunQueue.target_dag_id)).all()


def test_daily_sort_starts_its_consumer(airflow_home, run_example, base):
    run_example("daily_sort.py", "daily_sort")
    (output,) = base.glob("sorted_orders/*")
    assert rows_of(output) == sorted_orders(base)
    assert "daily_sort_consumer" in airflow_home.call(queued_dags)
    consumer = run_example("daily_sort.py", "daily_sort_consumer").tasks["use_sorted_orders"]
    assert consumer.xcom["return_value"] == f"3000 orders, {output.stat().st_size} bytes, in {output}"


def test_the_form_sorts_with_its_defaults(run_example, base):
    run_example("sort_form.py")
    expected = sorted(rows_of(base / "sales.csv"), key=lambda sale: (sale["region"], -float(sale["amount"])))
    assert rows_of(base / "sorted/sales.csv") == expected


def test_the_form_cannot_write_outside_its_base(run_example, base):
    run = run_example("sort_form.py", state="failed", output="../outside.csv")
    assert run.tasks["sort"].state == "upstream_failed"
    assert not (base.parent / "outside.csv").exists()


def test_text_in_the_form_is_not_a_template(run_example, base):
    run_example("sort_form.py", output="{{ 6 * 7 }}.csv")
    assert (base / "{{ 6 * 7 }}.csv").exists()


def test_csv_to_parquet(run_example, base):
    (part,) = run_example("csv_to_parquet.py").tasks["sort"].xcom["parts"]
    written = pq.ParquetFile(part).read(["customer", "ordered_at", "postcode"]).to_pylist()
    assert [
        (row["customer"], row["ordered_at"].replace(tzinfo=None), row["postcode"]) for row in written
    ] == [
        (int(order["customer"]), datetime.fromisoformat(order["ordered_at"]), order["postcode"])
        for order in sorted_orders(base)
    ]


def test_logs_by_time_deletes_only_what_it_merged_and_then_skips(run_example, base):
    def lines_of(folder, pattern):
        return [
            line
            for file in sorted(folder.glob(pattern))
            for line in gzip.decompress(file.read_bytes()).splitlines()
        ]

    incoming = base / "logs/incoming"
    expected = sorted(lines_of(incoming, "*"), key=lambda line: json.loads(line)["meta"]["ts"])
    (incoming / "host-9.uploading").write_text("not complete yet")
    run_example("logs_by_time.py")
    assert [file.name for file in incoming.iterdir()] == ["host-9.uploading"]
    assert {task.state for task in run_example("logs_by_time.py").tasks.values()} == {"skipped"}
    assert lines_of(base / "logs/merged", "*/part-*") == expected


def test_latest_rows(run_example, base):
    run_example("latest_rows.py")
    changes = rows_of(*sorted(base.glob("customers/changes/*")), delimiter="\t")
    latest = {}
    for change in sorted(changes, key=lambda change: change["updated"].removeprefix(r"\N"), reverse=True):
        latest.setdefault(int(change["id"]), change)
    assert rows_of(base / "customers/latest.tsv", delimiter="\t") == [latest[key] for key in sorted(latest)]
