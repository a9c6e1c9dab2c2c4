import json
import time

import jwt
import lithops
import pytest
from lithops.config import default_storage_config
from lithops.storage.backends import ibm_cos
from lithops.util import ibm_token_manager

from airflow_provider_serverless_sort.engine.execution.lithops.boot import lithops_internals
from airflow_provider_serverless_sort.engine.execution.lithops.credentials import without_secrets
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


def test_an_error_keeps_names_and_loses_secrets_whatever_their_setting_is_called():
    config = {
        "lithops": {"backend": "azure_functions"},
        "azure_storage": {"connection": "opaque-value", "region": "westeurope", "extra": ["in-a-list"]},
        "rabbitmq": {"amqp_url": "amqp://sorter:hunter2@broker/"},
    }
    message = "azure_functions in westeurope refused opaque-value, in-a-list and hunter2."
    assert without_secrets(message, config) == "azure_functions in westeurope refused ***, *** and ***."


@pytest.mark.parametrize(
    ("section", "shown"),
    [
        ({"token_bucket": "opaque-value"}, "opaque-value"),
        ({"azure_storage": "opaque-value"}, "opaque-value"),
        ({"env_vars": {"region": "opaque-value"}}, "opaque-value"),
        ({"env_vars": [{"name": "KEY", "value": "opaque-value"}]}, "opaque-value"),
        ({"password": 73915508}, "73915508"),
        ({"amqp_url": "amqp://sorter:p%40ss%2Fword@broker/"}, "p@ss/word"),
        ({"endpoint": "https://sorter:opaque-value@store/"}, "opaque-value"),
        ({"endpoint": "https://store/?sig=opaque"}, "https://store/?sig=opaque"),
        ({"private_key": "first line\nsecond line"}, r"first line\nsecond line"),
    ],
)
def test_a_secret_is_hidden_in_each_spelling(section, shown):
    assert without_secrets(f"It refused {shown}.", {"any": section}) == "It refused ***."


def test_what_an_error_must_name_is_kept():
    section = {"endpoint": "https://store:9000", "execution_role": "arn:role", "runtime_memory": 10240}
    message = "arn:role cannot reach https://store:9000/bucket with 10240 MB."
    assert without_secrets(message, {"any": section}) == message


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
