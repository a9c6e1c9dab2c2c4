import csv
import gzip
import json
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_serverless_sort import engine

HERE = engine.Environment(in_process=True)
WORDS = ["a", "B", "b c", " x", "é/=", 'q"q', "1,2", "l\nl", "t\tt", "😀", "'s", "#h", "r\r\nr", ""]
MOMENT = datetime(2027, 1, 1, tzinfo=UTC)
FLAT = {
    "id": (pa.int64(), None),
    "k": (pa.int64(), lambda rng: rng.randrange(-20, 20)),
    "word": (pa.string(), lambda rng: rng.choice(WORDS)),
    "x": (pa.float64(), lambda rng: rng.choice([rng.random(), 1e300, 2.0, -1e-7])),
    "flag": (pa.bool_(), lambda rng: rng.random() < 0.5),
    "day": (pa.date32(), lambda rng: date(2027, 1, rng.randrange(1, 4))),
    "ts": (pa.timestamp("us", "UTC"), lambda rng: MOMENT + timedelta(seconds=rng.randrange(10**6) / 4)),
}


def flat_rows(rng, count):
    """The first row has every value, and the second has nulls, which shows how a CSV file spells those."""
    rows = []
    for number in range(count):
        null_share = {0: 0, 1: 1}.get(number, 0.1)
        makers = ((name, make) for name, (_, make) in FLAT.items() if make)
        rows.append(
            {"id": number} | {n: None if rng.random() < null_share else make(rng) for n, make in makers}
        )
    rows[0]["word"] = "first"
    return rows


