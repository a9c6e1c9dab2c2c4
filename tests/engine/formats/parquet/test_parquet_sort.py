"""Parquet to Parquet."""

import json
import math
import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.errors import CheckFailed, DataError, UsageError
from airflow_provider_serverless_sort.engine.formats.parquet import sampling, stored_file
from airflow_provider_serverless_sort.engine.formats.parquet.stored_file import ReadLimits, StoredFile
from airflow_provider_serverless_sort.engine.storage import Access, open_store
from tests.support.arrow_tables import (
    FLAT_TYPES,
    HERE,
    NESTED_TYPES,
    comparable,
    random_table,
    read_parts,
    same_values,
    sort_here,
    sorted_rows,
)

PUBLIC = Path(__file__).parents[5] / "shared" / "inputs" / "public"


def saved(path, table, **options):
    pq.write_table(pa.table(table), path, **options)
    return path


@pytest.mark.parametrize("seed", range(16))
def test_any_table_sorts_as_python_sorts_it(seed, tmp_path):
    rng = random.Random(seed)
    flat = rng.sample(FLAT_TYPES, 5)
    table = random_table(rng, flat + rng.sample(NESTED_TYPES, 2), rng.choice([0, 1, 40, 300, 300]))
    (tmp_path / "in").mkdir()
    cuts = sorted([0, len(table), *(rng.randint(0, len(table)) for _ in range(rng.randrange(3)))])
    for number in range(len(cuts) - 1):
        part = table[cuts[number] : cuts[number + 1]]
        saved(tmp_path / "in" / f"{number}.parquet", part, row_group_size=rng.choice([7, 1000]))
    descending = [rng.random() < 0.5 for _ in range(rng.randint(1, 3))]
    key = [f"c{n}:{'desc' if down else 'asc'}" for n, down in enumerate(descending)]
    unique = {"unique_by": "c0"} if seed % 3 == 0 else {}
    output = f"{tmp_path}/out" + rng.choice(["/", ".parquet"])
    counts = {"num_mappers": rng.randint(1, 5), "num_reducers": rng.randint(1, 4)}

    result = sort_here(
        tmp_path / "in", output, key=key, row_group_size=rng.choice([None, 16]), **unique, **counts
    )

    values = [table.column(n).to_pylist() for n in range(len(descending))]
    rows = sorted_rows(values, descending)
    if unique:
        rows = sorted({comparable(values[0][row]): row for row in reversed(rows)}.values(), key=rows.index)
    original, found = pq.read_table(tmp_path / "in"), read_parts(result)
    assert found.schema.equals(original.schema, check_metadata=True)
    assert same_values(found, original.take(pa.array(rows, pa.int64())))
    assert engine.validate(output, key=key, against=tmp_path / "in", environment=HERE, **unique).rows == len(
        rows
    )


@pytest.mark.parametrize("path", sorted(PUBLIC.glob("*.parquet")), ids=lambda path: path.stem)
def test_public_files_sort_by_each_flat_column_unchanged(path, tmp_path):
    # Milliseconds hold every INT96 date, and microseconds are compared as well.
    def read(file, unit):
        table = pq.ParquetFile(file, coerce_int96_timestamp_unit=unit).read()
        columns = [
            column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column for column in table
        ]
        return pa.table(columns, table.column_names)

    before, output = pq.ParquetFile(path), tmp_path / "out.parquet"
    flat = [field.name for field in before.schema_arrow if not pa.types.is_nested(field.type)]
    for number, name in enumerate(flat):
        down = bool(number % 2)
        sort_here(path, output, key=f"{name}:{'desc' if down else 'asc'}", num_reducers=1 + number % 3)
        rows = sorted_rows([read(path, "ms")[name].to_pylist()], [down])
        assert same_values(read(output, "us"), read(path, "us").take(rows)), name
    after = pq.ParquetFile(output)
    assert after.schema_arrow.equals(before.schema_arrow, check_metadata=True)
    assert after.metadata.metadata == before.metadata.metadata
    assert after.schema.equals(before.schema) or path.stem == "byte_array_decimal"


