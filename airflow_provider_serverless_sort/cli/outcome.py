"""What a command returns to be printed."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Outcome(NamedTuple):
    #: Printed with `--json`.
    summary: Mapping[str, Any]
    #: Printed otherwise.
    text: str
    #: Set when the command has a result to show and yet must exit 1.
    failure: str | None = None
