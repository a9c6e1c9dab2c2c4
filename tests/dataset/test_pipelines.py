"""Random pipelines give what plain Python gives."""

import functools
import random
from collections import Counter
from operator import add, itemgetter

import pytest

from airflow_provider_serverless_sort.dataset.memory import MemoryGauge
from airflow_provider_serverless_sort.engine import Dataset


def grouped(pairs):
    groups = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups.items()


def digest(value):
    """Depends on the order of a group's values."""
    return functools.reduce(lambda total, x: (total * 31 + x) % 1009, value, 7)


def mixed_key(n):
    """Equal keys of different types."""
    return [n % 5, float(n % 5), str(n % 7), (n % 2, "a"), (float(n % 2), "a"), None][n % 6]


def settled(dataset):
    """A hash shuffle leaves keys in no stated order, and later steps depend on order."""
    return dataset.key_by(int).sort_by_key().map(itemgetter(1))


#: Steps from whole numbers to whole numbers: on a data set with a partition count, and on a list.
STEPS = [
    (lambda d, p: d.map(lambda n: n * 7 % 101), lambda xs: [n * 7 % 101 for n in xs]),
    (lambda d, p: d.filter(lambda n: n % 3), lambda xs: [n for n in xs if n % 3]),
    (lambda d, p: d.filter(lambda n: n > 90), lambda xs: [n for n in xs if n > 90]),
    (
        lambda d, p: d.map_and_flatten(lambda n: [n] * (n % 3)),
        lambda xs: [n for n in xs for _ in range(n % 3)],
    ),
    (lambda d, p: d.map_partitions(lambda ns: [n + 1 for n in ns]), lambda xs: [n + 1 for n in xs]),
    (lambda d, p: d.union(d.map(lambda n: n // 2)), lambda xs: xs + [n // 2 for n in xs]),
    (
        lambda d, p: d.key_by(lambda n: n % 4).map_values(lambda n: (n, -n)).flatten_by_key().map(sum),
        lambda xs: [n % 4 + m for n in xs for m in (n, -n)],
    ),
    (lambda d, p: settled(d.distinct(p)), lambda xs: sorted(set(xs))),
    (
        lambda d, p: settled(d.count_by_value(partitions=p).map(sum)),
        lambda xs: sorted(map(sum, Counter(xs).items())),
    ),
    (
        lambda d, p: settled(
            d.key_by(mixed_key).map_values(lambda n: (n,)).reduce_by_key(add, p).map(last_digest)
        ),
        lambda xs: sorted(map(last_digest, grouped((mixed_key(n), n) for n in xs))),
    ),
    (
        lambda d, p: settled(
            d.key_by(mixed_key).combine_by_key(lambda n: [n], lambda ns, n: [*ns, n], add, p).map(last_digest)
        ),
        lambda xs: sorted(map(last_digest, grouped((mixed_key(n), n) for n in xs))),
    ),
    (
        lambda d, p: d.key_by(lambda n: n % 3).partition_by(int, 3).map(itemgetter(1)),
        lambda xs: sorted(xs, key=lambda n: n % 3),
    ),
    (
        lambda d, p: d.key_by(lambda n: n % 10).sort_by_key(partitions=p).map(itemgetter(1)),
        lambda xs: sorted(xs, key=lambda n: n % 10),
    ),
    (
        lambda d, p: d.key_by(str).sort_by_key(len, ascending=False, partitions=p).map(itemgetter(1)),
        lambda xs: sorted(xs, key=lambda n: len(str(n)), reverse=True),
    ),
]

ACTIONS = [
    (Dataset.count, len),
    (Dataset.sum, sum),
    (lambda d: d.take(7), lambda xs: xs[:7]),
    (lambda d: d.count_by_value(as_dict=True), lambda xs: dict(Counter(xs))),
    (lambda d: d.map(str).reduce(add, "start", arity=2), lambda xs: "".join(["start", *map(str, xs)])),
    (
        lambda d: d.union(Dataset.load([50])).min(lambda n: n % 5),
        lambda xs: min([*xs, 50], key=lambda n: n % 5),
    ),
    (lambda d: d.union(Dataset.load([50])).max(), lambda xs: max([*xs, 50])),
]


def last_digest(pair):
    return digest(pair[1])


@pytest.mark.parametrize("seed", range(70))
def test_random_pipeline(seed, here, monkeypatch):
    rng = random.Random(seed)
    if seed % 2:
        spills = random.Random(seed)
        monkeypatch.setattr(MemoryGauge, "is_full", lambda _: spills.random() < 0.3)
    items = [rng.randrange(-20, 100) for _ in range(rng.choice([0, 1, 9, 200, 200, 1500]))]
    dataset = Dataset.load(items, rng.choice([None, 1, 2, 5]), environment=here)
    for on_dataset, on_list in [STEPS[seed // 2 % len(STEPS)], *rng.choices(STEPS, k=rng.randrange(4))]:
        dataset, items = on_dataset(dataset, rng.choice([None, 1, 3, 7])), on_list(items)
    on_dataset, on_list = ACTIONS[seed % len(ACTIONS)]
    assert dataset.collect() == items
    assert on_dataset(dataset) == on_list(items)
