"""`partition_by` and `mode`: what a table holds after each kind of run, side by side and after a kill."""

import io
import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_serverless_sort import engine
from airflow_provider_serverless_sort.engine.errors import (
    CheckFailed,
    Contested,
    InputChanged,
    StorageError,
    UsageError,
)
from airflow_provider_serverless_sort.engine.sinks import folder_commit
from airflow_provider_serverless_sort.engine.sinks.table import TableSink
from airflow_provider_serverless_sort.engine.storage import search_inputs
from airflow_provider_serverless_sort.engine.storage.folder_walk import FolderWalk
from tests.engine.sinks.test_races import before
from tests.support.places import only_on

pytestmark = only_on("local", "s3")


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(folder_commit, "TAKE_OVER_SECONDS", 0.05)


def parquet(**columns):
    sink = io.BytesIO()
    pq.write_table(pa.table(columns), sink)
    return sink.getvalue()


def put_rows(place, name, rows):
    """A row is a letter, which is its partition, and a number, as in "a1 b2"."""
    rows = rows.split()
    place.put({name: parquet(d=[row[0] for row in rows], k=[int(row[1:]) for row in rows])})


def run(place, sources, mode, **options):
    options = {"key": "k", "partition_by": "d", "environment": place.environment(in_process=True)} | options
    return engine.sort([place / name for name in sources.split()], place / "t/", mode=mode, **options)


def load(place, rows, mode, **options):
    name = f"in/{rows.replace(' ', '')}.parquet"
    put_rows(place, name, rows)
    return run(place, name, mode, **options)


def rows_of(place, names):
    rows = []
    for name in names:
        table = pq.ParquetFile(io.BytesIO(place.store.read(place / name))).read().to_pydict()
        days = table.get("d") or [name.split("d=")[1][0]] * len(table["k"])
        rows += [f"{day}{k}" for day, k in zip(days, table["k"], strict=True)]
    return " ".join(sorted(rows))


def ours(place, folder="t/"):
    """The rows that our reader sees."""
    entries = search_inputs(place / folder, place.access).entries
    return rows_of(place, [entry.path.removeprefix(place.root) for entry in entries])


def table_files(place):
    return {name: data for name, data in place.contents().items() if name.startswith("t/")}


def held(place):
    """The rows that every reader sees, in a table that holds nothing but them and its manifest."""
    names = set(table_files(place)) - {"t/_manifest.json"}
    assert rows_of(place, names) == ours(place)
    return ours(place)


def test_each_mode_replaces_what_it_says(place):
    assert load(place, "b2 a1 b1", None).partitions == 2
    with pytest.raises(UsageError, match="holds data already"):
        load(place, "c1", None)
    with pytest.raises(UsageError, match="holds data already"):
        load(place, "c1", None, partition_by=None)
    load(place, "b3 c1", "append")
    assert held(place) == "a1 b1 b2 b3 c1"
    load(place, "b4", "overwrite_partitions")
    assert held(place) == "a1 b4 c1"
    assert engine.validate(place / "t/", key="k", environment=place.environment(in_process=True)).rows == 3
    found = engine.read_range(place / "t/", 1, 3, environment=place.environment())
    assert found.to_pydict() == {"d": ["a", "c"], "k": [1, 1]}
    load(place, "c2", "overwrite")
    assert held(place) == "c2"
    assert place.server or os.listdir(place / "t/d=c")
    assert place.server or not os.path.exists(place / "t/d=a")


def test_other_programs_files_are_replaced_too(place):
    place.put({"t/d=a/data_0.parquet": parquet(k=[1]), "t/d=%62/part-0.parquet": parquet(k=[2])})
    place.put({"t/_metadata": b"stale", "t/README.md": b"kept"})
    load(place, "b3", "overwrite_partitions")
    assert ours(place) == "a1 b3"
    load(place, "c1", "overwrite", partition_by=None)
    assert ours(place) == "c1"
    assert len(table_files(place)) == 3
    assert table_files(place)["t/README.md"] == b"kept"
    assert json.loads(table_files(place)["t/_manifest.json"])["version"] == 1


def test_a_table_keeps_its_partitioning(place):
    load(place, "a1", None)
    for mode, partition_by in (("append", None), ("append", "day(k)"), ("overwrite_partitions", "k")):
        with pytest.raises(engine.errors.SortError, match=r"partitioned by d|dates or timestamps"):
            load(place, "a2", mode, partition_by=partition_by)
    assert held(place) == "a1"


