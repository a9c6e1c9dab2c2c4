"""Throttling, lost answers, stalls and short reads, on a store that is told to misbehave."""

import random

import pytest

from airflow_provider_serverless_sort.engine.errors import (
    AccessDenied,
    OutOfSpace,
    StorageError,
    StoreUnavailable,
    UsageError,
)
from airflow_provider_serverless_sort.engine.storage import bucket, clients, open_store, retries
from tests.support.places import only_on
from tests.support.shaped_store import Faults, Shape, ShapedStore, Stall

ROOTS = ["s3://bucket/", "cos://eu-de/bucket/"]
DATA = random.Random(2).randbytes(1_500_000)


@pytest.fixture(scope="module")
def shaped():
    with ShapedStore() as server:
        yield server


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(retries, "BACK_OFF", (0,) * 30)


@pytest.mark.parametrize("root", ROOTS)
def test_every_operation_outlasts_faults(shaped, root):
    shaped.reshape(Shape(faults=Faults(seed=3, throttled=0.2, dropped=0.2, short=0.2)))
    store, folder = open_store(root, shaped.access), f"{root}faults/"
    for _ in range(8):
        store.write(folder + "a", [DATA[:9], DATA[9:]])
        entry, buffer = store.stat(folder + "a"), bytearray(len(DATA) - 7)
        store.read_into(entry.path, 7, buffer, entry.version)
        assert buffer == store.read(entry.path, 7) == DATA[7:]
        assert store.list(folder) == [entry]
        store.delete_tree(folder)
        assert store.list(folder) == []
    assert all(shaped.counts()[kind] for kind in ("throttled", "dropped", "short"))


@only_on("s3", "cos")
def test_finishing_again_after_a_lost_answer_works_only_for_our_upload(place):
    store = place.store
    upload = store.start_upload(place / "a", "token")
    store.write_part(upload, 1, 0, b"1")
    store.finish_upload(upload, 1)
    store.finish_upload(upload, 1)
    place.put({"a": b"2"})
    with pytest.raises(StorageError, match="NoSuchUpload"):
        store.finish_upload(upload, 1)


@only_on("s3")
def test_a_part_that_is_sent_again_during_the_finish(place, monkeypatch):
    store, pages = place.store, place.store._pages
    upload = store.start_upload(place / "a", "token")
    store.write_part(upload, 1, 0, b"1")

    def overtaken(*arguments):
        listed = list(pages(*arguments))
        store.write_part(upload, 1, 0, b"2")
        return listed

    monkeypatch.setattr(store, "_pages", overtaken)
    store.finish_upload(upload, 1)
    assert place.contents() == {"a": b"2"}


def test_a_silent_connection_is_given_up(shaped, monkeypatch):
    monkeypatch.setattr(clients, "SILENT_SECONDS", 0.3)
    shaped.reshape(Shape(stalls=(Stall(600, "GET", times=1),)))
    shaped.put("s3://slow/a", b"1")
    assert open_store("s3://slow/", shaped.access).read("s3://slow/a") == b"1"
    assert shaped.counts()["stalled"] == 1


@pytest.mark.parametrize("root", ROOTS)
def test_endless_throttling_ends_in_a_transient_error(shaped, root):
    shaped.reshape(Shape(faults=Faults(throttled=1)))
    with pytest.raises(StoreUnavailable, match="fewer workers"):
        open_store(root, shaped.access).write(root + "a", b"1")
    assert shaped.counts()["writes"] == 31


@only_on("s3")
def test_a_batch_deletion_reports_each_key(place, monkeypatch):
    store, batches = place.store, []
    answers = [[{"Key": "b", "Code": "InternalError"}], [{"Key": "b", "Code": "AccessDenied"}]]

    def delete_objects(**request):
        batches.append([item["Key"] for item in request["Delete"]["Objects"]])
        return {"Errors": answers.pop(0)}

    monkeypatch.setattr(store._client, "delete_objects", delete_objects)
    with pytest.raises(AccessDenied):
        store.delete([place / "a", place / "b"])
    assert batches == [["a", "b"], ["b"]]


@pytest.mark.parametrize(
    ("status", "code", "kind"),
    [
        (400, "RequestTimeout", StoreUnavailable),
        (409, "OperationAborted", StoreUnavailable),
        (200, "InternalError", StoreUnavailable),
        (400, "ExpiredToken", AccessDenied),
        (400, "BucketQuotaExceeded", OutOfSpace),
        (507, "XMinioStorageFull", OutOfSpace),
        (403, "InvalidObjectState", StorageError),
        (501, "NotImplemented", retries.Refused),
    ],
)
def test_errors_that_their_status_does_not_explain(status, code, kind):
    response = {"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}}
    assert type(retries._from_response("read", "s3://b/k", response)) is kind


@only_on("s3")
def test_more_than_one_request_can_hold_goes_in_parts(place, monkeypatch):
    monkeypatch.setattr(bucket, "MAX_PUT", 5 * 2**20)
    place.store.write(place / "a", [DATA] * 4)
    assert place.contents() == {"a": DATA * 4}
    assert place.store.stat(place / "a").version.endswith('-2"')


@only_on("cos")
def test_the_services_limits_are_refused_before_any_request(place):
    store, before = place.store, place.store.traffic()
    with pytest.raises(UsageError, match="10 TB"):
        store.start_upload(place / "a", "token", 10**13 + 1)
    with pytest.raises(UsageError, match="1,024 bytes"):
        store.check_output(place / ("é" * 513))
    assert store.traffic() == before
    with pytest.raises(UsageError, match="10,000"):
        store.write_part(store.start_upload(place / "a", "token"), 10_001, 0, b"1")