def write_flat(rng, rows, names, path):
    table = pa.Table.from_pylist(rows, pa.schema([(name, FLAT[name][0]) for name in names]))
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=rng.choice([7, 1000]))
        return path
    if path.suffix == ".csv":
        pl.from_arrow(table).write_csv(path, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ")
    else:
        lines = (json.dumps(row, default=lambda value: value.isoformat()) for row in table.to_pylist())
        path.write_text("".join(f"{line}\n" for line in lines))
    if rng.random() < 0.7:
        return path
    packed = path.with_name(f"{path.name}.gz")
    packed.write_bytes(gzip.compress(path.read_bytes()))
    return packed


def read_with_duckdb(db, parts, output_format, names):
    types = db.from_arrow(pa.schema([(name, FLAT[name][0]) for name in names]).empty_table())
    columns = dict(zip(names, map(str, types.types), strict=True))
    scans = {
        "parquet": "read_parquet($path, hive_partitioning=true)",
        "csv": f"read_csv($path, columns={columns}, header=true, auto_detect=false, hive_partitioning=false,"
        " allow_quoted_nulls=false)",
        "jsonl": f"read_json($path, columns={columns}, hive_partitioning=false)",
    }
    selected = ", ".join(f"{name}::{kind} as {name}" for name, kind in columns.items())
    query = f"select {selected} from {scans[output_format]}"
    return [pa.table(db.sql(query, params={"path": part})).to_pylist() for part in parts]


def check_conversions_agree_with_duckdb(seed, folder, environment=HERE):
    rng = random.Random(seed)
    db = duckdb.connect(config={"threads": 1})
    db.execute("set timezone = 'UTC'")
    formats = rng.sample(["csv", "jsonl", "parquet"], rng.choice([1, 1, 2, 3]))
    inputs, everything = [], []
    for number in range(rng.randrange(1, 4)):
        rows = flat_rows(rng, rng.choice([2, 30, 400]))
        names = list(FLAT)
        if number and rng.random() < 0.5:
            names = ["id", *rng.sample(names[1:], len(names) - 2)]
        rows = [{name: row[name] for name in names} | {"id": len(everything) + row["id"]} for row in rows]
        inputs.append(write_flat(rng, rows, names, folder / f"in{number}.{rng.choice(formats)}"))
        everything += rows
    schema = pa.schema([(name, kind) for name, (kind, _) in FLAT.items()])
    db.register("everything", pa.Table.from_pylist(everything, schema))

    output_format = rng.choice(["csv", "jsonl", "parquet"])
    # An empty string is missing in a key of text that stays as it is spelled, and DuckDB has no such order.
    keys = rng.sample([name for name in FLAT if name != "word" or output_format == "parquet"], 2)
    modifiers = [rng.choice(["", ":desc", ":nulls_first", ":desc:nulls_first"]) for _ in keys]
    names = list(dict.fromkeys(["id", *keys, *rng.sample(list(FLAT), 4)]))
    options = {"key": [key + modifier for key, modifier in zip(keys, modifiers, strict=True)]}
    options |= {"columns": names, "output_format": output_format, "environment": environment}
    order = ", ".join(
        f"{key} {'desc' if 'desc' in one else 'asc'} nulls {'first' if 'first' in one else 'last'}"
        for key, one in zip(keys, modifiers, strict=True)
    )
    query = f"select {', '.join(names)} from everything"
    if rng.random() < 0.3:
        options["schema"] = schema
    choice = rng.choice(["plain", "unique", "limit", "partitions"])
    if choice == "unique" and all(keys[0] in row for row in everything):
        options["unique_by"] = keys[0]
        query += f" qualify row_number() over (partition by {keys[0]} order by {order}, id) = 1"
    query += f" order by {order}, id"
    if choice == "limit":
        options["limit"] = rng.randrange(1, 50)
        query += f" limit {options['limit']}"
    if choice == "partitions":
        options["partition_by"] = rng.choice(["day(ts)", *sorted({"flag", "day"} & set(names))])
        if "(" in options["partition_by"]:
            options["columns"] = names = list(dict.fromkeys([*names, "ts"]))
            query = f"select {', '.join(names)} from everything order by {order}, id"
    expected = pa.table(db.sql(query)).to_pylist()

    is_folder = choice == "partitions" or rng.random() < 0.5
    output = f"{folder}/out/" if is_folder else f"{folder}/out.{output_format}"
    tasks = {"num_mappers": rng.choice([1, 2, 7]), "num_reducers": rng.choice([1, 3])}
    result = engine.sort(inputs, output, **options, **tasks)
    parts = read_with_duckdb(db, result.parts, output_format, names)
    if choice == "partitions":
        ranks = {row["id"]: rank for rank, row in enumerate(expected)}
        assert all(part == sorted(part, key=lambda row: ranks[row["id"]]) for part in parts)
        parts = [sorted((row for part in parts for row in part), key=lambda row: ranks[row["id"]])]
    assert [row for part in parts for row in part] == expected
    assert engine.validate(output, against=inputs, **options, **tasks).rows == len(expected)


@pytest.mark.parametrize("seed", range(30))
def test_conversions_agree_with_duckdb(seed, tmp_path):
    check_conversions_agree_with_duckdb(seed, tmp_path)


def test_the_same_on_lithops(tmp_path):
    check_conversions_agree_with_duckdb(101, tmp_path, engine.Environment())


SCALARS = [
    *((kind, make) for kind, make in FLAT.values() if make),
    (pa.string(), lambda rng: rng.choice(["NA", "007", "null", "\x01\x7f", "C:\\Users", "2027-01-01"])),
    (pa.uint64(), lambda rng: rng.choice([0, 2**64 - 1])),
    (pa.int8(), lambda rng: rng.choice([-128, 127])),
    (pa.float64(), lambda rng: rng.choice([float("nan"), float("inf"), -float("inf"), -0.0, 5e-324, 1e15])),
    (pa.float32(), lambda rng: rng.choice([rng.random(), 3e38, 16777216.0])),
    (pa.decimal128(38, 10), lambda rng: Decimal(f"{rng.choice([0, -1, 10**38 - 1, -(10**10)])}e-10")),
    (pa.decimal128(5, 0), lambda rng: Decimal(rng.randrange(-99999, 99999))),
    (pa.binary(), lambda rng: rng.randbytes(rng.randrange(4))),
    (pa.binary(3), lambda rng: rng.randbytes(3)),
    (pa.timestamp("ns", "UTC"), lambda rng: rng.randrange(-(2**62), 2**62) // 10 ** rng.randrange(10)),
    (pa.timestamp("ms"), lambda rng: rng.choice([datetime(1, 1, 1), datetime(9999, 12, 31, 1, 2, 3, 4000)])),
    (pa.time64("us"), lambda rng: time(rng.randrange(24), 0, 0, rng.choice([0, 1, 1000]))),
    (pa.duration("us"), lambda rng: rng.randrange(-(10**9), 10**9)),
]


def random_type(rng, depth=0):
    """Returns an Arrow type, and a function that makes its values."""
    shape = rng.choice(["scalar"] * 4 + ["list", "struct", "map"]) if depth < 3 else "scalar"
    if shape == "scalar":
        kind, make = rng.choice(SCALARS)
    elif shape == "struct":
        members = {name: random_type(rng, depth + 1) for name in rng.sample(["a", "b.c", 'é"'], 2)}
        kind = pa.struct([(name, own) for name, (own, _) in members.items()])

        def make(rng):
            return {name: make_member(rng) for name, (_, make_member) in members.items()}
    else:
        item, make_item = random_type(rng, depth + 1)
        kind = pa.list_(item) if shape == "list" else pa.map_(pa.string(), item)

        def make(rng):
            keys = rng.sample(WORDS, rng.randrange(3))
            return [make_item(rng) if shape == "list" else (key, make_item(rng)) for key in keys]

    return kind, lambda rng: None if rng.random() < 0.2 else make(rng)


def check_parquet_survives_text(seed, folder):
    rng = random.Random(seed)
    count = rng.choice([1, 20, 300])
    columns = {"id": pa.array(range(count))}
    for number in range(rng.randrange(1, 6)):
        kind, make = random_type(rng)
        columns[f"c{number}"] = pa.array([make(rng) for _ in range(count)], kind)
    original = folder / "in.parquet"
    pq.write_table(pa.table(columns), original)
    options = {"key": "id", "environment": HERE, "num_mappers": rng.choice([1, 3])}
    for name in ("out.csv", "out.tsv.gz", "out.jsonl"):
        engine.sort(original, folder / name, **options)
        engine.sort(folder / name, folder / "back.parquet", schema=str(original), escape="none", **options)
        engine.validate(folder / "back.parquet", against=original, **options)
    with open(folder / "out.csv", newline="") as file:
        assert len(list(csv.reader(file, strict=True))) == count + 1
    assert len([json.loads(line) for line in (folder / "out.jsonl").read_bytes().splitlines()]) == count


@pytest.mark.parametrize("seed", range(20, 40))
def test_parquet_survives_text(seed, tmp_path):
    check_parquet_survives_text(seed, tmp_path)


JSON_SCALARS = [
    lambda rng: rng.choice([True, False]),
    lambda rng: rng.randrange(-(10 ** rng.choice([2, 18, 30, 50])), 100),
    lambda rng: rng.choice([rng.random(), 1e300, float("inf"), 3]),
    lambda rng: rng.choice([*WORDS, "\\", "\0", "007", "2027-01-01T10:00:00+02:00"]),
    lambda rng: rng.choice(["2027-01-01T10:00:00Z", "1999-12-31T23:59:59.123456789Z"]),
]


def random_json(rng, depth=0):
    """Returns a function that makes values, which are mostly of one shape."""
    shape = rng.choice(["scalar"] * 3 + ["list", "object", "mixed"]) if depth < 4 else "scalar"
    scalar = rng.choice(JSON_SCALARS)
    inner = {name: random_json(rng, depth + 1) for name in ("a", "é\n") if shape != "scalar"}

    def make(rng):
        if rng.random() < 0.1:
            return None
        if shape == "list":
            return [inner["a"](rng) for _ in range(rng.randrange(3))]
        if shape == "object":
            return {name: member(rng) for name, member in inner.items() if rng.random() < 0.7}
        return rng.choice(list(inner.values()))(rng) if shape == "mixed" else scalar(rng)

    return make


def without_nulls(value):
    """Parquet cannot tell an absent member from a null one."""
    if isinstance(value, dict):
        return {name: without_nulls(member) for name, member in value.items() if member is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


def check_json_survives_parquet(seed, folder):
    rng = random.Random(seed)
    makers = {f"c{number}": random_json(rng) for number in range(4)}
    records = [
        {"id": number}
        | {name: make(rng) for name, make in makers.items() if not number or rng.random() < 0.8}
        for number in range(rng.choice([1, 10, 200]))
    ]
    spacing = rng.choice([(",", ":"), (" , ", " : ")])
    lines = [json.dumps(one, separators=spacing, ensure_ascii=rng.random() < 0.5) for one in records]
    (folder / "in.jsonl").write_text("\n".join(lines))
    options = {"key": "id", "environment": HERE, "num_mappers": rng.choice([1, 4])}

    def read(name):
        return [json.loads(line) for line in (folder / name).read_bytes().splitlines()]

    engine.sort(folder / "in.jsonl", folder / "out.parquet", **options)
    engine.sort(folder / "out.parquet", folder / "back.jsonl", **options)
    assert without_nulls(read("back.jsonl")) == without_nulls(records)
    engine.sort(folder / "in.jsonl", folder / "same.jsonl", columns=[*makers, "id"], **options)
    assert read("same.jsonl") == records


@pytest.mark.parametrize("seed", range(25))
def test_json_survives_parquet(seed, tmp_path):
    check_json_survives_parquet(seed, tmp_path)
