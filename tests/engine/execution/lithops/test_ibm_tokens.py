import json
import time

import jwt
import lithops
import pytest
from lithops.config import default_storage_config
from lithops.storage.backends import ibm_cos
from lithops.util import ibm_token_manager

from airflow_provider_serverless_sort.engine.execution.lithops.boot import lithops_internals
from tests.support.containers import stay_on_loopback
from tests.support.https_proxy import Proxy, Response


@pytest.mark.parametrize("name", ["COSTokenManager", "IAMTokenManager"])
def test_one_ibm_account_never_gets_anothers_token(tmp_path, monkeypatch, name):
    def issue_token(manager):
        manager.token = f"token for {manager.ibm_api_key}"
        manager.expiry_time = int(time.time()) + 3600

    for each in (ibm_token_manager.COSTokenManager, ibm_token_manager.IAMTokenManager):
        monkeypatch.setattr(each, "TOKEN_FILE", str(tmp_path / "token"))
        monkeypatch.setattr(each, "_generate_new_token", issue_token)
    lithops_internals.stop_sharing_ibm_tokens({"ibm_cos": {}})
    manager = getattr(ibm_token_manager, name)
    assert [manager(key).get_token()[0] for key in ("one", "two")] == ["token for one", "token for two"]
    assert not list(tmp_path.iterdir())


def test_lithops_bucket_is_used_with_a_renewed_token_from_the_given_endpoint(tmp_path, monkeypatch):
    issued, shown = [], []

    def answer(http):
        http.rfile.read(int(http.headers.get("Content-Length", 0)))
        if http.tunnel.host == "cos.test":
            shown.append(http.headers["Authorization"])
            return Response(200, b"")
        now = int(time.time())
        issued.append(jwt.encode({"iat": now, "exp": now + 3600}, "x" * 32))
        return Response(200, json.dumps({"access_token": issued[-1]}).encode())

    stay_on_loopback(monkeypatch, tmp_path)
    proxy = Proxy(tmp_path, ["cos.test", "iam.test"], lambda tunnel: answer)
    for name, value in proxy.variables().items():
        monkeypatch.setenv(name, value)
    # These two are restored after the test.
    monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")
    monkeypatch.setattr(ibm_cos, "StorageBackend", ibm_cos.StorageBackend)
    store = {"endpoint": "https://cos.test", "service_instance_id": "unused", "storage_bucket": "calls"}
    account = {"iam_api_key": "key", "iam_endpoint": "https://iam.test", "region": "eu"}
    config = default_storage_config(
        config_data={"lithops": {"storage": "ibm_cos"}, "ibm": account, "ibm_cos": store}
    )
    lithops_internals.adapt_storage(config)
    with proxy.serving():
        storage = lithops.Storage(config=config)
        began = time.time()
        for hours in (0, 0.5, 2):
            monkeypatch.setattr(time, "time", lambda hours=hours: began + 3600 * hours)
            storage.delete_object("calls", "key")
    assert shown == [f"Bearer {issued[number]}" for number in (0, 0, 1)]
