"""A new format or destination is one module, and combines with all that the engine has."""

import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.errors import CheckFailed, UsageError
from airflow_provider_serverless_sort.engine.formats import registry as formats
from airflow_provider_serverless_sort.engine.sinks import registry as sinks
from tests.support.toy_plugin import KEY, Pairs, SqliteSink

WORKERS = {"num_mappers": 3, "num_reducers": 2}
RECORDS = [bytes([0, 0, 0, key]) + n.to_bytes(4) for n, key in enumerate(random.Random(1).randbytes(5000))]
SORTED = sorted(RECORDS, key=lambda record: record[:KEY])


@pytest.fixture(autouse=True)
def plugin(monkeypatch):
    monkeypatch.setattr(formats, "_FORMATS", dict(formats._FORMATS))
    monkeypatch.setattr(sinks, "_registered", [])
    formats.register_format(Pairs())
    sinks.register_sink(lambda path: path.endswith(".sqlite"), lambda path, part_bytes: SqliteSink(path))


@pytest.fixture
def pairs(tmp_path):
    (tmp_path / "in.pairs").write_bytes(b"".join(RECORDS))
    return tmp_path / "in.pairs"


def table(path):
    with closing(sqlite3.connect(path)) as database:
        return [record for (record,) in database.execute("SELECT record FROM records ORDER BY rowid")]


@pytest.mark.parametrize("name", ["out.pairs", "parts/"])
def test_a_new_format_goes_to_every_sink_on_real_workers(tmp_path, pairs, name):
    result = engine.sort(pairs, f"{tmp_path}/{name}", **WORKERS)
    assert result.record.backend == "localhost"
    assert b"".join(Path(part).read_bytes() for part in result.parts) == b"".join(SORTED)


def test_a_new_format_is_planned_validated_and_named_in_errors(tmp_path, pairs):
    assert engine.plan(pairs).rows == len(RECORDS)
    engine.sort(pairs, tmp_path / "out.pairs", format="pairs")
    assert engine.validate(tmp_path / "out.pairs", against=pairs).rows == len(RECORDS)
    with pytest.raises(CheckFailed, match="out of order"):
        engine.validate(pairs)
    with pytest.raises(UsageError, match="Cannot convert pairs to csv"):
        engine.sort(pairs, tmp_path / "out.csv")


def test_a_new_sink_takes_every_format_on_real_workers(tmp_path, pairs):
    engine.sort(pairs, tmp_path / "pairs.sqlite", **WORKERS)
    assert table(tmp_path / "pairs.sqlite") == SORTED
    (tmp_path / "in.csv").write_text("k,v\n10,a\n9,b\n10,c\n")
    engine.sort(tmp_path / "in.csv", tmp_path / "csv.sqlite", key="k", unique_by="k", **WORKERS)
    assert table(tmp_path / "csv.sqlite") == [b"9,b\n", b"10,a\n"]
