"""The options of a sort, converted and checked. Any may arrive as a string, from a template or a shell."""

import codecs
import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta

from .errors import UsageError
from .keys.dtypes import parse_dtype

MB = 2**20
MAX_TASKS = 10_000
MAX_KEYS = 60

Count = Annotated[int, Meta(ge=1, le=MAX_TASKS)]
Format = Literal["csv", "jsonl", "parquet", "lines", "terasort"]

_DIRECTION = re.compile(r"(.*):\s*(asc|desc)\s*", re.IGNORECASE | re.DOTALL)
_SIZE = re.compile(r"([\d.]+)\s*([kmg])i?b?", re.IGNORECASE)


class SortOptions(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """See docs/operators.md for what each means."""

    key: tuple[str, ...] = ()
    format: Format | None = None
    delimiter: str | None = None
    header: bool | None = None
    escape: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    null_values: tuple[str, ...] = ()
    dtypes: dict[str, str] = {}
    invalid: Literal["error", "last"] = "error"
    unique_by: tuple[str, ...] = ()
    output_format: Format | None = None
    compression: str | None = None
    part_size: Annotated[float, Meta(gt=0, le=MB)] | None = None
    row_group_size: Annotated[int, Meta(ge=1)] | None = None
    on_empty: Literal["skip"] | None = None
    num_mappers: Count | None = None
    num_reducers: Count | None = None
    max_workers: Count | None = None
    worker_memory: Annotated[int, Meta(ge=128)] = 2048
    granularity: Annotated[float, Meta(gt=0, le=MB)] = 64
    speculative_map: bool = True
    speculative_reduce: bool = True
    asynchronous: bool = True
    reduce_start: Annotated[float, Meta(ge=0, le=1)] = 0.15
    segment_ranges: Any = None
    scratch_path: str | None = None
    job_id: str | None = None
    profile_path: str | None = None
    prices: Any = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """None stands for an option's default."""
        if unknown := sorted(given.keys() - set(cls.__struct_fields__)):
            raise UsageError(
                f"There is no option {unknown[0]}. There are: {', '.join(cls.__struct_fields__)}."
            )
        plain = {name: _plain(name, value) for name, value in given.items() if value is not None}
        for name, value in plain.items():
            try:
                msgspec.convert({name: value}, cls, strict=False)
            except msgspec.ValidationError as error:
                raise UsageError(
                    f"{name} cannot be {given[name]!r}: {_expected(cls, name, error)}."
                ) from None
        options = msgspec.convert(plain, cls, strict=False)
        options._check()
        return options

    def _check(self) -> None:
        if len(self.key) > MAX_KEYS:
            raise UsageError(f"A sort takes at most {MAX_KEYS} keys.")
        if self.delimiter is not None and not re.fullmatch(rb'[^"\r\n]{1,7}', self.delimiter.encode()):
            raise UsageError(
                f"delimiter cannot be {self.delimiter!r}: give 1 to 7 bytes, with no quote or line end."
            )
        if self.escape and (not re.fullmatch(r"[!-~]", self.escape) or self.escape in (self.delimiter or "")):
            raise UsageError(
                f"escape cannot be {self.escape!r}: give one ASCII character, such as a backslash."
            )
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise UsageError(f'There is no encoding {self.encoding!r}. Try "utf-16" or "cp1252".') from None
        for dtype in self.dtypes.values():
            parse_dtype(dtype)
        leading = {name.strip().casefold() for name, _ in self.order[: len(self.unique_by)]}
        if {_directed(name)[0].strip().casefold() for name in self.unique_by} != leading or (
            len(leading) < len(self.unique_by)
        ):
            raise UsageError(
                f"unique_by must name the leading keys, as in key=['id', 'updated:desc'], unique_by='id'. "
                f"It is {list(self.unique_by)}, and key is {list(self.key)}."
            )

    @property
    def order(self) -> list[tuple[str, bool]]:
        """Each key's column, and whether it descends."""
        return [_directed(key) for key in self.key]

    @property
    def foreign_encoding(self) -> str | None:
        """The input's encoding, unless that is UTF-8 or was not given."""
        name = codecs.lookup(self.encoding or "utf-8").name
        return None if name in ("utf-8", "utf-8-sig", "ascii") else name


def _directed(key: str) -> tuple[str, bool]:
    match = _DIRECTION.fullmatch(key)
    return (match[1], match[2].lower() == "desc") if match else (key, False)


def _plain(name: str, value: Any) -> Any:
    """A value in the few types that `msgspec.convert` takes."""
    if name in ("key", "unique_by", "null_values"):
        return [
            str(item)
            for item in ([value] if isinstance(value, str) or not hasattr(value, "__iter__") else value)
        ]
    if name == "dtypes" and isinstance(value, Mapping):
        return {
            str(column): kind.__name__ if isinstance(kind, type) else str(kind)
            for column, kind in value.items()
        }
    if name == "part_size" and isinstance(value, str) and (size := _SIZE.fullmatch(value.strip())):
        return msgspec.convert(size[1], float, strict=False) * 1024.0 ** ("kmg".index(size[2].lower()) - 1)
    if name in ("format", "output_format", "compression", "invalid", "on_empty") and isinstance(value, str):
        return value.strip().lower()
    if name == "job_id":
        return str(value)
    if name == "delimiter" and value == r"\t":
        return "\t"
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _expected(options: type, name: str, error: Exception) -> str:
    choices = re.findall(r"'([^']+)'", str(options.__annotations__[name]))
    return f"use {' or '.join(map(repr, choices))}" if choices else str(error).split(" - at ")[0].lower()
