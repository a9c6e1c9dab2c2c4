import os
import random
import resource
import threading
from itertools import pairwise
from types import SimpleNamespace

import pytest

from airflow_provider_serverless_sort.engine import sinks as output
from airflow_provider_serverless_sort.engine.errors import (
    Cancelled,
    OutOfSpace,
    StorageError,
    StoreUnavailable,
    UsageError,
)
from airflow_provider_serverless_sort.engine.execution import Phase
from airflow_provider_serverless_sort.engine.sinks import Piece, file
from tests.support import output_tasks as tasks
from tests.support.output_tasks import MB, data, new_job, write_file
from tests.support.places import only_on


def context_of(job, memory=2048 * MB):
    return SimpleNamespace(store=job.store, output_store=lambda _: job.store, memory=memory)


@only_on("local", "s3")
@pytest.mark.parametrize(
    "cuts",
    [
        [0, 0],
        [0, 0, 1, 1, 2, 50],
        [0, 8 * MB, 8 * MB, 16 * MB],
        [0, 3, 8 * MB - 1, 8 * MB + 1, 26 * MB, 26 * MB + 5],
    ],
)
def test_spans_of_any_size_make_one_file(place, cuts):
    spans = list(pairwise(cuts))
    with new_job(place, place / "out") as job:
        shared = output.begin_file(job, place / "out", cuts[-1])
        job.run(Phase("write", tasks.span, shared, [*reversed(spans), spans[-1]]))
        assert "out" not in place.contents()
        output.finish_file(job, shared)
    assert place.contents() == {"out": data()[: cuts[-1]]}


@only_on("local", "cos")
def test_pieces_are_joined_in_order(place, monkeypatch):
    monkeypatch.setattr(file, "_JOIN_BYTES", 16 * MB)
    with new_job(place, place / "out") as job:
        pieces = job.run(Phase("write", tasks.piece, None, [(0, 0), (0, 10), (10, 17 * MB)]))
        assert output.join_pieces(job, place / "out", [b"top", *pieces, b"", pieces[1]]) == 17 * MB + 13
    assert place.contents() == {"out": b"top" + data()[: 17 * MB] + data()[:10]}
    assert ("join" in {attempt.phase for attempt in job.record.attempts}) == place.store.remote


def test_few_workers_get_large_cells_and_many_share_the_join():
    few, many = (SimpleNamespace(concurrency=workers, memory=2048 * MB) for workers in (2, 200))
    assert [output.cell_size(4096 * MB, limits) for limits in (few, many)] == [16 * MB, 8 * MB]
    assert [output.join_group(8 * MB, cells, 200) for cells in (199, 9000)] == [1, 8]


def test_cells_hold_what_slicing_gives():
    for seed in range(200):
        draw = random.Random(seed)
        whole, cell = draw.randbytes(draw.randrange(60)), draw.randint(1, 20)
        cuts = sorted([0, len(whole), *(draw.randint(0, len(whole)) for _ in range(6))])
        placed = [(a, draw.choice([whole[a:b], Piece("", a, b - a)])) for a, b in pairwise(cuts)]
        cells = {
            each.offset: b"".join(
                whole[s.start :][: s.size] if isinstance(s, Piece) else s for s in each.sources
            )
            for each in file._cut_into_cells(placed, cell)
        }
        assert cells == {at: whole[at : at + cell] for at in range(0, len(whole), cell)}


def test_one_task_writes_a_file_and_its_backup_leaves_nothing(place):
    with new_job(place, place / "out") as job:
        winner, _ = job.run(Phase("write", tasks.part, None, [(place / "out", 0, 9)] * 2))
        output.commit_file(job, winner)
    assert place.contents() == {"out": data()[:9]}


def test_a_cancelled_run_leaves_the_earlier_file(place):
    place.put({"out": b"old"})
    with new_job(place, place / "out") as job:
        shared = output.begin_file(job, place / "out", 10)
        job.run(Phase("write", tasks.span, shared, [(0, 10)]))
        job.environment.cancel.set()
        with pytest.raises(Cancelled):
            output.finish_file(job, shared)
    assert place.contents() == {"out": b"old"}


