"""`nocase`, `natural` and `nulls_first`, in every format, against a plain Python sort."""

import csv
import json
import random
import re
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.batch import MISSING, MISSING_FIRST
from airflow_provider_serverless_sort.engine.errors import CheckFailed, DataError, UsageError
from airflow_provider_serverless_sort.engine.keys.encoding import text_key, write_values
from airflow_provider_serverless_sort.engine.keys.modifiers import parse_key
from tests.support.arrow_tables import HERE, sort_here

PIECES = [*"aAbZ.-0019 ßẞςΣİΐǅé豆", "ss", "007", "\N{KELVIN SIGN}", "k", "\U00010400", "\U00010428"]
ODD_PIECES = [*"\0\1\udcff\udcfe\udcc3\udce0\udc81", "9" * 253, "1" + "0" * 254]


def reference(value, words):
    if isinstance(value, int):
        return value
    data = (value.casefold() if "nocase" in words else value).encode(errors="surrogateescape")
    if "natural" not in words:
        return data
    return [int(run) if at % 2 else run for at, run in enumerate(re.split(rb"([0-9]+)", data))]


def random_words(rng, choices=("nocase", "natural", "nulls_first")):
    words = [word for word in (*choices, rng.choice(["asc", "desc"])) if rng.random() < 0.6]
    return rng.sample(words, len(words))


def check_collation(seed):
    rng = random.Random(seed)
    words = [rng.choice(["nocase", "natural"]), *random_words(rng)]
    values = ["".join(rng.choices(PIECES + ODD_PIECES, k=rng.randint(1, 5))) for _ in range(400)]
    texts = [value.encode(errors="surrogateescape") for value in values]
    keys = write_values(text_key(parse_key(":".join(["k", *dict.fromkeys(words)])), 0, None), texts)
    expected = [reference(text.decode(errors="surrogateescape"), words) for text in texts]
    rows = sorted(range(len(texts)), key=expected.__getitem__, reverse="desc" in words)
    for row, later in pairwise(rows):
        assert MISSING_FIRST < keys[row][0] < MISSING
        if expected[row] == expected[later]:
            assert keys[row] == keys[later]
        else:
            assert keys[row] < keys[later]
            assert not keys[later].startswith(keys[row])


@pytest.mark.parametrize("seed", range(20))
def test_keys_order_as_the_reference_does(seed):
    check_collation(seed)


def test_every_code_point_folds_as_in_python():
    characters = [chr(code) for code in range(0x30000) if not 0xD800 <= code < 0xE000]
    folded = write_values(text_key(parse_key("k:nocase"), 0, None), [one.encode() for one in characters])
    plain = write_values(text_key(parse_key("k"), 0, None), [one.casefold().encode() for one in characters])
    assert folded.joined == plain.joined


def in_order(rows, keys):
    for column, words in reversed(keys):
        present = [row for row in rows if row[column] is not None]
        present.sort(key=lambda row: reference(row[column], words), reverse="desc" in words)
        missing = [row for row in rows if row[column] is None]
        rows = missing + present if "nulls_first" in words else present + missing
    return rows


def write(path, rows):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=50)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])


def ids_in(folder):
    ids = []
    for part in sorted(folder.glob("part-*")):
        if part.suffix == ".parquet":
            ids += pq.read_table(part)["id"].to_pylist()
        else:
            ids += map(int, re.findall(r'^(?:\{"id": )?(\d+)', part.read_text(), re.MULTILINE))
    return ids


