"""What stands above the data: comments, units, and names that the user gives."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest

from airflow_provider_serverless_sort.engine import Environment, plan, read_range, sort, validate
from airflow_provider_serverless_sort.engine.errors import DataError, UsageError

HERE = Environment(in_process=True)
CONTIGS = "".join(f'##contig=<ID=c{number},x="a, b",y="5>\n' for number in range(4000))
NOTES = "".join(f"Note {number}\n" for number in range(500))


@pytest.mark.parametrize(
    ("top", "rows", "options"),
    [
        (f"{CONTIGS}#CHROM\tPOS\tID\n", ["c\t9\ta", "c\t10\tb"], {"key": "POS"}),
        (f"{CONTIGS}#CHROM\tPOS\tID\n", ["c\t9\ta", "c\t10\tb"], {"key": 1}),
        (CONTIGS, ["c\t9\ta", "c\t10\tb"], {"key": 1, "header": False}),
        ("# Codes\n#code\tname\n", ["A\ta", "B\tb"], {"key": 1, "header": False}),
        ("#code\tsize\n", ["A\t9", "B\t10"], {"key": 1, "header": False}),
        ("# made today, by us\n", ["A,a", "B,b"], {"key": 1, "header": False}),
        ("#path\tconn\n#fields\tts\tid\n#types\ttime\tstring\n", ["9\tb", "10\ta"], {"key": "ts"}),
        ("#Version: 1.0\n#Fields: edge bytes\n", ["b\t9", "a\t10"], {"key": "bytes"}),
        ("#Version: 1.0\n#Fields: edge bytes\n", ["b 9", "a 10"], {"key": "bytes"}),
        ("# x y\n", ["9 2", "10 1"], {"key": "x"}),
        ("k,v\ndegC,mm\n", ["9,2", "10,1"], {"key": "k", "header_rows": 2}),
        ("k,v\ndegC,mm\n", ["9,2", "10,1"], {"key": 0, "header_rows": 2}),
        ("k,v\nname,town\n", ["a,y", "b,x"], {"key": "k", "header_rows": 2}),
        ("g,g\nk,v\n", ["a,y", "b,x"], {"key": "k", "header_rows": 2}),
        ("Group,\nk,v\n", ["9,2", "10,1"], {"key": "k", "header_rows": 2}),
        ("Title\n\nk,v\ndegC,mm\n", ["9,2", "10,1"], {"key": "k", "header_rows": 2}),
        ("Title\nk,v\ndegC,mm\n", ["9,2", "10,1"], {"key": "k", "header_rows": 3}),
        (f"{NOTES}k,v\n", ["9,2", "10,1"], {"key": "k", "header_rows": 501}),
        ("@HD\tVN\n@SQ\tSN\n", ["a\t9", "b\t10"], {"key": 1, "header": False, "header_rows": 2}),
        ("", ["# a,y", "b,x"], {"key": 0, "header_rows": 0}),
        ("top\n", ["a", "b"], {"header_rows": 1}),
        ("", ["9,a|b|c", "10,d|e|f"], {"key": "k", "names": ["k", "v"]}),
        ("", ["9|a|", "10|b|"], {"key": "k", "names": ["k", "v"]}),
        ("k,v\n", ["9,a", "10,b"], {"key": "k", "names": ["k", "v"]}),
        ("old,names\n", ["9,a", "10,b"], {"key": "k", "names": ["k", "v"], "header": True}),
        ("k,v\n", ["9,a,", "10,b,"], {"key": "k"}),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_the_top_stays_on_every_part_of_several_files(tmp_path, top, rows, options):
    sources = [tmp_path / "a", tmp_path / "b"]
    for source in sources:
        source.write_text(f"{top}{rows[1]}\n{rows[0]}\n")
    options = options | {"environment": HERE}
    result = sort(sources, f"{tmp_path}/out/", num_mappers=3, num_reducers=2, **options)
    parts = [Path(part).read_text() for part in result.parts]
    assert all(part.startswith(top) for part in parts)
    assert "".join(part[len(top) :] for part in parts).splitlines() == [rows[0], rows[0], rows[1], rows[1]]
    assert validate(tmp_path / "out", against=sources, **options).rows == 4
    assert read_range(f"{tmp_path}/out/", None, None).num_rows == 4


@pytest.mark.parametrize(
    ("text", "options"),
    [("k,v\ndegC,mm\n10,1\n9,2\n", {"header_rows": 2}), ("10,1\n9,2\n", {"names": ["k", "v"]})],
)
def test_a_conversion_and_a_plan_have_the_names_and_no_units(tmp_path, text, options):
    source = tmp_path / "in.csv"
    source.write_text(text)
    options = options | {"key": "k", "environment": HERE}
    sort(source, tmp_path / "out.parquet", **options)
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == {"k": [9, 10], "v": [2, 1]}
    validate(tmp_path / "out.parquet", against=source, **options)
    inferred = plan(source, **options).inferred
    assert (inferred["columns"], inferred["header_rows"]) == (["k", "v"], options.get("header_rows", 0))


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("k,v\ndegC,mm\n10,1\n9,2\n", {}, 'line 2: the row "degC", "mm" .* header_rows=2'),
        ("k,v\n,mm\n,avg\nb,1\na,2\nc,3\n", {}, "line 2: .* header_rows=3"),
        ("k,v\ndegC,name\n10,a\n9,b\n", {}, 'line 2: "degC" .* header_rows=2'),
        (f"{NOTES}k,v\n1,2\n", {}, "header_rows=501"),
        ("10,1\n9,2\n", {}, "give names"),
        ("k,v\nr1,10,1\nr2,9,2\n", {}, r'line 1: .*header=True, with names=\["column0", "k", "v"\]'),
        ("10,1,x\n9,2,y\n", {"names": ["k", "v"]}, "line 1: .* has 3 fields, but there are 2 names"),
        ("a,b\n10,1\n9,2\n", {"names": ["k", "v"]}, "line 1: .*header=True or header=False"),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_what_is_asked(sort_bytes, text, options, words):
    with pytest.raises(DataError, match=words):
        sort_bytes(text, key="k", **options)


def test_names_settle_a_header_that_is_shorter_than_every_row(sort_bytes):
    output = sort_bytes("k v\nr1 10 1\nr2 9 2\n", key="k", header=True, names=["row", "k", "v"])
    assert output == "k v\nr2 9 2\nr1 10 1\n"


def test_a_first_record_of_markers_is_no_row_of_units(sort_bytes):
    assert sort_bytes("k,a,b\nz,-,-\ny,1,2\nx,3,4\n", key="k") == "k,a,b\nx,3,4\ny,1,2\nz,-,-\n"


def test_files_must_share_their_units(tmp_path):
    (tmp_path / "a").write_text("k,v\ndegC,mm\n1,2\n")
    (tmp_path / "b").write_text("k,v\ndegF,mm\n1,2\n")
    with pytest.raises(DataError, match=r'b, line 2: .*"degF"'):
        sort([tmp_path / "a", tmp_path / "b"], tmp_path / "out", key="k", header_rows=2, environment=HERE)


def test_json_takes_no_names(sort_bytes):
    with pytest.raises(UsageError, match="takes no names"):
        sort_bytes('{"k":1}\n', "in.jsonl", key="k", names=["k"])
