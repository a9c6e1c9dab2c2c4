"""Reading the Amazon provider's connections.

That provider's hook would resolve a role to keys that expire during a long sort. The settings are
passed on instead, so that every worker renews its own, and the provider need not be installed.
"""

from airflow.sdk import Connection

from ..engine.errors import UsageError
from ..engine.storage import Access
from .base import settings_of


def amazon_access(connection: Connection) -> Access:
    settings = settings_of(connection)
    method = settings.get("assume_role_method", "assume_role")
    if settings.get("role_arn") and method != "assume_role":
        raise UsageError(
            f'Connection "{connection.conn_id}" has assume_role_method "{method}", which workers cannot '
            "renew. Use keys, a plain role_arn, or no connection and the machine's own identity."
        )
    key_id = connection.login
    secret = connection.password
    if not (key_id and secret):
        key_id = settings.get("aws_access_key_id", key_id)
        secret = settings.get("aws_secret_access_key", secret)
    service = settings.get("service_config", {}).get("s3", {})
    verify = settings.get("verify")
    return Access(
        access_key_id=key_id or None,
        secret_access_key=secret or None,
        session_token=settings.get("aws_session_token"),
        profile=settings.get("profile_name"),
        role_arn=settings.get("role_arn"),
        external_id=settings.get("assume_role_kwargs", {}).get("ExternalId"),
        region=settings.get("region_name"),
        endpoint_url=service.get("endpoint_url", settings.get("endpoint_url")),
        ca_bundle=verify if isinstance(verify, str) else None,
        encryption=settings.get("encryption"),
        kms_key_id=settings.get("kms_key_id"),
    )
