"""Nulls, empty strings, padding and backslashes on their way to Parquet."""

import csv
import io
import random

import duckdb
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.errors import DataError
from tests.support.arrow_tables import HERE, sort_here


@pytest.fixture
def convert(tmp_path):
    """Converts with one mapper and with several, validates both, and gives the columns."""

    def run(text, **options):
        source, target = tmp_path / "in.csv", tmp_path / "out.parquet"
        source.write_bytes(text.encode())
        options = {"key": "k", **options}
        tables = []
        for mappers in (1, 4):
            result = sort_here(source, target, num_mappers=mappers, num_reducers=2, **options)
            tables.append(pq.read_table(target).to_pydict())
            assert engine.validate(target, against=source, environment=HERE, **options).rows == result.rows
        assert tables[0] == tables[1]
        return tables[0]

    return run


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ('k,c\n1,""\n2,\n3,x\n', {}, ["", None, "x"]),
        ('k,c\r\n1,""\r\n2,x\r\n3\r\n', {}, ["", "x", None]),
        ('k,c\n1,""\n2,\n', {"null_values": ""}, [None, None]),
        ('k,c\n1,""\n2,-\n3,"-"\n', {"null_values": "-"}, ["", None, None]),
        ("k,c\n1,''\n2,\n", {"quote": "'"}, ["", None]),
        ("k,c\n1,þþ\n2,\n", {"quote": "þ"}, ["", None]),
        ('k,c\n1,""\n2,\n3,5\n', {}, [None, None, 5]),
        # Everything is quoted, null included.
        ('"k","c"\n"1",""\n"2","a ""b"""\n', {}, [None, 'a "b"']),
        ('"k","c",\n"1","",\n"2","x",\n', {}, [None, "x"]),
        ('"k","n","c"\n1,"",""\n2,5,"x"\n', {}, [None, "x"]),
        # Everything but null is quoted.
        ('"k","n","c"\n"1",,""\n"2","5","x"\n', {}, ["", "x"]),
        ("k\tc\n1\t\n2\t\\N\n3\t\\\\N\n4\ta\\tb\\\\n\n", {"escape": "\\"}, ["", None, "\\N", "a\tb\\n"]),
        ("k\tc\n1\t\n2\ta\\nb\n", {"escape": "\\"}, [None, "a\nb"]),
    ],
)
def test_an_empty_string_is_kept_where_the_file_tells_it_from_null(convert, text, options, expected):
    assert convert(text, **options)["c"] == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"key": ["c", "k"]}, [2, 5, 4, 3, 1, 6]),
        ({"key": ["c:desc", "k"]}, [3, 4, 2, 5, 1, 6]),
        ({"key": ["c", "k"], "unique_by": "c"}, [2, 4, 3, 1]),
        ({"key": "c", "dtypes": {"c": "text"}}, [2, 5, 4, 3, 1, 6]),
    ],
)
def test_an_empty_string_in_a_key_is_ordered_as_parquet_orders_it(convert, options, expected):
    assert convert('k,c\n1,\n2,""\n3,x\n4,\0\n5,""\n6,\n', **options)["k"] == expected


@pytest.mark.parametrize("writer", ["duckdb", "pyarrow"])
def test_what_real_writers_tell_apart_comes_back(convert, writer, tmp_path):
    rng = random.Random(0)
    columns = {"k": list(range(500))}
    columns |= {name: rng.choices(["", None, "a", '"', ",", "b\nc"], k=500) for name in "cd"}
    table = pa.table(columns)
    if writer == "duckdb":
        duckdb.from_arrow(table).write_csv(str(tmp_path / "written.csv"))
    else:
        pa.csv.write_csv(table, tmp_path / "written.csv")
    assert convert((tmp_path / "written.csv").read_text()) == columns


def test_a_writer_that_quotes_everything_gives_nulls(convert):
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([("k", "c"), (1, None), (2, "x")])
    assert convert(text.getvalue())["c"] == [None, "x"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("unique_by", [None, "k"])
def test_padding_is_no_data(convert, end, unique_by):
    lines = ["k,,c,,", "2,,a,,", ",,,,", "1,,b,,", ",,", ",,c,,", *[",,,,"] * 50]
    expected = {"k": [1, 2, None], "column1": [None] * 3, "c": ["b", "a", "c"]}
    assert convert(end.join(lines), unique_by=unique_by) == expected


def test_what_only_looks_like_padding_is_kept(convert):
    assert convert('k,c,\n2,,\n"",,\n1,,x\n,,y\n') == {
        "k": [1, 2, None, None],
        "c": [None] * 4,
        "column2": ["x", None, None, "y"],
    }
    assert list(convert("k,c,\n1,a,\n", dtypes={2: "text"})) == ["k", "c", "column2"]
    assert convert("k,c\n,\n,\n") == {"k": [], "c": []}


@pytest.mark.parametrize(
    ("text", "words", "escaped"),
    [
        ("k\tc\n1\tx\n2\tone\\ntwo\n", r'line 3: .*"one\\ntwo"', ["x", "one\ntwo"]),
        ('k,c\n1,\\N\n2,"C:\\\\dir"\n', "line 3: ", [None, "C:\\dir"]),
        ('k,c\n1,"the \\"Old\\" mill"\n', "line 2: ", ['the "Old" mill']),
    ],
)
def test_escapes_are_noticed(convert, text, words, escaped):
    with pytest.raises(DataError, match=rf'in\.csv, {words}.*escape="\\\\"'):
        convert(text)
    assert convert(text, escape="\\")["c"] == escaped


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("k\tc\n1\tC:\\new\n2\tC:\\Users\n", {}),
        ("k,c\n1,C:\\new\n", {}),
        ("k\tc\n1\t\\N\n2\ta\n", {}),
        ("k\tc\n1\ta\\nb\n", {"escape": "none"}),
    ],
)
def test_other_backslashes_are_text(convert, text, options):
    assert convert(text, **options)["c"] == [line[2:] for line in text.splitlines()[1:]]
