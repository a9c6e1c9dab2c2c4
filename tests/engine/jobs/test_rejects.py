"""`rejects_path`: bad records are set aside with their files and lines, and the rest is sorted."""

import base64
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.errors import DataError, EmptyInput, UsageError
from tests.support.arrow_tables import HERE, sort_here

#: For each input and output format: a good line with its key, and lines that would stop the sort.
LINES = {
    ("csv", "csv"): ('{},"a\nb",7', ["pending,x,7", '1.2.3,"two\nlines",7']),
    ("csv", "parquet"): ('{},"a\nb",7', ["pending,x,7", "5,x,7,surplus", "5,x,many", "5,\udcff,7"]),
    ("jsonl", "jsonl"): ('{{"k":{}}}', ['{"k":"pending"}', '{"k":5', "not JSON"]),
}


def rejects_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def exact(reject):
    return (
        base64.b64decode(reject["base64"]).decode(errors="surrogateescape")
        if "base64" in reject
        else reject["text"]
    )


@pytest.mark.parametrize("formats", LINES, ids="-".join)
@pytest.mark.parametrize("seed", range(6))
def test_bad_records_are_set_aside_and_the_counts_add_up(formats, seed, tmp_path):
    rng = random.Random(seed)
    good, bad = LINES[formats]
    keys = []
    expected = []
    (tmp_path / "in").mkdir()
    for name in "ab":
        path = tmp_path / "in" / f"{name}.{formats[0]}"
        text = "k,v,n\n" if formats[0] == "csv" else ""
        count = rng.choice([40, 400])
        wrong = {*rng.sample(range(5, count), 3), *rng.choice([(), (count - 2, count - 1)])}
        for number in range(count):
            if number in wrong or (name == "b" and number == 0 and seed % 2):
                expected.append((str(path), text.count("\n") + 1, rng.choice(bad)))
                text += expected[-1][2] + "\n"
            else:
                keys.append(rng.randrange(1000))
                text += good.format(keys[-1]) + "\n"
        path.write_bytes((text[:-1] if seed % 3 else text).encode(errors="surrogateescape"))
    output = tmp_path / f"out.{formats[1]}"
    options = {"key": "k", "rejects_path": tmp_path / "rejects.jsonl"}
    if formats[1] == "parquet":
        options["dtypes"] = {"n": "int8"}
    result = sort_here(tmp_path / "in", output, num_mappers=rng.choice([1, 3, 17]), **options)
    rejects = rejects_in(tmp_path / "rejects.jsonl")
    assert [(reject["file"], reject["line"], exact(reject)) for reject in rejects] == expected
    assert all(reject["reason"] for reject in rejects)
    assert (result.rows, result.rejected_rows) == (len(keys), len(expected))
    assert (result.input_rows, result.invalid_rows) == (len(keys) + len(expected), 0)
    if formats[1] == "parquet":
        assert pq.read_table(output)["k"].to_pylist() == sorted(keys)
    else:
        assert output.read_text().endswith("".join(good.format(key) + "\n" for key in sorted(keys)))
    engine.validate(output, against=tmp_path / "in", environment=HERE, **options)


def test_an_unclosed_quote_takes_only_its_own_line(tmp_path):
    (tmp_path / "in.csv").write_text('k,v\n3,a\n4,b\n5,c\n6,d\n2,"open\n1,b\n')
    sort_here(tmp_path / "in.csv", tmp_path / "out.csv", key="k", rejects_path=tmp_path / "r.jsonl")
    assert (tmp_path / "out.csv").read_text() == "k,v\n1,b\n3,a\n4,b\n5,c\n6,d\n"
    assert [(one["line"], one["text"]) for one in rejects_in(tmp_path / "r.jsonl")] == [(6, '2,"open')]


@pytest.mark.parametrize("mappers", [1, 5])
def test_too_many_rejects_fail_the_sort_and_a_clean_run_empties_the_file(mappers, tmp_path):
    source = tmp_path / "in.csv"
    source.write_text("k,v\n" + "".join(f"{n if n % 20 != 9 else 'x'},a\n" for n in range(100)))
    options = {"key": "k", "rejects_path": tmp_path / "r.jsonl", "num_mappers": mappers}
    with pytest.raises(DataError, match=r'line 11: "x" .* More than 4 records'):
        sort_here(source, tmp_path / "out.csv", max_rejects=4, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]
    assert sort_here(source, tmp_path / "out.csv", max_rejects=5, unique_by="k", **options).rejected_rows == 5
    assert sort_here(source, tmp_path / "out.csv", invalid="last", **options).invalid_rows == 5
    assert rejects_in(tmp_path / "r.jsonl") == []