@pytest.mark.parametrize("partition_by", ["d", None])
def test_a_rerun_appends_only_new_files(place, partition_by):
    options = {"job_id": "night", "partition_by": partition_by}
    put_rows(place, "in/1.parquet", "a1")
    run(place, "in/", "append", **options)
    rerun = run(place, "in/", "append", **options)
    assert (rerun.rows, rerun.parts, rerun.input_files) == (0, [], 0)
    put_rows(place, "in/2.parquet", "a2")
    assert run(place, "in/", "append", **options).input_files == 1
    # Compacting the table does not make it forget.
    run(place, "t/", "overwrite", partition_by=partition_by)
    assert run(place, "in/", "append", **options).rows == 0
    assert held(place) == "a1 a2"
    put_rows(place, "in/2.parquet", "a2 a3")
    with pytest.raises(UsageError, match=r"2\.parquet has changed since"):
        run(place, "in/", "append", **options)
    run(place, "in/2.parquet", "append", job_id="other", partition_by=partition_by)
    assert held(place) == "a1 a2 a2 a3"


def test_two_tries_of_one_append_add_the_rows_once(place, monkeypatch):
    put_rows(place, "in/1.parquet", "a1")
    # The first try's scratch is elsewhere, so that the second does not stop it.
    before(monkeypatch, TableSink, "commit", lambda: run(place, "in/", "append", job_id="j"))
    with pytest.raises(StorageError):
        run(place, "in/", "append", job_id="j", scratch_path=place / "scratch/")
    assert held(place) == "a1"


@pytest.mark.parametrize("mode", ["overwrite", "overwrite_partitions"])
def test_files_that_arrive_during_the_run_stay(place, monkeypatch, mode):
    load(place, "a1", None)
    place.put({"t/d=a/old.parquet": parquet(k=[2])})

    def arrive():
        place.put({"t/d=a/new.parquet": parquet(k=[3])})
        load(place, "a4", "append")

    before(monkeypatch, TableSink, "commit", arrive)
    run(place, "t/", mode)
    assert held(place) == "a1 a2 a3 a4"


def test_a_merge_does_not_undo_another_runs(place, monkeypatch):
    load(place, "a1", None)
    put_rows(place, "in/x.parquet", "a2 b2")
    for rows in ("b3", "a4"):
        before(monkeypatch, TableSink, "commit", lambda rows=rows: load(place, rows, "overwrite_partitions"))
        with pytest.raises(InputChanged, match="Another run committed"):
            run(place, "t/ in/x.parquet", "overwrite_partitions")
    assert held(place) == "a4 b3"


def test_rows_that_were_read_from_the_table_are_not_left_in_it(place):
    load(place, "a1", None)
    with pytest.raises(UsageError, match="twice"):
        run(place, "t/", "append")
    place.put({"t/d=b/misplaced.parquet": parquet(d=["a"], k=[2])})
    with pytest.raises(UsageError, match="twice"):
        run(place, "t/", "overwrite_partitions")
    assert held(place) == "a1 a2"


def test_backfills_of_different_days_write_one_table_at_once(place, monkeypatch):
    monkeypatch.setattr(folder_commit, "TAKE_OVER_SECONDS", 10)
    days = "abcdef"
    with ThreadPoolExecutor(len(days)) as threads:
        for number in (1, 2):
            list(threads.map(lambda day, n=number: load(place, f"{day}{n}", "overwrite_partitions"), days))
    assert held(place) == " ".join(f"{day}2" for day in days)


def test_a_commit_is_waited_for_however_slow_one_request_is(place, monkeypatch):
    monkeypatch.setattr(folder_commit, "TAKE_OVER_SECONDS", 1.5)
    monkeypatch.setattr(folder_commit, "_HEARTBEAT_SECONDS", 0.1)
    publishing = threading.Event()
    before(monkeypatch, place.store, "finish_upload", lambda: (publishing.set(), time.sleep(2.5)))
    with ThreadPoolExecutor() as threads:
        slow = threads.submit(load, place, "a1", "append")
        assert publishing.wait(60)
        load(place, "z1", "append")
        slow.result()
    assert held(place) == "a1 z1"


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    ("mode", "after"),
    [("overwrite", "a3 c3"), ("overwrite_partitions", "a3 b1 c3"), ("append", "a1 a2 a3 b1 c3")],
)
@pytest.mark.parametrize("step", ["finish_upload", "write_if", "delete"])
def test_after_a_kill_in_mid_commit_we_see_one_state_and_the_next_run_mends(
    place, monkeypatch, mode, after, step
):
    load(place, "a1 b1", None)
    place.put({"t/d=a/theirs.parquet": parquet(k=[2])})

    def die():
        raise Killed

    def arm():
        before(monkeypatch, place.store, step, die)

    with monkeypatch.context() as dead:
        # A killed process cleans up nothing.
        dead.setattr(folder_commit._Commit, "undo", lambda commit: None)
        before(dead, folder_commit._Commit, "run", arm)
        with pytest.raises(Killed):
            load(place, "a3 c3", mode, job_id="j")
    state = after if step == "delete" else "a1 a2 b1"
    assert ours(place) == ours(place, "t/*/*.parquet") == state
    assert ours(place, "t/d=a/") == " ".join(row for row in state.split() if row[0] == "a")
    load(place, "z1", "append")
    assert held(place) == f"{state} z1"
    run(place, "in/a3c3.parquet", mode, job_id="j")
    assert held(place) == (after if mode == "overwrite" else f"{after} z1")


