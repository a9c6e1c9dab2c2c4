import json
import os
from datetime import date
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.errors import CheckFailed, DataError, UsageError

HERE = engine.Environment(in_process=True)
SCHEMA = pa.schema(
    [pa.field("k", pa.int32(), nullable=False), ("v", pa.int8()), ("s", pa.struct({"a": "bool"}))]
)


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def convert(files, output, key="k", **options):
    """Writes the files that have text, sorts all, and validates the result."""
    for name, text in files.items():
        os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
        if text is not None:
            Path(name).write_text(text)
    result = engine.sort(list(files), output, key=key, environment=HERE, **options)
    engine.validate(output, against=list(files), key=key, environment=HERE, **options)
    return result


def rows(path):
    return [tuple(row.values()) for row in pq.read_table(path).to_pylist()]


def test_changes_take_the_types_of_a_snapshot():
    snapshot = {
        "k": pa.array([1, 2], pa.int32()),
        "zip": ["94110", "10001"],
        "n": pa.array([1, 2], pa.int8()),
    }
    pq.write_table(pa.table(snapshot), "old.parquet")
    convert({"new.csv": "K,zip,n,note\n2,12345,300,x\n", "old.parquet": None}, "out.parquet", unique_by="k")
    assert pq.read_schema("out.parquet").types == [pa.int32(), pa.string(), pa.int64(), pa.string()]
    assert rows("out.parquet") == [(1, "94110", 1, None), (2, "12345", 300, "x")]


def test_differing_headers_share_types_and_need_a_reason_to_be_joined():
    files = {"a.csv": "k,zip\n2,94110\n", "b.csv": "zip;k;p\n02134;1;19.90\n"}
    with pytest.raises(DataError, match="give schema, columns or a Parquet output"):
        convert(files, "out.csv")
    convert(files, "out.parquet")
    assert rows("out.parquet") == [(1, "02134", 19.9), (2, "94110", None)]
    convert(files, "out.tsv", columns=["p", "k"])
    assert Path("out.tsv").read_text() == "p\tk\n19.90\t1\n\t2\n"


def test_a_delimiter_that_the_file_has_keeps_its_bytes():
    convert({"a.csv": '"k";v\r\n2;"b"\r\n1;a\r\n'}, "out.csv", output_delimiter=";")
    assert Path("out.csv").read_bytes() == b'"k";v\r\n1;a\r\n2;"b"\r\n'


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "k,v\n1,2\n2,300\n", 'a.csv, line 3: "300" in column "v" does not fit the type "int8"'),
        ("a.csv", "k,v\n1,2\n,3\n", 'a.csv, line 3: column "k" is absent or has a null'),
        ("a.csv", "k,s\n1,\n2,{a}\n", 'a.csv, line 3: "{a}" in column "s" does not fit'),
        ("a.csv", "k,w\n1,2\n", 'a.csv has the column "w", which the schema lacks'),
        ("a.jsonl", '{"k":1}\n{"k":2,"v":1.5}\n', 'a.jsonl, line 2: "1.5" in column "v" does not fit'),
        ("a.jsonl", '{"k":1}\n{"k":2,"s":{"b":1}}\n', 'line 2: column "s" has the member "b"'),
        ("a.jsonl", '{"k":1}\n{"k":2,"v":1,"v":2}\n', "line 2: this record has one name twice"),
        *(
            ("a.jsonl", f'{{"k":1}}\n{{"k":2,"s":{value}}}\n', "line 2: this record is not valid JSON")
            for value in ("[1,]", "01", "tru", '{"a"}', '"\\x"', "1.", "[1 2]", "[1}", "1,")
        ),
    ],
)
def test_a_misfit_is_named(name, text, message):
    with pytest.raises(DataError, match=message):
        convert({name: text}, "out.parquet", schema=SCHEMA)


@pytest.mark.parametrize("mappers", [1, 4])
def test_bad_records_are_set_aside_whichever_pass_finds_them(mappers):
    files = {"a.jsonl": '{"k":1,"v":300}\n{"k":2,"v":tru}\n{"k":3}\n', "b.csv": "k,v\nx,1\n,2\n4,4\n"}
    result = convert(files, "out.parquet", schema=SCHEMA, rejects_path="bad.json", num_mappers=mappers)
    assert (result.input_rows, result.rows, result.rejected_rows) == (6, 2, 4)
    assert [json.loads(line)["line"] for line in Path("bad.json").read_text().splitlines()] == [1, 2, 2, 3]


def test_an_invalid_key_is_set_aside_or_sorted_last():
    files = {"a.csv": "k,v\n10,1\nx,y\n9,2\n8,3\n"}
    convert(files, "out.jsonl", rejects_path="bad.json")
    assert Path("out.jsonl").read_text() == '{"k":8,"v":3}\n{"k":9,"v":2}\n{"k":10,"v":1}\n'
    assert convert(files, "out.jsonl", invalid="last").invalid_rows == 1
    assert [json.loads(line)["k"] for line in Path("out.jsonl").read_text().splitlines()] == [
        "8",
        "9",
        "10",
        "x",
    ]


