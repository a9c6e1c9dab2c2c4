"""Signing in, endpoints and encryption, on MinIO and a stand-in for IBM Cloud's IAM and COS."""

import json
import os
import sys
import threading
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import pytest

from airflow_provider_serverless_sort.engine import Environment
from airflow_provider_serverless_sort.engine.errors import (
    AccessDenied,
    NotFound,
    StorageError,
    StoreUnavailable,
    UsageError,
)
from airflow_provider_serverless_sort.engine.execution.lithops.backends import backend_limits
from airflow_provider_serverless_sort.engine.storage import Access, find_inputs, open_store, retries
from airflow_provider_serverless_sort.engine.storage.clients import cos_endpoint
from airflow_provider_serverless_sort.engine.storage.paths import locate
from tests.support.minio import KMS_KEY, free_port
from tests.support.places import only_on


@pytest.fixture(autouse=True)
def no_identity(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("AWS_", "IBM_", "CE_")) and name != "AWS_EC2_METADATA_DISABLED":
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setattr(retries, "BACK_OFF", (0, 0))


@only_on("s3", "cos")
def test_the_usual_variables_are_enough(place, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", place.server.endpoint)
    with pytest.raises(AccessDenied, match="AWS_ACCESS_KEY_ID"):
        open_store(place.root, Access()).write(place / "a", b"1")
    for name, value in place.server.variables.items():
        monkeypatch.setenv(name, value)
    open_store(place.root, Access()).write(place / "a", b"1")
    assert place.contents() == {"a": b"1"}
    assert Access().with_variables() == place.access


@only_on("s3", "cos")
def test_wrong_settings_give_their_reason(place):
    with pytest.raises(AccessDenied, match="SignatureDoesNotMatch") as refusal:
        find_inputs(place / "a", replace(place.access, secret_access_key="hunter2"))
    assert "hunter2" not in str(refusal.value)
    with pytest.raises(NotFound, match="The bucket of"):
        find_inputs(place.root.replace("test-", "none-") + "a", place.access)
    with pytest.raises(StoreUnavailable, match="Check the endpoint"):
        find_inputs(place / "a", replace(place.access, endpoint_url=f"http://127.0.0.1:{free_port()}"))


@pytest.mark.parametrize("scheme", ["s3", "cos"])
def test_tls_is_verified(minio_tls, scheme):
    path, data = minio_tls.new_folder(scheme) + "a", [b"abc" * 500_000, b"d"]
    store = open_store(path, minio_tls.access)
    store.write(path, data)
    assert store.read(path) == b"".join(data)
    with pytest.raises(StorageError, match="ca_bundle") as refusal:
        open_store(path, replace(minio_tls.access, ca_bundle=None)).read(path)
    assert not refusal.value.transient


@pytest.mark.parametrize(
    ("place", "settings", "expected"),
    [("s3", {"kms_key_id": KMS_KEY}, "aws:kms"), ("cos", {"encryption": "AES256"}, "AES256")],
    indirect=["place"],
)
def test_every_write_is_encrypted(place, settings, expected):
    store = open_store(place.root, replace(place.access, **settings))
    store.write(place / "whole", b"1")
    upload = store.start_upload(place / "parts", "token")
    store.write_part(upload, 1, 0, b"1")
    store.finish_upload(upload, 1)
    for entry in store.list(place.root):
        _, bucket, key, _ = locate(entry.path)
        assert place.server.client.head_object(Bucket=bucket, Key=key)["ServerSideEncryption"] == expected
        assert store.read(entry.path, version=entry.version) == b"1"
    assert len(place.contents()) == 2


@only_on("s3")
def test_a_role_is_assumed_again_before_it_expires(place, monkeypatch):
    from botocore import credentials

    store = open_store(place.root, replace(place.access, role_arn="arn:aws:iam::123456789012:role/sorter"))
    signers = []
    store._client.meta.events.register(
        "before-send", lambda request, **_: signers.append(request.headers["X-Amz-Security-Token"])
    )
    store.write(place / "a", b"1")
    store.write(place / "b", b"1")
    later = datetime.now(UTC) + timedelta(minutes=55)
    monkeypatch.setattr(credentials, "_local_now", lambda: later)
    monkeypatch.setattr(store._client._get_credentials(), "_time_fetcher", lambda: later)
    store.write(place / "c", b"1")
    assert signers[0] == signers[1] != signers[2]
    assert len(place.contents()) == 3


@only_on("s3", "cos")
def test_digests_are_sent_only_where_the_services_insist(place):
    store, digests = place.store, []

    def retention_policy(request, **_):
        digests.append("Content-MD5" in request.headers)
        if "locked" in request.url and not digests[-1]:
            error = {"Code": "InvalidRequest", "Message": "Content-MD5 HTTP header is required"}
            raise store._exceptions.ClientError({"Error": error}, "PutObject")

    store._client.meta.events.register("before-sign", retention_policy)
    store.write(place / "plain", b"1")
    store.delete([place / "plain"])
    with pytest.raises(UsageError, match="retention policy"):
        store.write(place / "locked", b"scratch")
    store.write(place / "locked", [b"1", b"2"], private=False)
    assert digests == [False, True, False, True]
    assert place.contents() == {"locked": b"12"}


class IbmCloud(BaseHTTPRequestHandler):
    """Grants numbered tokens for the key "right", and answers a GET with the header that signed it."""

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        if self.server.outages:
            self.server.outages -= 1
            self.reply(503, "{}")
        elif "right" in form.get("apikey", form.get("cr_token")):
            self.server.grants += 1
            self.reply(
                200,
                json.dumps(
                    {"access_token": f"t{self.server.grants}", "token_type": "Bearer", "expires_in": 3600}
                ),
            )
        else:
            self.reply(400, json.dumps({"errorMessage": "Provided API key could not be found."}))

    def do_GET(self):
        self.reply(200, self.headers["Authorization"])

    def reply(self, status, text):
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())


