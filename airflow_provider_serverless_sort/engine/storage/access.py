"""How to reach an object store, and as whom."""

import os
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import urlsplit

from ..errors import UsageError

ENDPOINT_TYPES = ("public", "private", "direct")
ENCRYPTIONS = ("AES256", "aws:kms", "aws:kms:dsse")
_IBM_VARIABLES = ("IBM_API_KEY_ID", "IBM_AUTH_ENDPOINT", "IBM_SERVICE_INSTANCE_ID")


@dataclass(frozen=True, slots=True, kw_only=True)
class Access:
    """Settings for `s3://` and `cos://` paths. `Access()` means the `AWS_*` variables or our own identity."""

    endpoint_url: str | None = None
    #: For S3. A COS path names its own region.
    region: str | None = None
    #: For COS. The default is `direct` in a Code Engine job and `public` elsewhere.
    endpoint_type: str | None = None
    #: A file of certificates to trust.
    ca_bundle: str | None = None

    access_key_id: str | None = field(default=None, repr=False)
    secret_access_key: str | None = field(default=None, repr=False)
    session_token: str | None = field(default=None, repr=False)
    #: A profile in the AWS configuration files.
    profile: str | None = None
    #: An AWS role to assume, again whenever it is about to expire.
    role_arn: str | None = None
    external_id: str | None = field(default=None, repr=False)

    #: An IBM Cloud IAM API key.
    api_key: str | None = field(default=None, repr=False)
    #: The IBM Cloud trusted profile that is linked to this pod or Code Engine job.
    trusted_profile_id: str | None = None
    iam_endpoint: str | None = None

    #: Server-side encryption for every write: `AES256`, `aws:kms` or `aws:kms:dsse`.
    encryption: str | None = None
    #: Implies `aws:kms`.
    kms_key_id: str | None = None

    def __post_init__(self) -> None:
        if bool(self.access_key_id) != bool(self.secret_access_key):
            raise UsageError("An access key id and a secret access key go together. Give both or neither.")
        for name, allowed in (("endpoint_type", ENDPOINT_TYPES), ("encryption", ENCRYPTIONS)):
            if (value := getattr(self, name)) and value not in allowed:
                raise UsageError(f"{name} must be one of {', '.join(allowed)}, not {value!r}.")
        if self.kms_key_id and self.encryption == "AES256":
            raise UsageError('kms_key_id needs encryption="aws:kms", not "AES256".')
        for name in ("endpoint_url", "iam_endpoint"):
            url = urlsplit(getattr(self, name) or "https://unset")
            if url.scheme not in ("http", "https") or not url.hostname or "@" in url.netloc:
                raise UsageError(f"{name} must look like https://host or https://host:port.")

    @property
    def has_credentials(self) -> bool:
        return bool(self.access_key_id or self.api_key or self.trusted_profile_id or self.profile)

    def with_variables(self) -> Self:
        """Returns these settings completed from the `AWS_*` variables, which remote workers lack."""
        if self.has_credentials:
            return self
        variable = os.environ.get
        return replace(
            self,
            endpoint_url=self.endpoint_url or variable("AWS_ENDPOINT_URL_S3") or variable("AWS_ENDPOINT_URL"),
            region=self.region or variable("AWS_REGION") or variable("AWS_DEFAULT_REGION"),
            access_key_id=variable("AWS_ACCESS_KEY_ID"),
            secret_access_key=variable("AWS_SECRET_ACCESS_KEY"),
            session_token=variable("AWS_SESSION_TOKEN"),
        )


def ibm_variables(*accesses: Access) -> dict[str, str]:
    """Returns the variables with which IBM's SDK signs in here, if any of these settings relies on them."""
    if all(access.with_variables().has_credentials for access in accesses):
        return {}
    return {name: os.environ[name] for name in _IBM_VARIABLES if name in os.environ}
