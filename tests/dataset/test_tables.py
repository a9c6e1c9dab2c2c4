"""`load_table` gives the rows that were written, however the files are cut."""

import csv
import gzip
import json
import random
from datetime import date, time
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_serverless_sort.engine import Dataset
from airflow_provider_serverless_sort.engine.errors import DataError, EmptyInput, UsageError

#: The second has lines that pass for records, so a reader that starts inside it guesses wrongly.
TEXTS = ["plain", "x\n" + "1,y,2.5,2027-01-01\n" * 40, 'say "é", twice', "007"]


@pytest.fixture
def load(here):
    def loaded(path, partitions=None, **options):
        return Dataset.load_table(path, partitions, environment=here, **options).collect()

    return loaded


def random_rows(draw, names):
    def row():
        values = {
            "id": draw.randrange(-(10**12), 10**12),
            "text": draw.choice(TEXTS),
            "share": draw.choice([None, draw.randrange(1000) + 0.5]),
            "day": date(2027, 1, draw.randint(1, 28)),
        }
        return {name: values[name] for name in names}

    return [row() | {"text": "first"}, *(row() for _ in range(draw.choice([2, 150])))]


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=40)
        return
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt", newline="") as file:
        if ".csv" in path.suffixes:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        else:
            file.writelines(json.dumps(row, default=str) + "\n" for row in rows)


@pytest.mark.parametrize("seed", range(24))
def test_random_files_in_hive_folders(seed, load, tmp_path):
    draw = random.Random(seed)
    extensions = draw.sample(["csv", "csv.gz", "jsonl", "parquet"], draw.choice([1, 1, 4]))
    expected = []
    for shop in range(draw.randint(1, 4)):
        rows = random_rows(draw, ["id", "text", *draw.sample(["share", "day"], draw.choice([1, 2, 2]))])
        write(tmp_path / f"shop={shop}/rows.{draw.choice(extensions)}", rows)
        expected += [row | {"shop": shop} for row in rows]
    names = {name for row in expected for name in row}
    loaded = load(tmp_path, draw.choice([None, 2, 23]))
    assert loaded == [{name: row.get(name) for name in names} for row in expected]


def test_reading_options(load, tmp_path):
    path = tmp_path / "in.txt"
    path.write_text("1;2,5;é;7\n2;-;b;8\n", "cp1252")
    options = {"delimiter": ";", "decimal": ",", "encoding": "cp1252", "null_values": "-"}
    rows = load(path, names=[*"abcd"], columns=[*"cba"], dtypes={"a": "text"}, **options)
    assert [list(row.items()) for row in rows] == [
        [("c", "é"), ("b", 2.5), ("a", "1")],
        [("c", "b"), ("b", None), ("a", "2")],
    ]


def test_nested_and_mixed_values(load, tmp_path):
    rows = [{"user": {"tags": ["a"], "any": value}} for value in (1.5, "1", [True], {"a": None}, None)]
    write(tmp_path / "in.log", rows)
    assert load(tmp_path / "in.log") == rows


def test_objects_with_no_members_are_rows(load, tmp_path):
    write(tmp_path / "in.jsonl", [{}, {}])
    assert load(tmp_path / "in.jsonl") == [{}, {}]


def test_a_doubtful_header_is_asked_about(load, tmp_path):
    (tmp_path / "in.csv").write_text("name,city\nAda,Paris\n")
    with pytest.raises(DataError, match=r"is a header\. Use header=True"):
        load(tmp_path / "in.csv")
    assert load(tmp_path / "in.csv", header=True) == [{"name": "Ada", "city": "Paris"}]


def test_what_was_saved_is_loaded(tmp_path):
    rows = [{"id": UUID(int=n), "price": Decimal(n) / 4, "map": {n: [n]}} for n in range(50)]
    Dataset.load(rows, 3).save_as_parquet(f"{tmp_path}/out/")
    write(tmp_path / "names.csv", [{"n": n, "name": f"name {n}"} for n in range(0, 50, 7)])
    saved = Dataset.load_table(f"{tmp_path}/out/", 4).key_by(lambda row: row["id"].int)
    names = Dataset.load_table(tmp_path / "names.csv", 2).map(lambda row: (row["n"], row["name"]))
    assert dict(saved.join(names).collect()) == {n: (rows[n], f"name {n}") for n in range(0, 50, 7)}


