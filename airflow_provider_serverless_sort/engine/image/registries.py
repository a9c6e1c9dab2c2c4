"""Where a back end looks for an image, and how to log in there."""

import base64
import re
from dataclasses import dataclass, field
from typing import Any

from ..errors import SortError, UsageError

_WORD = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
#: The first part of a name is a host if it has a dot or a port, or is `localhost`.
_HOST = r"localhost|[a-z0-9][a-z0-9.-]*:\d+|[a-z0-9][a-z0-9-]*(?:\.[a-z0-9-]+)+"
_NAME = re.compile(
    rf"(?:(?P<host>{_HOST})/)?(?P<path>{_WORD}(?:/{_WORD})*)(?::(?P<tag>\w[\w.-]{{0,127}}))?", re.A
)


@dataclass(frozen=True)
class ImageName:
    host: str | None
    path: str
    tag: str

    @classmethod
    def parse(cls, text: str) -> "ImageName":
        """Raises ValueError with what to give instead."""
        if not (match := _NAME.fullmatch(text)):
            raise ValueError("give a name in lower case, such as de.icr.io/team/sort-worker:1")
        return cls(match["host"], match["path"], match["tag"] or "latest")


@dataclass(frozen=True)
class Login:
    server: str
    user: str
    password: str = field(repr=False)


@dataclass(frozen=True)
class Destination:
    #: The image's full name, with its registry and tag.
    reference: str
    #: None leaves it to the builder's own logins.
    login: Login | None = None


def registry_destination(name: ImageName, settings: dict[str, Any]) -> Destination:
    """For Kubernetes and Code Engine. `settings` is the back end's section, as a sort completes it."""
    if not name.host and name.path.count("/") != 1:
        raise UsageError(
            f"The image {name.path} names no registry. Give its full name, such as "
            f"REGISTRY/NAMESPACE/{name.path.rpartition('/')[2]}:{name.tag}."
        )
    server = settings["docker_server"]
    reference = f"{server}/{name.path}:{name.tag}"
    user = settings.get("docker_user")
    password = settings.get("docker_password")
    if user and password:
        return Destination(reference, Login(server, str(user), str(password)))
    return Destination(reference)


def ecr_destination(repository: str, tag: str, settings: dict[str, Any]) -> Destination:
    """For Lambda. Creates the repository if there is none. `settings` holds the keys and the region."""
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session

    try:
        ecr = Session().create_client(
            "ecr",
            region_name=settings["region"],
            aws_access_key_id=settings.get("access_key_id"),
            aws_secret_access_key=settings.get("secret_access_key"),
            aws_session_token=settings.get("session_token"),
        )
        try:
            found = ecr.describe_repositories(repositoryNames=[repository])["repositories"][0]
        except ecr.exceptions.RepositoryNotFoundException:
            found = ecr.create_repository(repositoryName=repository)["repository"]
        token = ecr.get_authorization_token()["authorizationData"][0]["authorizationToken"]
    except (BotoCoreError, ClientError) as error:
        raise SortError(
            f"Cannot use the ECR repository {repository} in {settings['region']}. {error}. Building needs "
            "AWS credentials that allow ecr:DescribeRepositories, ecr:CreateRepository, "
            "ecr:GetAuthorizationToken and pushing."
        ) from None
    user, _, password = base64.b64decode(token).decode().partition(":")
    address = found["repositoryUri"]
    return Destination(f"{address}:{tag}", Login(address.partition("/")[0], user, password))