@pytest.mark.skipif(pa.cpp_version_info.major < 23, reason="PyArrow 22 garbles INT96 times before 1970")
def test_int96_times_keep_their_type_and_their_range(tmp_path):
    years = [9999, 1500, 2024, None, 1]
    times = pa.array(
        [year and pd.Timestamp(year, 1, 2, 3).to_pydatetime() for year in years], pa.timestamp("us")
    )
    source = saved(
        tmp_path / "in.parquet", {"t": times}, use_deprecated_int96_timestamps=True, store_schema=False
    )
    result = sort_here(source, f"{tmp_path}/out/", key="t", segment_ranges=["1600-01-01"])
    parts = [pq.ParquetFile(part, coerce_int96_timestamp_unit="us") for part in result.parts]
    assert {part.schema[0].physical_type for part in parts} == {"INT96"}
    assert [[t and t.year for t in part.read()["t"].to_pylist()] for part in parts] == [
        [1, 1500],
        [2024, 9999, None],
    ]


def test_types_that_pyarrow_does_not_write_back_are_kept(tmp_path):
    source, output = tmp_path / "in.parquet", tmp_path / "out.parquet"
    duckdb.sql(f"""
        COPY (SELECT (7 * i) % 10 AS k, to_days(i::INT) AS span, md5(i::TEXT)::UUID AS id,
                     '{{"a": 1}}'::JSON AS j, (i / 4)::DECIMAL(9, 2) AS d,
                     '10:00:00+00'::TIMETZ AS t, MAP {{i: [i]}} AS m
              FROM range(10) t(i)) TO '{source}' (FIELD_IDS 'auto')""")
    sort_here(source, output, key="k", num_reducers=2)
    schema = "SELECT * EXCLUDE (file_name) FROM parquet_schema('{}')"
    assert duckdb.sql(schema.format(output)).fetchall() == duckdb.sql(schema.format(source)).fetchall()
    rows = "SELECT COLUMNS(*)::TEXT FROM '{}' "
    assert (
        duckdb.sql(rows.format(output)).fetchall()
        == duckdb.sql(rows.format(source) + "ORDER BY k").fetchall()
    )


def test_a_pandas_frame_keeps_its_index_and_its_categories(tmp_path):
    levels = pd.Categorical(["mid", "low", None, "mid"], ["low", "unused", "mid", "high"], ordered=True)
    frame = pd.DataFrame({"k": [3, 1, 2, 0], "level": levels}, index=pd.Index(list("abcd"), name="label"))
    frame.to_parquet(tmp_path / "in.parquet")
    sort_here(tmp_path / "in.parquet", tmp_path / "out.parquet", key="k", num_reducers=2)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), frame.sort_values("k"))


def test_row_groups_have_statistics_and_say_how_they_are_sorted(tmp_path):
    table = {"s": [{"a": 1, "b": 2}] * 6, "u": pa.array([2**63, 1, 5, 2**64 - 1, 7, 7], pa.uint64())}
    source = saved(tmp_path / "in.parquet", table | {"f": [0.0, math.nan, 1.0, 2.0, -0.0, 0.0]})
    sort_here(source, tmp_path / "out.parquet", key=["u:desc", "f"], row_group_size=4)
    metadata = pq.read_metadata(tmp_path / "out.parquet")
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    assert [(g.column(2).statistics.min, g.column(2).statistics.max) for g in groups] == [
        (7, 2**64 - 1),
        (1, 5),
    ]
    by_u, by_f = pq.SortingColumn(2, descending=True), pq.SortingColumn(3)
    assert [group.sorting_columns for group in groups] == [(by_u, by_f), (by_u,)]


