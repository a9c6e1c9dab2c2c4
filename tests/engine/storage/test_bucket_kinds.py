"""Buckets that answer otherwise than a plain one: late errors, Object Lock, S3 Express and rewrite limits."""

import io
from types import SimpleNamespace

import pytest
from botocore.awsrequest import AWSResponse
from urllib3 import HTTPResponse

from airflow_provider_serverless_sort import engine, metabolomics
from airflow_provider_serverless_sort.engine.errors import UsageError
from airflow_provider_serverless_sort.engine.storage import Upload, bucket, find_inputs, retries, rewrites
from tests.support.places import Place, only_on
from tests.support.roles import versioned_bucket, versions


def error_reply(status, code):
    body = io.BytesIO(f"<Error><Code>{code}</Code><Message>No</Message></Error>".encode())
    return AWSResponse("", status, {}, HTTPResponse(body, preload_content=False))


@only_on("s3", "cos")
def test_a_commit_that_fails_after_status_200_is_tried_again(place):
    store = place.store
    replies = [error_reply(200, "InternalError")]
    store._client.meta.events.register(
        "before-send.s3.CompleteMultipartUpload", lambda **_: replies.pop() if replies else None
    )
    upload = store.start_upload(place / "a", "token")
    store.write_part(upload, 1, 0, b"1")
    store.finish_upload(upload, 1)
    assert not replies
    assert place.contents() == {"a": b"1"}


def test_a_locked_bucket_takes_output_but_no_scratch(minio):
    minio.client.create_bucket(Bucket="locked", ObjectLockEnabledForBucket=True)
    rule = {"DefaultRetention": {"Mode": "GOVERNANCE", "Days": 1}}
    minio.client.put_object_lock_configuration(
        Bucket="locked", ObjectLockConfiguration={"ObjectLockEnabled": "Enabled", "Rule": rule}
    )
    plain = Place(minio.new_folder(), minio)
    plain.put({"in.csv": b"k\n2\n1\n"})
    output = "s3://locked/out.csv"
    environment = plain.environment(in_process=True)
    with pytest.raises(UsageError, match="Set scratch_path"):
        engine.sort(plain / "in.csv", output, key="k", environment=environment)
    with pytest.raises(UsageError, match="Profile the bucket"):
        engine.profile("s3://locked/", environment=environment)
    assert "Set scratch_path" in engine.check(output, environment=environment).advice
    assert engine.check(output, scratch_path=plain.root, environment=environment).ok
    assert not versions(minio, "locked")
    engine.sort(plain / "in.csv", output, key="k", scratch_path=plain.root, environment=environment)
    engine.teragen("s3://locked/rows", rows=1, scratch_path=plain.root, environment=environment)
    assert versions(minio, "locked") == ["out.csv", "rows"]


@only_on("s3")
def test_s3_express_is_asked_only_for_whole_folders(place, monkeypatch):
    # With the real suffix, the SDK would sign in to S3 Express, which MinIO is not.
    monkeypatch.setattr(bucket, "_EXPRESS_SUFFIX", place.root[-5:-1])
    prefixes = []
    store = place.store
    store._client.meta.events.register(
        "before-parameter-build.s3", lambda params, **_: prefixes.append(params.get("Prefix", "/"))
    )
    place.put({"in/a1.csv": b"1", "in/b1.csv": b"1"})
    assert [entry.path for entry in find_inputs(place / "in/a*.csv", place.access)] == [place / "in/a1.csv"]
    store.abort_upload(Upload(place / "in/c", "token"))
    assert all(prefix.endswith("/") for prefix in prefixes)


@only_on("s3")
def test_a_key_is_slowed_once_quick_rewrites_are_refused(place, monkeypatch):
    clock = SimpleNamespace(now=0.0, written=-9.0, refused=0)

    def sleep(seconds):
        clock.now += seconds

    def once_a_second(request, **_):
        if not request.url.endswith("/board"):
            return None
        if clock.now < clock.written + 0.999:
            clock.refused += 1
            return error_reply(429, "TooManyRequests")
        clock.written = clock.now
        return None

    for module in (retries, rewrites):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep))
    place.store._client.meta.events.register("before-send.s3.PutObject", once_a_second)
    for _ in range(5):
        place.store.write(place / "other", b"1")
    assert clock.now == 0
    for number in range(10):
        place.store.write(place / "board", b"%d" % number)
    assert clock.refused == 2
    assert place.contents()["board"] == b"9"


@only_on("cos")
def test_retention_that_shows_only_in_a_refused_write_is_found_too(place):
    def retention_policy(request, **_):
        if "Content-MD5" not in request.headers:
            error = {"Code": "InvalidRequest", "Message": "Missing required header: Content-MD5"}
            raise place.store._exceptions.ClientError({"Error": error}, "PutObject")

    place.store._client.meta.events.register("before-sign.s3.PutObject", retention_policy)
    environment = place.environment(in_process=True)
    with pytest.raises(UsageError, match="Set scratch_path"):
        engine.teragen(place / "rows", rows=1, environment=environment)
    assert "Set scratch_path" in engine.check(place / "rows", environment=environment).advice
    assert not place.contents()
    recipe = metabolomics.Recipe(width=4, height=4, formulas=5, planted=2, unlisted=2, noise_peaks=2)
    metabolomics.generate(place.root, recipe, place.access)
    assert "synthetic.ibd" in place.contents()


@pytest.mark.parametrize(
    ("status", "code"), [(501, "NotImplemented"), (405, "MethodNotAllowed"), (404, "NoSuchKey")]
)
def test_a_store_that_cannot_list_versions_still_sorts(minio, status, code):
    place = Place(f"s3://{versioned_bucket(minio)}/", minio)
    place.store._client.meta.events.register(
        "before-send.s3.ListObjectVersions", lambda **_: error_reply(status, code)
    )
    place.put({"in.csv": b"k\n2\n1\n"})
    environment = place.environment(in_process=True)
    assert engine.sort(place / "in.csv", place / "out/", key="k", environment=environment).rows == 2
    assert not [name for name in place.contents() if "_serverless-sort" in name]


@only_on("s3", "cos")
@pytest.mark.parametrize(("status", "body"), [(500, b""), (501, b""), (200, b"Not XML")])
def test_a_store_that_knows_no_object_lock_is_asked_once(place, status, body):
    requests = []

    def answer(request, **_):
        requests.append(request)
        return AWSResponse("", status, {}, HTTPResponse(io.BytesIO(body), preload_content=False))

    place.store._client.meta.events.register("before-send.s3.GetObjectLockConfiguration", answer)
    engine.teragen(place / "rows", rows=1, environment=place.environment(in_process=True))
    assert len(requests) == 1


@only_on("s3")
def test_a_key_that_appears_just_after_its_denial_is_read(place):
    """S3 answers 403 for a missing key, and a profile's workers poll for one that another is writing."""
    place.put({"signal": b"1"})
    replies = [error_reply(403, "AccessDenied")]
    place.store._client.meta.events.register(
        "before-send.s3.GetObject", lambda **_: replies.pop() if replies else None
    )
    assert place.store.read(place / "signal") == b"1"
