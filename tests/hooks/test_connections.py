import os
from unittest.mock import patch

import pytest

from airflow_provider_serverless_sort.engine import Environment
from airflow_provider_serverless_sort.engine.errors import UsageError
from airflow_provider_serverless_sort.engine.execution import find_backend
from airflow_provider_serverless_sort.engine.storage import Access
from tests.support.airflow_home import amazon_connection, connection, cos_connection

HMAC = {"login": "key-id", "password": "key-secret"}
KEYS = {"access_key_id": "key-id", "secret_access_key": "key-secret"}


def read_storage(variables):
    from airflow_provider_serverless_sort.hooks.storage import access_for

    with patch.dict(os.environ, variables):
        return access_for("store")


def read_lithops(variables):
    """Our configuration, and what Lithops makes of it."""
    from lithops.config import default_config

    from airflow_provider_serverless_sort.hooks.lithops import LithopsHook

    with patch.dict(os.environ, variables):
        config = LithopsHook("workers").get_conn()
        completed = find_backend(Environment(lithops_config=config), None).config
    return config, default_config(config_data=completed)


def press_test(variables, conn_id):
    """What the form's Test button does."""
    from airflow.models.connection import Connection

    with patch.dict(os.environ, variables):
        return Connection.from_json(variables[f"AIRFLOW_CONN_{conn_id.upper()}"], conn_id).test_connection()


def forms():
    from airflow.api_fastapi.core_api.services.ui.connections import HookMetaService

    return {form.connection_type: form.model_dump() for form in HookMetaService.hook_meta_data()}


@pytest.mark.parametrize(
    ("conn_type", "fields", "access"),
    [
        ("ibm_cos", {**HMAC, "extra": {"api_key": "", "endpoint_type": None}}, Access(**KEYS)),
        (
            "ibm_cos",
            {"extra": {"api_key": "iam-key", "endpoint_type": "private"}},
            Access(api_key="iam-key", endpoint_type="private"),
        ),
        ("aws", {}, Access()),
        ("aws", {**HMAC, "extra": {"region_name": "eu-west-1"}}, Access(**KEYS, region="eu-west-1")),
        (
            "aws",
            {
                "extra": {
                    "aws_access_key_id": "key-id",
                    "aws_secret_access_key": "key-secret",
                    "kms_key_id": "k",
                }
            },
            Access(**KEYS, kms_key_id="k"),
        ),
        (
            "aws",
            {"extra": {"role_arn": "arn:role", "assume_role_kwargs": {"ExternalId": "outside"}}},
            Access(role_arn="arn:role", external_id="outside"),
        ),
        (
            "aws",
            {
                "extra": {
                    "service_config": {"s3": {"endpoint_url": "https://127.0.0.1:1"}},
                    "verify": "/ca.pem",
                }
            },
            Access(endpoint_url="https://127.0.0.1:1", ca_bundle="/ca.pem"),
        ),
    ],
)
def test_a_storage_connection_gives_its_access(airflow_home, conn_type, fields, access):
    assert airflow_home.call(read_storage, connection("store", conn_type, **fields)) == access


@pytest.mark.parametrize(
    ("conn_type", "fields", "message"),
    [
        ("postgres", {}, "of type postgres"),
        ("ibm_cos", {"login": "key-id"}, "both or neither"),
        ("ibm_cos", {"extra": {"endpoint_type": "fast"}}, "public, private, direct"),
        ("aws", {"extra": {"role_arn": "r", "assume_role_method": "assume_role_with_saml"}}, "cannot renew"),
    ],
)
def test_an_unusable_storage_connection_is_refused(airflow_home, conn_type, fields, message):
    with pytest.raises(UsageError, match=message):
        airflow_home.call(read_storage, connection("store", conn_type, **fields))


def test_lithops_accepts_code_engine_with_an_iam_key(airflow_home):
    settings = {
        "backend": "code_engine",
        "runtime": "registry.example/sort/worker:1",
        "max_workers": "50",
        "storage_conn_id": "store",
        "bucket": "cos://eu-de/calls",
        "resource_group_id": "group",
    }
    variables = connection("workers", "lithops", extra=settings)
    variables |= connection("store", "ibm_cos", extra={"api_key": "iam-key"})
    _, config = airflow_home.call(read_lithops, variables)
    assert (config["code_engine"]["region"], config["code_engine"]["max_workers"]) == ("eu-de", 50)
    assert config["code_engine"]["runtime"] == settings["runtime"]
    assert (config["ibm_cos"]["iam_api_key"], config["ibm_cos"]["storage_bucket"]) == ("iam-key", "calls")
    assert ".direct.eu-de." in config["ibm_cos"]["private_endpoint"]


