"""Every private or undocumented name of botocore, and of IBM's fork of it, that this package uses.

`tests/engine/storage/test_botocore_internals.py` says which one an upgrade has broken.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from .checksums import md5_header
from .store import MB


def customise(session: Any) -> None:
    """Makes the session's S3 clients faster, and lets their requests take our `Conditions` parameter."""
    # Nothing here uses timestamps, and parsing them is most of the cost of a listing.
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=str)
    events = session.get_component("event_emitter")
    events.register_first("before-parameter-build.s3", _take_conditions)
    events.register_last("before-call.s3", _send_conditions)
    events.register_last("before-call.s3", _send_small_body_at_once)
    events.register_last("before-call.s3.DeleteObjects", _add_md5)


def assume_role(session: Any, sts_client: Callable[..., Any], role_arn: str, options: dict[str, str]) -> None:
    """Makes the session act as the role. The SDK assumes it again before its credentials expire."""
    from botocore import credentials, exceptions

    if (source := session.get_credentials()) is None:
        raise exceptions.NoCredentialsError
    fetcher = credentials.AssumeRoleCredentialFetcher(sts_client, source, role_arn, options)
    # botocore has no public way to give a session credentials that refresh.
    session._credentials = credentials.DeferredRefreshableCredentials(
        fetcher.fetch_credentials, "assume-role"
    )


class TokenManager(ABC):
    """What IBM's SDK calls on the `token_manager` of a client."""

    @abstractmethod
    def get_token(self) -> str: ...

    def set_from_config(self, config: Any) -> None:  # noqa: B027
        """The SDK offers its client's settings, none of which concerns IAM."""


def cos_signature_version(session: Any, tokens: TokenManager | None) -> str:
    """IBM's SDK leaves the choice between a bearer token and a signature to its caller."""
    return "oauth" if tokens or hasattr(session.get_credentials(), "token_manager") else "s3v4"


def _take_conditions(params: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    """`Conditions` holds headers such as If-Match, which COS takes and its SDK does not."""
    context["conditions"] = params.pop("Conditions", {})


def _send_conditions(params: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    params["headers"].update(context["conditions"])


def _add_md5(params: dict[str, Any], **_: Any) -> None:
    """botocore sends a CRC with a batch deletion, but COS and other stores insist on MD5."""
    params["headers"]["Content-MD5"] = md5_header([params["body"]])


def _send_small_body_at_once(params: dict[str, Any], **_: Any) -> None:
    """`Expect: 100-continue` costs a round trip, which only a large body repays."""
    headers = params["headers"]
    if int(headers.get("Content-Length", 0)) < MB:
        headers.pop("Expect", None)
