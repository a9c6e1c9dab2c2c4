"""Folders and a profile that the first release wrote (see `write_data.py`) still open."""

import csv
import json
import re
import shutil
import time
import zlib
from pathlib import Path

import pytest

from airflow_provider_serverless_sort import engine

DATA = Path(__file__).with_name("data")
INPUT = DATA / "input.csv"
HERE = engine.Environment(in_process=True)
#: How each folder was sorted, and bounds that hold the ids from 30 to 90, which lie in all three parts.
FOLDERS = {
    "csv": ({"key": "id"}, (30, 90)),
    "csv-gzip": ({"key": ["id:desc", "name"]}, (30, 90)),
    "csv-zstd": ({"key": "day", "dtypes": {"day": "%d/%m/%Y"}}, ("31/01/2026", "01/04/2026")),
    "parquet": ({"key": "id"}, (30, 90)),
}


def copy_of(name, tmp_path):
    return shutil.copytree(DATA / name, tmp_path / name)


def names_in(folder):
    return {file.name for file in folder.iterdir()}


@pytest.mark.parametrize("name", FOLDERS)
def test_a_folder_is_valid(name, tmp_path):
    options, _ = FOLDERS[name]
    assert engine.validate(copy_of(name, tmp_path), against=INPUT, environment=HERE, **options).rows == 120


@pytest.mark.parametrize("name", FOLDERS)
def test_a_folder_sorts_again(name, tmp_path):
    output = tmp_path / ("out.parquet" if name == "parquet" else "out.csv")
    engine.sort(copy_of(name, tmp_path), output, key=["name", "id"], environment=HERE)
    assert engine.validate(output, key=["name", "id"], against=INPUT, environment=HERE).rows == 120


@pytest.mark.parametrize("name", FOLDERS)
def test_a_range_is_read(name, tmp_path):
    _, bounds = FOLDERS[name]
    rows = engine.read_range(copy_of(name, tmp_path), *bounds).to_pylist()
    ids = sorted(range(30, 91), reverse=name == "csv-gzip")
    assert [(row["id"], row["name"]) for row in rows] == [(n, f"name, {n % 7}") for n in ids]


@pytest.mark.parametrize("name", FOLDERS)
def test_the_manifest_reveals_a_missing_part(name, tmp_path):
    folder = copy_of(name, tmp_path)
    next(folder.glob("part-00001-*")).unlink()
    with pytest.raises(engine.SortError, match="part-00001"):
        engine.validate(folder, environment=HERE, **FOLDERS[name][0])


@pytest.mark.parametrize("name", [*FOLDERS, "pickle"])
def test_a_folder_is_replaced(name, tmp_path):
    folder = copy_of(name, tmp_path)
    (part,) = engine.sort(INPUT, f"{folder}/", key="id", num_reducers=1, environment=HERE).parts
    assert names_in(folder) & names_in(DATA / name) == {"_manifest.json"}
    with open(part) as file:
        assert [row["id"] for row in csv.DictReader(file)] == [str(n) for n in range(120)]


def test_pickles_load(tmp_path):
    items = engine.Dataset.load_pickle_files(copy_of("pickle", tmp_path), environment=HERE).collect()
    assert items == [{"number": n, "pair": (n, b"\xff")} for n in range(120)]


def released_file_name(key):
    label = re.sub(r"\W+", "-", f"{key['backend']} {key['worker_memory']}mb")
    return f"{label}-{zlib.crc32(ascii(tuple(key.values())).encode()):08x}.v1.json"


def test_a_profile_is_used(tmp_path):
    (stored,) = (DATA / "profile").iterdir()
    profile = json.loads(stored.read_text())
    assert released_file_name(profile["key"]) == stored.name

    # A profile holds for one disk and number of cores, and for 30 days, so it is relabelled for this machine.
    key = engine.profile(tmp_path, seconds=1, max_workers=1, profile_path=tmp_path / "new").summary()
    key = key["profile"]["key"]
    assert re.fullmatch(r"file:///.*\|localhost, \d+ cores\|2048", "|".join(map(str, key.values())))
    profile |= {"key": key, "measured_at": time.time()}
    saved = tmp_path / released_file_name(key)
    saved.write_text(json.dumps(profile))

    result = engine.profile(tmp_path, max_age=1, profile_path=tmp_path)
    assert not result.measured
    for section in ("store", "workers", "levels"):
        assert result.summary()["profile"][section] == profile[section]

    source = shutil.copy(INPUT, tmp_path)
    forecast = engine.plan(source, key="id", profile_path=tmp_path).forecast
    assert forecast.source == str(saved)
    profile["workers"]["compute_rate"] /= 1e6
    saved.write_text(json.dumps(profile))
    assert engine.plan(source, key="id", profile_path=tmp_path).forecast.seconds > forecast.seconds
