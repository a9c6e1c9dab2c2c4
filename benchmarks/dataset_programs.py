"""The same jobs in `Dataset`, PySpark's RDD API and Dask Bag, each run as its own process."""

import sys
from operator import add

from .peers import dask_client, spark_session


def tera_key(line):
    return line[:10]


def tab_separated(pair):
    return f"{pair[0]}\t{pair[1]}"


def save_counts(pairs, target):
    with open(target, "w") as file:
        file.writelines(f"{tab_separated(pair)}\n" for pair in pairs)


def ours(job, source, target):
    from airflow_provider_serverless_sort.engine import Dataset

    lines = Dataset.load_text_file(source)
    if job == "word-count":
        save_counts(lines.map_and_flatten(str.split).count_by_value(as_dict=True).items(), target)
    elif job == "word-count-pairs":
        pairs = lines.map_and_flatten(str.split).map(lambda word: (word, 1))
        save_counts(pairs.reduce_by_key(add).collect(), target)
    else:
        lines.key_by(tera_key).sort_by_key().map(lambda pair: pair[1]).save_as_text_file(f"{target}/")


def spark(job, source, target):
    lines = spark_session().sparkContext.textFile(source)
    if job == "word-count":
        save_counts(lines.flatMap(str.split).countByValue().items(), target)
    elif job == "word-count-pairs":
        save_counts(lines.flatMap(str.split).map(lambda word: (word, 1)).reduceByKey(add).collect(), target)
    else:
        lines.keyBy(tera_key).sortByKey().values().saveAsTextFile(target)


def dask(job, source, target):
    """A Bag cannot sort, so it only counts."""
    import dask.bag

    with dask_client():
        words = dask.bag.read_text(source, blocksize="32MB").map(str.split).flatten()
        if job == "word-count":
            save_counts(words.frequencies().compute(), target)
        else:
            pairs = words.map(lambda word: (word, 1))
            save_counts(pairs.foldby(0, lambda total, pair: total + pair[1], 0, add, 0).compute(), target)


if __name__ == "__main__":
    contender, *arguments = sys.argv[1:]
    {"ours": ours, "spark": spark, "dask": dask}[contender](*arguments)
