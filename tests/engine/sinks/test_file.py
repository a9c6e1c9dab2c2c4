import os
import random
import resource
import threading
from itertools import pairwise
from types import SimpleNamespace

import pytest

from airflow_provider_serverless_sort.engine.errors import (
    Cancelled,
    OutOfSpace,
    StorageError,
    StoreUnavailable,
    UsageError,
)
from airflow_provider_serverless_sort.engine.execution import Phase
from airflow_provider_serverless_sort.engine.sinks import RawOutput, ScratchFile, choose_sink, joining
from airflow_provider_serverless_sort.engine.sinks.shared_file import SpanWriter, begin_file, upload_part_size
from tests.support import output_tasks as tasks
from tests.support.output_tasks import MB, data, new_job, stage_file, write_file, write_segments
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
    with new_job(place, place / "out") as job:
        sink, written = stage_file(job, place / "out", cuts)
        write_segments(job, sink, [(0, *cuts[:2])])
        assert "out" not in place.contents()
        sink.commit(job, written)
    assert place.contents() == {"out": data()[: cuts[-1]]}


@only_on("local")
def test_a_store_that_names_no_uploads_still_gets_its_fragments(place, monkeypatch):
    monkeypatch.setattr(place.store, "min_upload_part", 5 * MB)
    with new_job(place, place / "out") as job:
        sink, written = stage_file(job, place / "out", [0, 10, 9 * MB])
        sink.commit(job, written)
    assert place.contents() == {"out": data()[: 9 * MB]}


@only_on("local", "cos")
def test_files_are_joined_in_order(place, monkeypatch):
    monkeypatch.setattr(joining, "_TASK_BYTES", 16 * MB)
    with new_job(place, place / "out") as job:
        files = job.run(Phase("write", tasks.scratch_file, None, [(0, 0), (0, 10), (10, 17 * MB)]))
        staged = joining.concatenate(job, place / "out", [b"top", *files, b"", files[1]])
        place.store.finish_upload(staged.upload, staged.size)
    assert place.contents() == {"out": b"top" + data()[: 17 * MB] + data()[:10]}
    assert ("join" in {attempt.phase for attempt in job.record.attempts}) == place.store.slow_requests


def test_few_workers_get_large_parts_and_many_share_the_join():
    few, many = (SimpleNamespace(concurrency=workers, memory=2048 * MB) for workers in (2, 200))
    assert [upload_part_size(4096 * MB, limits) for limits in (few, many)] == [16 * MB, 8 * MB]
    assert [joining.parts_per_task(8 * MB, parts, 200) for parts in (199, 9000)] == [1, 8]


def test_parts_hold_what_slicing_gives():
    for seed in range(200):
        draw = random.Random(seed)
        whole, size = draw.randbytes(draw.randrange(60)), draw.randint(1, 20)
        cuts = sorted([0, len(whole), *(draw.randint(0, len(whole)) for _ in range(6))])
        placed = [(a, draw.choice([whole[a:b], ScratchFile(str(a), b - a, 0)])) for a, b in pairwise(cuts)]
        parts = {
            each.offset: b"".join(
                s if isinstance(s, bytes) else whole[int(s.path) :][s.start : s.end] for s in each.slices
            )
            for each in joining._cut_into_parts(placed, size)
        }
        assert parts == {at: whole[at : at + size] for at in range(0, len(whole), size)}


def test_one_task_writes_a_file_and_its_backup_leaves_nothing(place):
    with new_job(place, place / "out") as job:
        sink, written = stage_file(job, place / "out", [0, 9], exact=False)
        write_segments(job, sink, [(0, 0, 9)])
        sink.commit(job, written)
    assert place.contents() == {"out": data()[:9]}


def test_a_cancelled_run_leaves_the_earlier_file(place):
    place.put({"out": b"old"})
    with new_job(place, place / "out") as job:
        sink, written = stage_file(job, place / "out", [0, 10])
        job.environment.cancel.set()
        with pytest.raises(Cancelled):
            sink.commit(job, written)
    assert place.contents() == {"out": b"old"}


@only_on("s3")
def test_a_missing_span_is_never_committed(place):
    with new_job(place, place / "out") as job:
        sink, written = stage_file(job, place / "out", [0, 4, 5, 10])
        job.store.delete([job.store.list(sink.shared.fragments)[1].path])
        with pytest.raises(StorageError, match="only 9 of 10"):
            sink.commit(job, written)
    assert place.contents() == {}


@only_on("local")
@pytest.mark.parametrize("size", [3, 5])
def test_a_span_takes_exactly_its_bytes(place, size):
    with new_job(place, place / "out") as job:
        writer = SpanWriter(context_of(job), begin_file(job, place / "out", 10), 2, 6)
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
        shared = begin_file(job, place / "out", 80 * MB)
        writer = SpanWriter(context_of(job, memory * MB), shared, 0, 80 * MB)
        writer.write(bytes(uploads * 8 * MB))
        threading.Timer(0.05, release.set).start()
        with pytest.raises(StoreUnavailable), writer:
            writer.write(bytes(80 * MB - writer.tell()))
        assert writer.tell() == (uploads + 1) * 8 * MB


@only_on("s3")
@pytest.mark.parametrize("memory", [256, 2048])
def test_the_largest_file_is_as_documented_and_a_larger_one_is_refused_before_any_task(place, memory):
    def prepare(size, memory):
        with new_job(place, place / "out", worker_memory=memory) as job:
            return choose_sink(place / "out").prepare(job, RawOutput(exact_preamble=0), [size]).shared

    largest = 4200 * (memory - 104) * MB
    assert largest > 2250 * memory * MB
    shared = prepare(largest - MB, memory)
    assert shared.size / shared.part_size <= 10_000
    with pytest.raises(UsageError, match=f"worker_memory={memory + 2} "):
        prepare(largest + MB, memory)


@only_on("local")
def test_a_file_that_does_not_fit_fails_before_any_work(place):
    place.put({"out": b"old"})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (64 * MB, limits[1]))
    try:
        with pytest.raises(OutOfSpace, match="/out: "), new_job(place, place / "out") as job:
            begin_file(job, place / "out", 65 * MB)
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
        choose_sink(place / name).check(job)
