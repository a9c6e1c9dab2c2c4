"""Draw docs/images/timeline.svg: a real sort on a shaped store that slows one mapper."""

from pathlib import Path

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.report.charts import timeline
from airflow_provider_serverless_sort.report.headline import headline
from airflow_provider_serverless_sort.report.sort_report import describe
from tests.support.shaped_store import Shape, ShapedStore, Stall

PICTURE = Path(__file__).parents[1] / "docs/images/timeline.svg"
TASKS = 10


def main():
    with ShapedStore() as store:
        environment = store.environment(workers=2 * TASKS + 2)
        engine.teragen("s3://bucket/rows", rows=1_000_000, environment=environment)
        straggler = Stall(2, "bucket/rows", trigger="^GET bucket/rows")
        store.reshape(Shape(latency=0.02, worker_bandwidth=4e6, stalls=(straggler,)))
        result = engine.sort(
            "s3://bucket/rows",
            "s3://bucket/sorted/",
            format="terasort",
            num_mappers=TASKS,
            num_reducers=TASKS,
            granularity=1,
            environment=environment,
        )
    print(headline(result))
    PICTURE.parent.mkdir(exist_ok=True)
    PICTURE.write_text(timeline(describe(result).bars))


if __name__ == "__main__":
    main()