@pytest.mark.parametrize("values", [("1.10", "1.1"), ('"007"', '"7"')])
def test_unique_by_asks_when_two_spellings_tie(values):
    with pytest.raises(DataError, match="spelled differently"):
        convert({"a.jsonl": "".join(f'{{"k":{value}}}\n' for value in values)}, "out.parquet", unique_by="k")


def test_a_nested_key_of_strings_is_sorted_as_its_numbers():
    convert({"a.jsonl": '{"o":{"n":"10"}}\n{"o":{"n":"9"}}\n'}, "out/", key="o.n", output_format="parquet")
    assert engine.read_range("out/", 9, 10).to_pylist() == [{"o": {"n": "9"}}, {"o": {"n": "10"}}]


def test_times_with_offsets_stay_strings_and_are_partitioned_in_utc():
    text = '{"k":1,"t":"2027-01-02T00:30:00+02:00"}\n{"k":2}\n'
    result = convert({"a.jsonl": text}, "out/", output_format="parquet", partition_by="day(t)")
    folders = [Path(part).parent.name for part in result.parts]
    assert folders == ["t_day=2027-01-01", "t_day=__HIVE_DEFAULT_PARTITION__"]
    assert pq.ParquetFile(result.parts[0]).read()["t"].to_pylist() == ["2027-01-02T00:30:00+02:00"]
    with pytest.raises(DataError, match='line 3: "soon" in column "t" is no date'):
        convert(
            {"a.jsonl": text + '{"k":3,"t":"soon"}\n'}, "b/", output_format="parquet", partition_by="day(t)"
        )


def test_dtypes_and_null_values_apply_to_json():
    text = '{"k":1,"o":{"d":"02.01.2027"},"n":"7","s":5}\n{"k":2,"n":"-"}\n'
    dtypes = {"o.d": "%d.%m.%Y", "n": "int16", "s": "text"}
    convert({"a.jsonl": text}, "out.parquet", dtypes=dtypes, null_values="-")
    assert rows("out.parquet") == [(1, {"d": date(2027, 1, 2)}, 7, "5"), (2, None, None, None)]


def test_objects_whose_names_are_data_stay_json():
    text = "".join(f'{{"k":{n},"by_user":{{"u{n}":1}}}}\n' for n in range(600))
    convert({"a.jsonl": text}, "out.parquet", num_mappers=3)
    assert rows("out.parquet")[599] == (599, '{"u599":1}')


def test_folders_are_columns_and_keys():
    Path("t/c=01").mkdir(parents=True)
    Path("t/c=02").mkdir()
    Path("t/c=01/a.csv").write_text("k,v\n1,a\n")
    Path("t/c=02/a.jsonl").write_text('{"k":2}\n')
    engine.sort("t/", "out.csv", key="c:desc", environment=HERE)
    assert Path("out.csv").read_text() == "k,v,c\n2,,02\n1,a,01\n"


@pytest.mark.parametrize("delimiter", [",", "\t", ";"])
def test_others_read_our_csv_alike(delimiter):
    words = ["", None, " a ", 'q"', "a,b;c\td", "l\nl", "'x", "#y", "é"]
    numbers = [1.0, None, float("inf"), 1e-7, 2.5, -0.0, 1e300, 3.0, float("nan")]
    table = pa.table({"k": range(9), "word": words, "x": numbers})
    pq.write_table(table, "a.parquet")
    convert({"a.parquet": None}, "out.csv", output_delimiter=delimiter)
    convert({"out.csv": None}, "back.parquet")
    read = [
        pq.read_table("back.parquet"),
        pa.table(duckdb.sql("from read_csv('out.csv', allow_quoted_nulls=false)")),
        pl.read_csv("out.csv", separator=delimiter).to_arrow(),
    ]
    assert [repr(one.to_pylist()) for one in read] == [repr(table.to_pylist())] * 3


def test_composed_parts_have_ranges_and_are_checked():
    pq.write_table(pa.table({"k": ["b", "", None, "", "", "10", "9"], "v": range(7)}), "a.parquet")
    [part] = convert({"a.parquet": None}, "out/", output_format="csv", num_reducers=1).parts
    assert engine.read_range("out/", "10", "9")["v"].to_pylist() == [5, 6]
    Path(part).write_text(Path(part).read_text().replace("b,0", "b,1"))
    with pytest.raises(CheckFailed, match="does not hold the records"):
        engine.validate(part, against="a.parquet", key="k", environment=HERE)


@pytest.mark.parametrize("output", ["out.parquet", "out.csv"])
def test_an_empty_input_has_the_columns_of_the_schema(output):
    assert convert({"a.jsonl": ""}, output, schema=SCHEMA).rows == 0


def test_one_column_with_nulls_is_valid():
    assert convert({"a.jsonl": '{"k":1}\n{"k":null}\n'}, "out.csv").rows == 2


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        ("out.jsonl", {"output_delimiter": ";"}, "output_delimiter is for CSV"),
        ("out.csv", {"output_delimiter": '"'}, "output_delimiter cannot be"),
        ("out.txt", {"format": "lines", "key": (), "columns": "k"}, "has no columns"),
    ],
)
def test_options_that_do_not_fit_are_refused(output, options, message):
    with pytest.raises(UsageError, match=message):
        convert({"a.csv": "k\n1\n"}, output, **options)
