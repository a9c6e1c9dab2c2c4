import os

import msgspec
import pytest

from airflow_provider_serverless_sort.engine.errors import (
    AccessDenied,
    InputChanged,
    NotFound,
    StorageError,
    UsageError,
)
from airflow_provider_serverless_sort.engine.storage import PlannedOutput, find_inputs, inputs
from airflow_provider_serverless_sort.engine.storage.manifest import Intent, Manifest, Part
from tests.support.places import only_on

TREE = [
    *("day1/a.csv", "day1/b.csv", "day1/c.txt", "day1/h=1/d.csv", "day10/a.csv", "day[1].csv", "day1.csv"),
    *("day1/_SUCCESS", "day1/.a.crc", "day1/_tmp/e.csv", "x[1]/a.csv", "x1/a.csv"),
]
DAY1 = ["day1/a.csv", "day1/b.csv", "day1/c.txt", "day1/h=1/d.csv"]


def found(place, given, output=""):
    paths = [place / name for name in given] if isinstance(given, list) else place / given
    planned = PlannedOutput(place / output, place.access) if output else None
    return [entry.path.removeprefix(place.root) for entry in find_inputs(paths, place.access, planned)]


def manifest(**sizes):
    parts = [Part(f"part-{name}", 1, size) for name, size in sizes.items()]
    return msgspec.json.encode(Manifest(inputs=[], parts=parts, rows=len(parts)))


def test_files_folders_globs_and_lists(place):
    place.put(dict.fromkeys(TREE, b"1") | {"day1/empty.csv": b""})
    cases = {
        "day1": DAY1,
        "day1/": DAY1,
        "day1/*": DAY1,
        "day1/**": DAY1,
        "day?/": DAY1,
        "day1/*.csv": DAY1[:2],
        "day1/[b-c].*": DAY1[1:3],
        "day1/**/*.csv": [*DAY1[:2], DAY1[3]],
        "day*/a.csv": ["day1/a.csv", "day10/a.csv"],
        "day[1].csv": ["day[1].csv"],
        "x[1]/*.csv": ["x[1]/a.csv"],
        "day1/_S*": ["day1/_SUCCESS"],
        "day1/empty.csv": ["day1/empty.csv"],
        "day1/*.json": [],
        "none/*.csv": [],
    }
    assert {given: found(place, given) for given in cases} == cases
    assert found(place, ["day10", "day1/*.csv"]) == ["day10/a.csv", *DAY1[:2]]
    with pytest.raises(NotFound, match="day does not exist"):
        found(place, ["day1", "day"])


@only_on("local", "s3")
def test_an_output_folder_inside_the_input_is_not_read_back(place):
    place.put({"in/a": b"1", "in/sorted/part-0": b"1"})
    assert found(place, "in", "in/sorted/") == found(place, "in/*", "in/sorted/") == ["in/a"]
    assert found(place, "in/sorted", "in/sorted/") == ["in/sorted/part-0"]


@only_on("local", "s3")
def test_a_manifests_parts_come_before_data_that_was_added(place):
    place.put(
        {"out/part-a": b"1", "out/part-b": b"", "out/part-c": b"1", "out/_manifest.json": manifest(a=1, b=0)}
    )
    place.put({"out/a/more.csv": b"1", "out/README.md": b"1", "out/report.html": b"1"})
    assert found(place, "out") == found(place, "") == ["out/part-a", "out/a/more.csv", "out/part-c"]
    place.put({"out/part-a": b"12"})
    with pytest.raises(InputChanged, match="part-a is missing, or is not"):
        found(place, "out")


@only_on("local")
def test_parts_of_a_first_commit_that_was_cut_short_do_not_count(place):
    intent = msgspec.json.encode(Intent(parts=["part-a", "part-b"]))
    place.put({"out/part-a": b"1", f"out/_commit-{'0' * 16}.json": intent})
    assert found(place, "out") == []


@only_on("local")
def test_manifests_that_we_cannot_follow(place):
    place.put({"out/part-a": b"1", "out/b": b"1"})
    for foreign in (b'{"files": []}', b"[]", b"not json"):
        place.put({"out/_manifest.json": foreign})
        assert found(place, "out") == ["out/b", "out/part-a"]
    ours = manifest(a=1)
    for data, message in ((ours[:-9], "damaged"), (ours.replace(b'"version":1', b'"version":3'), "Upgrade")):
        place.put({"out/_manifest.json": data})
        with pytest.raises(StorageError, match=message):
            found(place, "out")


@only_on("local")
def test_links_are_followed_but_not_in_circles(place):
    place.put({"in/a": b"1", "other/b": b"1"})
    for link, target in {"in/b": "../other", "in/loop": ".", "in/up": "..", "other/back": "../in"}.items():
        os.symlink(target, place / link)
    assert found(place, "in") == ["in/a", "in/b/b"]


@only_on("local")
def test_a_name_that_is_not_utf8_is_refused_only_if_it_is_an_input(place):
    place.put({"in/\udcff.txt": b"1", "in/a.csv": b"1"})
    assert found(place, "in/*.csv") == ["in/a.csv"]
    for given in ("in", "in/\udcff.txt"):
        with pytest.raises(UsageError, match="not valid UTF-8"):
            found(place, given)


@only_on("local")
def test_a_pipe_is_refused(place):
    os.mkfifo(place / "pipe")
    with pytest.raises(StorageError, match="pipe or a device"):
        found(place, "pipe")


@only_on("s3")
def test_a_consoles_folder_marker_is_no_file(place):
    place.put({"in/": b"", "in/a": b"1"})
    assert found(place, "in/") == ["in/a"]


@only_on("s3")
def test_a_prefix_is_found_by_one_who_is_not_told_of_missing_keys(place, monkeypatch):
    def deny(path):
        raise AccessDenied(path)

    place.put({"in/a": b"1"})
    monkeypatch.setattr(place.store, "stat", deny)
    assert found(place, "in") == found(place, "in/*") == ["in/a"]
    with pytest.raises(AccessDenied):
        found(place, "in/a")


@only_on("local")
def test_too_many_files_are_refused(place, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_FILES", 3)
    place.put(dict.fromkeys(["a/1", "a/2", "b/1", "b/2"], b"1"))
    for given in ("", "*/*", ["a", "b"], ["a/1"] * 4):
        with pytest.raises(UsageError, match="more than 3 files"):
            found(place, given)
