"""`save_as_parquet` writes one schema, and changes no value."""

import math
import os
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_serverless_sort.dataset import FunctionFailed
from airflow_provider_serverless_sort.engine import Dataset, read_range, sort
from airflow_provider_serverless_sort.engine.errors import DataError, EmptyInput, UsageError

NOON = datetime(2027, 1, 2, 12)
PARIS = ZoneInfo("Europe/Paris")
VALUES = {
    "int": lambda draw: draw.randrange(-(2**63), 2**63),
    "huge": lambda draw: draw.randrange(10 ** draw.randrange(1, 30)),
    "number": lambda draw: draw.choice([draw.random(), 7, math.inf]),
    "text": lambda draw: draw.choice(["", "007", "é\n", "x" * 500]),
    "bytes": lambda draw: draw.randbytes(3),
    "flag": lambda draw: draw.random() < 0.5,
    "price": lambda draw: Decimal(draw.randrange(10**9)).scaleb(-draw.randrange(6)),
    "day": lambda draw: date.fromordinal(draw.randrange(1, 3_000_000)),
    "local": lambda draw: NOON + timedelta(microseconds=draw.randrange(10**12)),
    "instant": lambda draw: NOON.replace(tzinfo=draw.choice([UTC, PARIS])),
    "time": lambda draw: time(microsecond=draw.randrange(10**6)),
    "span": lambda draw: timedelta(seconds=draw.random()),
    "list": lambda draw: [draw.choice([None, 1, 2.5]) for _ in range(draw.randrange(3))],
    "struct": lambda draw: {"a": draw.choice([None, 1]), "b": [{"c": "x"}] * draw.randrange(2)},
    "null": lambda draw: None,
}


@pytest.fixture
def save(tmp_path, here):
    def saved(rows, partitions=1, name="out.parquet", **options):
        loaded = Dataset.load(rows, partitions, environment=here)
        tables = [pq.read_table(path) for path in loaded.save_as_parquet(f"{tmp_path}/{name}", **options)]
        return pa.concat_tables(tables)  # Fails unless all have one schema.

    return saved


@pytest.mark.parametrize("seed", range(20))
def test_random_rows_come_back(seed, save):
    draw = random.Random(seed)
    shares = {name: draw.choice([0.02, 0.5, 1]) for name in draw.sample(sorted(VALUES), 6)}
    rows = [
        {"row": row} | {name: VALUES[name](draw) for name, share in shares.items() if draw.random() < share}
        for row in range(draw.choice([1, 4, 300]))
    ]
    names = list(dict.fromkeys(name for row in rows for name in row))
    table = save(rows, draw.choice([1, 2, 7]), draw.choice(["out.parquet", "out/"]))
    assert table.column_names == names
    assert table.to_pylist() == [{name: row.get(name) for name in names} for row in rows]


@pytest.mark.parametrize("partitions", [1, 2])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([{"a": 1}, {"b": "x"}], [{"a": 1, "b": None}, {"a": None, "b": "x"}]),
        ([{1: "x"}, {2: None}], [[(1, "x")], [(2, None)]]),
        ([(1, 2), np.array([3, 4])], [[1, 2], [3, 4]]),
        ([np.int32(1), 2**40], [1, 2**40]),
        ([Decimal("0.5"), 3], [Decimal("0.5"), 3]),
        ([Decimal("0.5"), 2**62], [Decimal("0.5"), 2**62]),
        ([[2**62], [Decimal("0.5")]], [[2**62], [Decimal("0.5")]]),
        ([{}, {1: "x"}], [[], [(1, "x")]]),
        ([{"a": [{1: "x"}]}, {"a": [{}]}], [{"a": [[(1, "x")]]}, {"a": [[]]}]),
        ([UUID(int=5), None], [UUID(int=5), None]),
        ([{"a": [UUID(int=5), None]}, None], [{"a": [UUID(int=5), None]}, None]),
        pytest.param(
            [{1: UUID(int=5)}, None],
            [[(1, UUID(int=5))], None],
            marks=pytest.mark.skipif(pa.cpp_version_info.major < 25, reason="A map loses its UUID type"),
        ),
        (
            [None, datetime(2026, 10, 25, 2, fold=1, tzinfo=PARIS)],
            [None, datetime(2026, 10, 25, 1, tzinfo=UTC)],
        ),
    ],
)
def test_types_are_widened(values, expected, partitions, save):
    assert save([{"v": value} for value in values], partitions)["v"].to_pylist() == expected


def test_nan_is_not_null(save):
    nan, null, _ = save([{"v": math.nan}, {"v": None}, {"v": 1}])["v"].to_pylist()
    assert math.isnan(nan)
    assert null is None