@pytest.mark.parametrize("partitions", [1, 7])
def test_bad_records_are_located_or_set_aside(partitions, load, tmp_path):
    path = tmp_path / "in.csv"
    bad = {40: "40,x", 41: "41,1,2", 99: "99,300"}
    path.write_text("id,qty\n" + "".join(bad.get(n, f"{n},1") + "\n" for n in range(100)))
    schema = pa.schema({"id": pa.int64(), "qty": pa.int8()})
    with pytest.raises(DataError, match=r"in.csv, line 4[23]"):
        load(path, partitions, schema=schema)
    rejects = tmp_path / "rejects.jsonl"
    rows = load(path, partitions, schema=schema, rejects_path=rejects)
    assert rows == [{"id": n, "qty": 1} for n in range(100) if n not in bad]
    assert [json.loads(line)["text"] for line in rejects.read_text().splitlines()] == list(bad.values())
    with pytest.raises(DataError, match="max_rejects"):
        load(path, partitions, schema=schema, rejects_path=rejects, max_rejects=2)
    with pytest.raises(UsageError, match="also an input"):
        load(path, rejects_path=path)


@pytest.mark.parametrize("in_process", [True, False])
def test_a_later_file_that_is_compressed_without_saying_so(in_process, here, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"k": 1}\n')
    (tmp_path / "b.jsonl").write_bytes(gzip.compress(b'{"k": 2}\n'))
    table = Dataset.load_table(tmp_path, environment=here if in_process else None)
    assert table.collect() == [{"k": 1}, {"k": 2}]


def test_late_rows_that_end_in_a_lone_cr(load, tmp_path):
    (tmp_path / "in.csv").write_bytes(b"k,v\n" + b"1,2\n" * 50_000 + b"3,4\r5,6\r")
    assert load(tmp_path / "in.csv", 3)[49_999:] == [{"k": 1, "v": 2}, {"k": 3, "v": 4}, {"k": 5, "v": 6}]


@pytest.mark.parametrize("name", ["empty.csv", "header.csv", "empty.jsonl", "none.parquet"])
def test_files_with_no_rows(name, load, tmp_path):
    (tmp_path / "empty.csv").touch()
    (tmp_path / "empty.jsonl").touch()
    (tmp_path / "header.csv").write_text("id,name\n")
    pq.write_table(pa.schema({"id": pa.int8()}).empty_table(), tmp_path / "none.parquet")
    assert load(tmp_path / name, 3, header=True) == []


def test_mistakes_are_named(load, tmp_path):
    with pytest.raises(EmptyInput):
        load(tmp_path)
    with pytest.raises(UsageError, match="no option key"):
        Dataset.load_table(tmp_path, key="id")
    with pytest.raises(UsageError, match="load_text_file"):
        Dataset.load_table(tmp_path, format="lines")


@pytest.mark.parametrize(
    ("nest", "kind"),
    [
        (lambda value: value, pa.time64("ns")),
        (lambda value: [{"at": value}], pa.list_(pa.struct({"at": pa.time64("ns")}))),
        (lambda value: {1: value}, pa.map_(pa.int8(), pa.time64("ns"))),
    ],
)
def test_a_time_of_day_never_loses_its_nanoseconds(nest, kind, load, tmp_path):
    path = tmp_path / "in.parquet"
    pq.write_table(pa.table({"v": pa.array([nest(2000), None], kind)}), path)
    assert load(path) == [{"v": nest(time(microsecond=2))}, {"v": None}]
    pq.write_table(pa.table({"v": pa.array([nest(2001), None], kind)}), path)
    with pytest.raises(DataError, match='"v" has a time of day with nanoseconds'):
        load(path)


@pytest.mark.parametrize("partitions", [1, 2, 7, 30])
def test_a_partition_may_start_with_a_bad_record(partitions, load, tmp_path):
    path = tmp_path / "in.csv"
    path.write_text("id,qty\n" + "".join(f"{n},{1 if n % 3 else 'x'}\n" for n in range(30)))
    rows = load(path, partitions, dtypes={"qty": "int8"}, rejects_path=tmp_path / "r.jsonl")
    assert [row["id"] for row in rows] == [n for n in range(30) if n % 3]


def test_one_tables_rejects_replace_neither_another_nor_its_rejects(here, tmp_path):
    def table(name, rejects):
        (tmp_path / name).write_text('{"k": 1}\n')
        return Dataset.load_table(tmp_path / name, environment=here, rejects_path=tmp_path / rejects)

    with pytest.raises(UsageError, match="also an input"):
        table("a.jsonl", "b.jsonl").union(table("b.jsonl", "r.jsonl")).count()
    with pytest.raises(UsageError, match="its own rejects_path"):
        table("a.jsonl", "r.jsonl").union(table("b.jsonl", "r.jsonl")).count()
