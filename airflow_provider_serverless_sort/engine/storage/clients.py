"""SDK clients: botocore for S3, and IBM's fork of it for COS."""

import logging
import os
import threading
import time
from importlib import import_module
from types import ModuleType
from typing import Any

from ..errors import AccessDenied, StoreUnavailable, UsageError
from .access import Access
from .digests import md5_header
from .paths import Location
from .store import MB

CONNECT_SECONDS = 10
#: How long a connection may stay silent before the request is made again.
SILENT_SECONDS = 30

_CONNECTIONS = 64

# At DEBUG the SDKs log tokens and keys, so they reach that level only when it is set on them by name.
for _logger in map(logging.getLogger, ("botocore", "ibm_botocore", "ibm-cloud-sdk-core")):
    if _logger.level == logging.NOTSET:
        _logger.setLevel(max(logging.INFO, _logger.getEffectiveLevel()))


def sdk_module(location: Location, name: str) -> ModuleType:
    """A module of the SDK that serves this location."""
    return import_module(f"{'ibm_botocore' if location.region else 'botocore'}.{name}")


def cos_endpoint(region: str, access: Access) -> str:
    if url := (access if access.endpoint_type else access.with_variables()).endpoint_url:
        return url
    kind = access.endpoint_type or ("direct" if "CE_JOBRUN" in os.environ else "public")
    network = "" if kind == "public" else f"{kind}."
    return f"https://s3.{network}{region}.cloud-object-storage.appdomain.cloud"


def new_client(location: Location, access: Access) -> Any:
    """A client that makes each request once, and leaves checksums to its caller."""
    session = sdk_module(location, "session").Session(profile=access.profile)
    if access.access_key_id:
        session.set_credentials(access.access_key_id, access.secret_access_key, access.session_token)
    config = sdk_module(location, "config").Config(
        connect_timeout=CONNECT_SECONDS,
        read_timeout=SILENT_SECONDS,
        max_pool_connections=_CONNECTIONS,
        retries={"mode": "standard", "total_max_attempts": 1},
        parameter_validation=False,
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
        s3={"payload_signing_enabled": False},
    )
    # Nothing here uses timestamps, and parsing them is most of the cost of a listing.
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=str)
    events = session.get_component("event_emitter")
    events.register_first("before-parameter-build.s3", _take_conditions)
    events.register_last("before-call.s3", _send_conditions)
    events.register_last("before-call.s3", _send_small_body_at_once)
    events.register_last("before-call.s3.DeleteObjects", _add_digest)
    connect = _cos_client if location.region else _s3_client
    return connect(session, config, location, access)


def _s3_client(session: Any, config: Any, location: Location, access: Access) -> Any:
    if access.api_key or access.trusted_profile_id:
        raise UsageError(f"IBM Cloud IAM cannot sign in to {location.root}. Use a cos://region/bucket path.")
    region = access.region or os.environ.get("AWS_REGION")
    if access.role_arn:
        _assume_role(session, region, access)
    return session.create_client(
        "s3", region, endpoint_url=access.endpoint_url, verify=access.ca_bundle, config=config
    )


def _assume_role(session: Any, region: str | None, access: Access) -> None:
    """Make the session act as the role. The SDK assumes it anew before its credentials expire."""
    from botocore import credentials, exceptions

    def sts_client(service: str, **keys: str) -> Any:
        # A store with an endpoint of its own, such as MinIO, serves STS there too.
        endpoint = None if ".amazonaws.com" in (access.endpoint_url or "") else access.endpoint_url
        return session.create_client(service, region, endpoint_url=endpoint, verify=access.ca_bundle, **keys)

    if (source := session.get_credentials()) is None:
        raise exceptions.NoCredentialsError
    options = {"RoleSessionName": "serverless-sort"}
    if access.external_id:
        options["ExternalId"] = access.external_id
    fetcher = credentials.AssumeRoleCredentialFetcher(sts_client, source, access.role_arn, options)
    # botocore has no public way to give a session credentials that refresh.
    session._credentials = credentials.DeferredRefreshableCredentials(
        fetcher.fetch_credentials, "assume-role"
    )


def _cos_client(session: Any, config: Any, location: Location, access: Access) -> Any:
    if access.role_arn or access.kms_key_id or access.encryption not in (None, "AES256"):
        raise UsageError(
            f"{location.root} is on COS, which has no AWS roles or KMS keys. "
            "Use a trusted profile, and set a Key Protect key on the bucket."
        )
    tokens = _IamTokens(access) if access.api_key or access.trusted_profile_id else None
    # The SDK leaves the choice between a bearer token and a signature to its caller.
    bearer = tokens or hasattr(session.get_credentials(), "token_manager")
    return session.create_client(
        "s3",
        location.region,
        endpoint_url=cos_endpoint(str(location.region), access),
        verify=access.ca_bundle,
        token_manager=tokens,
        config=config.merge(type(config)(signature_version="oauth" if bearer else "s3v4")),
    )


class _IamTokens:
    """Gives the COS SDK a bearer token for each request, and gets a new one at half of its life."""

    def __init__(self, access: Access) -> None:
        from ibm_cloud_sdk_core import ContainerTokenManager, IAMTokenManager

        self._source = (
            IAMTokenManager(access.api_key, url=access.iam_endpoint)
            if access.api_key
            else ContainerTokenManager(iam_profile_id=access.trusted_profile_id, url=access.iam_endpoint)
        )
        self._source.http_config = {"timeout": SILENT_SECONDS, "verify": access.ca_bundle}
        self._lock = threading.Lock()
        self._token, self._renew_at = "", 0.0

    def get_token(self) -> str:
        with self._lock:
            if time.time() >= self._renew_at:
                grant = self._request()
                self._token, self._renew_at = grant["access_token"], time.time() + grant["expires_in"] / 2
            return self._token

    def _request(self) -> dict[str, Any]:
        from ibm_cloud_sdk_core import ApiException

        try:
            return dict(self._source.request_token())
        except ApiException as error:
            kind = StoreUnavailable if error.status_code == 429 or error.status_code >= 500 else AccessDenied
            raise kind(f"IBM Cloud IAM gave no token: {error.message}") from None
        except OSError as error:
            raise StoreUnavailable(f"IBM Cloud IAM could not be reached: {error}") from None
        except Exception as error:  # The library's only sign that this machine has no identity.
            raise AccessDenied(f"Cannot sign in to IBM Cloud IAM: {error}") from None

    def set_from_config(self, config: Any) -> None:
        """The SDK offers its client's settings, none of which concerns IAM."""


def _take_conditions(params: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    """`Conditions` is our own parameter: headers such as If-Match, which COS takes and its SDK does not."""
    context["conditions"] = params.pop("Conditions", {})


def _send_conditions(params: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    params["headers"].update(context["conditions"])


def _add_digest(params: dict[str, Any], **_: Any) -> None:
    """botocore proves a batch deletion with a CRC, but COS and other stores insist on MD5."""
    params["headers"]["Content-MD5"] = md5_header([params["body"]])


def _send_small_body_at_once(params: dict[str, Any], **_: Any) -> None:
    """Asking leave to send costs a round trip, which only a large body repays."""
    headers = params["headers"]
    if int(headers.get("Content-Length", 0)) < MB:
        headers.pop("Expect", None)
