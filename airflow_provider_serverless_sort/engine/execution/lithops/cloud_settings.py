"""Completes a Lithops configuration for each cloud, and refuses one that cannot work. Imports no Lithops.

Each function changes the configuration in place.
"""

import os
import re
from typing import Any

from ...errors import UsageError

Config = dict[str, dict[str, Any]]

#: Lithops names the ECR repository and the function after the last four characters of `user_id`. Its
#: default is the caller's own id, with which Airflow would not find an image that someone else has built.
_LAMBDA_USER_ID = "sort"
#: A Code Engine region inside each cross-region location of COS.
_REGION_WITHIN = {"ap": "jp-tok", "eu": "eu-de", "us": "us-south"}
_DIRECT_ENDPOINT = "https://s3.direct.{}.cloud-object-storage.appdomain.cloud"


def complete_cloud_settings(config: Config, backend: str) -> None:
    storage = config["lithops"].get("storage", "aws_s3")
    if backend == "aws_lambda":
        _complete_lambda(config)
    elif backend == "code_engine":
        _complete_code_engine(config)
    elif backend == "k8s":
        _name_registry(config[backend])
    if storage == "aws_s3" and not _region_of(config, "aws_s3", "aws"):
        # S3 redirects a request to its bucket's region, so any will do.
        region = _region_of(config, backend) if backend.startswith("aws_") else None
        config.setdefault("aws_s3", {})["region"] = region or _default_aws_region() or "us-east-1"
    elif storage == "minio" and "minio" in config:
        # Lithops insists on both names. Without values, the SDK uses the machine's own identity.
        config["minio"].setdefault("access_key_id", None)
        config["minio"].setdefault("secret_access_key", None)
    elif storage == "ibm_cos":
        _complete_cos(config, backend)


def _complete_lambda(config: Config) -> None:
    settings = config["aws_lambda"]
    settings.setdefault("user_id", config.get("aws", {}).get("user_id", _LAMBDA_USER_ID))
    settings["region"] = _region_of(config, "aws_lambda", "aws", "aws_s3") or _default_aws_region()
    if not settings["region"]:
        raise UsageError(
            "AWS Lambda needs a region. Set region in the Lithops connection, aws.region in the Lithops "
            "configuration, or the variable AWS_REGION."
        )
    _require(config, "aws_lambda", "aws", "execution_role", "the ARN of the role that workers run as")


def _region_of(config: Config, *sections: str) -> str | None:
    regions = (config.get(name, {}).get(key) for name in sections for key in ("region_name", "region"))
    return next(filter(None, regions), None)


def _default_aws_region() -> str | None:
    """Looks where the AWS command line does. The Python SDK alone would miss AWS_REGION."""
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    try:
        return os.environ.get("AWS_REGION") or Session().get_config_variable("region")
    except BotoCoreError as error:
        raise UsageError(f"Cannot read the AWS configuration. {error}.") from None


def _complete_code_engine(config: Config) -> None:
    settings = config["code_engine"]
    account = config.setdefault("ibm", {})
    _take_ibm_variables(account)
    _require(config, "ibm", "ibm", "iam_api_key", "an IAM API key, as api_key of its storage connection")
    _require(config, "ibm", "ibm", "resource_group_id", "the id that `ibmcloud resource groups` shows")
    region = _region_of(config, "code_engine", "ibm", "ibm_cos")
    if not region:
        raise UsageError(
            "Code Engine needs a region. Set region in the Lithops connection, or ibm.region in the Lithops "
            "configuration."
        )
    settings["region"] = _REGION_WITHIN.get(region, region)
    _name_registry(settings)
    if f".{settings['docker_server']}".endswith(".icr.io") and "docker_user" not in settings:
        # IBM's registry is private, and takes the account's API key.
        settings["docker_user"] = "iamapikey"
        settings.setdefault("docker_password", account["iam_api_key"])


def _take_ibm_variables(account: dict[str, Any]) -> None:
    """Signs in as IBM's SDK does for the data, if the configuration has no key."""
    if "iam_api_key" not in account and (key := os.environ.get("IBM_API_KEY_ID")):
        account["iam_api_key"] = key
        if endpoint := os.environ.get("IBM_AUTH_ENDPOINT"):
            account.setdefault("iam_endpoint", endpoint.removesuffix("/identity/token"))


def _name_registry(settings: dict[str, Any]) -> None:
    """Sets `docker_server` to the host of the image's registry.

    Lithops sends the credentials there, and puts it before any image name of two parts that lacks it.
    """
    # It may be written as in Docker's own files: https://index.docker.io/v1/.
    given = re.sub(r"^https?://|/.*", "", str(settings.get("docker_server", "")))
    given = given.replace("index.docker.io", "docker.io")
    first, slash, _ = str(settings["runtime"]).partition("/")
    names_host = slash and ("." in first or ":" in first or first == "localhost")
    settings["docker_server"] = first if names_host else given or "docker.io"
    if given and given != settings["docker_server"]:
        # They are for another registry.
        settings.pop("docker_user", None)
        settings.pop("docker_password", None)


def _complete_cos(config: Config, backend: str) -> None:
    store = config.setdefault("ibm_cos", {})
    if "access_key_id" not in store and "api_key" not in store:
        _take_ibm_variables(config.setdefault("ibm", {}))
        _require(config, "ibm_cos", "ibm", "iam_api_key", "keys, in its storage connection")
    if "access_key_id" not in store:
        # Lithops insists on an instance id without HMAC keys, but needs one only to create a bucket.
        store.setdefault("service_instance_id", config.get("ibm", {}).get("service_instance_id", "unused"))
    if backend == "code_engine" and "endpoint" in store:
        # Lithops refuses any endpoint for workers but a direct one, so theirs goes under a name of our own.
        store.setdefault("worker_endpoint", store.get("private_endpoint", store["endpoint"]))
        store["private_endpoint"] = _DIRECT_ENDPOINT.format(config["code_engine"]["region"])


def _require(config: Config, section: str, shared_section: str, key: str, what: str) -> None:
    if not any(config.get(name, {}).get(key) for name in (section, shared_section)):
        raise UsageError(
            f"Lithops needs {key}. Give the Lithops connection {what}, or set {section}.{key} in the Lithops "
            "configuration."
        )