@pytest.mark.parametrize("partitions", [1, 2])
@pytest.mark.parametrize(
    "values",
    [
        [1, "1"],
        [True, 2],
        ["a", b"a"],
        [2**53 + 1, 0.5],
        [10**40, 1],
        [Decimal("0.1"), 0.1],
        [NOON.date(), NOON],
        [NOON, NOON.replace(tzinfo=UTC)],
        [time(1, tzinfo=UTC), None],
        [["a"], "a"],
        [{"a": [NOON.date()]}, {"a": [NOON]}],
        [{}, {}],
        [object(), None],
        ["\ud800", None],
    ],
)
def test_values_that_no_type_holds_are_refused(values, partitions, save, tmp_path):
    with pytest.raises(DataError, match=r"""["']v["']"""):
        save([{"v": value} for value in values], partitions)
    assert not list(tmp_path.iterdir())


def test_a_given_schema_is_kept(save):
    tag = pa.dictionary(pa.int32(), pa.string())
    schema = pa.schema(
        {"id": pa.uint8(), "tag": tag, "at": pa.timestamp("ms", "Europe/Paris"), "x": pa.date32()}
    )
    row = {"id": 200, "tag": "a", "at": NOON.replace(tzinfo=UTC)}
    for rows in ([row], []):
        table = save(rows, 2, schema=schema)
        assert table.schema == schema
        assert table.to_pylist() == [row | {"x": None} for row in rows]


@pytest.mark.parametrize(
    ("field", "row"),
    [
        (pa.field("v", pa.int8()), {"v": 300}),
        (pa.field("v", pa.int64()), {"v": 1.5}),
        (pa.field("v", pa.float32()), {"v": 0.1}),
        (pa.field("v", pa.date32()), {"v": NOON}),
        (pa.field("v", pa.timestamp("ms")), {"v": NOON.replace(microsecond=1)}),
        (pa.field("v", pa.struct({"a": pa.int8()})), {"v": {"b": 1}}),
        (pa.field("v", pa.int8(), nullable=False), {}),
        (pa.field("other", pa.int8()), {"v": 1}),
    ],
)
def test_a_row_that_does_not_fit_the_schema_is_refused(field, row, save):
    with pytest.raises(DataError, match='olumn "v"'):
        save([row], schema=pa.schema([field]))


def test_mistakes_are_named(save):
    with pytest.raises(EmptyInput, match="Give a schema"):
        save([])
    with pytest.raises(DataError, match="found a tuple"):
        save([(1, 2)])
    with pytest.raises(DataError, match="must be a string"):
        save([{1: 2}])
    with pytest.raises(UsageError, match="compression cannot be"):
        save([{"a": 1}], compression="xz")


@pytest.mark.parametrize("name", ["out.parquet", "out/"])
def test_a_failure_leaves_the_earlier_output(name, tmp_path, here):
    numbers = Dataset.load([3, 2, 1, 0], 4, environment=here)
    paths = numbers.map(lambda n: {"v": n}).save_as_parquet(f"{tmp_path}/{name}", compression="snappy")
    with pytest.raises(FunctionFailed):
        numbers.map(lambda n: {"v": 6 // n}).save_as_parquet(f"{tmp_path}/{name}", schema={"v": pa.int8()})
    assert sorted(tmp_path.rglob("*.parquet")) == list(map(Path, paths))
    assert pq.read_metadata(paths[0]).row_group(0).column(0).compression == "SNAPPY"
    sort(tmp_path / name, tmp_path / "sorted.parquet", key="v", environment=here)
    assert pq.read_table(tmp_path / "sorted.parquet")["v"].to_pylist() == [0, 1, 2, 3]


def test_saved_parts_have_no_ranges(save, tmp_path):
    save([{"v": 1}], name="out/")
    with pytest.raises(DataError, match="not written by a sort"):
        read_range(f"{tmp_path}/out/", 0, 1)


def test_workers_infer_from_the_rows_that_they_write(tmp_path):
    rows = Dataset.load(range(6), 3).map(lambda _: {os.urandom(8).hex(): 1})
    rows.save_as_parquet(tmp_path / "out.parquet")
    table = pq.read_table(tmp_path / "out.parquet")
    assert [column.null_count for column in table.columns] == [5] * 6


def test_memory_does_not_grow_with_the_rows(tmp_path):
    def row(number):
        memory = 0 if number % 1000 else psutil.Process().memory_info().rss
        return {"text": os.urandom(8).hex() * 125, "memory": memory}

    rows = Dataset.load(range(150_000), 1).map(row).with_options(worker_memory=320)
    rows.save_as_parquet(tmp_path / "out.parquet", schema={"text": pa.string(), "memory": pa.int64()})
    assert (
        max(pq.read_table(tmp_path / "out.parquet", columns=["memory"])["memory"].to_pylist()) < 320 * 2**20
    )