@pytest.mark.parametrize("mode", ["overwrite", "overwrite_partitions", "append"])
def test_a_failed_run_leaves_the_table_as_it_was(place, monkeypatch, mode):
    def fail():
        raise StorageError("no luck")

    load(place, "a1 b1", None)
    expected = table_files(place)
    before(monkeypatch, place.store, "write_if", fail)
    with pytest.raises(StorageError, match="no luck"):
        load(place, "a2 c2", mode)
    assert table_files(place) == expected
    assert place.server or not os.path.exists(place / "t/d=c")


def test_a_partition_that_was_deleted_is_reported_until_the_next_commit(place):
    [part, _] = load(place, "a1 b1", None).parts
    place.store.delete([part])
    with pytest.raises(InputChanged, match="is missing"):
        ours(place)
    load(place, "c1", "append")
    assert held(place) == "b1 c1"


def test_overwrite_deletes_nothing_in_another_kind_of_table(place):
    place.put({"t/delta/_delta_log/00000000000000000000.json": b"{}", "t/delta/a.parquet": parquet(k=[1])})
    with pytest.raises(UsageError, match="Delta"):
        load(place, "a1", "overwrite")
    assert len(table_files(place)) == 2


def test_a_commit_that_lands_after_a_takeover_still_replaces_its_partition(place, monkeypatch):
    load(place, "a1 b1", None)
    in_flight = []

    def send_and_die(path, data, version, check):
        in_flight.append(lambda: place.store.write(path, data, private=False))
        raise Killed

    with monkeypatch.context() as dead:
        dead.setattr(folder_commit._Commit, "undo", lambda commit: None)
        dead.setattr(place.store, "write_if", send_and_die)
        with pytest.raises(Killed):
            load(place, "a2", "overwrite_partitions")
    before(monkeypatch, place.store, "write_if", in_flight[0])
    with pytest.raises(Contested):
        load(place, "b2", "overwrite_partitions")
    assert held(place) == "a2 b1"


@pytest.mark.parametrize(("mode", "partition_by"), [("append", "d"), (None, None)])
def test_a_part_that_is_published_after_a_takeover_is_no_data(place, monkeypatch, mode, partition_by):
    options = {"partition_by": partition_by}
    with monkeypatch.context() as dead:
        dead.setattr(folder_commit._Commit, "undo", lambda commit: None)
        before(dead, place.store, "finish_upload", lambda: load(place, "b1", mode, **options))
        with pytest.raises(Contested):
            load(place, "a1", mode, **options)
    assert len(table_files(place)) == 3
    assert ours(place) == "b1"
    load(place, "a1", mode, **options)
    assert held(place) == ("a1 b1" if mode else "a1")


def test_a_kill_while_partitions_with_their_own_manifests_are_replaced(place, monkeypatch):
    put_rows(place, "in/1.parquet", "a1")
    engine.sort(place / "in/", place / "t/d=a/", key="k", environment=place.environment(in_process=True))
    with monkeypatch.context() as dead:
        dead.setattr(folder_commit._Commit, "finish", lambda commit: None)
        load(place, "a2", "overwrite_partitions")
    assert ours(place) == ours(place, "t/d=a/") == "a2"
    load(place, "b1", "append")
    assert held(place) == "a2 b1"


def test_compacting_with_no_mode_does_not_forget_appends(place):
    options = {"job_id": "night", "partition_by": None}
    put_rows(place, "in/1.parquet", "a1")
    run(place, "in/", "append", **options)
    run(place, "t/", None, partition_by=None)
    assert run(place, "in/", "append", **options).rows == 0
    assert held(place) == "a1"
    assert engine.read_range(place / "t/", 1, 1, environment=place.environment()).num_rows == 1


