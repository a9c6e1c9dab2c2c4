"""The Lithops connection: where workers run."""

import json
import tempfile
from typing import Any

from airflow.sdk import Connection
from airflow.sdk.log import mask_secret

from .. import engine
from ..engine.environment import Environment
from ..engine.errors import SortError, UsageError
from ..engine.execution.lithops.credentials import secrets_in
from ..engine.options import whole_number
from ..engine.storage import Access, join, normalise
from ..engine.storage.clients import cos_endpoint
from ..engine.storage.paths import locate
from .base import FormHook, settings_of
from .forms import LITHOPS_FORM
from .storage import access_for

Config = dict[str, dict[str, Any]]


class LithopsHook(FormHook):
    """A Lithops configuration, built from this connection and the storage connection that it names.

    :param conn_id: a connection of type `lithops`.
    """

    form = LITHOPS_FORM
    conn_type = form["connection-type"]
    hook_name = form["hook-name"]

    def get_conn(self) -> Config:
        connection = self._connection()
        settings = settings_of(connection)
        other = _other_settings(settings)
        for secret in secrets_in({**other, "password": connection.password}):
            mask_secret(secret)
        backend = settings.get("backend", "localhost")
        concurrency = "worker_processes" if backend == "localhost" else "max_workers"
        config: Config = {
            "lithops": {"backend": backend, "storage": "localhost"},
            backend: {
                "runtime": settings.get("runtime"),
                "runtime_memory": _count(settings, "worker_memory"),
                concurrency: _count(settings, "max_workers"),
                "execution_role": settings.get("execution_role"),
                "region": settings.get("region"),
            },
            "ibm": {"resource_group_id": settings.get("resource_group_id")},
            "rabbitmq": {"amqp_url": connection.password or None},
        }
        if "bucket" in settings:
            access = access_for(settings.get("storage_conn_id"))
            _merge(config, _storage_sections(settings["bucket"], access, other))
        _merge(config, other)
        if backend != "localhost" and config["lithops"]["storage"] == "localhost":
            raise UsageError(
                f'Connection "{self.conn_id}" needs a bucket, through which Lithops calls {backend}.'
            )
        given = {
            name: {k: v for k, v in section.items() if v is not None} for name, section in config.items()
        }
        return {name: section for name, section in given.items() if section}

    def check_connection(self) -> str:
        settings = settings_of(self._connection())
        access = access_for(settings.get("storage_conn_id"))
        environment = Environment(input_access=access, output_access=access, lithops_config=self.get_conn())
        folder = normalise(settings.get("bucket", tempfile.gettempdir()))
        # Any name will do that no folder has, since the output itself is not written.
        result = engine.check(join(folder, "_connection-test-output"), environment=environment)
        if not result.ok:
            raise SortError(result.advice)
        return f"A worker on {settings.get('backend', 'localhost')} wrote and removed a file in {folder}."

    def _connection(self) -> Connection:
        connection = self.get_connection(self.conn_id)
        if connection.conn_type != self.conn_type:
            raise UsageError(
                f'Connection "{self.conn_id}" is of type {connection.conn_type}, not {self.conn_type}.'
            )
        return connection


def _storage_sections(bucket_url: str, access: Access, other: Config) -> Config:
    """Lithops' own storage, and the cloud account that the same keys belong to."""
    region, bucket, *_ = locate(bucket_url)
    if access.role_arn or access.profile or access.trusted_profile_id:
        raise UsageError(
            "Lithops cannot use a role or a profile. Give it a storage connection with keys, "
            "or on AWS none, for the machine's own identity."
        )
    store = {"storage_bucket": bucket, "encryption": access.encryption, "kms_key_id": access.kms_key_id}
    if region:
        endpoint = cos_endpoint(region, access) if access.endpoint_type else access.endpoint_url
        return {
            "lithops": {"storage": "ibm_cos"},
            "ibm": {"region": region, "iam_api_key": access.api_key, "iam_endpoint": access.iam_endpoint},
            "ibm_cos": {**store, **_keys(access), "endpoint": endpoint},
        }
    access = access.with_variables()
    account = {**_keys(access), "session_token": access.session_token, "region": access.region}
    if not access.endpoint_url:
        return {"lithops": {"storage": "aws_s3"}, "aws": account, "aws_s3": store}
    # Of Lithops' stores, `minio` is the one that takes an endpoint, be it Amazon's own.
    sections: Config = {
        "lithops": {"storage": "minio"},
        "minio": {**store, **account, "endpoint": access.endpoint_url},
    }
    is_another_account = "aws" in other and ".amazonaws.com" not in access.endpoint_url
    return sections if is_another_account else {**sections, "aws": account}


def _keys(access: Access) -> dict[str, str | None]:
    return {"access_key_id": access.access_key_id, "secret_access_key": access.secret_access_key}


def _other_settings(settings: dict[str, Any]) -> Config:
    config = settings.get("config", {})
    try:
        # The form of Airflow 3.1 has only text fields.
        config = json.loads(config) if isinstance(config, str) else config
    except ValueError:
        config = None
    if not isinstance(config, dict) or not all(isinstance(section, dict) for section in config.values()):
        raise UsageError('A Lithops connection\'s config is JSON like {"k8s": {"namespace": "sort"}}.')
    return config


def _count(settings: dict[str, Any], name: str) -> int | None:
    return whole_number(f"A Lithops connection's {name}", settings[name]) if name in settings else None


def _merge(config: Config, sections: Config) -> None:
    for name, section in sections.items():
        config.setdefault(name, {}).update(section)
