import time

import pytest
from lithops.util import ibm_token_manager

from airflow_provider_serverless_sort.engine.execution.lithops.boot import lithops_internals
from airflow_provider_serverless_sort.engine.execution.lithops.credentials import without_secrets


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
