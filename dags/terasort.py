"""TeraSort: generate rows, measure the store, sort with the p that suits it, and check the result."""

import os

from airflow.sdk import DAG, Param

from airflow_provider_serverless_sort.operators import (
    ProfileCOSOperator,
    ServerlessSortOperator,
    TeraGenOperator,
    ValidateSortOperator,
)

# A folder, s3://bucket/prefix or cos://region/bucket/prefix, and the connections to use there.
BASE = os.environ.get("SERVERLESS_SORT_BASE", os.path.expanduser("~/serverless-sort"))
STORAGE = os.environ.get("SERVERLESS_SORT_CONN_ID")
LITHOPS = os.environ.get("SERVERLESS_SORT_LITHOPS_CONN_ID")

with DAG(
    "terasort",
    doc_md=__doc__,
    schedule=None,
    max_active_runs=1,
    params={
        "rows": Param(1_000_000, type="integer", minimum=1, title="Rows of 100 bytes"),
        "workers": Param(
            None, type=["null", "integer"], minimum=1, title="Workers", description="Empty: the best"
        ),
    },
    default_args={
        "conn_id": STORAGE,
        "input_conn_id": STORAGE,
        "lithops_conn_id": LITHOPS,
        "profile_path": f"{BASE}/terasort/profiles/",
    },
    tags=["serverless-sort"],
):
    generate = TeraGenOperator(
        task_id="generate", output_path=f"{BASE}/terasort/input.tsv", rows="{{ params.rows }}"
    )
    profile = ProfileCOSOperator(
        task_id="profile", path=f"{BASE}/terasort/", input_path=generate.output["output_path"], max_age=30
    )
    workers = "{{ params.workers or ti.xcom_pull(task_ids='profile', key='optimal_p') }}"
    sort = ServerlessSortOperator(
        task_id="sort",
        input_path=generate.output["output_path"],
        output_path=f"{BASE}/terasort/sorted.tsv",
        format="terasort",
        num_mappers=workers,
        num_reducers=workers,
    )
    profile >> sort
    ValidateSortOperator(
        task_id="validate",
        path=sort.output["output_path"],
        against=generate.output["output_path"],
        format="terasort",
    )
