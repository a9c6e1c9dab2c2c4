"""`unique_by` drops true repeats, and only those."""

import json
import random

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from airflow_provider_serverless_sort.engine import Environment, sort, validate
from airflow_provider_serverless_sort.engine.errors import DataError
from airflow_provider_serverless_sort.engine.shuffle.boundaries import Sample

HERE = Environment(in_process=True)


@pytest.fixture
def tiny_windows(monkeypatch):
    """Gives nearly every row a window of its own, so that groups span windows."""
    boundaries = Sample.boundaries
    monkeypatch.setattr(
        Sample,
        "boundaries",
        lambda self, segments, _, *more, **named: boundaries(self, segments, 40, *more, **named),
    )


@pytest.mark.parametrize("key", ["k", "k:desc"])
@pytest.mark.parametrize(
    ("first", "second", "other", "dtype"),
    [
        ("007", "7", "8", "number"),
        ("1.10", "1.1", "8", "number"),
        ("1e3", "1000", "8", "number"),
        ("0", "-0", "8", "number"),
        ("9" * 18, "0" + "9" * 18, "8", "number"),
        ("9" * 30, "0" + "9" * 30, "8", "number"),
        ("NA", "null", "8", "number"),
        ("NA", "", "8", "number"),
        ("2024-01-01T01:00:00+01:00", "2024-01-01T00:00:00Z", "2025-01-01T00:00:00Z", "datetime"),
    ],
)
def test_two_spellings_that_tie_stop_the_sort_until_dtypes_settles_it(
    sort_values, key, first, second, other, dtype
):
    values = [first, other, other, other, second]
    with pytest.raises(DataError, match=f'column "k".*"text".*"{dtype}"') as caught:
        sort_values(values, key=key, unique_by="k")
    assert f'"{first}"' in str(caught.value)
    assert f'"{second}"' in str(caught.value)
    assert set(sort_values(values, key=key, unique_by="k", dtypes={"k": "text"})) == set(values)
    assert set(sort_values(values, key=key, unique_by="k", dtypes={"k": dtype})) == {first, other}


def test_quotes_declared_nulls_and_later_keys_are_no_doubt(sort_bytes):
    text = 'k,x\n"07",1.0\n07,1\n8,2\n"8",1\n-,1\n,1\n'
    assert sort_bytes(text, key=["k", "x"], unique_by="k", null_values=["-"]) == 'k,x\n"07",1.0\n"8",1\n-,1\n'
    lines = '{"k":7}\n{"k":"7"}\n{"k":null}\n{}\n'
    assert sort_bytes(lines, "in.jsonl", key="k", unique_by="k") == '{"k":7}\n{"k":null}\n'


def test_the_column_in_doubt_is_named_among_several(sort_bytes):
    keys = ["a", "b", "c"]
    with pytest.raises(DataError, match=r'line 3: "02" and "2" in column "c"'):
        sort_bytes("a,b,c\n1.5,x,2\n1.5,x,02\n", key=keys, unique_by=keys)
    assert sort_bytes("a,b,c\n1,x,2\n3,x,02\n", key=keys, unique_by=keys).count("\n") == 3


def test_json_lines_conversion_and_validate_ask_too(tmp_path):
    (tmp_path / "in.csv").write_text("k,v\n7,a\n007,b\n")
    (tmp_path / "in.jsonl").write_text('{"k":"7"}\n{"k":"007"}\n')
    options = {"key": "k", "unique_by": "k", "environment": HERE}
    for source, output in (("in.csv", "out.csv"), ("in.csv", "out.parquet"), ("in.jsonl", "out.jsonl")):
        with pytest.raises(DataError, match='"007"'):
            sort(tmp_path / source, tmp_path / output, **options)
        assert not (tmp_path / output).exists()
        sort(tmp_path / source, tmp_path / output, dtypes={"k": "number"}, **options)
        with pytest.raises(DataError, match='"007"'):
            validate(tmp_path / output, against=tmp_path / source, **options)


@pytest.mark.usefixtures("tiny_windows")
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("seed", range(15))
def test_any_boundaries_keep_each_groups_first_row_in_its_own_segment(tmp_path, seed, suffix):
    generator = random.Random(seed)
    rows = [(generator.randrange(5), generator.randrange(9), number) for number in range(16)]
    ranges = sorted(
        [generator.randrange(5), generator.randrange(9)][: generator.choice([1, 2, 2, 2])] for _ in range(7)
    )
    table = pa.table(list(zip(*rows, strict=True)), names=["id", "x", "n"])
    source, output = tmp_path / f"in.{suffix}", tmp_path / "out"
    write, read = (pa.csv.write_csv, pa.csv.read_csv) if suffix == "csv" else (pq.write_table, pq.read_table)
    write(table, source)
    options = {"key": ["id", "x"], "unique_by": "id", "num_mappers": 3, "environment": HERE}
    result = sort(source, f"{output}/", segment_ranges=ranges, **options)

    expected = [[] for _ in range(len(ranges) + 1)]
    for row in sorted({row[0]: row for row in sorted(rows, reverse=True)}.values()):
        expected[sum(list(row[:2]) >= edge for edge in ranges)].append(row)
    assert [[tuple(row.values()) for row in read(part).to_pylist()] for part in result.parts] == expected
    assert json.loads((output / "_manifest.json").read_text())["rows"] == result.rows


@pytest.mark.usefixtures("tiny_windows")
@pytest.mark.parametrize("layout", [{"num_reducers": 4}, {"segment_ranges": [[2, 3], [2, 6]]}])
@pytest.mark.parametrize("odd", range(9))
def test_one_odd_spelling_is_found_in_any_window_or_segment(tmp_path, layout, odd):
    rows = [f"{'02' if (group, x) == (2, odd) else group},{x}\n" for x in range(9) for group in (1, 2, 3)]
    (tmp_path / "in.csv").write_text("id,x\n" + "".join(rows))
    with pytest.raises(DataError, match='"02"'):
        sort(
            tmp_path / "in.csv",
            tmp_path / "out.csv",
            key=["id", "x"],
            unique_by="id",
            environment=HERE,
            **layout,
        )