@pytest.mark.parametrize(
    ("stored", "asked", "expected"),
    [("snappy", None, "SNAPPY"), ("none", None, "UNCOMPRESSED"), ("lz4", None, "LZ4"),
     ("zstd", "gzip", "GZIP"), ("gzip", "zstd", "ZSTD"), ("zstd", "none", "UNCOMPRESSED"),
     ("zstd", "brotli", "BROTLI")],
)  # fmt: skip
def test_compression_is_the_inputs_unless_given(stored, asked, expected, tmp_path):
    source = saved(tmp_path / "in.parquet", {"k": [2, 1], "v": [0.5, 1.5]}, compression=stored)
    sort_here(source, tmp_path / "out.parquet", key="k", compression=asked)
    group = pq.read_metadata(tmp_path / "out.parquet").row_group(0)
    assert {group.column(n).compression for n in range(2)} == {expected}
    assert pq.read_table(tmp_path / "out.parquet")["v"].to_pylist() == [1.5, 0.5]


@pytest.mark.parametrize("workers", [1, 7])
def test_part_size_sets_the_size_of_files_whatever_the_number_of_workers(workers, tmp_path):
    rng = np.random.default_rng(0)
    source = saved(
        tmp_path / "in.parquet", {"k": rng.integers(0, 10**9, 300_000), "v": rng.integers(0, 9, 300_000)}
    )
    result = sort_here(source, f"{tmp_path}/out/", key="k", part_size=0.1, num_mappers=workers)
    sizes = [Path(part).stat().st_size / 2**20 for part in result.parts]
    assert min(sizes) > 0.07
    assert max(sizes) < 0.125
    assert read_parts(result)["k"].to_pylist() == sorted(pq.read_table(source)["k"].to_pylist())