@pytest.mark.parametrize("formats", ["csv csv", "jsonl jsonl", "parquet parquet", "csv parquet"])
@pytest.mark.parametrize("seed", range(12))
def test_sorts_agree_with_the_reference(seed, formats, tmp_path):
    rng = random.Random(seed)
    source_format, output_format = formats.split()
    names = [None] * 5 + ["x" + "".join(rng.choices(PIECES, k=rng.randint(0, 2))) for _ in range(80)]
    rows = [
        {"id": number, "name": rng.choice(names), "n": rng.choice([None, *range(-3, 12)])}
        for number in range(300)
    ]
    keys = rng.sample([("name", random_words(rng)), ("n", random_words(rng, ["nulls_first"]))], 2)
    column, words = keys[0]
    options = {
        "key": [":".join([name, *words]) for name, words in keys],
        "unique_by": None if seed % 3 else column,
    }
    expected = in_order(rows, keys)

    def rank(row):
        return None if row[column] is None else reference(row[column], words)

    if options["unique_by"]:
        expected = [expected[0], *(row for before, row in pairwise(expected) if rank(before) != rank(row))]
    present = [row for row in expected if row[column] is not None]
    first, last = present[len(present) // 4], present[len(present) // 2]
    cuts = {"segment_ranges": [first[column], last[column]]} if seed % 2 else {"num_reducers": 4}
    source, folder = tmp_path / f"in.{source_format}", tmp_path / "out"
    write(source, rows)
    if output_format == "parquet":
        cuts["row_group_size"] = 10
    sort_here(source, f"{folder}/", output_format=output_format, num_mappers=3, **cuts, **options)

    assert ids_in(folder) == [row["id"] for row in expected]
    assert engine.validate(folder, against=source, environment=HERE, **options).sorted
    assert engine.read_range(folder, None, None)["id"].to_pylist() == [row["id"] for row in present]
    low, high = sorted([first, last], key=rank)
    within = [row["id"] for row in present if rank(low) <= rank(row) <= rank(high)]
    assert engine.read_range(folder, low[column], high[column])["id"].to_pylist() == within
    if output_format == "parquet":
        claimed = []
        for name, its_words in keys:
            if {"nocase", "natural"} & set(its_words):
                break
            position = list(rows[0]).index(name)
            claimed.append(pq.SortingColumn(position, "desc" in its_words, "nulls_first" in its_words))
        assert pq.read_metadata(max(folder.glob("part-*"))).row_group(0).sorting_columns == tuple(claimed)


def test_natural_orders_versions_addresses_and_numbers_as_text(sort_values):
    for ordered in (["1.2", "1.9", "1.10", "2.7.18", "3.13.11"], ["9.0.0.1", "10.0.0.2", "10.0.0.10"],
                    ["1", "2", "10", "MT", "X"], ["file2", "file10", "file.txt"]):  # fmt: skip
        assert sort_values(ordered[::-1], key="k:natural") == ordered


def test_modifiers_settle_unique_by(sort_values):
    assert sort_values(["007", "10", "7"], key="k:natural", unique_by="k") == ["007", "10"]
    assert sort_values(["007", "7", "Straße", "STRASSE"], key="k:nocase", unique_by="k") == [
        "007",
        "7",
        "Straße",
    ]
    with pytest.raises(DataError, match='line 2: "NA" and "" in column'):
        sort_values(["NA", "1", ""], key="k:nulls_first", unique_by="k")


def test_invalid_values_stay_last_where_nulls_come_first(sort_values):
    assert sort_values(["x", "1", "NA", "2"], key="k:nulls_first:desc", invalid="last") == [
        "NA",
        "2",
        "1",
        "x",
    ]


@pytest.mark.parametrize(
    ("text", "key", "expected"),
    [
        ("k,v\ntrue,a\nfalse,b\n,c\n", "k:nulls_first", [None, False, True]),
        ("k,v\ntrue,a\nfalse,b\n,c\n", "k:desc:nulls_first", [None, True, False]),
        ("k,v\n010,a\n9,b\nNA,c\n", "k:nulls_first", ["NA", "9", "010"]),
        ('k,v\n0,a\n"",b\n,c\n', "k:natural:nulls_first", [None, "", "0"]),
        ('k,v\n0,a\n"",b\n,c\n', "k:natural:desc", ["0", "", None]),
    ],
)
def test_conversions(text, key, expected, tmp_path):
    (tmp_path / "in.csv").write_text(text)
    sort_here(tmp_path / "in.csv", tmp_path / "out.parquet", key=key)
    assert pq.read_table(tmp_path / "out.parquet")["k"].to_pylist() == expected
    assert engine.validate(
        tmp_path / "out.parquet", key=key, against=tmp_path / "in.csv", environment=HERE
    ).sorted


def test_validate_notices_another_order(tmp_path):
    (tmp_path / "in.csv").write_text("k,v\nB,1\na,2\n")
    with pytest.raises(CheckFailed, match="out of order"):
        engine.validate(tmp_path / "in.csv", key="k:nocase", environment=HERE)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("key", "expected"),
    [("gas:natural", [2, 1, 0]), ("gas:natural:desc", [0, 1, 2]), ("gas:natural:nocase", [1, 2, 0]),
     ("a:b:natural", [1, 0, 2]), ("a:desc:asc", [2, 0, 1]), ("a:b: NoCase :DESC", [1, 2, 0])],
)  # fmt: skip
def test_a_name_may_have_a_colon(suffix, key, expected, tmp_path):
    columns = {"id": range(3), "gas:natural": "caB", "a:b": ["x10", "x9", "x11"], "a:desc": "bca"}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    write(tmp_path / f"in.{suffix}", rows)
    sort_here(tmp_path / f"in.{suffix}", f"{tmp_path}/out/", key=key)
    assert ids_in(tmp_path / "out") == expected


@pytest.mark.parametrize(("suffix", "dtypes"), [("csv", {"id": "number"}), ("parquet", None)])
def test_only_text_is_collated(suffix, dtypes, tmp_path):
    write(tmp_path / f"in.{suffix}", [{"id": 1, "v": "a"}])
    with pytest.raises(UsageError, match="nocase and natural compare text"):
        sort_here(tmp_path / f"in.{suffix}", f"{tmp_path}/out/", key="id:natural", dtypes=dtypes)
