"""Files whose columns differ, partition folders, keys in structs, and metadata that describes the rows."""

import json
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.errors import DataError
from tests.support.arrow_tables import (
    FLAT_TYPES,
    HERE,
    NESTED_TYPES,
    random_table,
    read_parts,
    same_values,
    sort_here,
    sorted_rows,
)


def put(folder, files, **options):
    for name, table in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(table, pd.DataFrame):
            table.to_parquet(folder / name)
        else:
            pq.write_table(pa.table(table), folder / name, **options)
    return folder


def sorted_file(tmp_path, files, key="k", **options):
    source = put(tmp_path / "in", files)
    output = tmp_path / "out.parquet"
    sort_here(source, output, key=key, **options)
    engine.validate(output, key=key, against=source, environment=HERE, **options)
    return output


@pytest.mark.parametrize("seed", range(12))
def test_files_with_some_of_the_columns_in_any_order_join_by_name(seed, tmp_path):
    rng = random.Random(seed)
    whole = random_table(rng, [pa.int32(), *rng.sample(FLAT_TYPES + NESTED_TYPES, 6)], 60)
    files = {}
    expected = []
    for number in range(4):
        rows = whole.slice(15 * number, 15)
        absent = rng.sample(rows.column_names[:-1], 3) if number else []
        for name in absent:
            rows = rows.set_column(rows.column_names.index(name), name, pa.nulls(15, rows[name].type))
        expected.append(rows)
        stored = rows.drop_columns(absent[:2])
        if absent:
            stored = stored.drop_columns(absent[2]).append_column(absent[2], pa.nulls(15))
        order = rng.sample(stored.column_names, len(stored.column_names)) if number else stored.column_names
        files[f"{number}.parquet"] = stored.select(order)
    source = put(tmp_path / "in", files, row_group_size=4)
    result = sort_here(source, f"{tmp_path}/out/", key="c0", num_mappers=3, num_reducers=2)
    table = pa.concat_tables(expected)
    assert same_values(read_parts(result), table.take(sorted_rows([table["c0"].to_pylist()], [False])))


@pytest.mark.parametrize(
    ("first", "second", "common"),
    [
        (pa.array([1], pa.int8()), pa.array([2**40]), pa.int64()),
        (pa.array([-1], pa.int8()), pa.array([255], pa.uint8()), pa.int16()),
        (pa.array([-1]), pa.array([2**64 - 1], pa.uint64()), pa.decimal128(20, 0)),
        (pa.array([3]), pa.array([0.5]), pa.float64()),
        (pa.array([0.25], pa.float32()), pa.array([0.1]), pa.float64()),
        (pa.array([Decimal("1.25")]), pa.array([Decimal("300.5")]), pa.decimal128(5, 2)),
        (pa.array([1], pa.timestamp("ms", "UTC")), pa.array([1], pa.timestamp("us", "CET")), "UTC"),
        (pa.array([1], pa.duration("s")), pa.array([1], pa.duration("ms")), pa.duration("ms")),
        (pa.array([[1], None, []], pa.list_(pa.int8())), pa.array([[None, 2**40]]), pa.list_(pa.int64())),
        (pa.array([[]]), pa.array([[["a"]]]), pa.list_(pa.list_(pa.string()))),
        (pa.array([None], pa.int32()), pa.array(["a"]), pa.string()),
        (
            pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
            pa.array([[("b", 2**40)], None], pa.map_(pa.string(), pa.int64())),
            pa.map_(pa.string(), pa.int64()),
        ),
    ],
)
def test_types_are_widened_without_loss(first, second, common, tmp_path):
    files = {
        "a.parquet": {"v": first, "k": [0] * len(first)},
        "b.parquet": {"K": [1] * len(second), "V": second},
    }
    values = pq.read_table(sorted_file(tmp_path, files))["v"]
    assert values.type == (pa.timestamp("us", "UTC") if common == "UTC" else common)
    assert values.to_pylist() == first.to_pylist() + second.to_pylist()


def test_members_of_structs_join_by_name(tmp_path):
    files = {
        "a.parquet": {"k": [2, 3], "s": [[{"x": 1, "y": "a"}], None]},
        "b.parquet": {"k": [1], "s": [[{"z": True, "x": 0.5}, None]]},
    }
    assert pq.read_table(sorted_file(tmp_path, files))["s"].to_pylist() == [
        [{"x": 0.5, "y": None, "z": True}, None],
        [{"x": 1.0, "y": "a", "z": None}],
        None,
    ]