SHAPES = {
    "random": lambda rng, rows: rng.random(rows),
    "sorted": lambda rng, rows: np.arange(rows),
    "sorted-within-groups": lambda rng, rows: np.sort(rng.random(rows).reshape(-1, 2000)).ravel(),
    "one-heavy-key": lambda rng, rows: rng.random(rows) * (rng.random(rows) < 0.1),
    "drifting": lambda rng, rows: rng.random(rows) ** np.linspace(0.2, 5, rows) ** 2,
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("group_rows", [2000, 200_000])
def test_parts_are_even_however_the_keys_lie(shape, group_rows, tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "_PROBED_ROWS", 1)
    monkeypatch.setattr(sampling, "_TASK_ROWS", 90_000)
    keys = SHAPES[shape](np.random.default_rng(0), 200_000)
    source = saved(tmp_path / "in.parquet", {"k": keys}, row_group_size=group_rows)
    result = sort_here(source, f"{tmp_path}/out/", key="k", num_mappers=3, num_reducers=8)
    assert max(pq.read_metadata(part).num_rows for part in result.parts) < 1.3 * 200_000 / 8


def test_segment_ranges_take_values_between_and_beyond_those_of_the_type(tmp_path):
    table = {"k": pa.array([5, 1, 3, None, 2, 3], pa.uint8()), "s": list("abcdea")}
    source = saved(tmp_path / "in.parquet", table)
    ranges = [1000, [3, "b"], "1.5", -4]
    result = sort_here(source, f"{tmp_path}/out/", key=["k:desc", "s"], segment_ranges=ranges)
    assert [pq.read_table(part)["k"].to_pylist() for part in result.parts] == [
        [],
        [5, 3],
        [3, 2],
        [1],
        [None],
    ]


def test_files_may_differ_in_nullability_and_in_how_arrow_held_them(tmp_path):
    strict = pa.schema([pa.field("k", pa.int64(), nullable=False), ("s", pa.large_string())])
    saved(tmp_path / "a.parquet", pa.table({"k": [2], "s": [None]}, strict))
    other = pa.schema([("k", pa.int64()), pa.field("s", pa.string(), nullable=False)])
    saved(tmp_path / "b.parquet", pa.table({"k": [None, 1], "s": ["x", "y"]}, other))
    result = sort_here(f"{tmp_path}/*.parquet", f"{tmp_path}/out/", key="k")
    assert read_parts(result).to_pydict() == {"k": [1, 2, None], "s": ["y", None, "x"]}


@pytest.mark.parametrize(
    ("output", "options", "words"),
    [
        ("out.txt", {"output_format": "lines"}, "Cannot convert parquet to lines"),
        ("out.parquet", {"key": "nested"}, "single values"),
        ("out.parquet", {"key": "kk"}, 'Its columns are "k", "nested"'),
        ("out.parquet", {"compression": "bz2"}, "use zstd, snappy"),
        ("out.parquet", {"dtypes": {"k": "text"}}, "cannot change a Parquet type"),
        ("out/", {"segment_ranges": ["soon"]}, "cannot bound the key"),
    ],
)
def test_what_cannot_be_done_is_refused(output, options, words, tmp_path):
    source = saved(tmp_path / "in.parquet", {"k": [1], "nested": [[1]]})
    with pytest.raises((UsageError, DataError), match=words):
        sort_here(source, f"{tmp_path}/{output}", **{"key": "k", **options})
    assert [path.name for path in tmp_path.iterdir()] == ["in.parquet"]


def test_damage_anywhere_in_a_file_is_reported_by_name_or_changes_nothing(tmp_path):
    table = {"k": np.arange(300)[::-1], "s": [f"row {n}" for n in range(300)]}
    data = saved(tmp_path / "in.parquet", table, write_page_checksum=True, store_schema=False).read_bytes()
    rng, refused = random.Random(0), 0
    for at in [*(rng.randrange(len(data)) for _ in range(10)), *range(len(data) - 400, len(data), 9)]:
        (tmp_path / "in.parquet").write_bytes(data[:at] + b"\xff" * 4 + data[at + 4 :])
        try:
            result = sort_here(tmp_path / "in.parquet", tmp_path / "out.parquet", key=0)
        except DataError as error:
            refused += "in.parquet" in str(error)
        else:
            assert read_parts(result).column(0).to_pylist() == list(range(300))
    assert refused > 20


def test_validate_finds_disorder_a_changed_value_and_a_changed_type(tmp_path):
    source = saved(tmp_path / "in.parquet", {"k": [2, 1, 3], "v": [0.0, 1.0, 2.0]})
    with pytest.raises(CheckFailed, match=r"in\.parquet, row 2: .*out of order"):
        engine.validate(source, key="k", environment=HERE)
    changed = saved(tmp_path / "value.parquet", {"k": [1, 2, 3], "v": [1.0, -0.0, 2.0]})
    with pytest.raises(CheckFailed, match="does not hold the records"):
        engine.validate(changed, key="k", against=source, environment=HERE)
    retyped = saved(tmp_path / "type.parquet", {"k": pa.array([1, 2, 3], pa.uint64()), "v": [1.0, 0.0, 2.0]})
    with pytest.raises(CheckFailed, match='"k" is uint64, not int64'):
        engine.validate(retyped, key="k", against=source, environment=HERE)


@pytest.mark.parametrize("kind", [kind for kind in FLAT_TYPES if kind != pa.null()], ids=str)
def test_read_range_agrees_with_a_filter(kind, tmp_path):
    rng = random.Random(str(kind))
    table, down = random_table(rng, [kind], 120), rng.random() < 0.5
    source, key = saved(tmp_path / "in.parquet", table), "c0:desc" if down else "c0"
    sort_here(source, f"{tmp_path}/out/", key=key, num_reducers=3, row_group_size=7)
    values = table["c0"].to_pylist()
    rows = [row for row in sorted_rows([values], [down]) if comparable(values[row]) is not None]
    for _ in range(4):
        low, high = (rng.choice([None, *(values[row] for row in rng.sample(rows, 4))]) for _ in range(2))
        wanted = [
            r for r in rows if (low is None or low <= values[r]) and (high is None or values[r] <= high)
        ]
        found = engine.read_range(tmp_path / "out", low, high)
        assert (found["row"].to_pylist(), found.schema) == (wanted, table.schema), (low, high)


def test_read_range_opens_only_the_row_groups_that_hold_the_range(tmp_path, monkeypatch):
    days = pa.array([*range(1000), *[None] * 300], pa.int32()).cast(pa.date32())
    source = saved(tmp_path / "in.parquet", {"day": days})
    sort_here(source, f"{tmp_path}/out/", key="day", segment_ranges=["1971-05-16"], row_group_size=100)
    parts = json.loads((tmp_path / "out" / "_manifest.json").read_text())["parts"]
    assert [(part["first_key"], part["last_key"]) for part in parts] == [
        ("1970-01-01", "1971-05-15"),
        ("1971-05-16", None),
    ]
    read, table = [], StoredFile.table
    monkeypatch.setattr(StoredFile, "table", lambda file, group: read.append(group) or table(file, group))
    assert len(engine.read_range(tmp_path / "out", "1972-07-28T12:00", None)) == 60
    assert read == [4]


def test_a_large_row_group_is_read_through_small_buffers(tmp_path):
    source = str(
        saved(
            tmp_path / "in.parquet", {"k": np.random.default_rng(0).random(3_000_000)}, row_group_size=10**7
        )
    )
    store = open_store(source, Access())
    before = pa.total_allocated_bytes()
    held = [
        pa.total_allocated_bytes() - before
        for _ in StoredFile(store, store.stat(source)).batches(0, ReadLimits(2**26, 2**20))
    ]
    assert max(held) < 6 * 2**20


def test_workers_sort_files_on_a_store_into_one_file_and_into_parts(minio, tmp_path):
    folder, rng = minio.new_folder(), np.random.default_rng(0)
    store, environment = open_store(folder, minio.access), engine.Environment(minio.access, minio.access)
    tables = [pa.table({"k": rng.integers(0, 10**5, 400_000), "v": rng.random(400_000)}) for _ in range(3)]
    for number, table in enumerate(tables):
        data = saved(tmp_path / "in.parquet", table, row_group_size=150_000).read_bytes()
        store.write(f"{folder}in/{number}.parquet", data)
    expected = pa.concat_tables(tables).sort_by("k")
    engine.sort(f"{folder}in/", f"{folder}out.parquet", key="k", num_mappers=2, environment=environment)
    assert pq.read_table(pa.BufferReader(store.read(f"{folder}out.parquet"))).equals(expected)
    here = replace(environment, in_process=True)
    engine.sort(f"{folder}out.parquet", f"{folder}parts/", key="k", num_reducers=3, environment=here)
    found = engine.read_range(f"{folder}parts/", 33_000, 34_000, environment=here)
    assert (
        found.to_pylist()
        == expected.filter((pc.field("k") >= 33_000) & (pc.field("k") <= 34_000)).to_pylist()
    )


def test_text_sorts_import_no_pyarrow_and_parquet_sorts_no_pandas(tmp_path):
    (tmp_path / "in.csv").write_text(
        "k,t,x,id\nb,2024-05-01 10:00,0.30000000000000004,12345678901234567890\na,,1,1\n"
    )
    script = """if True:
        import sys
        from airflow_provider_serverless_sort.engine import sort
        sort("in.csv", "out.csv", key="k")
        assert "pyarrow" not in sys.modules
        sort("in.csv", "out/", key="t", output_format="parquet")
        sort("out/", "again/", key=["id", "k"])
        assert "pandas" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize("tasks", [{}, {"num_mappers": 7, "num_reducers": 2}])
def test_tiny_row_groups_are_read_together(tasks, tmp_path, monkeypatch):
    table = random_table(random.Random(2), [pa.int32(), pa.string(), pa.list_(pa.int8())], 3000)
    with pq.ParquetWriter(tmp_path / "in.parquet", table.schema) as writer:
        writer.write_table(table[:1000], row_group_size=3)
        writer.write_table(table[:0])
        writer.write_table(table[1000:], row_group_size=7)
    opened = []
    open_file = stored_file.open_with_metadata
    monkeypatch.setattr(
        stored_file,
        "open_with_metadata",
        lambda *given, **named: opened.append(1) or open_file(*given, **named),
    )
    result = sort_here(tmp_path / "in.parquet", f"{tmp_path}/out/", key="c0", **tasks)
    assert same_values(read_parts(result), table.take(sorted_rows([table["c0"].to_pylist()], [False])))
    assert len(opened) < 60
