"""A flipped bit anywhere in a run or an index is noticed, and the sort repairs it."""

import functools
import gzip
import random
from pathlib import Path

import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.errors import DamagedScratch
from airflow_provider_serverless_sort.engine.formats.text import expansion
from airflow_provider_serverless_sort.engine.storage.local import LocalStore

HERE = engine.Environment(in_process=True)
ROWS = [b"%d,row %d\n" % (number * 7919 % 1000, number) for number in range(3000)]
SORTED = b"k,v\n" + b"".join(sorted(ROWS, key=lambda row: int(row.split(b",")[0])))


def flip(data, rng):
    data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)


def truncate(data, rng):
    del data[rng.randrange(len(data)) :]


def damage_writes(monkeypatch, name, times, change, seed=0):
    """Damages the first scratch files whose name starts with `name`. Gives the list of their paths."""
    write, rng, damaged = LocalStore.write, random.Random(seed), []

    def write_then_damage(store, path, *arguments, **options):
        write(store, path, *arguments, **options)
        if Path(path).name.startswith(name) and len(damaged) < times:
            data = bytearray(Path(path).read_bytes())
            change(data, rng)
            Path(path).write_bytes(data)
            damaged.append(path)

    monkeypatch.setattr(LocalStore, "write", write_then_damage)
    return damaged


def sort(folder, **options):
    (folder / "in.csv").write_bytes(b"k,v\n" + b"".join(ROWS))
    paths = folder / "in.csv", folder / "out.csv"
    return engine.sort(*paths, key="k", num_mappers=6, num_reducers=3, environment=HERE, **options)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("change", [flip, truncate])
@pytest.mark.parametrize(("name", "times"), [("run-", 1), ("run-", 6), ("index-", 1)])
def test_damage_is_repaired(tmp_path, monkeypatch, name, times, change, seed):
    damaged = damage_writes(monkeypatch, name, times, change, seed)
    result = sort(tmp_path)
    assert (tmp_path / "out.csv").read_bytes() == SORTED
    assert len(damaged) == times
    mapped = [attempt for attempt in result.record.attempts if attempt.phase == "map"]
    assert len(mapped) == 6 + (times if name == "run-" else 0)
    assert result.retried >= times


@pytest.mark.parametrize("name", ["run-", "index-"])
def test_damage_that_keeps_coming_fails_the_sort_and_is_not_resumed(tmp_path, monkeypatch, name):
    damage_writes(monkeypatch, name, 1000, lambda data, _: data.reverse())
    with pytest.raises(DamagedScratch, match="is damaged"):
        sort(tmp_path, job_id="nightly")
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.parametrize("seed", range(8))
def test_damage_to_expanded_input_never_reaches_the_output(tmp_path, monkeypatch, seed):
    (tmp_path / "in.csv.gz").write_bytes(gzip.compress(b"k,v\n" + b"".join(ROWS) * (1 + seed % 2 * 30)))
    expand_files = expansion.expand_files

    @functools.wraps(expand_files)
    def expand_then_damage(context, how, entries):
        expanded = expand_files(context, how, entries)
        copy = Path(expanded[0].scratch_path)
        data = bytearray(copy.read_bytes())
        flip(data, random.Random(seed))
        copy.write_bytes(data)
        return expanded

    monkeypatch.setattr(expansion, "expand_files", expand_then_damage)
    with pytest.raises(DamagedScratch):
        engine.sort(tmp_path / "in.csv.gz", tmp_path / "out.csv", key="k", num_mappers=3, environment=HERE)


def test_a_data_set_is_shuffled_again(tmp_path, monkeypatch):
    damaged = damage_writes(monkeypatch, "run-", 1, flip)
    pairs = engine.Dataset.load(range(1000), 4, environment=HERE).key_by(lambda number: number % 10)
    sums = pairs.with_options(scratch_path=tmp_path).reduce_by_key(lambda left, right: left + right)
    assert dict(sums.collect()) == {key: sum(range(key, 1000, 10)) for key in range(10)}
    assert damaged