def test_a_rerun_of_an_append_keeps_the_rejects_of_the_files_that_it_skips(tmp_path):
    (tmp_path / "in").mkdir()
    options = {"key": "k", "mode": "append", "job_id": "j", "rejects_path": f"{tmp_path}/t/_rejects.jsonl"}
    for name in "ab":
        (tmp_path / "in" / f"{name}.csv").write_text(f"k,v\n1,a\n2,a\nx,{name}\n")
        sort_here(tmp_path / "in", f"{tmp_path}/t/", **options)
    assert [one["text"] for one in rejects_in(tmp_path / "t/_rejects.jsonl")] == ["x,a", "x,b"]


@pytest.mark.parametrize(
    ("output", "rejects"),
    [("out.csv", "in.csv"), ("out.csv", "out.csv"), ("out/", "out/r.jsonl"), ("out/", "r/")],
)
def test_the_rejects_replace_no_data(output, rejects, tmp_path):
    (tmp_path / "in.csv").write_text("k,v\n1,a\n")
    with pytest.raises(UsageError, match="rejects_path"):
        sort_here(tmp_path / "in.csv", f"{tmp_path}/{output}", key="k", rejects_path=f"{tmp_path}/{rejects}")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("mappers", [1, 4])
def test_a_line_that_is_cut_inside_quotes_takes_no_whole_rows_with_it(suffix, mappers, tmp_path):
    bad = ['7,"cut', '8,"cut too', '9,"cut again', '10,"she said\nyes, "no" and left"']
    lines = ["k,v", '1,"a"', '1,"b"', bad[0], "2,c", bad[1], "3,d", '4,"e"', bad[2], '5,"f"', bad[3], "6,g"]
    (tmp_path / "in.csv").write_text("".join(f"{line}\n" for line in lines))
    options = {"key": "k", "rejects_path": tmp_path / "r.jsonl", "num_mappers": mappers}
    assert sort_here(tmp_path / "in.csv", tmp_path / f"out.{suffix}", **options).rows == 7
    assert [one["text"] for one in rejects_in(tmp_path / "r.jsonl")] == bad


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_an_invalid_id_is_set_aside_while_other_invalid_keys_go_last(suffix, tmp_path):
    (tmp_path / "in.csv").write_text("id,n\n1,5\n2,soon\nx,1\n3,7\n")
    options = {"key": ["id", "n"], "unique_by": "id", "invalid": "last", "rejects_path": tmp_path / "r.jsonl"}
    result = sort_here(tmp_path / "in.csv", tmp_path / f"out.{suffix}", **options)
    assert (result.rows, result.invalid_rows) == (3, 1)
    assert [one["text"] for one in rejects_in(tmp_path / "r.jsonl")] == ["x,1"]


@pytest.mark.parametrize(
    ("name", "head", "line", "days"),
    [
        ("in.csv", "k,ts\n", "1,{}\n", ["2027-01-30", "2027-01-31"]),
        ("in.csv", "k,ts\n", "1,{}\n", ["01/30/2027", "01/31/2027"]),
        ("in.jsonl", "", '{{"k":1,"ts":"{}"}}\n', ["2027-01-30", "2027-01-31"]),
    ],
)
def test_a_rejected_time_does_not_make_its_column_text(name, head, line, days, tmp_path):
    (tmp_path / name).write_text(head + "".join(map(line.format, [days[0], "soon", days[1]])))
    options = {"key": "k", "partition_by": "day(ts)", "rejects_path": tmp_path / "r.jsonl"}
    result = sort_here(tmp_path / name, f"{tmp_path}/t/", output_format="parquet", **options)
    assert (result.rows, result.rejected_rows, result.partitions) == (2, 1, 2)
    assert pq.read_schema(result.parts[0]).field("ts").type == pa.date32()
    engine.validate(f"{tmp_path}/t/", against=tmp_path / name, environment=HERE, **options)


