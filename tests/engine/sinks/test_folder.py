import json
import os
import threading
from contextlib import suppress
from itertools import count

import pytest

from airflow_provider_serverless_sort.engine.errors import (
    Cancelled,
    StorageError,
    StoreUnavailable,
    UsageError,
)
from airflow_provider_serverless_sort.engine.sinks import choose_sink
from airflow_provider_serverless_sort.engine.sinks import folder_commit as folders
from airflow_provider_serverless_sort.engine.sinks.folder import part_name
from airflow_provider_serverless_sort.engine.storage import find_inputs
from airflow_provider_serverless_sort.engine.storage.manifest import read_manifest
from tests.support.output_tasks import MB, data, new_job, stage_folder
from tests.support.places import only_on


@pytest.fixture(autouse=True)
def short_wait(monkeypatch):
    monkeypatch.setattr(folders, "TAKE_OVER_SECONDS", 0.01)


def write_folder(place, sizes):
    with new_job(place, place / "out/") as job:
        choose_sink(place / "out/").check(job)
        stage_folder(job, place / "out/", sizes)()


def sizes_read(place):
    return [entry.size for entry in find_inputs(place / "out/", place.access)]


def assert_tidy(place):
    manifest = read_manifest(place.store, place / "out/")
    names = ["_manifest.json", *(part.name for part in manifest.parts)] if manifest else []
    assert set(place.contents()) == {f"out/{name}" for name in names}


def test_a_commit_replaces_our_parts_and_nothing_else(place):
    place.put({"out/README": b"mine", "out/_SUCCESS": b""})
    write_folder(place, [1, 2, 3])
    with new_job(place, place / "out/") as job:
        commit = stage_folder(job, place / "out/", [9 * MB, 0])
        stage_folder(job, place / "out/", [9, 0])
        assert sizes_read(place) == [1, 2, 3]
        paths = commit().paths
    files = place.contents()
    assert json.loads(files.pop("out/_manifest.json"))["version"] == 1
    parts = {
        path.removeprefix(place / ""): data()[:size] for path, size in zip(paths, [9 * MB, 0], strict=True)
    }
    assert files == {"out/README": b"mine", "out/_SUCCESS": b"", **parts}
    assert [place / f"out/{part.name}" for part in read_manifest(place.store, place / "out/").parts] == paths


@only_on("local", "s3")
@pytest.mark.parametrize("name", ["part-00000-c000.snappy.parquet", "_manifest.json"])
def test_another_programs_folder_is_refused_early_and_at_commit(place, name):
    with new_job(place, place / "out/") as job:
        commit = stage_folder(job, place / "out/", [1])
        place.put({f"out/{name}": b"{}"})
        with pytest.raises(StorageError, match=f"holds {name}"):
            choose_sink(place / "out/").check(job)
        with pytest.raises(StorageError, match=f"holds {name}"):
            commit()
    assert place.contents() == {f"out/{name}": b"{}"}


@only_on("local")
def test_a_folder_may_be_its_own_input_only_if_we_wrote_it(place):
    write_folder(place, [1])
    with new_job(place, place / "out/") as job:
        choose_sink(place / "out/").check(job, find_inputs(place / "out", place.access))
        place.put({"out/a.csv": b"1"})
        with pytest.raises(UsageError, match="twice"):
            choose_sink(place / "out/").check(job, find_inputs(place / "out/*", place.access))


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    ("place", "earlier", "fault"),
    [
        ("local", [], Killed),
        ("local", [1, 2], Killed),
        ("local", [], StoreUnavailable),
        ("local", [1, 2], StoreUnavailable),
        ("s3", [1, 2], Killed),
    ],
    indirect=["place"],
)
def test_a_commit_cut_at_any_step_is_old_or_new_and_is_repaired(place, monkeypatch, earlier, fault):
    """A kill stops every later change. A store's failure spoils one, after it has taken effect."""
    outcomes = set()
    for step in count():
        place.store.delete_tree(place / "out/")
        if earlier:
            write_folder(place, earlier)
        changes = count()

        def faulty(change, step=step, changes=changes):
            def run(*arguments, **options):
                number = next(changes)
                if fault is Killed and number >= step:
                    raise fault
                change(*arguments, **options)
                if number == step:
                    raise fault

            return run

        with new_job(place, place / "out/") as job, monkeypatch.context() as patch, suppress(fault):
            commit = stage_folder(job, place / "out/", [3, 4])
            for name in ("write", "write_if", "delete", "finish_upload"):
                patch.setattr(place.store, name, faulty(getattr(place.store, name)))
            commit()
            if next(changes) <= step:
                break
        seen = sizes_read(place)
        outcomes.add(tuple(seen))
        with new_job(place, place / "out/") as job:
            choose_sink(place / "out/").check(job)
        assert sizes_read(place) == seen
        if fault is Killed and seen == earlier:
            # Its write of the manifest might yet land, so its parts stay until another has.
            write_folder(place, [5])
        assert_tidy(place)
    assert outcomes == {tuple(earlier), (3, 4)}


