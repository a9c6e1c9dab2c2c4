"""Turn yesterday's CSV orders into Parquet for the lake, sorted so that queries by customer skip data."""

import os

from airflow.sdk import DAG

from airflow_provider_serverless_sort.operators import ServerlessSortOperator

BASE = os.environ.get("SERVERLESS_SORT_BASE", os.path.expanduser("~/serverless-sort"))

with DAG("csv_to_parquet", doc_md=__doc__, schedule="@daily", tags=["serverless-sort"]):
    ServerlessSortOperator(
        task_id="sort",
        input_path=BASE + "/orders/{{ macros.ds_add(ds, -1) }}/*.csv",
        output_path=BASE + "/lake/orders/day={{ macros.ds_add(ds, -1) }}/",
        key=["customer", "ordered_at"],
        # Pinned, so that a day whose codes all look like numbers has the same schema as the others.
        dtypes={"postcode": "text"},
        output_format="parquet",
        compression="zstd",
        part_size=256,
        row_group_size=100_000,
        on_empty="skip",
    )