def test_int96_joins_other_times_in_any_year(tmp_path):
    far = datetime(9999, 12, 31, 1, 2, 3, 4, UTC)
    put(
        tmp_path / "in", {"a.parquet": {"k": [far]}}, use_deprecated_int96_timestamps=True, store_schema=False
    )
    near = datetime(2027, 1, 1, tzinfo=UTC)
    assert pq.read_table(sorted_file(tmp_path, {"b.parquet": {"k": [near]}}))["k"].to_pylist() == [near, far]


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ([1], ["1"], r'"v" is int64 in .*a\.parquet, but string in .*b\.parquet'),
        ([datetime(2027, 1, 1)], [datetime(2027, 1, 1, tzinfo=UTC)], "no type holds both"),
        ([{"x": 1}], [{"x": "a"}], "no type holds both"),
        ([2**53 + 1], [0.5], r"int64 in .*a\.parquet, and has a value that does not fit"),
        ([datetime(9999, 1, 1)], pa.array([1], pa.timestamp("ns")), "does not fit"),
    ],
)
def test_what_no_type_holds_is_refused(first, second, words, tmp_path):
    with pytest.raises(DataError, match=words):
        sorted_file(tmp_path, {"a.parquet": {"k": [1], "v": first}, "b.parquet": {"k": [1], "v": second}})
    assert not (tmp_path / "out.parquet").exists()


@pytest.mark.parametrize(
    ("folders", "values"),
    [
        (["10", "9", "__HIVE_DEFAULT_PARTITION__"], [9, 10, None]),
        (["01", "10"], ["01", "10"]),
        (["1.10", "1.1"], ["1.1", "1.10"]),
        (["1.5", "-2.0"], [-2.0, 1.5]),
        (["2027-01-02", "2027-01-01"], [date(2027, 1, 1), date(2027, 1, 2)]),
        (["2027-01-02 10%3A00%3A00"], [datetime(2027, 1, 2, 10)]),
        (["true", "false"], [False, True]),
        (["a%2Fb%3Dc", "%C3%A9 x", "NA", ""], ["", "NA", "a/b=c", "é x"]),
    ],
)
def test_folders_are_columns_typed_without_loss(folders, values, tmp_path):
    files = {f"_c={folder}/p.parquet": {"v": [1]} for folder in folders}
    assert pq.read_table(sorted_file(tmp_path, files, key="_c"))["_c"].to_pylist() == values


def test_a_folders_column_can_be_pinned_and_a_stored_one_wins(tmp_path):
    files = {
        "m=01/d=1/p.parquet": {"k": [1]},
        "m=02/d=2/p.parquet": {"k": [2], "d": ["x"]},
        "p.parquet": {"k": [3]},
    }
    table = pq.read_table(sorted_file(tmp_path, files, dtypes={"m": "int8"}))
    assert table.to_pydict() == {"k": [1, 2, 3], "d": ["1", "x", None], "m": [1, 2, None]}


def test_we_read_the_partitions_that_duckdb_writes(tmp_path):
    query = "select * from (values (2, 'a/b', 7), (1, 'é = x', null), (3, null, 8)) t(k, s, n)"
    duckdb.sql(f"copy ({query}) to '{tmp_path}/in' (format parquet, partition_by (s, n))")
    assert pq.read_table(sorted_file(tmp_path, {})).to_pydict() == {
        "k": [1, 2, 3],
        "s": ["é = x", "a/b", None],
        "n": [None, 7, 8],
    }


def test_a_key_can_lie_inside_a_struct(tmp_path):
    rows = [{"tags": ["x"], "at": {"id": 0, "ts": n * 7 % 50}} for n in range(50)]
    source = put(tmp_path / "in", {"a.parquet": {"m": [None, {"tags": [], "at": None}, *rows]}})
    output = f"{tmp_path}/out/"
    result = sort_here(source, output, key="m.at.ts:desc", num_reducers=3)
    found = read_parts(result)["m"].to_pylist()
    assert [row["at"]["ts"] for row in found[:50]] == list(range(49, -1, -1))
    assert found[50:] == [None, {"tags": [], "at": None}]
    assert result.key_readings == ['Key "m.at.ts": int64, descending.']
    group = pq.read_metadata(result.parts[0]).row_group(0)
    assert group.column(group.sorting_columns[0].column_index).path_in_schema == "m.at.ts"
    assert engine.read_range(output, 10, 12).num_rows == 3
    engine.validate(output, key="m.at.ts:desc", against=source, environment=HERE)
    for key, words in (("m.at.t", '"m.at.ts"'), ("m.at", 'such as "m.at.id"'), ("m.tags", "single values")):
        with pytest.raises(DataError, match=words):
            sort_here(source, output, key=key)


