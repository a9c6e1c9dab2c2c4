"""On disk, new data is synced before it replaces old data, and at no other time."""

import os
import re

import pytest

from airflow_provider_serverless_sort.engine import Dataset, sort, teragen
from airflow_provider_serverless_sort.engine.environment import Environment
from airflow_provider_serverless_sort.engine.storage import Access, open_store

HERE = Environment(in_process=True)


@pytest.fixture
def calls(monkeypatch, tmp_path):
    """Each fsync, and each rename and unlink of a file outside scratch, as a line such as "sync out/part"."""
    seen = []

    def note(verb, path):
        name = os.path.relpath(path, tmp_path)
        name = re.sub(r"(part|_commit)-.*|\.\w+\.(partial)", lambda match: match[1] or match[2], name)
        if verb == "sync" or not re.search("serverless-sort|^[.][.]", name):
            seen.append(f"{verb} {name}")

    def watch(name, verb, path_of):
        call = getattr(os, name)

        def watched(*arguments, **options):
            path = path_of(*arguments)
            call(*arguments, **options)
            note(verb, path)

        monkeypatch.setattr(os, name, watched)

    watch("fsync", "sync", lambda file: os.readlink(f"/proc/self/fd/{file}"))
    watch("replace", "rename", lambda _, target: target)
    watch("unlink", "unlink", lambda path: path)
    return seen


def sorting(**options):
    def write(path):
        source = os.path.join(os.path.dirname(path.rstrip("/")), "in.csv")
        with open(source, "w") as file:
            file.write("n\n3\n1\n2\n4\n")
        sort(source, path, key="n", environment=HERE, **{"num_reducers": 2} | options)

    return write


def generating(path):
    teragen(path, rows=10, num_workers=2, environment=HERE)


def saving(path):
    Dataset.load(["a", "b"], 2, environment=HERE).save_as_text_file(path)


def writing(path):
    """As annotations, reports and profiles are written."""
    open_store(path, Access()).write(path, b"new", private=False)


@pytest.mark.parametrize(
    "write",
    [
        sorting(),
        sorting(unique_by="n"),
        sorting(unique_by="n", num_reducers=1),
        generating,
        saving,
        writing,
    ],
    ids=["spans", "pieces", "stream", "teragen", "dataset", "small"],
)
def test_a_file_is_synced_only_if_it_replaces_one(tmp_path, calls, write):
    write(f"{tmp_path}/out")
    assert calls == ["rename out"]
    calls.clear()
    write(f"{tmp_path}/out")
    assert calls == ["sync partial", "rename out", "sync ."]


def test_a_link_is_followed_to_the_folder_that_changes(tmp_path, calls):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/out").write_text("old")
    (tmp_path / "link").symlink_to("real/out")
    generating(f"{tmp_path}/link")
    assert calls == ["sync real/partial", "rename real/out", "sync real"]


@pytest.mark.parametrize("write", [sorting(), generating, saving], ids=["sort", "teragen", "dataset"])
def test_old_parts_go_only_once_the_new_ones_and_their_manifest_are_synced(tmp_path, calls, write):
    write(f"{tmp_path}/out/")
    assert not [call for call in calls if call.startswith("sync")]
    calls.clear()
    write(f"{tmp_path}/out/")
    assert calls == [
        *("rename out/_commit", "sync out/_commit", "sync out"),
        *("rename out/part", "rename out/part", "sync out/part", "sync out/part", "sync out"),
        *("sync out/partial", "rename out/_manifest.json", "sync out"),
        *("sync out", "unlink out/part", "unlink out/part", "sync out", "unlink out/_commit"),
    ]


@pytest.mark.parametrize("name", ["out", "out/"])
def test_write_back_starts_early_only_for_a_replacement(tmp_path, monkeypatch, name):
    ranges = []
    monkeypatch.setattr(
        "airflow_provider_serverless_sort.engine.storage.durability._sync_file_range",
        lambda: lambda _file, start, size, _flags: ranges.append((start, size)),
    )
    teragen(f"{tmp_path}/{name}", rows=40_000, num_workers=1, environment=HERE)
    assert ranges == []
    teragen(f"{tmp_path}/{name}", rows=40_000, num_workers=1, environment=HERE)
    assert sum(size for _, size in ranges) == 3 * 2**20
