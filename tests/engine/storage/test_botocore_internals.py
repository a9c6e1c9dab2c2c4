"""Each private or undocumented name in `botocore_internals`. A failure here means that an SDK has changed."""

import inspect
from importlib import import_module
from types import SimpleNamespace

from airflow_provider_serverless_sort.engine.storage import botocore_internals
from airflow_provider_serverless_sort.engine.storage.checksums import md5_header
from airflow_provider_serverless_sort.engine.storage.clients import new_client
from airflow_provider_serverless_sort.engine.storage.paths import locate
from tests.support.places import only_on

MB = 2**20


def client_and_requests(place):
    client = new_client(locate(place.root), place.access)
    sent = []
    client.meta.events.register("before-send", lambda request, **_: sent.append(request))
    return client, sent, {"Bucket": locate(place.root).bucket}


@only_on("s3", "cos")
def test_event_handlers_still_set_headers(place):
    client, sent, bucket = client_and_requests(place)
    client.put_object(**bucket, Key="small", Body=b"1", ContentLength=1, Conditions={"If-None-Match": "*"})
    client.put_object(**bucket, Key="large", Body=bytes(MB), ContentLength=MB)
    client.delete_objects(**bucket, Delete={"Objects": [{"Key": "small"}, {"Key": "large"}]})
    small, large, deletion = sent
    assert small.headers.get("If-None-Match") == b"*", "Conditions no longer reach the request"
    assert "Expect" in large.headers, "the SDK no longer sends Expect, so our handler is not needed"
    assert "Expect" not in small.headers, "Expect is now added after before-call"
    assert deletion.headers.get("Content-MD5") == md5_header([deletion.body]).encode()


@only_on("s3", "cos")
def test_timestamps_are_still_left_unparsed(place):
    place.put({"a": b"1"})
    client, _, bucket = client_and_requests(place)
    listing = client.list_objects_v2(**bucket, Prefix=locate(place.root).key)
    assert isinstance(listing["Contents"][0]["LastModified"], str), "set_parser_defaults has no effect"


def test_a_session_still_takes_credentials_that_refresh():
    session = import_module("botocore.session").Session()
    session.set_credentials("source", "secret")
    grant = {
        "AccessKeyId": "role",
        "SecretAccessKey": "secret",
        "SessionToken": "token",
        "Expiration": "2999-01-01T00:00:00Z",
    }
    sts = SimpleNamespace(assume_role=lambda **_: {"Credentials": grant})
    botocore_internals.assume_role(session, lambda *_, **__: sts, "arn:aws:iam::123456789012:role/a", {})
    assert session.get_credentials().access_key == "role", "Session._credentials has no effect"


def test_ibms_sdk_still_takes_a_token_manager():
    session = import_module("ibm_botocore.session").Session
    assert "token_manager" in inspect.signature(session.create_client).parameters
    assert "oauth" in import_module("ibm_botocore.auth").AUTH_TYPE_MAPS
    manager = import_module("ibm_botocore.credentials").TokenManager
    needed = {name for name in vars(manager) if not name.startswith("_")}
    assert needed <= set(dir(botocore_internals.TokenManager))


def test_ibms_credentials_still_show_that_they_use_a_token():
    credentials = import_module("ibm_botocore.credentials").OAuth2Credentials(token_manager=object())
    session = SimpleNamespace(get_credentials=lambda: credentials)
    assert botocore_internals.cos_signature_version(session, None) == "oauth"
