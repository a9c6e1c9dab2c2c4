"""Folders of parts: their balance, their sizes, and reading a range of them."""

import gzip
import json
import random
from datetime import date, timedelta
from pathlib import Path

import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.storage import Access, open_store

HERE = engine.Environment(in_process=True)
ROWS = 120_000


def sort_keys(folder, keys, **options):
    (folder / "in.csv").write_text("k,row\n" + "".join(f"{key},{row}\n" for row, key in enumerate(keys)))
    return engine.sort(folder / "in.csv", f"{folder}/out/", environment=HERE, **{"key": "k"} | options)


def keys_in(part):
    return [line.partition(",")[0] for line in Path(part).read_text().splitlines()[1:]]


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, row: 7 if rng.random() < 0.9 else rng.randrange(10**6),
        lambda rng, row: row,
        lambda rng, row: ROWS - row,
        lambda rng, row: row % 4096,
        lambda rng, row: "p" * 200 + f"{rng.randrange(10**6)}",
        lambda rng, row: "",
    ],
    ids=["one heavy key", "sorted", "reversed", "periodic", "long prefix", "all missing"],
)
def test_skew_leaves_parts_even(tmp_path, draw):
    rng = random.Random(0)
    result = sort_keys(tmp_path, [draw(rng, row) for row in range(ROWS)], num_mappers=3, num_reducers=16)
    sizes = [Path(part).stat().st_size for part in result.parts]
    assert len(sizes) == 16
    assert max(sizes) < 1.3 * sum(sizes) / 16
    assert engine.validate(result.output_path, key="k", against=tmp_path / "in.csv").rows == ROWS


def test_segment_ranges_are_followed_exactly(tmp_path):
    keys = ["5", "", "10.0", "1", "10", "30", "9.99"]
    expected = [["1", "5", "9.99"], ["10.0", "10"], [], ["30", ""]]
    (tmp_path / "ranges.txt").write_text("10\r\n20\r\n3e1\r\n")
    for ranges in ([10, 20.0, "30"], tmp_path / "ranges.txt"):
        assert list(map(keys_in, sort_keys(tmp_path, keys, segment_ranges=ranges).parts)) == expected
    parts = sort_keys(tmp_path, keys, key=["k:desc", "row"], segment_ranges=[[10, 4]]).parts
    assert list(map(keys_in, parts)) == [["30", "10.0"], ["10", "9.99", "5", "1", ""]]


@pytest.mark.parametrize("reducers", [None, 1, 3, 40])
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_part_size_holds_whatever_p_is(tmp_path, reducers, compression):
    keys = random.Random(0).choices(range(10**9), k=ROWS)
    result = sort_keys(tmp_path, keys, part_size="100KB", num_reducers=reducers, compression=compression)
    assert all(0.7 < Path(part).stat().st_size / 102_400 < 1.25 for part in result.parts)
    assert result.parts == sorted(result.parts)
    texts = [(gzip.decompress if compression else bytes)(Path(part).read_bytes()) for part in result.parts]
    assert all(text.startswith(b"k,row\n") for text in texts)
    assert [int(line.split(b",")[0]) for text in texts for line in text.splitlines()[1:]] == sorted(keys)


@pytest.mark.parametrize("name", ["out.csv.gz", "out.csv.zst"])
def test_one_compressed_file_from_several_reducers(tmp_path, name):
    sort_keys(tmp_path, range(5000, 0, -1))
    engine.sort(tmp_path / "out", tmp_path / name, key="k", num_reducers=3, environment=HERE)
    assert engine.validate(tmp_path / name, key="k", against=tmp_path / "in.csv").rows == 5000


def test_the_manifest_gives_each_parts_rows_and_key_range(tmp_path):
    result = sort_keys(tmp_path, ["b", "d", "a", "c"], segment_ranges=["c"])
    manifest = json.loads((tmp_path / "out/_manifest.json").read_text())
    assert [(part["rows"], part["first_key"], part["last_key"]) for part in manifest["parts"]] == [
        (2, "a", "b"),
        (2, "c", "d"),
    ]
    assert [part["name"] for part in manifest["parts"]] == [Path(part).name for part in result.parts]


@pytest.mark.parametrize("options", [{}, {"key": "k:desc"}, {"compression": "zstd"}])
def test_read_range_equals_a_filter(tmp_path, options):
    rng = random.Random(0)
    keys = [rng.choice([rng.randrange(1000), 500, ""]) for _ in range(ROWS)]
    sort_keys(tmp_path, keys, num_reducers=3, **options)
    for low, high in [
        (500, 500),
        (0, 0),
        (17.5, 640),
        (None, 3),
        (990, None),
        (None, None),
        (9, 2),
        (2000, 3000),
    ]:
        rows = [
            row
            for row, key in enumerate(keys)
            if key != "" and (low is None or key >= low) and (high is None or key <= high)
        ]
        rows.sort(key=keys.__getitem__, reverse="key" in options)
        assert engine.read_range(tmp_path / "out", low, high)["row"].to_pylist() == rows


def test_read_range_fetches_only_the_blocks_that_hold_it(tmp_path):
    days = [date(1700, 1, 1) + timedelta(row) for row in range(400_000)]
    result = sort_keys(tmp_path, [f"{day:%d/%m/%Y}" for day in days], num_reducers=2)
    store = open_store(str(tmp_path), Access())
    before = store.traffic()
    table = engine.read_range(tmp_path / "out", days[300_000], days[300_009].isoformat())
    assert table["row"].to_pylist() == list(range(300_000, 300_010))
    assert (store.traffic() - before).bytes_read < result.bytes / 10


def test_read_range_on_json_lines(tmp_path):
    (tmp_path / "in.jsonl").write_text(
        "".join(json.dumps({"m": {"t": f"n{n}"}}) + "\n" for n in (3, 1, 4, 2))
    )
    engine.sort(tmp_path / "in.jsonl", f"{tmp_path}/out/", key="m.t", num_reducers=2, environment=HERE)
    assert engine.read_range(tmp_path / "out", "n2", "n3").to_pylist() == [
        {"m": {"t": "n2"}},
        {"m": {"t": "n3"}},
    ]