def test_lithops_accepts_lambda_with_further_settings(airflow_home):
    settings = {
        "backend": "aws_lambda",
        "runtime": "sort-worker",
        "worker_memory": 3008,
        "storage_conn_id": "store",
        "bucket": "s3://calls",
        "execution_role": "arn:role",
        "config": '{"aws_lambda": {"architecture": "arm64"}}',
    }
    variables = connection("workers", "lithops", extra=settings)
    variables |= connection("store", "aws", **HMAC, extra={"region_name": "eu-west-1"})
    _, config = airflow_home.call(read_lithops, variables)
    expected = {**KEYS, "region": "eu-west-1", "runtime_memory": 3008, "architecture": "arm64"}
    assert expected.items() <= config["aws_lambda"].items()
    assert (config["lithops"]["storage"], config["aws_s3"]["storage_bucket"]) == ("aws_s3", "calls")


def test_an_empty_lithops_connection_is_this_machine(airflow_home):
    config, _ = airflow_home.call(read_lithops, connection("workers", "lithops"))
    assert config == {"lithops": {"backend": "localhost", "storage": "localhost"}}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backend": "k8s"}, "needs a bucket"),
        ({"bucket": "calls"}, "does not name a bucket"),
        ({"max_workers": "many"}, "max_workers cannot be 'many'"),
        ({"config": "{k8s"}, "config is JSON"),
        ({"bucket": "s3://calls", "storage_conn_id": "role"}, "cannot use a role"),
    ],
)
def test_an_unusable_lithops_connection_is_refused(airflow_home, settings, message):
    variables = connection("workers", "lithops", extra=settings) | connection(
        "role", "aws", extra={"role_arn": "r"}
    )
    with pytest.raises(UsageError, match=message):
        airflow_home.call(read_lithops, variables)


def test_the_cos_test_lists_a_real_bucket(airflow_home, minio_tls):
    folder = minio_tls.new_folder("cos")
    good = cos_connection("store", minio_tls, test_path=folder)
    assert airflow_home.call(press_test, good, "store") == (
        True,
        f"Listed {folder}, and wrote, read and removed a test file there.",
    )

    wrong = {name: value.replace(minio_tls.secret_key, "not-the-secret") for name, value in good.items()}
    passed, message = airflow_home.call(press_test, wrong, "store")
    assert not passed
    assert "not-the-secret" not in message

    assert not airflow_home.call(
        press_test, cos_connection("store", minio_tls, test_path=folder[:-1] + "x/"), "store"
    )[0]
    assert "Path to test" in airflow_home.call(press_test, cos_connection("store", minio_tls), "store")[1]


def test_the_lithops_test_runs_workers_and_leaves_nothing(airflow_home, minio):
    bucket = minio.new_bucket()
    settings = {"storage_conn_id": "store", "bucket": f"s3://{bucket}"}
    variables = connection("workers", "lithops", extra=settings) | amazon_connection("store", minio)
    passed, message = airflow_home.call(press_test, variables, "workers")
    assert passed, message
    assert not [key for key in minio.keys(bucket) if "_serverless-sort" in key]


def press_test_in(temporary_folder, variables):
    with patch("tempfile.gettempdir", return_value=temporary_folder):
        return press_test(variables, "workers")


def test_the_lithops_test_passes_beside_a_folder_named_test(airflow_home, tmp_path):
    (tmp_path / "test").mkdir()
    passed, message = airflow_home.call(press_test_in, str(tmp_path), connection("workers", "lithops"))
    assert passed, message


def test_airflow_shows_both_forms(airflow_home):
    shown = airflow_home.call(forms)
    assert shown["ibm_cos"]["standard_fields"]["login"]["title"] == "HMAC access key id"
    assert shown["ibm_cos"]["extra_fields"]["api_key"]["schema"]["format"] == "password"
    assert {"backend", "runtime", "worker_memory", "max_workers"} <= shown["lithops"]["extra_fields"].keys()