@only_on("local")
def test_a_commit_that_is_overtaken_gives_way(place, monkeypatch):
    write_folder(place, [1])
    finish = place.store.finish_upload

    def overtaken(upload, size):
        monkeypatch.setattr(place.store, "finish_upload", finish)
        write_folder(place, [3])
        finish(upload, size)

    monkeypatch.setattr(place.store, "finish_upload", overtaken)
    with pytest.raises(StoreUnavailable, match="Another run"):
        write_folder(place, [2])
    assert sizes_read(place) == [3]
    assert_tidy(place)


@only_on("local")
def test_commits_at_the_same_moment_leave_one_whole_result(place, monkeypatch):
    monkeypatch.setattr(folders, "TAKE_OVER_SECONDS", 0.2)
    together = threading.Barrier(3)

    def write(size):
        with new_job(place, place / "out/") as job, suppress(StoreUnavailable):
            commit = stage_folder(job, place / "out/", [size] * 3)
            together.wait()
            commit()

    for _ in range(3):
        place.store.each(write, [1, 2, 3])
        assert sizes_read(place) in ([1] * 3, [2] * 3, [3] * 3)
        assert_tidy(place)


@only_on("local")
def test_a_manifest_cannot_make_us_delete_elsewhere(place):
    place.put({"precious": b"1", "out/notes": b"1"})
    write_folder(place, [1])
    manifest = json.loads(place.contents()["out/_manifest.json"])
    manifest["parts"] += [{"name": name, "rows": 1, "bytes": 1} for name in ("../precious", "notes")]
    place.put({"out/_manifest.json": json.dumps(manifest).encode()})
    write_folder(place, [2])
    assert {"precious", "out/notes"} < set(place.contents())


@only_on("local")
def test_parts_and_manifest_follow_the_umask(place):
    umask = os.umask(0o027)
    try:
        write_folder(place, [1])
    finally:
        os.umask(umask)
    assert {os.stat(place / name).st_mode & 0o777 for name in place.contents()} == {0o640}


def test_names_sort_as_their_numbers_do():
    numbers = [0, 9, 10, 99_999, 100_000, 999_999, 1_000_000]
    names = [part_name(number, "run", ".csv", index) for number in numbers for index in numbers]
    assert names == sorted(names)
    assert part_name(7, "run", "csv.gz") == "part-00007-run.csv.gz"
    assert part_name(7, "run", "") == "part-00007-run"


@only_on("local")
def test_cancelling_during_any_sync_is_reported_as_cancelled(place, monkeypatch):
    undone = threading.Event()
    undo, fsync = folders._Commit.undo_unless_sent, os.fsync
    monkeypatch.setattr(folders._Commit, "undo_unless_sent", lambda commit: (undo(commit), undone.set()))
    write_folder(place, [1])
    # The intent, the folder, the part, the folder again, and the new manifest before its rename.
    for step in range(5):
        undone.clear()
        syncs = count()
        with new_job(place, place / "out/") as job, monkeypatch.context() as patch:

            def slow_sync(file, step=step, syncs=syncs, job=job):
                if next(syncs) == step:
                    job.environment.cancel.set()
                    assert undone.wait(30)
                fsync(file)

            commit = stage_folder(job, place / "out/", [2])
            patch.setattr(os, "fsync", slow_sync)
            with pytest.raises(Cancelled):
                commit()
        assert sizes_read(place) == [1]
        assert_tidy(place)
