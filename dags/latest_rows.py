"""Reduce a database's change dumps to the latest row for each id, and check the result."""

import os

from airflow.sdk import DAG

from airflow_provider_serverless_sort.operators import ServerlessSortOperator, ValidateSortOperator

BASE = os.environ.get("SERVERLESS_SORT_BASE", os.path.expanduser("~/serverless-sort"))
CHANGES = f"{BASE}/customers/changes/"

with DAG(
    "latest_rows",
    doc_md=__doc__,
    schedule="@daily",
    # Newest first within each id, and only the first is kept. The dumps write a null as \N.
    default_args={"key": ["id", "updated:desc"], "unique_by": "id", "null_values": ["\\N"]},
    tags=["serverless-sort"],
):
    sort = ServerlessSortOperator(
        task_id="sort", input_path=CHANGES, output_path=f"{BASE}/customers/latest.tsv", on_empty="skip"
    )
    ValidateSortOperator(task_id="validate", path=sort.output["output_path"], against=CHANGES)