def masked(variables, text):
    from airflow.sdk._shared.secrets_masker import redact

    read_lithops(variables)
    return redact(text)


def test_secrets_in_a_lithops_config_are_masked_whatever_they_are_called(airflow_home):
    config = {
        "rabbitmq": {"amqp_url": "amqp://sorter:rabbit-word@127.0.0.1/"},
        "azure_storage": {"storage_account_key": "azure-word", "region": "westeurope"},
    }
    variables = connection("workers", "lithops", extra={"config": config})
    assert airflow_home.call(masked, variables, "rabbit-word azure-word westeurope") == "*** *** westeurope"


def test_secrets_are_masked_in_a_config_that_is_text_and_in_the_password(airflow_home):
    config = '{"redis": {"pin": 73915508}, "k8s": {"env_vars": {"region": "inner-word"}}}'
    password = "amqp://sorter:rabbit%2Fword@127.0.0.1/"
    variables = connection("workers", "lithops", password=password, extra={"config": config})
    assert airflow_home.call(masked, variables, "73915508 inner-word rabbit/word") == "*** *** ***"


LAMBDA = {"backend": "aws_lambda", "runtime": "worker", "execution_role": "arn:role", "bucket": "s3://calls"}
VPC_ENDPOINT = "https://bucket.vpce-1.s3.eu-west-1.vpce.amazonaws.com"


@pytest.mark.parametrize("keys", [HMAC, {}], ids=["keys", "own identity"])
def test_lambda_keeps_the_account_of_a_connection_with_an_endpoint(airflow_home, keys):
    variables = connection("workers", "lithops", extra=LAMBDA | {"storage_conn_id": "store"})
    variables |= connection(
        "store", "aws", **keys, extra={"region_name": "eu-west-1", "endpoint_url": VPC_ENDPOINT}
    )
    _, config = airflow_home.call(read_lithops, variables)
    assert (config["aws_lambda"]["region"], config["minio"]["endpoint"]) == ("eu-west-1", VPC_ENDPOINT)
    assert config["aws_lambda"].get("access_key_id") == config["minio"]["access_key_id"] == keys.get("login")


def test_lambda_does_not_get_the_keys_of_another_store_when_it_has_an_account(airflow_home):
    settings = LAMBDA | {"storage_conn_id": "store", "config": {"aws": {"region": "us-east-2"}}}
    variables = connection("workers", "lithops", extra=settings)
    variables |= connection("store", "aws", **HMAC, extra={"endpoint_url": "https://store.example"})
    _, config = airflow_home.call(read_lithops, variables)
    assert "access_key_id" not in config["aws_lambda"]


@pytest.mark.parametrize(("region", "found"), [({}, "eu-west-3"), ({"region": "us-east-2"}, "us-east-2")])
def test_lambda_needs_no_storage_connection(airflow_home, region, found):
    variables = connection("workers", "lithops", extra=LAMBDA | region) | {"AWS_REGION": "eu-west-3"}
    assert airflow_home.call(read_lithops, variables)[1]["aws_lambda"]["region"] == found


@pytest.mark.parametrize(
    ("extra", "endpoint"),
    [
        ({"endpoint_type": "private"}, "https://s3.private.eu.cloud-object-storage.appdomain.cloud"),
        ({"endpoint_url": "https://cos.example"}, "https://cos.example"),
    ],
)
def test_code_engine_gets_the_storage_connections_endpoints(airflow_home, extra, endpoint):
    settings = {"backend": "code_engine", "runtime": "me/worker", "resource_group_id": "group"}
    settings |= {"bucket": "cos://eu/calls", "storage_conn_id": "store"}
    extra = extra | {"api_key": "iam-key", "iam_endpoint": "https://iam.example"}
    variables = connection("workers", "lithops", extra=settings) | connection("store", "ibm_cos", extra=extra)
    _, config = airflow_home.call(read_lithops, variables)
    assert config["ibm_cos"]["endpoint"] == config["ibm_cos"]["worker_endpoint"] == endpoint
    assert config["ibm_cos"]["iam_endpoint"] == config["code_engine"]["iam_endpoint"] == "https://iam.example"