@pytest.fixture
def ibm_cloud():
    with ThreadingHTTPServer(("127.0.0.1", 0), IbmCloud) as server:
        server.grants = server.outages = 0
        url = f"http://127.0.0.1:{server.server_port}"
        server.access = Access(endpoint_url=url, iam_endpoint=url)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


PATH = "cos://eu-de/bucket/a"


def test_an_iam_token_is_shared_and_renewed(ibm_cloud, monkeypatch):
    store = open_store(PATH, replace(ibm_cloud.access, api_key="right"))
    assert store.each(store.read, [PATH] * 4) == [b"Bearer t1"] * 4
    later = time.time() + 3000
    monkeypatch.setattr(time, "time", lambda: later)
    ibm_cloud.outages = 1
    assert store.read(PATH) == b"Bearer t2"


def test_debug_logs_hold_no_key_or_token(ibm_cloud, caplog):
    caplog.set_level("DEBUG")
    assert open_store(PATH, replace(ibm_cloud.access, api_key="right")).read(PATH) == b"Bearer t1"
    assert "right" not in caplog.text
    assert "Bearer" not in caplog.text


def test_a_wrong_api_key_is_not_retried(ibm_cloud):
    with pytest.raises(AccessDenied, match="API key could not be found"):
        open_store(PATH, replace(ibm_cloud.access, api_key="wrong")).read(PATH)


def test_a_trusted_profile_uses_the_pods_token(ibm_cloud, monkeypatch, tmp_path):
    from ibm_cloud_sdk_core import ContainerTokenManager

    for number in (1, 2, 3):
        monkeypatch.setattr(
            ContainerTokenManager, f"DEFAULT_CR_TOKEN_FILENAME{number}", str(tmp_path / "token")
        )
    store = open_store(PATH, replace(ibm_cloud.access, trusted_profile_id="Profile-1"))
    with pytest.raises(AccessDenied, match="Cannot sign in"):
        store.read(PATH)
    (tmp_path / "token").write_text("right")
    assert store.read(PATH) == b"Bearer t1"


