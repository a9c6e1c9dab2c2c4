"""A flipped bit on its way to a store is sent again, and one in scratch never reaches the output."""

import pytest

from airflow_provider_serverless_sort.dataset import spools
from airflow_provider_serverless_sort.engine.errors import StorageError
from airflow_provider_serverless_sort.engine.execution import Context, Job, Phase
from airflow_provider_serverless_sort.engine.sinks import ScratchFile, joining
from airflow_provider_serverless_sort.engine.storage import open_store, retries
from tests.support import output_tasks as tasks
from tests.support.memory_s3 import Features
from tests.support.output_tasks import MB, data, new_job
from tests.support.places import only_on
from tests.support.shaped_store import Faults, Shape, ShapedStore


def flip(store, path, at):
    stored = bytearray(store.read(path))
    stored[at] ^= 1
    store.write(path, stored)


@pytest.mark.parametrize("root", ["s3://bucket/", "cos://eu-de/bucket/"])
@pytest.mark.parametrize("checksums", ["honoured", "ignored", "refused"])
def test_the_store_refuses_damaged_output_and_it_is_sent_again(monkeypatch, root, checksums):
    monkeypatch.setattr(retries, "BACK_OFF", (0,) * 30)
    faults = Faults(seed=2, flipped=0.7, pattern="^PUT")
    with ShapedStore(Shape(faults=faults, features=Features(checksums=checksums))) as shaped:
        store = open_store(root, shaped.access)
        for number in range(3):
            upload = store.start_upload(root + "parts", f"token{number}")
            store.write_part(upload, 1, 0, [b"abc", b"def"])
            store.finish_upload(upload, 6)
            store.write(root + "whole", b"abcdef", private=False)
            assert shaped.get("s3://bucket/parts") == shaped.get("s3://bucket/whole") == b"abcdef"
        assert shaped.counts()["flipped"] >= 6
        assert upload.crc32 == (checksums == "honoured")
        assert shaped.open_uploads() == []


@only_on("s3", "cos")
def test_minio_checks_the_crc_of_a_part(place, monkeypatch):
    store, answers = place.store, iter(["AAAAAA=="])
    monkeypatch.setattr(retries, "BACK_OFF", (0,))
    monkeypatch.setattr(
        "airflow_provider_serverless_sort.engine.storage.bucket.crc32_header", lambda _: next(answers)
    )
    with pytest.raises(StorageError, match="damaged on their way"):
        store.write_part(store.start_upload(place / "a", "token"), 1, 0, b"abc")


@only_on("local", "s3")
@pytest.mark.parametrize("at", [0, 9 * MB])
def test_a_damaged_scratch_file_is_not_joined(place, monkeypatch, at):
    monkeypatch.setattr(joining, "_TASK_BYTES", 8 * MB)
    place.put({"out": b"old"})
    with new_job(place, place / "out") as job:
        files = job.run(Phase("write", tasks.scratch_file, None, [(0, 10), (10, 10 * MB)]))
        flip(job.store, files[1].path, at)
        with pytest.raises(StorageError, match=f"{files[1].path} is damaged"):
            joining.concatenate(job, place / "out", [b"top", *files])
    assert place.contents() == {"out": b"old"}


@only_on("s3")
def test_a_damaged_fragment_is_not_joined(place):
    with new_job(place, place / "out") as job:
        sink, written = tasks.stage_file(job, place / "out", [0, 10, 20, 30])
        flip(job.store, job.store.list(sink.shared.fragments)[1].path, 3)
        with pytest.raises(StorageError, match="is damaged"):
            sink.commit(job, written)
    assert place.contents() == {}


def spool(context: Context, shared: None, item: None) -> ScratchFile:
    return spools.spool(context, [[data()[:9]], ["second"]])


@only_on("local")
def test_no_bit_of_a_spool_flips_unnoticed(place):
    with Job(place.environment(in_process=True), beside=place / "out", modules=[__name__]) as job:
        [file] = job.run(Phase("write", spool, None, [None]))
        for at in range(file.size):
            flip(job.store, file.path, at)
            with pytest.raises(StorageError, match="is damaged"):
                list(spools.spooled(job.store, [file], lambda _: None))
            flip(job.store, file.path, at)
        assert list(spools.spooled(job.store, [file], lambda _: None)) == [data()[:9], "second"]


@only_on("local", "s3")
@pytest.mark.parametrize("exact", [True, False])
def test_a_bit_flipped_in_transit_from_scratch_is_copied_again(place, monkeypatch, exact):
    monkeypatch.setattr(joining, "_TASK_BYTES", 8 * MB)
    view, spoilt = type(place.store).view, set()

    def spoil_first_read(store, path, start, end):
        found = bytearray(view(store, path, start, end))
        if path not in spoilt:
            spoilt.add(path)
            found[0] ^= 1
        return bytes(found)

    monkeypatch.setattr(type(place.store), "view", spoil_first_read)
    with new_job(place, place / "out") as job:
        sink, written = tasks.stage_file(job, place / "out", [0, 10, 9 * MB, 17 * MB], exact)
        sink.commit(job, written)
    assert spoilt or (exact and not place.server)
    assert place.contents() == {"out": data()[: 17 * MB]}
