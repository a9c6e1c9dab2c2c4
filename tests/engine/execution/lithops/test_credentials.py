import pytest

from airflow_provider_serverless_sort.engine.execution.lithops.credentials import without_secrets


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