@pytest.mark.parametrize(
    ("name", "text"), [("new.csv", "k,v\nx,a\n2,b\n"), ("new.jsonl", '{"k":"x"}\n{"k":2}\n')]
)
def test_an_invalid_key_in_changes_to_a_snapshot_is_set_aside(name, text, tmp_path):
    pq.write_table(pa.table({"k": pa.array([10], pa.int32())}), tmp_path / "old.parquet")
    (tmp_path / name).write_text(text)
    inputs = [tmp_path / name, tmp_path / "old.parquet"]
    options = {"key": "k", "rejects_path": tmp_path / "r.jsonl", "environment": HERE}
    assert engine.sort(inputs, tmp_path / "out.parquet", **options).rejected_rows == 1
    assert pq.read_table(tmp_path / "out.parquet")["k"].chunk(0).equals(pa.array([2, 10], pa.int32()))
    engine.validate(tmp_path / "out.parquet", against=inputs, **options)


@pytest.mark.parametrize(
    ("name", "text"), [("new.csv", "k,t\n1,{}\n"), ("new.jsonl", '{{"k":1,"t":"{}"}}\n')]
)
@pytest.mark.parametrize("time", ["2027-01-01T00:00:00+02:00", "2027-01-01T00:00:00Z"])
def test_a_zone_is_not_dropped_to_fit_another_files_local_times(name, text, time, tmp_path):
    pq.write_table(pa.table({"k": [0], "t": pa.array([0], pa.timestamp("ms"))}), tmp_path / "old.parquet")
    (tmp_path / name).write_text(text.format(time))
    with pytest.raises(DataError, match="no type holds both"):
        engine.sort(
            [tmp_path / name, tmp_path / "old.parquet"], tmp_path / "o.parquet", key="k", environment=HERE
        )


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("1.50,2027-01-02", "1.50,31/01/2027"),
        ("1.50,31/01/2027", "1.50,2027-01-02"),
        ("1.50,2027-01-02", "$1.50,2027-01-02"),
        ("$1.50,2027-01-02", "1.50,2027-01-02"),
        ("1.50,2027-01-02", '"1,50",2027-01-02'),
    ],
)
@pytest.mark.parametrize(
    "types",
    [
        {"schema": pa.schema({"k": pa.int64(), "price": pa.decimal128(9, 2), "day": pa.date32()})},
        {"dtypes": {"price": "decimal(9, 2)", "day": "date"}},
    ],
    ids=["schema", "dtypes"],
)
def test_the_rarer_spelling_is_set_aside_wherever_it_stands(good, bad, types, tmp_path):
    wrong = (0, 7, 8, 19)
    lines = [f"{k},{bad if k in wrong else good}\n" for k in range(20)]
    (tmp_path / "in.csv").write_text("k,price,day\n" + "".join(lines))
    options = {"key": "k", "rejects_path": tmp_path / "r.jsonl", **types}
    sort_here(tmp_path / "in.csv", tmp_path / "out.parquet", num_mappers=3, **options)
    assert [one["line"] - 2 for one in rejects_in(tmp_path / "r.jsonl")] == list(wrong)
    engine.validate(tmp_path / "out.parquet", against=tmp_path / "in.csv", environment=HERE, **options)


def test_an_input_of_only_rejects_is_empty_and_replaces_nothing(tmp_path):
    options = {"key": "k", "dtypes": {"k": "number"}, "mode": "overwrite", "on_empty": "skip"}
    options["rejects_path"] = tmp_path / "r.jsonl"
    (tmp_path / "good.jsonl").write_text('{"k":1}\n')
    (tmp_path / "bad.jsonl").write_text('{"k":"x"}\n')
    sort_here(tmp_path / "good.jsonl", f"{tmp_path}/t/", **options)
    with pytest.raises(EmptyInput):
        sort_here(tmp_path / "bad.jsonl", f"{tmp_path}/t/", **options)
    assert engine.read_range(f"{tmp_path}/t/", None, None).num_rows == 1
    assert [one["text"] for one in rejects_in(tmp_path / "r.jsonl")] == ['{"k":"x"}']


def test_an_unclosed_quote_ends_at_an_lf_among_crs(tmp_path):
    (tmp_path / "in.csv").write_bytes(b'k,v\r3,a\r4,b\r\n5,c\r6,d\r2,"open\n1,b\r')
    result = sort_here(tmp_path / "in.csv", tmp_path / "out.csv", key="k", rejects_path=tmp_path / "r.jsonl")
    assert result.rows == 5
    assert [(one["line"], one["text"]) for one in rejects_in(tmp_path / "r.jsonl")] == [(6, '2,"open')]
