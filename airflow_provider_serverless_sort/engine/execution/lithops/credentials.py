"""Finds the secrets in a Lithops configuration, so that logs and errors can leave them out."""

import re
from collections.abc import Iterator
from typing import Any

#: Each back end has its own names for secrets, so any setting counts as one unless it is named like these.
_PUBLIC_SETTING = re.compile(
    r"(.*_)?(backend|storage|mode|region|zone|namespace|runtime|architecture|bucket|project_name|role|level)"
)
_URL_PASSWORD = re.compile(r"://[^/:@]*:(.+)@")
#: Hiding shorter strings would garble the text around them, and they protect nothing.
_SHORTEST = 5


def secrets_in(value: Any, name: str = "") -> Iterator[str]:
    """Yields every string in a configuration that may be secret, and the password of any URL among them."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from secrets_in(inner, str(key))
    elif isinstance(value, list):
        for inner in value:
            yield from secrets_in(inner, name)
    elif isinstance(value, str):
        if len(value) >= _SHORTEST and not _PUBLIC_SETTING.fullmatch(name):
            yield value
        yield from _URL_PASSWORD.findall(value)


def without_secrets(message: str, config: dict[str, Any]) -> str:
    for secret in sorted(secrets_in(config), key=len, reverse=True):
        message = message.replace(secret, "***")
    return message