@pytest.mark.parametrize(
    "indexes",
    [
        [pd.RangeIndex(100, 103, name="id")],
        [pd.RangeIndex(0, 3, name="k")],
        [pd.RangeIndex(0, 3), pd.RangeIndex(3, 9, 2)],
        [pd.Index([7, 5, 9]), pd.RangeIndex(0, 3)],
    ],
)
def test_each_row_keeps_its_pandas_index(indexes, tmp_path):
    frames = [pd.DataFrame({"k": [30 + n, 10 + n, 20 + n]}, index) for n, index in enumerate(indexes)]
    output = sorted_file(tmp_path, {f"{n}.parquet": frame for n, frame in enumerate(frames)})
    whole = pd.concat(frames)
    pd.testing.assert_frame_equal(pd.read_parquet(output), whole.iloc[whole["k"].argsort()])


def test_a_default_index_adds_no_column(tmp_path):
    frame = pd.DataFrame({"k": [2, 1]})
    output = sorted_file(tmp_path, {"a.parquet": frame, "b.parquet": frame})
    assert pq.read_schema(output).names == ["k"]
    assert list(pd.read_parquet(output).index) == [0, 1, 2, 3]


def test_categories_are_joined_and_stay_ordered_only_if_they_agree(tmp_path):
    def frame(categories):
        return pd.DataFrame({"k": [1], "c": pd.Categorical(categories[:1], categories, ordered=True)})

    many = [f"c{n}" for n in range(126)]
    for second, ordered in ((["low", "mid", "high"], True), (["high", "low", *many], False)):
        output = sorted_file(tmp_path, {"a.parquet": frame(["low", "high"]), "b.parquet": frame(second)})
        column = pd.read_parquet(output)["c"]
        assert list(column) == ["low", second[0]]
        assert column.cat.ordered == ordered
        assert list(column.cat.categories) == (second if ordered else ["low", "high", *many])


def test_a_widened_column_loses_its_old_pandas_dtype_and_sparks_schema(tmp_path):
    narrow = pa.Table.from_pandas(pd.DataFrame({"k": pd.array([1, None], "Int8")}))
    spark = b"org.apache.spark.sql.parquet.row.metadata"
    narrow = narrow.replace_schema_metadata(narrow.schema.metadata | {spark: b"{}", b"owner": b"sales"})
    put(tmp_path / "in", {"a.parquet": narrow})
    output = sorted_file(tmp_path, {"b.parquet": pd.DataFrame({"k": pd.array([2**60 + 1], "Int64")})})
    assert list(pd.read_parquet(output)["k"]) == [1, 2**60 + 1, pd.NA]
    assert spark not in pq.read_metadata(output).metadata
    assert pq.read_schema(output).metadata[b"owner"] == b"sales"


def geo_table(k, kind, **more):
    column = {"encoding": "WKB", "geometry_types": [kind], "bbox": [k, k, k + 1, k + 1], **more}
    geo = {"version": "1.1.0", "primary_column": "g", "columns": {"g": column}}
    return pa.table({"k": [k], "g": [b"wkb"]}, metadata={"geo": json.dumps(geo)})


def test_geoparquet_describes_the_output(tmp_path):
    output = sorted_file(tmp_path, {"a.parquet": geo_table(5, "Point"), "b.parquet": geo_table(1, "Polygon")})
    for metadata in (pq.read_metadata(output).metadata, pq.read_table(output).schema.metadata):
        column = json.loads(metadata[b"geo"])["columns"]["g"]
        assert (column["bbox"], column["geometry_types"]) == ([1, 1, 6, 6], ["Point", "Polygon"])
    part = sort_here(tmp_path / "in", f"{tmp_path}/parts/", key="k", num_reducers=2).parts[0]
    assert "bbox" not in json.loads(pq.read_schema(part).metadata[b"geo"])["columns"]["g"]
    with pytest.raises(DataError, match=r"one crs in .*a\.parquet and another in .*c\.parquet"):
        sorted_file(
            tmp_path, {"c.parquet": geo_table(1, "Point", crs={"id": {"authority": "EPSG", "code": 3857}})}
        )