@only_on("s3")
def test_a_missing_span_is_never_committed(place):
    with new_job(place, place / "out") as job:
        shared = output.begin_file(job, place / "out", 10)
        job.run(Phase("write", tasks.span, shared, [(0, 4), (5, 10)]))
        with pytest.raises(StorageError, match="only 9 of 10"):
            output.finish_file(job, shared)
    assert place.contents() == {}


@only_on("local")
@pytest.mark.parametrize("size", [3, 5])
def test_a_span_takes_exactly_its_bytes(place, size):
    with new_job(place, place / "out") as job:
        writer = output.SpanWriter(context_of(job), output.begin_file(job, place / "out", 10), 2, 6)
        with pytest.raises(ValueError, match="span of 4"), writer:
            writer.write(bytes(size))


@only_on("s3")
@pytest.mark.parametrize(("memory", "uploads"), [(128, 0), (256, 2), (2048, 4)])
def test_uploads_overlap_with_writing_within_memory(place, monkeypatch, memory, uploads):
    release = threading.Event()

    def fail_later(*_):
        release.wait()
        raise StoreUnavailable("down")

    monkeypatch.setattr(place.store, "write_part", fail_later)
    with new_job(place, place / "out") as job:
        shared = output.begin_file(job, place / "out", 80 * MB)
        writer = output.SpanWriter(context_of(job, memory * MB), shared, 0, 80 * MB)
        writer.write(bytes(uploads * 8 * MB))
        threading.Timer(0.05, release.set).start()
        with pytest.raises(StoreUnavailable), writer:
            writer.write(bytes(80 * MB - writer.tell()))
        assert writer.tell() == (uploads + 1) * 8 * MB


@only_on("s3")
def test_a_huge_file_keeps_within_the_part_limit_and_memory(place):
    with new_job(place, place / "out") as job:
        shared = output.begin_file(job, place / "out", 10**12)
        assert shared.size / shared.cell <= 10_000
        with pytest.raises(UsageError, match="worker_memory=729"):
            output.SpanWriter(context_of(job, 256 * MB), shared, 0, 1)


@only_on("local")
def test_a_file_that_does_not_fit_fails_before_any_work(place):
    place.put({"out": b"old"})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (64 * MB, limits[1]))
    try:
        with pytest.raises(OutOfSpace, match="/out: "), new_job(place, place / "out") as job:
            output.begin_file(job, place / "out", 65 * MB)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert place.contents() == {"out": b"old"}


@only_on("local")
def test_a_new_file_follows_the_umask_and_a_replaced_one_keeps_its_mode_and_link(place):
    place.put({"real/old": b"old"})
    os.chmod(place / "real/old", 0o604)
    os.symlink("real/old", place / "link")
    umask = os.umask(0o027)
    try:
        for name in ("deep/er/new", "link"):
            with new_job(place, place / name) as job:
                write_file(job, place / name, 5)
    finally:
        os.umask(umask)
    modes = [os.stat(place / name).st_mode & 0o777 for name in ("deep", "deep/er/new", "real/old")]
    assert modes == [0o750, 0o640, 0o604]
    assert os.readlink(place / "link") == "real/old"
    assert place.contents() == dict.fromkeys(["deep/er/new", "link", "real/old"], data()[:5])


@only_on("local")
@pytest.mark.parametrize(
    ("name", "message"),
    [("folder", "is a folder"), ("pipe", "pipe or a device"), ("folder/a/b", "is a file")],
)
def test_what_cannot_become_a_file_is_refused(place, name, message):
    place.put({"folder/a": b"1"})
    os.mkfifo(place / "pipe")
    with pytest.raises(StorageError, match=message), new_job(place, place / "out") as job:
        output.check_file(job, place / name)