def test_the_cos_sdks_own_variables_work(ibm_cloud, monkeypatch):
    monkeypatch.setenv("IBM_API_KEY_ID", "right")
    monkeypatch.setenv("IBM_AUTH_ENDPOINT", ibm_cloud.access.iam_endpoint)
    assert open_store(PATH, Access(endpoint_url=ibm_cloud.access.endpoint_url)).read(PATH) == b"Bearer t1"


def test_cos_endpoints(monkeypatch):
    def host(**settings):
        return cos_endpoint("eu-de", Access(**settings)).removesuffix(".cloud-object-storage.appdomain.cloud")

    assert (host(), host(endpoint_type="private")) == ("https://s3.eu-de", "https://s3.private.eu-de")
    monkeypatch.setenv("CE_JOBRUN", "run")
    assert (host(), host(endpoint_type="public")) == ("https://s3.direct.eu-de", "https://s3.eu-de")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    assert host(api_key="key") == host(endpoint_type="direct") == "https://s3.direct.eu-de"


@pytest.mark.parametrize(
    "settings",
    [
        {"access_key_id": "id"},
        {"endpoint_type": "inner"},
        {"encryption": "rot13"},
        {"encryption": "AES256", "kms_key_id": "key"},
        {"endpoint_url": "127.0.0.1:9000"},
        {"endpoint_url": "https://user:password@127.0.0.1"},
    ],
)
def test_settings_that_cannot_work_are_refused(settings):
    with pytest.raises(UsageError):
        Access(**settings)


@pytest.fixture
def no_ibm_extra(monkeypatch):
    for name in ("ibm_botocore", "ibm_cloud_sdk_core"):
        monkeypatch.setitem(sys.modules, name, None)


def test_hmac_keys_need_no_ibm_extra(no_ibm_extra, minio):
    path = f"cos://us-east-1/{minio.new_bucket()}/a"
    keys = Access(
        endpoint_url=minio.endpoint, access_key_id=minio.access_key, secret_access_key=minio.secret_key
    )
    store = open_store(path, keys)
    store.write(path, b"text")
    assert store.read(path) == b"text"
    store.delete_tree(path.removesuffix("a"))
    with pytest.raises(NotFound):
        store.read(path)


def test_iam_and_ibm_back_ends_say_what_to_install(no_ibm_extra, ibm_cloud, monkeypatch):
    with pytest.raises(UsageError, match=r"IAM.*pip install .*\[ibm\]"):
        open_store(PATH, replace(ibm_cloud.access, api_key="right"))
    monkeypatch.setenv("IBM_API_KEY_ID", "right")
    with pytest.raises(UsageError, match=r"IAM.*pip install .*\[ibm\]"):
        open_store(PATH, ibm_cloud.access)
    for general in ({"backend": "code_engine"}, {"backend": "k8s", "storage": "ibm_cos"}):
        config = {"lithops": general, general["backend"]: {"runtime": "image"}}
        with pytest.raises(UsageError, match=r"Lithops.*pip install .*\[ibm\]"):
            backend_limits(Environment(lithops_config=config))


def test_settings_of_the_other_service_are_refused(ibm_cloud):
    with pytest.raises(UsageError, match="Key Protect"):
        open_store(PATH, replace(ibm_cloud.access, kms_key_id="key"))
    with pytest.raises(UsageError, match="cos://"):
        open_store("s3://bucket/", replace(ibm_cloud.access, api_key="key"))


def test_secrets_are_not_shown():
    names = ("access_key_id", "secret_access_key", "session_token", "api_key", "external_id")
    assert "hunter2" not in repr(Access(**dict.fromkeys(names, "hunter2")))