@pytest.mark.parametrize(
    ("theirs", "value"),
    [
        ("01", 1),
        ("1.0E20", 1e20),
        ("True", True),
        ("NULL", None),
        ("2027-01-02 03%3A04%3A05.120000", datetime(2027, 1, 2, 3, 4, 5, 120000, UTC)),
    ],
)
def test_a_partition_in_another_spelling_is_not_left_beside_its_replacement(place, theirs, value):
    place.put({f"t/d={theirs}/a.parquet": parquet(k=[1]), "in.parquet": parquet(d=[value], k=[2])})
    with pytest.raises(UsageError, match="If they are one partition"):
        run(place, "in.parquet", "overwrite_partitions")
    assert len(table_files(place)) == 1
    run(place, "in.parquet", "append")
    run(place, "in.parquet", "overwrite_partitions")
    assert len(table_files(place)) == 3


def test_a_copy_of_a_partition_in_another_folder_is_not_deleted(place):
    place.put({"t/backup/d=a/a.parquet": parquet(k=[1])})
    with pytest.raises(UsageError, match="not one of the table's partitions"):
        load(place, "a2", "overwrite_partitions")


def test_markers_and_documents_are_no_data(place):
    place.put({"t/d=a_$folder$": b"", "t/d=a/README.md": b"About a"})
    load(place, "a1", None)
    load(place, "a2", "append")
    assert ours(place) == "a1 a2"


def test_a_table_keeps_its_format(place, monkeypatch):
    place.put({"in.csv": b"d,k\na,1\n", "t/d=a/theirs.parquet": parquet(k=[1])})
    with pytest.raises(UsageError, match="holds parquet files"):
        run(place, "in.csv", "append", partition_by="d")
    place.store.delete([place / "t/d=a/theirs.parquet"])
    before(monkeypatch, TableSink, "commit", lambda: load(place, "a1", "append", partition_by=None))
    with pytest.raises(UsageError, match="holds parquet files"):
        run(place, "in.csv", "append", partition_by=None)
    before(monkeypatch, TableSink, "commit", lambda: load(place, "a2", "append", partition_by=None))
    with pytest.raises(Contested, match="another format or partitioning"):
        load(place, "a3", "overwrite")
    assert held(place) == "a1 a2"


@pytest.mark.parametrize("source", ["t/d=a/", "t/d=a/*.parquet"])
def test_rows_that_are_merged_into_one_partition_keep_its_value(place, source):
    load(place, "a1 b1", None)
    put_rows(place, "late.parquet", "a2")
    run(place, f"{source} late.parquet", "overwrite_partitions")
    assert held(place) == "a1 a2 b1"


def test_a_partition_is_not_overwritten_behind_its_tables_manifest(place):
    load(place, "a1", None)
    with pytest.raises(UsageError, match="is a partition of"):
        engine.sort(
            place / "in/", place / "t/d=a/", key="k", mode="overwrite", environment=place.environment()
        )
    assert held(place) == "a1"


def test_text_that_replaces_itself_keeps_the_columns_of_its_folders(place):
    place.put({"t/d=a/ts_day=2027-01-02/theirs.csv": b"k,ts\n1,2027-01-02\n"})
    with pytest.raises(UsageError, match='"d" is only in folder names'):
        run(place, "t/", "overwrite", partition_by=None)
    run(place, "t/", "overwrite")
    [part] = run(place, "t/", "overwrite", partition_by=None, columns=["d", "k"]).parts
    assert place.store.read(part) == b"d,k\na,1\n"


def test_a_table_with_no_rows_is_valid_only_for_an_input_with_none(place):
    place.put({"none.csv": b"d,k\n", "one.csv": b"d,k\na,1\n"})
    run(place, "none.csv", None)
    options = {"key": "k", "environment": place.environment(in_process=True)}
    assert engine.validate(place / "t/", against=place / "none.csv", **options).rows == 0
    with pytest.raises(CheckFailed, match="has no rows"):
        engine.validate(place / "t/", against=place / "one.csv", **options)


def test_a_commit_that_begins_during_a_long_listing_is_not_read(place, monkeypatch):
    load(place, "a1", "append", partition_by=None)
    scan = place.store.scan

    def interrupted(*arguments):
        monkeypatch.setattr(place.store, "scan", scan)
        first_page = list(scan(*arguments))
        monkeypatch.setattr(folder_commit._Commit, "_replace_manifest", lambda *_: None)
        monkeypatch.setattr(folder_commit._Commit, "finish", lambda commit: None)
        [part] = load(place, "a2", "append", partition_by=None).parts
        return iter([*first_page, place.store.stat(part)])

    before(monkeypatch, FolderWalk, "files", lambda: monkeypatch.setattr(place.store, "scan", interrupted))
    assert ours(place) == "a1"
