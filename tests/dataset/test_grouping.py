"""`group_by_key`, `join` and `top`, against plain Python."""

import os
import random
from collections import Counter
from operator import itemgetter

import psutil
import pytest

from airflow_provider_serverless_sort.dataset.memory import MemoryGauge
from airflow_provider_serverless_sort.engine import Dataset
from airflow_provider_serverless_sort.engine.errors import DataError, UsageError

#: Equal keys of different classes, keys that cannot be compared, and -1 and -2, which hash alike.
KEYS = [None, "a", b"a", 1, 1.0, -1, -2, ("a", None), frozenset([2]), *range(2, 30)]


def random_pairs(draw):
    keys = draw.sample(KEYS, draw.choice([1, 5, 30]))
    return [
        (draw.choice(keys), draw.choice([None, row, (row,)])) for row in range(draw.choice([0, 1, 90, 200]))
    ]


@pytest.fixture(params=range(16))
def draw(request, monkeypatch):
    """With an odd seed, memory is full at random."""
    draw = random.Random(request.param)
    if request.param % 2:
        monkeypatch.setattr(MemoryGauge, "is_full", lambda _: draw.random() < 0.6)
    return draw


def test_group_by_key(draw, here):
    pairs = random_pairs(draw)
    expected = {}
    for key, value in pairs:
        expected.setdefault(key, []).append(value)
    loaded = Dataset.load(pairs, draw.randint(1, 5), environment=here)
    groups = loaded.group_by_key(draw.choice([None, 1, 3])).collect()
    assert len(groups) == len(expected)
    assert dict(groups) == expected


def test_join(draw, here):
    left = random_pairs(draw)
    right = random_pairs(draw)
    first, second = (Dataset.load(side, draw.randint(1, 4), environment=here) for side in (left, right))
    for other, pairs in ((second, right), (first, left)):
        expected = [(key, (value, match)) for key, value in left for own, match in pairs if key == own]
        assert Counter(first.join(other, draw.choice([None, 1, 3])).collect()) == Counter(expected)


def test_top(draw, here):
    items = [(draw.randrange(9), row) for row in range(draw.choice([0, 3, 200]))]
    count = draw.choice([0, 1, 5, 500])
    key = draw.choice([None, itemgetter(0)])
    loaded = Dataset.load(items, draw.choice([1, 4, 40]), environment=here)
    assert loaded.top(count, key) == sorted(items, key=key, reverse=True)[:count]


def test_mistakes_are_named(here):
    pairs = Dataset.load({"a": 1}, environment=here)
    words = Dataset.load(["ab"], environment=here)
    for mistaken in (words.group_by_key(), words.join(pairs), pairs.join(words)):
        with pytest.raises(DataError, match="key_by"):
            mistaken.collect()
    with pytest.raises(UsageError, match="join takes data sets, not a dict"):
        pairs.join({"a": 2})
    with pytest.raises(UsageError, match="count"):
        pairs.top(-1)


@pytest.mark.parametrize("operation", ["group", "large left", "large right"])
def test_a_partition_larger_than_memory(operation):
    def count_and_peak(items):
        sizes = [psutil.Process().memory_info().rss for _ in items]
        return [(len(sizes), max(sizes))]

    large = Dataset.load(range(4000), 1).map(lambda n: (n % 2000, os.urandom(8) * 12_500))
    one_key = large.map(lambda pair: (0, pair[1]))
    small = Dataset.load({0: "x"}, 1)
    result, expected = {
        "group": (large.group_by_key(), 2000),
        "large left": (one_key.join(small, 1), 4000),
        "large right": (small.join(one_key, 1), 4000),
    }[operation]
    [(count, peak)] = result.with_options(worker_memory=300).map_partitions(count_and_peak).collect()
    assert count == expected
    assert peak < 300 * 2**20
