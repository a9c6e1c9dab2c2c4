"""Inputs that change just before the commit that replaces them, and two commits to one folder."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from airflow_provider_serverless_sort.engine import Dataset, sort
from airflow_provider_serverless_sort.engine.errors import InputChanged, StorageError, StoreUnavailable
from airflow_provider_serverless_sort.engine.sinks import folder_commit as folders
from airflow_provider_serverless_sort.engine.sinks.file import FileSink
from airflow_provider_serverless_sort.engine.sinks.folder import FolderSink
from airflow_provider_serverless_sort.engine.storage import clients, find_inputs, open_store, retries
from tests.support.memory_s3 import Features
from tests.support.places import only_on
from tests.support.shaped_store import Faults, Shape, ShapedStore, Stall

OLD, APPENDED = b"n\n2\n1\n", b"n\n2\n1\n3\n"
OUT = "s3://bucket/out/"
MANIFEST_PUT = "^PUT .*_manifest"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(folders, "TAKE_OVER_SECONDS", 0.01)
    monkeypatch.setattr(retries, "BACK_OFF", (0,) * 12)


def before(monkeypatch, owner, name, action):
    """Have `action` happen just before the next call of `owner.name`."""
    call = getattr(owner, name)

    def preceded(*arguments, **options):
        monkeypatch.setattr(owner, name, call)
        action()
        return call(*arguments, **options)

    monkeypatch.setattr(owner, name, preceded)


def run(place, sources, target, **options):
    paths = [place / source for source in sources.split()]
    return sort(paths, place / target, key="n", environment=place.environment(in_process=True), **options)


@pytest.mark.parametrize(
    "options",
    [{}, {"unique_by": "n", "num_reducers": 1}, {"unique_by": "n", "num_reducers": 2}],
    ids=["spans", "stream", "scratch"],
)
def test_a_row_appended_after_the_last_read_is_kept(place, monkeypatch, options):
    place.put({"a.csv": OLD})
    before(monkeypatch, FileSink, "commit", lambda: place.put({"a.csv": APPENDED}))
    with pytest.raises(InputChanged, match=r"a\.csv changed"):
        run(place, "a.csv", "a.csv", **options)
    assert place.contents() == {"a.csv": APPENDED}


@only_on("local")
@pytest.mark.parametrize("source", ["real/a.csv", "link.csv", "alias/a.csv"])
@pytest.mark.parametrize("target", ["real/a.csv", "link.csv", "alias/a.csv"])
def test_a_row_appended_during_the_sync_is_kept_whatever_the_names(place, monkeypatch, source, target):
    place.put({"real/a.csv": OLD})
    os.symlink("real/a.csv", place / "link.csv")
    os.symlink("real", place / "alias")
    before(monkeypatch, os, "fsync", lambda: place.put({"real/a.csv": APPENDED}))
    with pytest.raises(InputChanged):
        run(place, source, target)
    assert place.contents() == {"real/a.csv": APPENDED, "link.csv": APPENDED}


@only_on("s3", "cos")
def test_the_store_refuses_to_complete_over_a_newer_input(place, monkeypatch):
    place.put({"a.csv": OLD})
    before(
        monkeypatch, place.store._client, "complete_multipart_upload", lambda: place.put({"a.csv": APPENDED})
    )
    with pytest.raises(InputChanged):
        run(place, "a.csv", "a.csv")
    assert place.contents() == {"a.csv": APPENDED}


@only_on("local")
def test_an_input_that_is_not_replaced_may_change_once_it_is_read(place, monkeypatch):
    place.put({"a.csv": OLD, "b.csv": OLD})
    before(monkeypatch, FileSink, "commit", lambda: place.put({"a.csv": APPENDED, "b.csv": APPENDED}))
    run(place, "a.csv", "b.csv")
    assert place.contents() == {"a.csv": APPENDED, "b.csv": b"n\n1\n2\n"}


@only_on("local", "s3")
def test_a_row_appended_to_a_part_is_kept(place, monkeypatch):
    place.put({"a.csv": OLD})
    [part] = run(place, "a.csv", "out/").parts
    name = part.removeprefix(place.root)
    expected = place.contents() | {name: APPENDED}
    before(monkeypatch, place.store, "finish_upload", lambda: place.put({name: APPENDED}))
    with pytest.raises(InputChanged, match=name):
        run(place, "out/", "out/")
    assert place.contents() == expected


@only_on("local", "s3")
@pytest.mark.parametrize("earlier", [True, False])
def test_a_folder_onto_itself_keeps_parts_that_it_never_read(place, monkeypatch, earlier):
    place.put({"a.csv": OLD, "b.csv": APPENDED, "out/_SUCCESS": b""})
    if earlier:
        run(place, "a.csv", "out/")
    expected = {}

    def other_run():
        run(place, "b.csv", "out/")
        expected.update({name: data for name, data in place.contents().items() if name.startswith("out/")})

    before(monkeypatch, FolderSink, "commit", other_run)
    with pytest.raises(InputChanged, match="Another run committed"):
        run(place, "out/ a.csv", "out/")
    left = {name: data for name, data in place.contents().items() if name.startswith("out/")}
    temporary = [name for name in expected if name.endswith(".partial") or "_serverless-sort/" in name]
    assert left == {name: data for name, data in expected.items() if name not in temporary}


@only_on("local")
@pytest.mark.parametrize(("name", "sink"), [("a.txt", FileSink), ("out/", FolderSink)])
def test_a_data_set_saved_onto_its_input_keeps_what_came_meanwhile(place, monkeypatch, name, sink):
    here = place.environment(in_process=True)

    def save(lines):
        Dataset.load(lines, environment=here).save_as_text_file(place / name)

    save(["a"])
    before(monkeypatch, sink, "commit", lambda: save(["a", "b"]))
    with pytest.raises(InputChanged):
        Dataset.load_text_file(place / name, environment=here).save_as_text_file(place / name)
    assert Dataset.load_text_file(place / name, environment=here).collect() == ["a", "b"]


def test_a_conditional_write_needs_the_version_that_it_names(place):
    store, path = place.store, place / "a"
    store.write_if(path, b"1", "", lambda: None)
    first = store.version(path)
    store.write_if(path, b"22", first, lambda: None)
    for stale in ("", first):
        with pytest.raises(InputChanged):
            store.write_if(path, b"333", stale, lambda: None)
    assert place.contents() == {"a": b"22"}


@only_on("local")
def test_conditional_writes_on_disk_take_turns(place):
    store, path = place.store, place / "count"
    store.write(path, b"")

    def add(_):
        while True:
            with suppress(InputChanged):
                version = store.version(path)
                return store.write_if(path, store.read(path) + b"x", version, lambda: time.sleep(0.001))

    store.each(add, range(12))
    assert place.contents() == {"count": b"x" * 12}


@pytest.fixture
def shaped():
    with ShapedStore() as server:
        yield server


def save(shaped, line):
    Dataset.load([line], 1, environment=shaped.environment(in_process=True)).save_as_text_file(OUT)


def held(shaped):
    return [shaped.get(entry.path) for entry in find_inputs(OUT, shaped.access)]


def wait_for(shaped, count):
    while not shaped.counts()[count]:
        time.sleep(0.01)


def delay_the_manifest(shaped, **features):
    shaped.reshape(
        Shape(stalls=(Stall(600, MANIFEST_PUT, times=1, lands=True),), features=Features(**features))
    )


def start_delayed_save(shaped, threads, line, **features):
    delay_the_manifest(shaped, **features)
    late = threads.submit(save, shaped, line)
    # The server takes one call at a time, so only this thread makes them.
    wait_for(shaped, "stalled")
    return late


@pytest.mark.parametrize("earlier", [True, False])
def test_a_delayed_manifest_does_not_undo_a_later_commit(shaped, earlier):
    if earlier:
        save(shaped, "old")
    with ThreadPoolExecutor() as threads:
        late = start_delayed_save(shaped, threads, "first")
        save(shaped, "second")
        shaped.release()
        with pytest.raises(StoreUnavailable, match="Another run"):
            late.result()
    assert held(shaped) == [b"second\n"]
    assert len(shaped.urls()) == 2


@pytest.mark.parametrize("earlier", [True, False])
def test_a_takeover_that_fails_keeps_the_parts_of_a_delayed_manifest(shaped, monkeypatch, earlier):
    def fail():
        raise StorageError("no luck")

    if earlier:
        save(shaped, "old")
    with ThreadPoolExecutor() as threads:
        late = start_delayed_save(shaped, threads, "first")
        before(monkeypatch, open_store(OUT, shaped.access), "finish_upload", fail)
        with pytest.raises(StorageError, match="no luck"):
            save(shaped, "second")
        shaped.release()
        late.result()
    assert held(shaped) == [b"first\n"]
    save(shaped, "third")
    assert len(shaped.urls()) == 2


def test_a_manifest_that_lands_after_its_sender_gave_up_finds_its_parts(shaped, monkeypatch):
    monkeypatch.setattr(clients, "SILENT_SECONDS", 2)
    monkeypatch.setattr(retries, "BACK_OFF", ())
    save(shaped, "old")
    delay_the_manifest(shaped)
    with pytest.raises(StoreUnavailable):
        save(shaped, "new")
    assert held(shaped) == [b"old\n"]
    shaped.release()
    wait_for(shaped, "landed")
    assert held(shaped) == [b"new\n"]


def test_commits_outlast_lost_answers(shaped):
    shaped.reshape(Shape(faults=Faults(seed=1, dropped=0.6, pattern=f"{MANIFEST_PUT}|^POST .*uploadId")))
    shaped.put("s3://bucket/a.csv", OLD)
    here = shaped.environment(in_process=True)
    for number in range(6):
        save(shaped, str(number))
        assert held(shaped) == [b"%d\n" % number]
        sort("s3://bucket/a.csv", "s3://bucket/a.csv", key=["n", "n:desc"][number % 2], environment=here)
    assert shaped.get("s3://bucket/a.csv") == OLD
    assert len(shaped.urls()) == 3
    assert shaped.counts()["dropped"] > 6


@pytest.mark.parametrize("conditions", ["ignored", "refused"])
def test_a_store_without_conditional_writes_still_commits_and_checks(shaped, monkeypatch, conditions):
    shaped.reshape(Shape(features=Features(conditions=conditions)))
    for line in ("old", "new"):
        save(shaped, line)
    assert held(shaped) == [b"new\n"]
    path, here = "s3://bucket/a.csv", shaped.environment(in_process=True)
    shaped.put(path, OLD)
    sort(path, path, key="n", environment=here)
    before(monkeypatch, open_store(path, shaped.access), "finish_upload", lambda: shaped.put(path, APPENDED))
    with pytest.raises(InputChanged):
        sort(path, path, key="n", environment=here)
    assert shaped.get(path) == APPENDED


def test_without_conditional_writes_a_delayed_manifest_is_reported_and_no_rows_go(shaped):
    with ThreadPoolExecutor() as threads:
        late = start_delayed_save(shaped, threads, "first", conditions="ignored")
        save(shaped, "second")
        shaped.release()
        with pytest.raises(StorageError, match="no conditional writes"):
            late.result()
    with pytest.raises(InputChanged, match="is missing"):
        held(shaped)
    assert [shaped.get(url) for url in shaped.urls() if "part-" in url] == [b"second\n"]
