"""The boundaries between segments that a user gives in place of a sample."""

from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any

import msgspec

from ..environment import Environment
from ..errors import NotFound, UsageError
from ..formats.protocols import Input
from ..options import MAX_TASKS, JobOptions
from ..storage import normalise, open_store


def check_order(source: Input, values: Sequence[Sequence[Any]]) -> None:
    keys = [source.bound(value) for value in values]
    for (before, low), (after, high) in pairwise(zip(values, keys, strict=True)):
        if low > high:
            raise UsageError(
                f"segment_ranges must be in the sort's order, but {list(after)} follows {list(before)}."
            )


def given_boundaries(options: JobOptions) -> list[list[Any]] | None:
    """Returns `segment_ranges`, each as values for the leading keys. A file has one a line, or is JSON."""
    given = options.segment_ranges
    if given is None:
        return None
    if isinstance(given, str):
        given = _read_boundaries(given, options.environment)
    elif not hasattr(given, "__iter__"):
        given = [given]
    values = [list(value) if isinstance(value, list | tuple) else [value] for value in given]
    if any(not 1 <= len(value) <= max(len(options.key), 1) or None in value for value in values):
        raise UsageError(
            "Each of segment_ranges is a value of the first key, or a list of values of leading keys."
        )
    if len(values) >= MAX_TASKS:
        raise UsageError(f"segment_ranges may make at most {MAX_TASKS:,} segments.")
    if options.num_reducers not in (None, len(values) + 1):
        raise UsageError(f"segment_ranges makes {len(values) + 1} segments, so num_reducers cannot differ.")
    return values


def _read_boundaries(name: str, environment: Environment) -> list[Any]:
    path = normalise(name)
    try:
        text = open_store(path, environment.input_access).read(path).decode("utf-8-sig", "surrogateescape")
    except NotFound:
        if name.startswith(("/", ".")) or "://" in name or name.endswith((".txt", ".csv", ".json")):
            raise
        return [name]
    if not name.endswith(".json"):
        return [line for line in text.replace("\r", "\n").split("\n") if line.strip()]
    try:
        return msgspec.json.Decoder(list[Any], float_hook=Decimal).decode(text)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UsageError(f"{name} is not a JSON list of boundaries: {error}") from None
