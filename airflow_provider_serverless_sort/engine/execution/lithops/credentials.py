"""Finds the secrets in a Lithops configuration, so that logs and errors can leave them out."""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

#: Each back end has its own names for secrets, so any setting counts as one unless it is one of these.
_PUBLIC_SETTINGS = {
    "architecture",
    "backend",
    "docker_server",
    "execution_role",
    "image_pull_policy",
    "kubecfg_context",
    "kubecfg_path",
    "log_level",
    "mode",
    "monitoring",
    "namespace",
    "project_id",
    "project_name",
    "region",
    "region_name",
    "resource_group_id",
    "runtime",
    "runtime_arch",
    "service_account",
    "storage",
    "storage_bucket",
    "zone",
}
#: An address with no user, query or path that could hold a secret.
_PLAIN_ENDPOINT = re.compile(r"https?://[\w.:-]+(/v\d)?/?")
_URL_PASSWORD = re.compile(r"://[^/:@]*:(.+)@")
#: Hiding shorter strings would garble the text around them, and they protect nothing.
_SHORTEST = 5
#: Smaller numbers are sizes, counts and seconds.
_LEAST_SECRET_NUMBER = 100_000


def secrets_in(config: dict[str, Any]) -> set[str]:
    """Returns every value in a configuration that may be secret, in each spelling that a log may show."""
    secrets: set[str] = set()
    for section in config.values():
        settings = section if isinstance(section, dict) else {"": section}
        for name, value in settings.items():
            for text in _texts(value):
                passwords = _URL_PASSWORD.findall(text)
                secrets.update(passwords, map(unquote, passwords))
                if not _is_public(str(name), value):
                    secrets.update((text, json.dumps(text)[1:-1], repr(text)[1:-1]))
    return {secret for secret in secrets if len(secret) >= _SHORTEST}


def without_secrets(message: str, config: dict[str, Any]) -> str:
    if not message:
        return message
    for secret in sorted(secrets_in(config), key=len, reverse=True):
        message = message.replace(secret, "***")
    return message


def _is_public(name: str, value: Any) -> bool:
    """Only a section's own settings can be: the names inside `env_vars`, for one, are the user's."""
    if not isinstance(value, str):
        return False
    return name in _PUBLIC_SETTINGS or (name.endswith("endpoint") and bool(_PLAIN_ENDPOINT.fullmatch(value)))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
    elif isinstance(value, str) or (isinstance(value, int) and value >= _LEAST_SECRET_NUMBER):
        yield str(value)
