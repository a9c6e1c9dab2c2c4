import gc
import random
import threading
from collections import Counter
from operator import add

import pytest

from airflow_provider_serverless_sort.dataset import FunctionFailed
from airflow_provider_serverless_sort.engine import Dataset, Environment
from airflow_provider_serverless_sort.engine.errors import DataError, EmptyInput, UsageError
from airflow_provider_serverless_sort.engine.execution import Job
from airflow_provider_serverless_sort.engine.storage import Access


@pytest.fixture
def phases(monkeypatch):
    seen, submit = [], Job.submit
    monkeypatch.setattr(Job, "submit", lambda job, phase: seen.append(phase) or submit(job, phase))
    return seen


def noting(log):
    def note(item):
        with log.open("a") as file:
            print(item, file=file)
        return item

    return note


def sizes(dataset):
    return dataset.map_partitions(lambda items: [len(list(items))]).collect()


def test_a_chain_is_lazy_and_runs_as_one_task_for_each_partition(here, phases, tmp_path):
    chained = (
        Dataset.load_text_file(tmp_path / "later.txt", 3, environment=here).map(int).filter(bool).map(str)
    )
    assert not phases
    (tmp_path / "later.txt").write_text("1\n0\n2\n")
    assert chained.collect() == ["1", "2"]
    assert [len(phase.items) for phase in phases] == [3]


def test_a_function_before_a_shared_sort_sees_each_item_once(here, tmp_path):
    ordered = (
        Dataset.load(range(50), 3, environment=here).map(noting(tmp_path / "log")).key_by(str).sort_by_key()
    )
    assert ordered.union(ordered).count() == 100
    assert sorted(map(int, (tmp_path / "log").read_text().split())) == list(range(50))


def test_values_are_combined_before_the_shuffle(here, tmp_path):
    note = noting(tmp_path / "log")
    pairs = Dataset.load([("key", 1)] * 1000, 4, environment=here)
    assert pairs.combine_by_key(int, add, lambda a, b: a + note(b)).collect() == [("key", 1000)]
    assert (tmp_path / "log").read_text().split() == ["250"] * 3


@pytest.mark.parametrize("order", [sorted, lambda keys: random.Random(1).sample(keys, len(keys))])
def test_sorted_ranges_are_even(order, here):
    keys = order([n**3 for n in range(20_000)])
    uneven = Dataset.load(keys[:500], 3, environment=here).union(Dataset.load(keys[500:], 1))
    assert all(3000 < size < 5000 for size in sizes(uneven.key_by(int).sort_by_key(partitions=5)))


def test_take_reads_no_further_than_it_must(here, phases):
    assert Dataset.load(range(10**15), 1000, environment=here).take(3) == [0, 1, 2]
    assert Dataset.load(range(64), 64, environment=here).take(6) == list(range(6))
    assert [len(phase.items) for phase in phases] == [1, 1, 3, 12]


def test_reduce_is_a_tree_and_uses_initial_once(here, phases):
    letters = Dataset.load(list("abcdefghi"), 9, environment=here)
    assert letters.reduce(lambda a, b: f"({a}{b})", "_", arity=3) == "(((_((ab)c))((de)f))((gh)i))"
    assert [len(phase.items) for phase in phases] == [9, 3]
    assert Dataset.load([], environment=here).reduce(add, None) is None


@pytest.mark.parametrize("action", [Dataset.min, Dataset.max, lambda dataset: dataset.reduce(add)])
def test_nothing_has_no_extreme(action, here):
    with pytest.raises(EmptyInput, match="no items"):
        action(Dataset.load([], 3, environment=here))


def test_only_foreach_has_no_backups(here, phases, tmp_path):
    Dataset.load([1, 1, 2], 2, environment=here).distinct().foreach(noting(tmp_path / "log"))
    assert [(phase.name, phase.speculative) for phase in phases] == [("shuffle", True), ("foreach", False)]
    assert sorted((tmp_path / "log").read_text().split()) == ["1", "2"]


def test_a_generator_and_a_mapping_can_be_used_twice(here):
    squares = Dataset.load((n * n for n in range(4)), environment=here)
    assert (squares.sum(), squares.count()) == (14, 4)
    assert Dataset.load(Counter("aab"), environment=here).collect() == [("a", 2), ("b", 1)]


def stop(*_):
    return next(iter([]))


@pytest.mark.parametrize(
    "action",
    [
        lambda pairs: pairs.map(stop).collect(),
        lambda pairs: pairs.filter(stop).collect(),
        lambda pairs: pairs.map_and_flatten(stop).collect(),
        lambda pairs: pairs.map_partitions(stop).collect(),
        lambda pairs: pairs.reduce_by_key(stop).collect(),
        lambda pairs: pairs.partition_by(stop).collect(),
        lambda pairs: pairs.sort_by_key(stop).collect(),
        lambda pairs: pairs.reduce(stop),
        lambda pairs: pairs.min(stop),
    ],
)
@pytest.mark.parametrize("partitions", [1, 2])
def test_a_stray_stop_iteration_is_an_error_and_not_the_end(action, partitions, here):
    thresholds = gc.get_threshold()
    with pytest.raises(FunctionFailed, match="in stop"):
        action(Dataset.load([(1, 1), (1, 2)], partitions, environment=here))
    assert gc.get_threshold() == thresholds


@pytest.mark.parametrize("shuffle", [Dataset.sort_by_key, Dataset.partition_by])
def test_lines_are_not_pairs(shuffle, here):
    with pytest.raises(DataError, match="key_by"):
        shuffle(Dataset.load(["ab", "cd"], environment=here)).collect()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda _: Dataset.load("words.txt"), "use load_text_file"),
        (lambda _: Dataset.load([1], 0), "partitions cannot be 0: give a whole number of at least 1"),
        (lambda numbers: numbers.distinct(10**9), "at most 10,000"),
        (lambda _: Dataset.load_file("a", 1.5), "chunk_size cannot be 1.5"),
        (lambda _: Dataset.load_text_file("a", encoding="klingon"), "unknown encoding"),
        (lambda numbers: numbers.map("upper"), "Expected a function"),
        (lambda numbers: numbers.reduce(add, arity=1), "arity cannot be 1"),
        (lambda numbers: numbers.take(-1), "count cannot be -1"),
        (lambda numbers: numbers.union([1]), "Use Dataset.load"),
        (lambda numbers: numbers.map(lambda n: numbers.count()).collect(), "cannot use a Dataset"),
        (lambda numbers: numbers.map(lambda n, lock=threading.Lock(): n).collect(), "cannot be sent.*lock"),  # noqa: B008
        (
            lambda numbers: numbers.union(Dataset.load([], environment=Environment(Access(region="x")))),
            "same connections",
        ),
    ],
)
def test_mistakes_are_named(mistake, message, here):
    with pytest.raises(UsageError, match=message):
        mistake(Dataset.load([1, 2], environment=here))
