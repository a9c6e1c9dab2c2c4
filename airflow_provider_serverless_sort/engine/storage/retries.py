"""Turns the SDKs' failures into our errors, and retries those that are transient."""

import logging
import random
import ssl
import time
from collections.abc import Callable
from http.client import HTTPException
from typing import Any, TypeVar

from urllib3.exceptions import HTTPError

from ..errors import AccessDenied, Contested, NotFound, OutOfSpace, StorageError, StoreUnavailable
from .store import changed

log = logging.getLogger(__name__)

_Result = TypeVar("_Result")

#: The longest wait before each retry, in seconds. The wait is random, so that workers spread out.
BACK_OFF = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 10, 10, 10, 10)
#: A refused connection or an unknown host is more often a wrong setting than an outage.
UNREACHABLE_RETRIES = 6
#: No retry starts later than this after the first failure.
PATIENCE_SECONDS = 90

_TRANSIENT = {
    "ConditionalRequestConflict",
    "RequestTimeout",
    "OperationAborted",
    "IncompleteBody",
    "InternalError",
    "SlowDown",
    "Throttling",
}
#: What the store received does not match its checksum.
_DAMAGED = {"BadDigest", "XAmzContentChecksumMismatch"}
_FULL = {"BucketQuotaExceeded", "QuotaExceeded", "XMinioAdminBucketQuotaExceeded", "XMinioStorageFull"}
_UNKNOWN_USER = {"AuthorizationHeaderMalformed", "ExpiredToken", "InvalidToken", "TokenRefreshRequired"}


class Refused(StorageError):
    """An error response that no other class covers. `code` is the service's error code."""

    code = ""


class Unreachable(StoreUnavailable):
    """No connection could be made."""


def with_retries(verb: str, path: str, exceptions: Any, request: Callable[[], _Result]) -> _Result:
    """Returns the result of `request`, or raises a StorageError. `exceptions` is the SDK's module."""
    retries = 0
    deadline = 0.0
    while True:
        try:
            return request()
        except Contested:
            raise
        except StoreUnavailable as error:
            failure: StorageError = error
        except exceptions.ClientError as error:
            failure = _from_response(verb, path, error.response)
        except (exceptions.BotoCoreError, HTTPError, HTTPException, OSError) as error:
            failure = _from_client(verb, path, exceptions, error)
        deadline = deadline or time.monotonic() + PATIENCE_SECONDS
        allowed = len(BACK_OFF[:UNREACHABLE_RETRIES] if isinstance(failure, Unreachable) else BACK_OFF)
        if not failure.transient or retries >= allowed or time.monotonic() > deadline:
            raise failure
        log.debug("Trying again: %s", failure)
        time.sleep(BACK_OFF[retries] * random.uniform(0.5, 1))
        retries += 1


def _from_response(verb: str, path: str, response: dict[str, Any]) -> StorageError:
    status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    code, reason = (str(response.get("Error", {}).get(name) or "") for name in ("Code", "Message"))
    message = f"Cannot {verb} {path}: {reason.rstrip('.') or 'refused'} ({code or status})."
    if code in _FULL or status == 507:
        return OutOfSpace(f"{message} Raise the quota, or put the output or scratch_path elsewhere.")
    if code in _DAMAGED:
        return StoreUnavailable(f"{message} The bytes were damaged on their way. Check the network.")
    if status == 200 and not code:
        # A commit's status is sent before its work is done, and IBM's SDK drops the error that may follow.
        return StoreUnavailable(f"Cannot {verb} {path}: the store failed after it had begun to answer.")
    if code in _TRANSIENT or status in (408, 429) or (status >= 500 and status != 501):
        return StoreUnavailable(f"{message} If the store is overloaded, use fewer workers.")
    if code == "InvalidObjectState":
        return StorageError(f"{path} is archived. Restore it first.")
    if code == "RequestTimeTooSkewed":
        return AccessDenied(f"{message} Set this machine's clock.")
    if code in _UNKNOWN_USER or status in (401, 403):
        return AccessDenied(f"{message} Check the credentials and what they may do in this bucket.")
    if status == 412:
        return changed(path)
    if code == "NoSuchBucket":
        return NotFound(f"The bucket of {path} does not exist. Check its name, region and endpoint.")
    if status == 404:
        return NotFound(message if code == "NoSuchUpload" else f"{path} does not exist.")
    refusal = Refused(message)
    refusal.code = code
    return refusal


def _from_client(verb: str, path: str, exceptions: Any, error: Exception) -> StorageError:
    message = f"Cannot {verb} {path}: {str(error).rstrip('.') or type(error).__name__}."
    if isinstance(error, exceptions.NoCredentialsError | exceptions.PartialCredentialsError):
        return AccessDenied(
            f"{message} Use a connection, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    if isinstance(error, exceptions.SSLError) and _is_certificate_error(error):
        return StorageError(f"{message} Name the certificate's authority in ca_bundle or AWS_CA_BUNDLE.")
    if isinstance(error, exceptions.ConnectionError | exceptions.CredentialRetrievalError):
        return Unreachable(f"{message} Check the endpoint and the network.")
    if isinstance(error, exceptions.BotoCoreError) and not isinstance(
        error, exceptions.HTTPClientError | exceptions.IncompleteReadError
    ):
        return StorageError(message)
    return StoreUnavailable(message)


def _is_certificate_error(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLCertVerificationError | FileNotFoundError):
        error = error.__cause__ or error.__context__
    return error is not None
