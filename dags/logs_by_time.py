"""Each hour, merge the gzipped JSON logs that have arrived into time order, then delete what was merged."""

import os

from airflow.sdk import DAG, task

from airflow_provider_serverless_sort.operators import ServerlessSortOperator, task_environment

BASE = os.environ.get("SERVERLESS_SORT_BASE", os.path.expanduser("~/serverless-sort"))
STORAGE = os.environ.get("SERVERLESS_SORT_CONN_ID")

with DAG("logs_by_time", doc_md=__doc__, schedule="@hourly", max_active_runs=1, tags=["serverless-sort"]):
    sort = ServerlessSortOperator(
        task_id="sort",
        input_path=BASE + "/logs/incoming/*.jsonl.gz",
        # A folder for each try: a cleared run must not replace logs whose originals are gone.
        output_path=BASE + "/logs/merged/{{ ts_nodash }}-{{ ti.try_number }}/",
        key="meta.ts",
        compression="gzip",
        on_empty="skip",
        input_conn_id=STORAGE,
    )

    @task
    def delete_merged(folder):
        """The manifest lists exactly what was read. Later arrivals wait for the next run."""
        from airflow_provider_serverless_sort.engine.storage import open_store
        from airflow_provider_serverless_sort.engine.storage.manifest import read_manifest

        with task_environment(STORAGE) as environment:
            store = open_store(folder, environment.input_access)
            merged = set(read_manifest(store, folder).inputs)
            store.delete(entry.path for entry in store.list(f"{BASE}/logs/incoming/") if entry in merged)

    delete_merged(sort.output["output_path"])
