"""Joined files lose no row and change no value. Where they would, the sort stops and says why."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.errors import DataError, UsageError
from tests.support.arrow_tables import HERE

SNAPSHOT = pa.table({"k": [9], "n": [1], "price": pa.array([Decimal("1.25")], pa.decimal128(5, 2))})
WHOLE = pa.schema({"k": pa.int8(), "n": pa.int32()})


@pytest.fixture
def convert(tmp_path):
    """Writes the files into a folder, sorts that, validates the result and returns its path."""

    def convert(files, output="out.parquet", **options):
        for name, content in files.items():
            path = tmp_path / "in" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                path.write_text(content)
            else:
                pq.write_table(content, path)
        options = {"key": "k", "environment": HERE} | options
        engine.sort(tmp_path / "in", tmp_path / output, **options)
        engine.validate(tmp_path / output, against=tmp_path / "in", **options)
        return tmp_path / output

    return convert


def test_json_records_without_a_member_take_it_from_their_folder(convert):
    files = {"y=10/a.jsonl": '{"k":1,"y":10}\n{"k":2}\n', "y=9/a.jsonl": '{"k":3}\n'}
    assert pq.read_table(convert(files))["y"].to_pylist() == [10, 10, 9]
    assert convert(files, "out.csv", key=["y", "k"]).read_text() == "k,y\n3,9\n1,10\n2,10\n"
    assert convert(files, "out.jsonl", columns=["k", "y"]).read_text().endswith('{"k":3,"y":9}\n')


@pytest.mark.parametrize("options", [{"schema": WHOLE}, {"dtypes": {"n": "int32"}}])
def test_a_fraction_is_not_read_as_thousands_to_fit_an_integer(options, convert):
    files = {"a.csv": "k,n\n1,3\n2,2.500\n"}
    with pytest.raises(DataError, match="what its dots mean"):
        convert(files, **options)
    assert pq.read_table(convert(files, decimal=",", **options))["n"].to_pylist() == [3, 2500]
    with pytest.raises(DataError, match="what its commas mean"):
        convert({"a.csv": "k;n\n1;3\n2;2,500\n"}, **options)
    assert pq.read_table(convert({"a.csv": 'k,n\n1,"2,500"\n'}, **options))["n"].to_pylist() == [2500]


@pytest.mark.parametrize(
    ("name", "text"), [("a.csv", "k,price\n1,1234.125\n"), ("a.jsonl", '{"k":1,"price":1234.125}\n')]
)
def test_a_snapshots_decimal_is_widened(name, text, convert):
    prices = pq.read_table(convert({name: text, "b.parquet": SNAPSHOT}))["price"]
    assert prices.to_pylist() == [Decimal("1234.125"), Decimal("1.25")]


@pytest.mark.parametrize(
    ("files", "options", "words"),
    [
        ({"a.csv": "k,n\n1,2.500\n2,1.234.567\n"}, {}, "no type holds both"),
        ({"a.csv": "id,n\n1,1\n2,2\n"}, {"unique_by": "k"}, 'a.csv has no column "k", so unique_by'),
        ({"a.parquet": pa.table({"id": [1, 2]})}, {"unique_by": "k"}, 'a.parquet has no column "k", so'),
        ({"about.json": '{"rows":1}\n'}, {}, "about.json shares no column"),
        ({"a.csv": "k,new\n1,10\n2,9\n3,-\n"}, {"key": "new"}, 'line 4: "-"'),
        ({"a.csv": "k\n1\n"}, {"dtypes": {"n": "int8"}}, 'cannot change the type of "n"'),
        ({}, {"output": "out.csv", "delimiter": ";"}, "Use output_delimiter"),
        ({}, {"output": "out.csv", "encoding": "cp1252"}, "writes CSV in UTF-8"),
        ({}, {"output": "out.csv", "header": False}, "with a header"),
    ],
)
def test_what_would_go_wrong_beside_a_snapshot_is_refused(files, options, words, convert):
    with pytest.raises((DataError, UsageError), match=words):
        convert(files | {"b.parquet": SNAPSHOT}, **options)
