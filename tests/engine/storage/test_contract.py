"""What all three stores promise."""

import gzip
import io
import random
from dataclasses import replace

import numpy as np
import pytest

from airflow_provider_serverless_sort.engine.errors import InputChanged, NotFound, StorageError
from airflow_provider_serverless_sort.engine.storage import (
    Traffic,
    abort_recorded,
    bucket,
    open_store,
    read_chunks,
    total_traffic,
)
from airflow_provider_serverless_sort.engine.storage.uploads import start_recorded

MB = 2**20
DATA = random.Random(1).randbytes(3000)


def test_ranges_read_like_slices(place):
    place.put({"a/b": DATA, "empty": b""})
    for start, end in [
        (0, None),
        (0, 1),
        (7, 7),
        (9, 3),
        (10, 2000),
        (2999, None),
        (2990, 5000),
        (3000, 3001),
    ]:
        assert place.store.read(place / "a/b", start, end) == DATA[start:end]
        assert place.store.read(place / "empty", start, end) == b""


def test_a_view_holds_what_a_read_does(place):
    data = DATA * 800
    place.put({"a": data})
    for start, end in [(3, 9), (5000, 2 * MB + 1), (MB, 3 * MB)]:
        assert place.store.view(place / "a", start, end) == data[start:end]


def test_read_into_fills_any_buffer_or_fails(place):
    place.put({"a": DATA})
    words = np.zeros(100, np.int64)
    place.store.read_into(place / "a", 11, words)
    assert words.tobytes() == DATA[11:811]
    place.store.read_into(place / "a", 3000, words[:0])
    for start in (2500, 3000):
        with pytest.raises(InputChanged):
            place.store.read_into(place / "a", start, words)


def test_write_takes_an_iterator_to_its_end(place):
    buffers = [b"", DATA * 100, *(DATA[at : at + 1] for at in range(3000)), b""]
    remaining = iter(buffers)
    place.store.write(place / "a", remaining)
    assert place.store.read(place / "a") == b"".join(buffers)
    assert next(remaining, None) is None


def test_write_takes_many_buffers_of_any_kind(place):
    buffers = [b"", np.arange(6).reshape(2, 3), bytearray(b"x"), np.zeros((0, 4)), memoryview(DATA * 100)]
    buffers += [b"yz"] * 2000
    place.store.write(place / "a", buffers)
    assert place.contents() == {"a": b"".join(map(bytes, buffers))}


@pytest.mark.parametrize("name", ["a b+c%20d&e=f?g#h", "día/日本 <語>'\".csv", "x" * 255])
def test_any_name_survives(place, name):
    place.put({name: b"1"})
    assert place.store.list(place.root, recursive=True) == [place.store.stat(place / name)]
    assert place.contents() == {name: b"1"}
    place.store.delete([place / name])
    assert place.contents() == {}


def test_missing_files_and_folders_are_not_found(place):
    place.put({"folder/a": b"1"})
    for name in ("none", "folder", "folder/", "folder/a/b"):
        with pytest.raises(NotFound, match=name):
            place.store.stat(place / name)
    with pytest.raises(NotFound, match="none does not exist"):
        place.store.read(place / "none")
    assert place.store.list(place / "none") == []


def test_a_changed_or_deleted_file_is_never_read_as_the_old_one(place):
    place.put({"a": b"old"})
    store, entry = place.store, place.store.stat(place / "a")
    assert store.read(entry.path, version=entry.version) == b"old"
    for change in (lambda: place.put({"a": b"newer"}), lambda: store.delete([entry.path])):
        change()
        for read in (
            lambda: store.read(entry.path, version=entry.version),
            lambda: store.read_into(entry.path, 0, bytearray(2), entry.version),
            lambda: store.open(entry).read(1),
            lambda: list(read_chunks(store, entry, 0, 3, 1)),
        ):
            with pytest.raises(InputChanged, match="changed while"):
                read()


def test_listings_page_and_keep_to_their_folder(place, monkeypatch):
    monkeypatch.setattr(bucket, "PAGE", 2)
    names = [f"day1/{name}" for name in ("B", "a", "c", "d", "e")]
    place.put(dict.fromkeys([*names, "day1/sub/f", "day10/a", "day1.csv"], b"1"))
    assert [entry.path for entry in place.store.list(place / "day1")] == [place / name for name in names]
    assert len(place.store.list(place / "day1/", recursive=True)) == 6
    assert [entry.path for entry in place.store.scan(place / "day1", "s")] == [place / "day1/sub/"]
    place.store.delete_tree(place / "day1")
    place.store.delete_tree(place / "none")
    place.store.delete([place / "none"])
    assert set(place.contents()) == {"day10/a", "day1.csv"}


def test_an_open_file_seeks(place):
    place.put({"a": DATA, "a.gz": gzip.compress(DATA)})
    with place.store.open(place.store.stat(place / "a")) as file:
        assert (file.seek(-10, io.SEEK_END), file.read(99), file.tell()) == (2990, DATA[-10:], 3000)
        file.seek(5)
        assert (file.read(2), file.read()) == (DATA[5:7], DATA[7:])
    assert gzip.open(place.store.open(place.store.stat(place / "a.gz"))).read() == DATA  # noqa: SIM115


@pytest.mark.parametrize(("start", "end", "size"), [(0, 3000, 1000), (5, 9999, 700), (9, 20, 64), (7, 7, 1)])
def test_chunks_cover_the_range(place, start, end, size):
    place.put({"a": DATA})
    chunks = [
        bytes(chunk) for chunk in read_chunks(place.store, place.store.stat(place / "a"), start, end, size)
    ]
    assert chunks == [DATA[at : min(at + size, end)] for at in range(start, min(end, 3000), size)]


def test_an_upload_is_unseen_until_finished(place, monkeypatch):
    monkeypatch.setattr(bucket, "PAGE", 1)
    store, first = place.store, bytes(5 * MB)
    place.put({"a": b"old"})
    upload = store.start_upload(place / "a", "token")
    store.write_part(upload, 1, 0, first)
    with pytest.raises(StorageError, match="Only 5,242,880 of"):
        store.finish_upload(upload, len(first) + 3)
    store.write_part(upload, 2, len(first), b"bad")
    store.write_part(upload, 2, len(first), [b"e", b"nd"])
    assert store.read(place / "a") == b"old"
    store.finish_upload(upload, len(first) + 3)
    store.abort_upload(upload)
    assert place.contents() == {"a": first + b"end"}


def test_recorded_uploads_are_aborted_and_no_others(place):
    store = place.store
    theirs = [store.start_upload(place / name, f"their-{name}") for name in ("shared", "own2")]
    for name in ("shared", "own"):
        upload = start_recorded(store, place / "job", store, place / name, exclusive=name == "own")
        store.write_part(upload, 1, 0, b"x")
    abort_recorded(lambda _: store, place / "job")
    store.delete_tree(place / "job")
    with pytest.raises(NotFound):
        store.write_part(upload, 1, 0, b"x")
    for upload in theirs:
        store.finish_upload(upload, 0)
    assert place.contents() == {"shared": b"", "own2": b""}


def test_traffic_is_counted(place):
    store = place.store
    before, total = store.traffic(), total_traffic()
    store.write(place / "a", DATA)
    store.read(place / "a", 0, 10)
    store.read_into(place / "a", 0, bytearray(5))
    assert store.traffic() - before == total_traffic() - total == Traffic(2, 1, 15, 3000)


def test_a_store_is_opened_once(place):
    assert open_store(place / "not/yet/there", replace(place.access)) is place.store
    assert place.store.slow_requests == bool(place.server)
